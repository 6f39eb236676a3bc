"""What has happened since the parked pods were last looked at, and whether it could help one of them."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shim.cache.columns import Columns
from shim.cache.nodes import GAINED
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.planner import quota
from shim.planner.decisions import ClusterEvent, RequeueHint
from shim.predicates import registry, resources


def _generations(state: State) -> dict[ClusterEvent, Hashable]:
    listers = state.listers
    return {
        ClusterEvent.PEERS: (state.affinity.generation, state.nodes.layout, listers.selection_generation),
        ClusterEvent.STORAGE: state.storage.generation,
        ClusterEvent.QUOTA: state.quotas.generation,
        ClusterEvent.QUEUES: state.quotas.generation,
        ClusterEvent.BUDGETS: id(listers.budgets),
        ClusterEvent.POD_GROUPS: id(listers.pod_groups),
    }


class StateDiff:
    """The difference between two states. A heartbeat makes none."""

    def __init__(self, before: State, after: State) -> None:
        old, new = before.nodes.generations[GAINED], after.nodes.generations[GAINED]
        self.rows: NDArray[np.intp] = np.flatnonzero(new != np.pad(old, (0, len(new) - len(old))))
        earlier = _generations(before)
        changed = [event for event, generation in _generations(after).items() if generation != earlier[event]]
        self.events = frozenset([*changed, ClusterEvent.ANY_NODE] if len(self.rows) else changed)
        self._after = after
        self._most_free: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self.events)

    def should_requeue(self, evaluator: NodeEvaluator, state: State, hint: RequeueHint) -> bool:
        """`state` may be later than both: those ahead in the order may have taken what came free."""
        events = self.events & hint.events
        if events - _WEIGHED or (hint.nodes and not hint.nodes.isdisjoint(self._names)):
            return True
        evicts = hint.ceiling is not None and self._lowest_priority <= hint.ceiling
        if ClusterEvent.QUOTA in events:
            app = state.quotas.apps.get(hint.app)
            # Holds count as usage, yet these pods may be able to override them.
            if evicts or state.holds or app is None or not quota.excess(state.quotas, app, hint.wanted):
                return True
        rows = np.arange(state.nodes.size) if ClusterEvent.PEERS in events else self.rows
        if not (len(rows) and hint.signatures):
            return False
        if evicts or self._near_holds:
            return _has_room(evaluator, state, hint, state.nodes.allocatable, rows)
        if rows is self.rows and not any(self._may_fit(each.pod.signature.requests) for each in hint.signatures):
            return False
        return _has_room(evaluator, state, hint, state.nodes.free, rows)

    def _may_fit(self, requests: tuple[tuple[str, int], ...]) -> bool:
        """A test without arrays, which rules out most."""
        for resource, size in requests:
            if resource not in self._most_free:
                self._most_free[resource] = int(self._after.nodes.free[resource][self.rows].max())
            if size > self._most_free[resource]:
                return False
        return True

    @cached_property
    def _names(self) -> frozenset[str]:
        names = self._after.nodes.names
        return frozenset(names[row] for row in self.rows.tolist() if row in names)

    @cached_property
    def _near_holds(self) -> bool:
        """Room that came free under a hold does not show as free, yet a stronger pod may take it."""
        return any(hold.node in self._names for hold in self._after.holds.values())

    @cached_property
    def _lowest_priority(self) -> float:
        return min(self._after.priorities, default=float("inf"))


_WEIGHED = frozenset({ClusterEvent.QUOTA, ClusterEvent.PEERS})


def _has_room(evaluator: NodeEvaluator, state: State, hint: RequeueHint, room: Columns, rows: NDArray[np.intp]) -> bool:
    for entry in hint.signatures:
        roomy = resources.suffice(room, entry.pod.signature.requests, rows)
        if roomy.any() and (roomy & registry.suitable(evaluator.cycle(state), entry.pod)[rows]).any():
            return True
    return False
