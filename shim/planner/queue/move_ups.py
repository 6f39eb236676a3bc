"""Paces the jobs that have a start time, and look for an earlier one whenever a pod ends.

Each look is costly, and one pod's end wakes them all. Their room is kept meanwhile, so they can wait for their turns.
"""

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.queued_group import QueuedGroup
from shim.planner.allocator import allocate, allocate_on

LOOKS_PER_SECOND, LOOKS_AT_ONCE = 2, 25
_FILTERED = 8
"""Of a gang's members. For the others, only their requests are compared."""


class MoveUps:
    def __init__(self, evaluator: NodeEvaluator) -> None:
        self._evaluator = evaluator
        self._latest = float("-inf")
        self._turns: dict[QueuedGroup, float] = {}

    def put_off_until(self, state: State, group: QueuedGroup, now: float) -> float | None:
        """None if it may be tried now, as it always may once it fits."""
        holds = [entry for uid in group.pods.keys if (entry := state.pods[uid]).starts_at]
        if not (holds and self._evaluator.profile.settings.honour_delays):
            return None
        if group not in self._turns:
            self._latest = max(self._latest, now - LOOKS_AT_ONCE / LOOKS_PER_SECOND) + 1 / LOOKS_PER_SECOND
            self._turns[group] = self._latest
        return None if (turn := self._turns[group]) <= now or self._fits_now(state, holds) else turn

    def close(self, group: QueuedGroup) -> None:
        """It has been tried, or has gone."""
        self._turns.pop(group, None)

    def _fits_now(self, state: State, holds: list[PodInfo]) -> bool:
        """A pod on any free room, and a gang on the room that it holds."""
        trial, nodes = state.fork(), state.nodes
        if not holds[1:]:
            trial.unassign(holds)
            return allocate(self._evaluator, trial, holds[0]) is not None
        free = (nodes.free[name][nodes.by_name[it.node].row] for it in holds for name, _ in it.pod.signature.requests)
        if any(each < 0 for each in free):
            return False
        trial.unassign(some := holds[:_FILTERED])
        return all(allocate_on(self._evaluator, trial, hold.unassigned(), hold.node) for hold in some)
