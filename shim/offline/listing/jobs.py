"""`shim jobs`: a record for each job. Why a job waits, and until when, is what the scheduler wrote on its pods."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter

from shim.cache.pod_info import PodInfo
from shim.framework.declarations import PodGroupSource
from shim.kube.timestamps import rfc3339
from shim.model.membership import NOBODY
from shim.model.quantity import CPU, MEMORY, approximate
from shim.model.text import natural_key
from shim.offline.listing.listing import NOTHING, UNKNOWN, Column, Listing, Selection
from shim.offline.listing.queues import is_within
from shim.offline.listing.unseen import CLAIM_KINDS, PLACEMENT_KINDS, queue_of, sees
from shim.offline.question import Scope
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario
from shim.plugins.registry import new_profile
from shim.views.amounts import gpus
from shim.views.job_names import NoSuchJobError, pods_of
from shim.views.jobs import Job, jobs_of
from shim.views.start_notes import note_of, without_note

_GROUP_KINDS = {
    name: source.kind.key for name, source in new_profile().gang_sources.items() if isinstance(source, PodGroupSource)
}
_UNITS = ("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)
_NAMED_NODES = 3

_timestamp = lru_cache(maxsize=4096)(rfc3339)


def records(scenario: Scenario, wanted: Selection) -> list[Json]:
    entries = [entry for entry in scenario.state.pods.values() if wanted.namespace in ("", entry.pod.namespace)]
    jobs = jobs_of(scenario.state, entries)
    if wanted.names:
        named = _named(wanted, [entry for entry in entries if entry.app])
        jobs = [job for job in jobs if any(entry.pod.uid in named for entry in job.entries)]
    if wanted.labels.requirements:
        jobs = [job for job in jobs if any(wanted.labels.matches(entry.pod.labels) for entry in job.entries)]
    jobs.sort(key=lambda job: (natural_key(job.namespace), natural_key(job.name.name), job.name.kind))
    return [record for record in describe(scenario, jobs) if _passes(record, wanted)]


def describe(scenario: Scenario, jobs: Iterable[Job]) -> list[Json]:
    placement_known, claims_known = sees(scenario, *PLACEMENT_KINDS), sees(scenario, *CLAIM_KINDS)
    unsized = {source for source, kind in _GROUP_KINDS.items() if not sees(scenario, kind)}

    def record(job: Job) -> Json:
        (placed, waiting, placeholders, leaving), first, (reason, message) = job.pods, job.first, job.why
        live, gangs = placed + waiting or leaving, job.gangs
        sized = not any(gang.fault or gang.key.source in unsized for gang in gangs)
        requests = job.requests(live) if claims_known or not any(e.pod.claims for e in live) else None
        return {
            "namespace": job.namespace,
            "name": str(job.name),
            "state": job.state,
            "queue": queue_of(scenario, first, placement_known),
            "requestedQueue": first.pod.membership.queue,
            "user": first.pod.membership.user,
            "priority": first.priority,
            "placed": len(placed),
            "waiting": len(waiting),
            "absent": job.absent if sized else None,
            "minimum": sum(sum(gang.minimum.values()) for gang in gangs) if sized else None,
            "placeholders": len(placeholders),
            "gpus": None if requests is None else gpus(requests),
            "requests": requests,
            "created": _timestamp(job.created),
            "reason": reason,
            "message": without_note(message),
            "startEstimate": _start(waiting),
            "nodes": sorted({entry.node for entry in placed}, key=natural_key),
            "pods": [entry.pod.name for entry in live],
        }

    return list(map(record, jobs))


def consequences(scenario: Scenario) -> dict[str, str]:
    state, found = scenario.state, {"Pod": f"only the jobs of namespace {scenario.namespace} are shown"}
    if any(entry.app and queue_of(scenario, entry, False) is None for entry in state.pods.values()):
        found |= dict.fromkeys(PLACEMENT_KINDS, "the queue of a job that has not started is not known")
    if any(entry.pod.claims for entry in state.pods.values()):
        found |= dict.fromkeys(CLAIM_KINDS, "what a job with claims requests is not known")
    used = {_GROUP_KINDS.get(key.source) for key in state.gangs}
    return found | dict.fromkeys(filter(None, used), "the sizes of their gangs are not known")


def columns(wanted: Selection, now: float) -> list[Column]:
    def start(job: Json) -> str:
        if not job["startEstimate"]:
            return NOTHING
        return f"in {duration(left)}" if (left := _seconds(job["startEstimate"]) - now) > 0 else "due"

    def request(title: str, resource: str) -> Column:
        def size(job: Json) -> int | None:
            return None if job["requests"] is None else int(job["requests"].get(resource, 0))

        return Column(title, size, lambda job: UNKNOWN if (n := size(job)) is None else approximate(resource, n), True)

    return [
        *([] if wanted.namespace else [Column("NAMESPACE", itemgetter("namespace"))]),
        Column("NAME", itemgetter("name")),
        Column("STATE", itemgetter("state")),
        Column("QUEUE", itemgetter("queue"), queue_cell),
        Column("USER", itemgetter("user"), lambda job: _short_user(job["user"], job["namespace"])),
        Column("PODS", lambda job: job["placed"] + job["waiting"], pods_cell),
        Column("GPUS", itemgetter("gpus")),
        Column("AGE", lambda job: -_seconds(job["created"]), lambda job: _age(job["created"], now)),
        Column("START", itemgetter("startEstimate"), start),
        Column("REASON", itemgetter("reason")),
        Column("PRIORITY", itemgetter("priority"), wide=True),
        request("CPUS", CPU),
        request("MEMORY", MEMORY),
        Column("NODES", lambda job: len(job["nodes"]), _nodes_cell, wide=True),
        Column("MESSAGE", itemgetter("message"), wide=True),
    ]


def queue_cell(job: Json) -> str:
    return f"{job['requestedQueue']}{UNKNOWN}" if job["queue"] is None else job["queue"]


def pods_cell(job: Json) -> str:
    """Those on nodes, of those that it has or needs."""
    size = job["placed"] + job["waiting"]
    return f"{job['placed']}/{size}{UNKNOWN}" if job["absent"] is None else f"{job['placed']}/{size + job['absent']}"


def duration(seconds: float) -> str:
    """In its largest unit, with the next while the first has one digit: `45s`, `3h20m`, `12d`."""
    left = max(int(seconds), 0)
    for (unit, size), (smaller, its_size) in pairwise(_UNITS):
        if whole := left // size:
            rest = left % size // its_size
            return f"{whole}{unit}{rest}{smaller}" if rest and whole < 10 else f"{whole}{unit}"
    return f"{left}s"


def _named(wanted: Selection, entries: list[PodInfo]) -> set[str]:
    pods, uids = [entry.pod for entry in entries], set[str]()
    for name in wanted.names:
        with suppress(*(() if wanted.must_exist else (NoSuchJobError,))):
            uids.update(pod.uid for pod in pods_of(name, wanted.namespace, pods))
    return uids


def _passes(job: Json, wanted: Selection) -> bool:
    """A job whose queue is not known may be in any."""
    return (
        (not wanted.states or job["state"] in wanted.states)
        and (not wanted.user or wanted.user in (job["user"], _short_user(job["user"], job["namespace"])))
        and (not wanted.queue or job["queue"] is None or is_within(job["queue"], wanted.queue))
    )


def _start(waiting: list[PodInfo]) -> str | None:
    """Of its first pod to start."""
    times = [note.by for entry in waiting if (note := note_of(entry.pod)) and note.by]
    return _timestamp(min(times)) if times else None


def _short_user(user: str, namespace: str) -> str:
    account = user.removeprefix(f"system:serviceaccount:{namespace}:")
    return "" if user == NOBODY else user if account == user else f"sa/{account}"


def _nodes_cell(job: Json) -> str:
    nodes = job["nodes"]
    return ",".join(nodes[:_NAMED_NODES]) + (f",+{len(nodes) - _NAMED_NODES}" if nodes[_NAMED_NODES:] else "")


def _age(created: str, now: float) -> str:
    """A file that somebody wrote may give no time."""
    return duration(now - seconds) if (seconds := _seconds(created)) else UNKNOWN


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


_KINDS = frozenset({"Pod", "Namespace", "ConfigMap", *_GROUP_KINDS.values(), *CLAIM_KINDS})
JOBS = Listing("jobs", Scope(_KINDS, pods="ours"), records, columns, consequences)
