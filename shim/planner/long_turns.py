"""Which groups' turns are long, which of them is next, and the one that is under way."""

from collections.abc import Callable

from msgspec.structs import replace

from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask
from shim.framework.queued_group import QueuedGroup
from shim.planner.decisions import Plan, RequeueHint
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.queue.scheduling_queue import SchedulingQueue
from shim.planner.queue.starvation import Starvation
from shim.planner.queue.state_diff import StateDiff
from shim.planner.turn import LongTurn, Turn


class LongTurns:
    def __init__(self, queue: SchedulingQueue, evaluator: NodeEvaluator, starvation: Starvation) -> None:
        self._queue, self._evaluator, self._starvation = queue, evaluator, starvation
        self.overdue: set[QueuedGroup] = set()
        """Their last turn was dropped for its length."""
        self.next: QueuedGroup | None = None
        self.current: LongTurn | None = None
        self._own_evaluator = NodeEvaluator(evaluator.profile)
        self._last_in_order = ""
        """The namespace of the last one, unless that overtook."""
        self._began = 0.0
        self._lost_plans: dict[QueuedGroup, Mask | None] = {}
        """The nodes of each one whose plan no longer held at its end."""

    def tidy(self) -> None:
        """The memos that the loop used during the last long turn would keep that state's pods alive."""
        if not self.current and self._own_evaluator.is_stale:
            self._own_evaluator.swap_memos(NodeEvaluator(self._evaluator.profile))  # paused searches refer to it

    def is_long(self, group: QueuedGroup) -> bool:
        if group in self.overdue or group is self._queue.busy:
            return True
        if not isinstance(group, QueuedGang):
            return False
        waiting = self._starvation.reservations.get(group.gang)
        return group.is_large or bool(waiting and waiting.searches)

    def may_overtake(self, group: QueuedGroup) -> bool:
        """Only after another namespace's turn in order, so that neither keeps the other waiting."""
        return not (self.current or self.next) and self._last_in_order not in ("", group.namespace)

    def wanted(self, state: State) -> Mask | None:
        wanted = self.current.wanted if self.current else None
        return wanted if wanted is not None and len(wanted) == state.nodes.size else None

    def begin(
        self, state: State, group: QueuedGroup, work: Callable[[NodeEvaluator], Turn], in_order: bool, now: float
    ) -> LongTurn:
        """It takes the memos of the planner's evaluator along."""
        members, self._began = [], now
        if group not in self._queue.gangs_to_sync:
            self._last_in_order = group.namespace if in_order else ""
            members = list(group.pods.keys) if isinstance(group, QueuedGang) else []
        self.current, self.next = LongTurn(group, state, work, self._own_evaluator, members), None
        self.current.wanted = self._lost_plans.pop(group, None)
        self._queue.set_busy(group)
        self._evaluator.swap_memos(self._own_evaluator)
        return self.current

    def end(self, plan: Plan, enough: Callable[[], bool], now: float) -> Turn | None:
        """The current turn, carried over to the slice. None if it is dropped, or is still `current` for another."""
        assert self.current
        long, group, queue = self.current, self.current.group, self._queue
        if long.staging and isinstance(group, QueuedGang) and not long.abandoned:
            group.lacking = 0
            queue.activate(plan.base, group)  # first in the order, as any gang that is placed in part
        done = long.carry_over(plan, enough)
        queue.update(plan.state, plan.state.touched)
        if not done:
            return None
        self._evaluator.swap_memos(self._own_evaluator)
        self.current, changed = None, queue.set_busy(None)
        if long.abandoned:
            return None
        if isinstance(group, QueuedGang) and group.is_large and not (long.turn and long.turn.binds):
            queue.pace(group, now - self._began, now)
        if long.turn and _still_concerns(plan.base, group, long.turn):
            self.overdue.discard(group)
            return self._with_news(long, long.turn, plan.base, changed)
        self._lost_plans[group] = long.wanted
        if changed:
            queue.activate(plan.state, group)
        return None

    def close(self, group: QueuedGroup) -> None:
        self.overdue.discard(group)
        self._lost_plans.pop(group, None)
        if group is self.next:
            self.next = None
        if self.current and group is self.current.group:
            self.current.abandoned = True

    def _with_news(self, long: LongTurn, turn: Turn, state: State, changed: bool) -> Turn:
        """What has happened during the turn was not compared with its hint, which did not exist yet."""
        if turn.step and isinstance(long.group, QueuedGang):
            turn.step.extra_members &= set() if turn.step.has_lost_a_member(state) else set(long.group.members)
        if not (turn.outcome and (hint := turn.outcome.hint)):
            return turn
        if changed or StateDiff(self._evaluator, long.base, state).should_requeue(state, hint):
            return turn._replace(outcome=replace(turn.outcome, hint=hint | RequeueHint(at=0.0)))
        return turn


def _still_concerns(state: State, group: QueuedGroup, turn: Turn) -> bool:
    hint = turn.outcome.hint if turn.outcome else None
    if hint and hint.app and hint.app not in state.quotas.apps:
        return False
    return isinstance(group, QueuedGang) or bool(turn.first and turn.first.pod.uid in group.pods.keys)
