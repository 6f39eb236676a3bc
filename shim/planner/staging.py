"""Charges a long turn's gang to the live state, a few members in each slice. Nobody is bound until all are charged.

Thousands at once would hold the event loop, and other pods change the state faster than a thread could check them.
"""

from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from shim.cache.context import forget
from shim.cache.pod_info import ASSUMED, PENDING, GangKey, PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.planner.allocator import allocate_on
from shim.planner.assignment import AllocationRequest, assign
from shim.planner.decisions import Bind, Decision, Plan
from shim.planner.recheck import same_grounds

_KEPT_FOR_EACH_MOVED, _MOST_MOVED = 8, 64
"""A gang that has lost more of its nodes is planned afresh."""


class Staging:
    def __init__(self, plan: Plan, gang: GangKey, binds: list[Bind], released: list[str]) -> None:
        self._plan, self._gang, self._released = plan, gang, released
        self._left, self._begun = deque(bind.entry for bind in binds), False
        self._may_move = min(len(binds) // _KEPT_FOR_EACH_MOVED, _MOST_MOVED)
        self._charged: list[str] = []
        self._displaced: list[str] = []
        self.failed = False

    @classmethod
    def of(cls, plan: Plan) -> "Staging | None":
        """If all that the plan does is to place a gang, and to end holds.

        A hold that it goes past would be in a member's way: one that it gives back, or that of a member that moves.
        """
        binds = [each for each in plan.decisions if isinstance(each, Bind) and each.with_gang]
        before, after, bound = plan.base.pods, plan.state.pods, {each.entry.pod.uid for each in binds}
        touched = (uid for uid in plan.state.touched if uid not in bound)
        others = [uid for uid in touched if after[uid].node or after[uid] != before.get(uid)]
        if not (binds and (gang := binds[0].entry.gang)):
            return None
        if any(uid not in before or after[uid] != before[uid].unassigned() for uid in others):
            return None
        if any(before[uid].node not in ("", after[uid].node) for uid in bound):
            return None
        return cls(plan, gang, binds, others)

    def advance(self, evaluator: NodeEvaluator, state: State, enough: Callable[[], bool]) -> bool:
        """True once all are charged or, if it has `failed`, none is any more."""
        if not self._begun:
            self._begun, self.failed = True, not same_grounds(evaluator, self._plan, state)
            state.unassign(() if self.failed else [state.pods[uid] for uid in self._released])
        while self._left and not self.failed:
            self._charge(evaluator, state, self._left.popleft())
            if enough():
                return False
        self.failed = self.failed or not (self._move_displaced(evaluator, state) and self._is_whole(evaluator, state))
        while self.failed and self._charged:
            forget(state, [self._charged.pop()])
            if enough():
                return False
        return True

    def decisions(self, state: State) -> list[Decision]:
        """In the order in which they were charged."""
        entries = (state.pods[uid] for uid in self._charged)
        return [replace(each, entry=next(entries)) if isinstance(each, Bind) else each for each in self._plan.decisions]

    def _charge(self, evaluator: NodeEvaluator, state: State, planned: PodInfo) -> None:
        if entry := _waiting(state, uid := planned.pod.uid):
            (self._charged if allocate_on(evaluator, state, entry, planned.node) else self._displaced).append(uid)
        self.failed = not entry or len(self._displaced) > self._may_move

    def _move_displaced(self, evaluator: NodeEvaluator, state: State) -> bool:
        """Or else small pods that keep coming could keep a large gang from ever starting."""
        if not self._displaced:
            return True
        members = tuple(filter(None, (_waiting(state, uid) for uid in self._displaced)))
        if len(members) < len(self._displaced):
            return False
        found = assign(evaluator, state, AllocationRequest(members, {"": len(members)}, completes_gang=True))
        if not found.failed_pod:
            state.adopt(found.state)
            self._charged += [each.pod.uid for each in found.placed]
        return not found.failed_pod

    def _is_whole(self, evaluator: NodeEvaluator, state: State) -> bool:
        base, profile, entries = self._plan.base, evaluator.profile, map(state.pods.get, self._charged)
        if not all(
            each and each.status is ASSUMED and each.gang == self._gang and not each.leaving for each in entries
        ):
            return False
        source = profile.gang_sources[self._gang.source]
        same_declaration = source.declaration(base.listers, self._gang) == source.declaration(state.listers, self._gang)
        return base.quotas.layout == state.quotas.layout and (
            same_declaration
            or profile.read_gang(base, self._gang).minimum == profile.read_gang(state, self._gang).minimum
        )


def _waiting(state: State, uid: str) -> PodInfo | None:
    entry = state.pods.get(uid)
    return entry if entry and entry.status in PENDING and not entry.leaving else None
