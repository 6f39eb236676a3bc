"""`shim explain` for someone who cannot read all nodes and pods: what the scheduler has written on their pods."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from shim.cache.pod_info import PodInfo
from shim.kube.timestamps import rfc3339
from shim.model.errors import UserError
from shim.model.grouping import grouped
from shim.model.pod import Pod
from shim.model.text import printable
from shim.offline.cluster_objects import Gap
from shim.offline.display.page import BAD, DIM, GOOD, STRONG, Page, count, some, styled
from shim.offline.listing import jobs, unseen
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario
from shim.views.amounts import in_words
from shim.views.jobs import jobs_of
from shim.views.start_notes import note_of, without_note
from shim.views.states import why

_NOT_JUDGED = "no node is judged, and this is what the scheduler last wrote on the pods"
_UNJUDGED_FIELDS = "devices", "victims", "domains", "fits", "rejected", "details", "placeInQueue", "withoutRunTime"
_NAMED_PODS = 3


class Report(NamedTuple):
    pod: Pod
    job: Json | None
    """As `shim jobs` has it. Another scheduler's pod has none."""
    reason: str
    message: str


def gaps(scenario: Scenario) -> list[Gap]:
    return unseen.gaps(scenario, jobs.consequences(scenario) | dict.fromkeys(("Node", "Pod"), _NOT_JUDGED))


def reports(scenario: Scenario, keys: list[str]) -> list[Report]:
    """On the pods named, or else on all that wait."""
    state, known = scenario.state, {pod.key: pod for pod in scenario.pods if not (pod.finished or pod.deleting)}
    for key in keys:
        if key not in known:
            where = "" if unseen.sees(scenario, "Pod") else f" in namespace {scenario.namespace}; name another with -n"
            raise UserError(printable(f"there is no waiting or running pod {key}{where}"))
    waiting = sorted(map(state.pods.__getitem__, state.pending), key=lambda entry: entry.rank)
    pods = [known[key] for key in dict.fromkeys(keys)] or [entry.pod for entry in waiting]
    uids = {pod.uid for pod in pods}
    theirs = [job for job in jobs_of(state) if any(entry.pod.uid in uids for entry in job.entries)]
    described = zip(theirs, jobs.describe(scenario, theirs), strict=True)
    job_of = {entry.pod.uid: record for job, record in described for entry in job.entries}
    return [Report(pod, job_of.get(pod.uid), *_why(pod)) for pod in pods]


def as_json(scenario: Scenario, found: list[Report]) -> Json:
    def fields(report: Report) -> Json:
        pod, note = report.pod, note_of(report.pod)
        return {
            "pod": pod.key,
            "message": report.message,
            "reason": report.reason,
            "queue": report.job["queue"] if report.job else "",
            "scheduler": pod.scheduler,
            "node": pod.node,
            "startEstimate": rfc3339(note.by) if note and note.by else None,
            **dict.fromkeys(_UNJUDGED_FIELDS),
        }

    missing = gaps(scenario)
    grounds = scenario.grounds() | {"missing": msgspec.to_builtins(missing), "warnings": unseen.in_words(missing)}
    return {"pods": list(map(fields, found)), **grounds}


def show_reports(scenario: Scenario, found: list[Report]) -> Iterator[Page]:
    alike = grouped(
        ((each.job and each.job["name"], each.pod.namespace, each.pod.node, each.message), each) for each in found
    )
    for number, (first, *others) in enumerate(alike.values()):
        page, pod, job = Page(), first.pod, first.job
        if number:
            page.line()
        if pod.node:
            page.line(styled(f"{pod.key} is on {pod.node}.", f"{STRONG} {GOOD}"))
        else:
            page.line(styled(f"{pod.key} waits:", f"{STRONG} {BAD}"), f" {first.message}")
        facts = {
            "reason": first.reason,
            "job": _job(job) if job else f"it is for {pod.scheduler}",
            "requests": ", ".join(in_words(dict(pod.signature.requests))) or "nothing",
            "queue": job and (job["queue"] or (job["requestedQueue"] and f"it asks for {job['requestedQueue']}")),
            "start": note.text if (note := note_of(pod)) else "",
            "likewise": some([other.pod.name for other in others], _NAMED_PODS),
        }
        page.table((styled(name, DIM), fact) for name, fact in facts.items() if fact)
        yield page
    if not found:
        (page := Page()).line(f"No pod waits{'' if unseen.sees(scenario, 'Pod') else f' in {scenario.namespace}'}.")
        yield page


def _why(pod: Pod) -> tuple[str, str]:
    if pod.node:
        return "", ""
    reason, message = why(PodInfo(pod))
    return reason, without_note(message) or f"{pod.scheduler} has written no reason on it"


def _job(job: Json) -> str:
    absent = f", {count(job['absent'], 'member')} not created" if job["absent"] else ""
    return f"{job['name']} is {job['state']}: {job['placed']} placed, {job['waiting']} waiting{absent}"
