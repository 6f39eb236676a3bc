"""Paces the jobs that have a start time, and look for an earlier one whenever a pod ends.

Each look is costly, and one pod's end wakes them all. Their room is kept meanwhile, so they can wait. A job that might
now start or evict is never put off.
"""

from collections.abc import Iterator
from math import inf

import numpy as np

from shim.cache.guarantees import is_covered
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.claiming import claiming_plugins, with_free_devices
from shim.framework.evaluator import NodeEvaluator
from shim.framework.queued_group import QueuedGroup
from shim.planner.assignment import least_requests, one_of_each
from shim.planner.decisions import ClusterEvent, RequeueHint

LOOKS_PER_SECOND, LOOKS_AT_ONCE = 2, 25


class MoveUps:
    def __init__(self, evaluator: NodeEvaluator) -> None:
        self._evaluator = evaluator
        self._next_look = -inf
        self._waiting: dict[str, dict[QueuedGroup, None]] = {}
        """By namespace, which take turns."""
        self._looking: set[QueuedGroup] = set()

    @property
    def next_time(self) -> float | None:
        return self._next_look if self._waiting else None

    def puts_off(self, state: State, group: QueuedGroup, hint: RequeueHint, now: float) -> bool:
        """If so, `due` will name the group."""
        if ClusterEvent.SUITABLE_NODE not in hint.events or not self._evaluator.profile.settings.honour_delays:
            return False
        if group in self._looking or (hint.at is not None and hint.at <= now) or _may_evict(state, hint):
            return False
        if not self._waiting and self._begins_look(group, now):
            return False
        members = [state.pods[uid] for uid in group.pods.keys]
        held = sum(bool(each.starts_at) for each in members)
        if not held or self._may_fit(state, one_of_each(members), held):
            return False
        self._waiting.setdefault(group.namespace, {})[group] = None
        return True

    def may_displace(self, group: QueuedGroup) -> bool:
        """While others wait for their looks, a job takes a junior's start time only in its own."""
        return group in self._looking or not self._waiting

    def due(self, now: float) -> Iterator[QueuedGroup]:
        while self._waiting:
            namespace, groups = next(iter(self._waiting.items()))
            if not self._begins_look(group := next(iter(groups)), now):
                return
            del self._waiting[namespace], groups[group]
            if groups:
                self._waiting[namespace] = groups
            yield group

    def close(self, group: QueuedGroup) -> None:
        """It has been tried, or has gone."""
        self._looking.discard(group)
        if group in (groups := self._waiting.get(group.namespace, {})):
            del groups[group]
            if not groups:
                del self._waiting[group.namespace]

    def _begins_look(self, group: QueuedGroup, now: float) -> bool:
        if now < self._next_look:
            return False
        self._next_look = max(self._next_look, now - (LOOKS_AT_ONCE - 1) / LOOKS_PER_SECOND) + 1 / LOOKS_PER_SECOND
        self._looking.add(group)
        return True

    def _may_fit(self, state: State, shapes: list[PodInfo], count: int) -> bool:
        """By requests and devices alone, and as if no room were held for anybody."""
        evaluator, nodes = self._evaluator, state.nodes
        suitable = evaluator.suitable_for_any(state, shapes)
        room = nodes.free_without(hold for hold in state.holds.values() if suitable[nodes.by_name[hold.node].row])
        slots = suitable * room.slots(least_requests(shapes), count)
        if slots.sum() >= count and claiming_plugins(evaluator, state, shapes):
            unheld = evaluator.cycle(state).memo(_Unheld).of(state)
            slots *= np.logical_or.reduce([with_free_devices(evaluator, unheld, each) for each in shapes])
        return bool(slots.sum() >= count)


class _Unheld:
    """A memo of the state without the holds that have chosen devices."""

    def __init__(self) -> None:
        self._known: tuple[int, State] | None = None

    def of(self, state: State) -> State:
        if not self._known or self._known[0] != state.generation:
            (unheld := state.fork()).unassign([each for each in state.holds.values() if each.choices])
            self._known = state.generation, unheld
        return self._known[1]


def _may_evict(state: State, hint: RequeueHint) -> bool:
    """By priority, or for a guarantee."""
    if hint.may_evict(min(state.priorities, default=inf)):
        return True
    app = state.quotas.apps.get(hint.app)
    return not app or any(is_covered(state.quotas, app.lineage, each) for each in hint.costs)
