"""Our pods, grouped into the jobs that people submitted. `job_names.pods_of` finds each job's pods by its name."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from shim.cache.pod_info import PLACED, PodInfo, total_demand
from shim.cache.state import State
from shim.framework.gang import Gang, is_placeholder
from shim.framework.profile import profile_of
from shim.model.cached import cached_property
from shim.model.quantity import PODS
from shim.planner import decisions
from shim.views.job_names import POD, Name, groups_of, owner_of
from shim.views.states import DEGRADED, NOT_TRIED, RUNNING, WAITING, absent_members, gang_state, why

HELD, REJECTED, PARTIAL, TERMINATING = "Held", "Rejected", "Partial", "Terminating"
STATES = WAITING, HELD, REJECTED, PARTIAL, RUNNING, DEGRADED, TERMINATING


class Pods(NamedTuple):
    """Each list has the oldest first."""

    placed: list[PodInfo]
    waiting: list[PodInfo]
    placeholders: list[PodInfo]
    leaving: list[PodInfo]


class Job:
    """All but its name and its `entries` is worked out when it is first asked for."""

    def __init__(self, state: State, namespace: str, name: Name) -> None:
        self._cluster, self.namespace, self.name = state, namespace, name
        self.entries: list[PodInfo] = []

    @cached_property
    def pods(self) -> Pods:
        pods = Pods([], [], [], [])
        for entry in sorted(self.entries, key=_age):
            if entry.leaving:
                pods.leaving.append(entry)
            elif is_placeholder(entry):
                pods.placeholders.append(entry)
            else:
                (pods.placed if entry.status in PLACED else pods.waiting).append(entry)
        return pods

    @cached_property
    def gangs(self) -> list[Gang]:
        keys = sorted({entry.gang for entry in self.entries if entry.gang})
        return [profile_of(self._cluster).read_gang(self._cluster, key) for key in keys]

    @property
    def created(self) -> float:
        return min([entry.pod.created for entry in self.entries])

    @property
    def first(self) -> PodInfo:
        """The pod that stands for the job's queue, user and priority."""
        return next(filter(None, self.pods))[0]

    @cached_property
    def state(self) -> str:
        placed, waiting, placeholders, _ = self.pods
        if placed:
            return DEGRADED if DEGRADED in map(gang_state, self.gangs) else PARTIAL if waiting else RUNNING
        if not waiting:
            return WAITING if placeholders else TERMINATING
        if all(entry.pod.membership.held for entry in waiting):
            return HELD
        return REJECTED if self.why[0] == decisions.REJECTED else WAITING

    @property
    def first_tried(self) -> PodInfo | None:
        """Its oldest waiting pod that has been tried, or else its oldest."""
        pods = self.pods.waiting or [entry for entry in self.pods.placeholders if entry.status not in PLACED]
        return next((entry for entry in pods if why(entry)[0] != NOT_TRIED), pods[0] if pods else None)

    @property
    def why(self) -> tuple[str, str]:
        return why(entry) if (entry := self.first_tried) else ("", "")

    @property
    def absent(self) -> int:
        """How many members its gangs need that do not exist."""
        return sum(absent_members(gang).total() for gang in self.gangs)

    def requests(self, entries: list[PodInfo]) -> dict[str, int]:
        """Of these of its pods. A claim that they share counts once."""
        if any(entry.claims for entry in entries):
            entries = list(self._cluster.quotas.payers.once_each(entries))
        total = dict(total_demand(entries))
        total.pop(PODS, None)
        return total


def jobs_of(state: State, entries: Iterable[PodInfo] | None = None) -> list[Job]:
    """In no order. `entries` are those of whole namespaces, and by default all.

    A job bears its owner's name, unless its application or its PodGroup has pods of other owners, or of none.
    """
    alike, placeholders = defaultdict[Hashable, list[PodInfo]](list), []
    for entry in state.pods.values() if entries is None else entries:
        if entry.app and not entry.vacancy:
            if (pod := entry.pod).membership.placeholder:
                placeholders.append(entry)
            else:
                alike[entry.app, entry.gang, pod.labels, pod.owner, pod.annotations].append(entry)
    named = [(each, owner_of(each[0].pod), groups_of(each[0].pod)) for each in alike.values()]
    owners = defaultdict[tuple[str, Name], set[Name | None]](set)
    for each, owner, groups in named:
        for group in groups:
            owners[each[0].pod.namespace, group].add(owner)
    jobs = dict[tuple[str, Name], Job]()

    def job_for(entry: PodInfo, name: Name | None) -> Job:
        key = entry.pod.namespace, name or Name(POD, entry.pod.name)
        return jobs.get(key) or jobs.setdefault(key, Job(state, *key))

    for each, owner, groups in named:
        shared = (group for group in groups if owner is None or len(owners[each[0].pod.namespace, group]) > 1)
        if name := next(shared, owner):
            job_for(each[0], name).entries += each
        else:
            for entry in each:
                job_for(entry, None).entries.append(entry)
    if placeholders:
        by_gang = {e.gang: job for _, job in sorted(jobs.items(), reverse=True) for e in job.entries if e.gang}
        for entry in placeholders:
            job = by_gang.get(entry.gang) if entry.gang else None
            (job or job_for(entry, next(iter(groups_of(entry.pod)), None))).entries.append(entry)
    return list(jobs.values())


def _age(entry: PodInfo) -> tuple[float, str]:
    return entry.pod.created, entry.pod.key
