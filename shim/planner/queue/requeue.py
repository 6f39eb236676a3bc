"""Moves unschedulable groups back into the order when their hint is met or their time has come."""

from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.queued_group import QueuedGroup
from shim.planner.decisions import PlanningError, RequeueHint
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.queue.scheduling_queue import SchedulingQueue
from shim.planner.queue.state_diff import StateDiff

_REFRESHED_AT_ONCE = 50


class Requeuer:
    def __init__(self, queue: SchedulingQueue, evaluator: NodeEvaluator) -> None:
        self._queue, self._evaluator = queue, evaluator
        self.seen = State(evaluator.profile)
        """The state that the unschedulable groups were last held against."""
        self.futile_turns = 0
        """How often a group was requeued, only to be unschedulable again."""
        self._requeued_by: dict[QueuedGroup, StateDiff] = {}
        self._stale: dict[QueuedGroup, None] = {}
        self._earliest: float | None = None

    def next_time(self, state: State) -> float | None:
        """When `requeue` next has something to do; 0 for now."""
        queue = self._queue
        if queue.dirty_gangs or self._stale or (queue.unschedulable and state is not self.seen):
            return 0.0
        return min((at for at in (self._earliest, *queue.backoff.values()) if at is not None), default=None)

    def follow(self, state: State) -> None:
        if not (self._queue.unschedulable or self._requeued_by):
            self.seen = state
        if state.quotas.layout != self.seen.quotas.layout:
            self._requeued_by.clear()

    def refresh(self) -> None:
        """Try every unschedulable group again, a few at each `requeue`, to bring its message up to date."""
        self._stale = dict.fromkeys(self._queue.unschedulable)

    def requeue(self, state: State, now: float, starved: QueuedGroup | None) -> None:
        queue, diff = self._queue, StateDiff(self._evaluator, self.seen, state)
        if state.nodes.count != self.seen.nodes.count:
            self.refresh()
        self.seen = state
        expired = [uid for uid, until in queue.backoff.items() if until <= now]
        for uid in expired:
            del queue.backoff[uid]
        queue.update(state, expired)
        stale = [self._stale.popitem()[0] for _ in range(min(len(self._stale), _REFRESHED_AT_ONCE))]
        if diff.events:
            self._requeued_by.clear()  # these may have been helped twice
        for group in [*queue.dirty_gangs, *self._due(now), *stale, starved]:
            if group and (group in queue.unschedulable or group in queue.dirty_gangs):
                queue.activate(state, group)
        for group, hint in list(queue.unschedulable.items()) if diff.events else ():
            try:
                helps = diff.should_requeue(state, hint)
            except Exception as error:
                raise PlanningError(group.pods.keys) from error
            if helps:
                queue.activate(state, group)
                if not isinstance(group, QueuedGang):  # a gang's members may change before its turn
                    self._requeued_by[group] = diff

    def skips_turn(self, state: State, group: QueuedGroup) -> bool:
        """Have the groups ahead of it taken what it was requeued for? Then it is unschedulable as before."""
        diff = self._requeued_by.pop(group, None)
        if diff and (hint := self._queue.last_hints.get(group)) and not diff.should_requeue(state, hint):
            self.mark_unschedulable(state, group, hint)
            return True
        return False

    def mark_unschedulable(self, state: State, group: QueuedGroup, hint: RequeueHint) -> None:
        self.futile_turns += group in self._queue.last_hints and bool(group.pods)
        self._queue.mark_unschedulable(state, group, hint)
        self._stale.pop(group, None)
        if hint.at is not None and (self._earliest is None or hint.at < self._earliest):
            self._earliest = hint.at

    def close(self, group: QueuedGroup) -> None:
        self._requeued_by.pop(group, None)
        self._stale.pop(group, None)

    def _due(self, now: float) -> list[QueuedGroup]:
        if self._earliest is None or now < self._earliest:
            return []
        timed = [(hint.at, group) for group, hint in self._queue.unschedulable.items() if hint.at is not None]
        self._earliest = min((at for at, _ in timed if at > now), default=None)
        return [group for at, group in timed if at <= now]
