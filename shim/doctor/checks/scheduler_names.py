"""Whether some scheduler answers to the name that each waiting pod gives.

Kubernetes keeps no list of schedulers. So another one is known by its traces: a PodScheduled condition on one of its
pods, or a Lease or a running pod that is named after it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import accumulate

from msgspec import field

from shim.doctor.cluster import UNBOUND_PODS, Cluster
from shim.doctor.findings import Finding, Status, UncheckedError
from shim.doctor.installations import CHART_LABELS, Installation, holder, home_of
from shim.model.durations import approximate_duration
from shim.model.grouping import grouped
from shim.model.pod import DEFAULT_SCHEDULER
from shim.model.resources import LEASES, PODS
from shim.model.wire import Metadata, Wire, seconds
from shim.offline.display.page import count
from shim.queues.spelling import likely_meant

PATIENCE_SECONDS = 60
_OTHER_THAN_NODES = replace(LEASES, field_selector="metadata.namespace!=kube-node-lease")
_SUMMARIES = {
    Status.FAILED: "some pods name a scheduler that nobody answers to",
    Status.UNCHECKED: "some pods are too new to tell whether their scheduler runs",
    Status.WARNING: "some pods name a scheduler that seems to have stopped",
}


class _Metadata(Metadata):
    creation_timestamp: datetime | None = None


class _Spec(Wire):
    scheduler_name: str | None = None
    node_name: str | None = None
    scheduling_gates: list[object] | None = None


class _Condition(Wire):
    type: str = ""
    reason: str | None = None
    last_transition_time: datetime | None = None


class _Status(Wire):
    phase: str | None = None
    conditions: list[_Condition] | None = None


class _Pod(Wire):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    @property
    def scheduler(self) -> str:
        return self.spec.scheduler_name or DEFAULT_SCHEDULER

    @property
    def waits(self) -> bool:
        idle = self.spec.node_name or self.spec.scheduling_gates or self.metadata.deletion_timestamp
        return not idle and self.status.phase in (None, "Pending")

    @property
    def answered(self) -> float | None:
        """When a scheduler bound it, or said why not. The API server itself writes SchedulingGated."""
        for each in self.status.conditions or ():
            if each.type == "PodScheduled" and each.reason != "SchedulingGated":
                return seconds(each.last_transition_time or self.metadata.creation_timestamp)
        return seconds(self.metadata.creation_timestamp) if self.spec.node_name else None


async def check_scheduler_names(cluster: Cluster, installations: Sequence[Installation]) -> Finding:
    waiting = grouped((pod.scheduler, pod) for pod in await cluster.views(UNBOUND_PODS, _Pod) if pod.waits)
    ours = [name for each in installations for name in each.record.scheduler_names]
    led = {n for each in installations if holder(each.name_lease, cluster.now) for n in each.record.scheduler_names}
    problems = defaultdict[Status, list[str]](list)
    untried = {}
    for name in sorted(waiting.keys() - {DEFAULT_SCHEDULER, *led}):
        if name in ours and cluster.is_live:
            problems[Status.FAILED].append(f"{_wait_for(waiting[name], name)}, which has no leader")
        elif pods := [pod for pod in waiting[name] if pod.answered is None]:
            untried[name] = pods
    if untried:
        for status, problem in await _judge_by_traces(cluster, untried, [*ours, DEFAULT_SCHEDULER]):
            problems[status].append(problem)
    if not problems:
        total = sum(map(len, waiting.values()))
        return Finding(Status.OK, f"of {count(total, 'waiting pod')}, none names a scheduler that nobody answers to")
    status = next(each for each in _SUMMARIES if each in problems)
    cure = "Start that scheduler, or mend spec.schedulerName in the workload: a pod's own cannot be changed."
    details = tuple(problem for each in _SUMMARIES for problem in problems[each])
    advice = "Ask again in a minute." if status is Status.UNCHECKED else cure
    return Finding(status, _SUMMARIES[status], advice, details)


async def _judge_by_traces(
    cluster: Cluster, untried: dict[str, list[_Pod]], known: list[str]
) -> list[tuple[Status, str]]:
    everybody, last_answer = await cluster.views(PODS, _Pod), dict[str, float]()
    for pod in everybody:
        if (answered := pod.answered) is not None:
            last_answer[pod.scheduler] = max(answered, last_answer.get(pod.scheduler, answered))
    running = {stem for name in await _programs(cluster, everybody) for stem in _stems(name)}
    problems = []
    for name, pods in untried.items():
        since = min(seconds(pod.metadata.creation_timestamp) for pod in pods)
        waited, subject = cluster.now - since, _wait_for(pods, name)
        if name in running:
            continue
        if name in last_answer:
            if last_answer[name] < since and waited >= PATIENCE_SECONDS:
                silent = approximate_duration(round(waited))
                problems.append((Status.WARNING, f"{subject}, which has answered no pod for {silent}"))
        elif name not in known and (meant := likely_meant(name, known)):
            problems.append((Status.FAILED, f"{subject}; did you mean {meant}?"))
        else:
            status = Status.FAILED if waited >= PATIENCE_SECONDS else Status.UNCHECKED
            problems.append((status, f"{subject}, of which there is no trace"))
    return problems


async def _programs(cluster: Cluster, pods: list[_Pod]) -> list[str]:
    """The names of the Leases that are held and of the schedulers' pods, but for kube-scheduler's and ours."""
    names = [
        pod.metadata.name
        for pod in pods
        if pod.status.phase == "Running"
        and "scheduler" in pod.metadata.name
        and not CHART_LABELS.items() <= (pod.metadata.labels or {}).items()
    ]
    with suppress(UncheckedError):  # the pods alone show nearly every scheduler
        for lease in await cluster.objects(_OTHER_THAN_NODES) if cluster.is_live else ():
            if holder(lease, cluster.now) and not home_of(lease):
                names += [name] if "scheduler" in (name := lease["metadata"]["name"]) or "-" not in name else []
    return [name for name in names if not name.startswith("kube-scheduler")]


def _stems(name: str) -> Iterator[str]:
    """`a`, `a-b` and `a-b-c` for `a-b-c`."""
    return accumulate(name.split("-"), "{}-{}".format)


def _wait_for(pods: list[_Pod], name: str) -> str:
    others = f" and {count(len(pods) - 1, 'other pod')} wait" if pods[1:] else " waits"
    return f"{pods[0].metadata.key}{others} for {name}"
