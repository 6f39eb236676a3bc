"""What the parts of a gang's step share."""

from msgspec.structs import replace

from shim.cache.pod_info import PENDING, PLACED, PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.gang import Gang, is_placeholder
from shim.planner.decisions import Decision, DeletePlaceholders, GangWarning, Outcome, RequeueHint, Wait
from shim.planner.gang.timers import GangState
from shim.planner.suspension import suspension


class GangStep:
    def __init__(self, evaluator: NodeEvaluator, state: State, gang: Gang, timers: GangState, now: float) -> None:
        self.evaluator, self.settings, self.state = evaluator, evaluator.profile.settings, state
        self.gang, self.timers, self.now = gang, timers, now
        pending = gang.pending
        waits = (suspension(state, member) for member in pending if not is_placeholder(member))
        self.suspended = {wait.entry.pod.uid: wait for wait in waits if wait}
        self.placed, self.pending = gang.placed, [each for each in pending if each.pod.uid not in self.suspended]
        self.decisions: list[Decision] = []
        self.extra_members: set[str] = set()
        """Those that go one by one."""
        self.lacking = 0
        """How many members must be placed together."""
        self.awaited = 0
        """How many unplaced placeholders it has asked for."""
        self.needed_vacancies: frozenset[str] = frozenset()

    @property
    def priority(self) -> int:
        return max((member.priority for member in self.pending), default=0)

    @property
    def began(self) -> float | None:
        return min((entry.pod.scheduled for entry in self.placed if entry.pod.scheduled), default=None)

    @property
    def deadline(self) -> float | None:
        """Of the timeout of task groups."""
        gang = self.gang
        start = self.began if self.placed else self.timers.timer if gang.gives_up else None
        if not (gang.groups and self.settings.honour_delays) or gang.timeout is None or start is None:
            return None
        return max(start, self.timers.resumed or 0) + gang.timeout

    def has_lost_a_member(self, later: State) -> bool:
        entries = (later.pods.get(each.pod.uid) for each in self.placed)
        return not all(each and each.status in PLACED and not each.leaving for each in entries)

    def warn(self, members: list[PodInfo], why: str) -> None:
        self.decisions += [GangWarning(member, why) for member in members if not is_placeholder(member)]

    def release_members(self, why: str) -> Outcome:
        self.delete(self.gang.placeholders, why)
        self.extra_members = {member.pod.uid for member in self.pending if not is_placeholder(member)}
        return Outcome(hint=RequeueHint())

    def delete(self, placeholders: list[PodInfo], why: str) -> None:
        if evicting := self.mark_evicting(placeholders):
            self.decisions.append(DeletePlaceholders(evicting, why))

    def mark_evicting(self, entries: list[PodInfo]) -> tuple[PodInfo, ...]:
        current = (self.state.pods[entry.pod.uid] for entry in entries)
        evicting = [
            replace(e.unassigned() if e.status in PENDING else e, evicting=True) for e in current if not e.leaving
        ]
        for entry in evicting:
            self.state.put(entry)
        return tuple(evicting)

    def wait(self, reason: str, message: str, hint: RequeueHint | None = None) -> Outcome:
        waiting = [member for member in self.pending if not self.state.pods[member.pod.uid].leaving]
        self.state.unassign(member for member in waiting if member.node)
        return Outcome(waits=[Wait(each.unassigned(), reason, message) for each in waiting], hint=hint or RequeueHint())
