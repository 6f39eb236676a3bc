"""Plays a scenario and a trace forward, and says what became of each job."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import msgspec
from msgspec.structs import replace

from shim.model.errors import UserError
from shim.model.membership import MIN_MEMBERS, USER_INFO
from shim.model.pod import RUN_TIME_ANNOTATION, Pod
from shim.model.quantity import CPU, amount
from shim.offline.scenario import Scenario
from shim.offline.simulation.traces import GPU, Trace, TraceJob
from shim.simulator.timeline import Arrival, Run, Timeline, first_uid


@dataclass
class Job:
    """Times are seconds on the trace's clock, and sizes whole CPUs or GPUs."""

    name: str
    submit: float
    size: float
    pods: int
    queue: str = ""
    reason: str = ""
    """Why one of its pods never started."""
    runs: list[Run] = field(default_factory=list)
    start: float | None = None
    """When all its pods had started once."""
    end: float | None = None


@dataclass
class Simulation:
    title: str
    resource: str
    capacity: float
    guarantees: dict[str, float]
    origin: float
    """The planner's time at the trace's 0."""
    jobs: list[Job]

    def size_of(self, run: Run) -> float:
        return run.entry.pod.signature.request(self.resource) / amount(self.resource, 1)


def simulate(scenario: Scenario, trace: Trace | None, progress: Callable[[float], None]) -> Simulation:
    """The manifests are submitted at the trace's 0."""
    state, origin = scenario.state, float(math.ceil(scenario.now))
    wants_gpus = any(pod.signature.request(GPU) for each in scenario.manifests for pod in each.pods)
    resource = trace.resource if trace else GPU if wants_gpus else CPU
    unit = amount(resource, 1)
    pool = (node for node, _ in state.nodes.existing() if scenario.profile.settings.node_selector.matches(node.labels))
    sizes = [node.allocatable.get(resource, 0) // unit for node in pool]
    if trace and not any(sizes):
        raise UserError(f"the trace's jobs ask for {resource}, and no node has one")
    jobs, job_of = list[Job](), dict[str, Job]()
    for manifest in scenario.manifests:
        size = sum(pod.signature.request(resource) for pod in manifest.pods) / unit
        jobs.append(Job(manifest.title, 0, size, len(manifest.pods)))
        job_of |= dict.fromkeys((pod.uid for pod in manifest.pods), jobs[-1])

    def pods_of(number: int, traced: TraceJob, job: Job) -> list[Pod]:
        pods = list(_pods(scenario, resource, number, traced, max(sizes), origin + traced.submit))
        job_of.update(dict.fromkeys((pod.uid for pod in pods), job))
        return pods

    arrivals = []
    for number, traced in enumerate(trace.jobs if trace else ()):
        jobs.append(job := Job(traced.name, traced.submit, traced.size, max(math.ceil(traced.size / max(sizes)), 1)))
        if traced.size > sum(sizes):
            job.queue, job.reason = _queue_label(traced), f"it is larger than the cluster's {sum(sizes):,} {resource}"
        else:
            arrivals.append(Arrival(origin + traced.submit, partial(pods_of, number, traced, job), traced.duration))
    timeline, total = Timeline(state, scenario.profile, origin), sum(job.pods for job in jobs)
    for _ in timeline.play(arrivals):
        progress(len(timeline.runs) / max(total, 1))
    _account(scenario, timeline, job_of)
    for job in jobs:
        _close(job, origin)
    guarantees = {path: queue.guaranteed.get(resource, 0) / unit for path, queue in state.quotas.queues.items()}
    return Simulation(scenario.queue_origin or "no queue file", resource, sum(sizes), guarantees, origin, jobs)


def _pods(scenario: Scenario, resource: str, number: int, job: TraceJob, largest: int, now: float) -> Iterator[Pod]:
    """As a Job's controller makes them. A job that no node can hold is a gang of whole nodes, and the rest."""
    sizes = [largest] * (job.size // largest) + [job.size % largest] * bool(job.size % largest) or [0]
    name, namespace = f"job-{number:07}", job.team.lower() or scenario.namespace
    notes = {
        MIN_MEMBERS: str(len(sizes)) if sizes[1:] else "",
        RUN_TIME_ANNOTATION: f"{job.run_time:f}s" if job.run_time else "",
        USER_INFO: json.dumps({"user": job.user, "groups": [job.group or job.user]}) if job.user else "",
    }
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": {"queue": _queue_label(job)} if job.team else {},
        "annotations": {key: text for key, text in notes.items() if text},
        # One controller for all jobs of one pod, so that the planner takes those that are alike as one group.
        "ownerReferences": [{"kind": "Job", "name": "trace", "uid": name if sizes[1:] else "", "controller": True}],
    }
    templates = {}
    for size in set(sizes):
        container = {"name": "main", "resources": {"requests": {resource: size}}}
        spec = {
            "schedulerName": scenario.question.scheduler_names[0],
            "restartPolicy": "Never",
            "containers": [container],
        }
        templates[size] = scenario.profile.decode_pod(msgspec.json.encode({"metadata": metadata, "spec": spec}))
    for index, size in enumerate(sizes):
        yield replace(templates[size], key=f"{namespace}/{name}-{index}", uid=f"trace:{name}-{index}", created=now)


def _queue_label(job: TraceJob) -> str:
    return f"root.{job.team}" if job.team else ""


def _account(scenario: Scenario, timeline: Timeline, job_of: dict[str, Job]) -> None:
    for run in timeline.runs:
        if job := job_of.get(run.uid):
            job.runs.append(run)
            job.queue = run.queue
    for uid, wait in (scenario.denied | timeline.waits).items():
        if job := job_of.get(first_uid(uid)):
            app = timeline.state.quotas.apps.get(wait.entry.app)
            job.queue, job.reason = job.queue or (app.queue.path if app else ""), f"{wait.reason}: {wait.message}"
    for uid, pod in scenario.foreign.items():
        if job := job_of.get(uid):
            job.reason = f"it is for {pod.scheduler}; add --all to plan it as ours"


def _close(job: Job, origin: float) -> None:
    firsts = {run.uid: run.start for run in reversed(job.runs)}
    ends = [run.end for run in job.runs if not run.evicted]
    if len(firsts) == job.pods:
        job.start = max(firsts.values()) - origin
    if len(ends) == job.pods and max(ends) < math.inf:
        job.end = max(ends) - origin
