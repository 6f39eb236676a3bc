"""Our pods, grouped into the jobs that people submitted. `job_names.pods_of` finds each job's pods by its name."""

from collections import defaultdict
from dataclasses import dataclass, field

from shim.cache.pod_info import PLACED, GangKey, PodInfo
from shim.cache.state import State
from shim.framework.gang import Gang, is_placeholder
from shim.framework.profile import profile_of
from shim.planner import decisions
from shim.views.job_names import POD, Name, groups_of, owner_of
from shim.views.states import DEGRADED, NOT_TRIED, RUNNING, WAITING, gang_state, why

HELD, REJECTED, PARTIAL, TERMINATING = "Held", "Rejected", "Partial", "Terminating"
STATES = WAITING, HELD, REJECTED, PARTIAL, RUNNING, DEGRADED, TERMINATING


@dataclass(slots=True)
class Job:
    namespace: str
    name: Name
    entries: list[PodInfo] = field(default_factory=list)
    """All of the next four lists. Each has the oldest first."""
    placed: list[PodInfo] = field(default_factory=list)
    waiting: list[PodInfo] = field(default_factory=list)
    leaving: list[PodInfo] = field(default_factory=list)
    placeholders: list[PodInfo] = field(default_factory=list)
    gangs: list[Gang] = field(default_factory=list)

    def add(self, entry: PodInfo) -> None:
        self.entries.append(entry)
        if entry.leaving:
            self.leaving.append(entry)
        elif is_placeholder(entry):
            self.placeholders.append(entry)
        else:
            (self.placed if entry.status in PLACED else self.waiting).append(entry)

    @property
    def first(self) -> PodInfo:
        """The pod that stands for the job's queue, user and priority."""
        return (self.placed or self.waiting or self.entries)[0]

    @property
    def state(self) -> str:
        if self.placed:
            return DEGRADED if DEGRADED in map(gang_state, self.gangs) else PARTIAL if self.waiting else RUNNING
        if not self.waiting:
            return WAITING if self.placeholders else TERMINATING
        if all(entry.pod.membership.held for entry in self.waiting):
            return HELD
        return REJECTED if self.why[0] == decisions.REJECTED else WAITING

    @property
    def why(self) -> tuple[str, str]:
        """The reason and message of its oldest waiting pod that has been tried."""
        for entry in (pods := self.waiting or self.placeholders):
            if (found := why(entry))[0] != NOT_TRIED:
                return found
        return NOT_TRIED if any(entry.status not in PLACED for entry in pods) else "", ""

    @property
    def absent(self) -> int:
        """How many members its gangs need that do not exist."""
        return sum(
            gang.shortfall(entry for entry in gang.members if not (entry.leaving or is_placeholder(entry))).total()
            for gang in self.gangs
        )


def jobs_of(state: State) -> list[Job]:
    """A job bears its owner's name, unless its application or its PodGroup has pods of other owners, or of none."""
    entries = [entry for entry in state.pods.values() if entry.app and not entry.vacancy]
    entries.sort(key=lambda entry: (is_placeholder(entry), entry.pod.created, entry.pod.key))
    named = [(entry, owner_of(entry.pod), groups_of(entry.pod)) for entry in entries]
    owners = defaultdict[tuple[str, Name], set[Name | None]](set)
    for entry, owner, groups in named:
        for group in () if is_placeholder(entry) else groups:
            owners[entry.pod.namespace, group].add(owner)
    jobs, by_gang = dict[tuple[str, Name], Job](), dict[GangKey | None, Job]()
    for entry, owner, groups in named:
        if not (job := by_gang.get(entry.gang) if is_placeholder(entry) else None):
            namespace = entry.pod.namespace
            shared = [group for group in groups if owner is None or len(owners[namespace, group]) > 1]
            key = namespace, shared[0] if shared else owner or Name(POD, entry.pod.name)
            job = jobs.get(key) or jobs.setdefault(key, Job(*key))
        job.add(entry)
        if entry.gang and entry.gang not in by_gang:
            by_gang[entry.gang] = job
            job.gangs.append(profile_of(state).read_gang(state, entry.gang))
    return list(jobs.values())
