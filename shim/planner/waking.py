"""What has happened since the parked pods were last looked at, and whether it could help one of them."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shim.cache.columns import Columns
from shim.cache.nodes import GAINED
from shim.cache.state import State
from shim.planner import quota
from shim.planner.decisions import Alarm, Topic
from shim.planner.judge import Judge
from shim.predicates import registry, resources


def _stamps(state: State) -> dict[Topic, Hashable]:
    catalog = state.catalog
    return {
        Topic.PEERS: (state.peers.stamp, state.nodes.layout, catalog.selection_stamp),
        Topic.STORAGE: state.storage.stamp,
        Topic.QUOTA: state.accounts.stamp,
        Topic.QUEUES: state.accounts.stamp,
        Topic.BUDGETS: id(catalog.budgets),
        Topic.POD_GROUPS: id(catalog.pod_groups),
    }


class Developments:
    """The difference between two states. A heartbeat makes none."""

    def __init__(self, before: State, after: State) -> None:
        old, new = before.nodes.stamps[GAINED], after.nodes.stamps[GAINED]
        self.rows: NDArray[np.intp] = np.flatnonzero(new != np.pad(old, (0, len(new) - len(old))))
        earlier = _stamps(before)
        changed = [topic for topic, stamp in _stamps(after).items() if stamp != earlier[topic]]
        self.topics = frozenset([*changed, Topic.ANY_NODE] if len(self.rows) else changed)
        self._after = after
        self._most_free: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self.topics)

    def could_help(self, judge: Judge, state: State, alarm: Alarm) -> bool:
        """`state` may be later than both: those ahead in the order may have taken what came free."""
        topics = self.topics & alarm.topics
        if topics - _WEIGHED or (alarm.nodes and not alarm.nodes.isdisjoint(self._names)):
            return True
        evicts = alarm.ceiling is not None and self._lowest_priority <= alarm.ceiling
        if Topic.QUOTA in topics:
            app = state.accounts.apps.get(alarm.app)
            # Holds count as usage, yet these pods may be able to override them.
            if evicts or state.holds or app is None or not quota.excess(state.accounts, app, alarm.wanted):
                return True
        rows = np.arange(state.nodes.size) if Topic.PEERS in topics else self.rows
        if not (len(rows) and alarm.shapes):
            return False
        if evicts or self._near_holds:
            return _has_room(judge, state, alarm, state.nodes.allocatable, rows)
        if rows is self.rows and not any(self._may_fit(each.pod.shape.requests) for each in alarm.shapes):
            return False
        return _has_room(judge, state, alarm, state.nodes.free, rows)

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


_WEIGHED = frozenset({Topic.QUOTA, Topic.PEERS})


def _has_room(judge: Judge, state: State, alarm: Alarm, room: Columns, rows: NDArray[np.intp]) -> bool:
    for entry in alarm.shapes:
        roomy = resources.suffice(room, entry.pod.shape.requests, rows)
        if roomy.any() and (roomy & registry.suitable(judge.view(state), entry.pod)[rows]).any():
            return True
    return False
