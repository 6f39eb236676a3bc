"""How many placeholders a gang may have created. Those that are placed are bounded by the nodes and the queues.

A namespace may have as many unplaced ones as the nodes have room for, and some more, which autoscalers need to see.
"""

import threading
from collections import Counter
from typing import NamedTuple

from shim.cache.columns import LARGEST, Columns
from shim.cache.pod_info import GangKey
from shim.cache.state import State
from shim.framework.gang import Gang
from shim.model.quantity import PODS, amount

BEYOND_ROOM = 1000
"""For one namespace."""
BEYOND_ROOM_IN_ALL = 10_000
"""Divided between the namespaces."""
LARGEST_PART = 5000
"""Of a gang that is too large for the nodes that there are."""


class Grant(NamedTuple):
    placeholders: int = 0
    """How many a gang may have unplaced."""
    too_large: bool = False
    """Even for empty nodes. Only such a gang gets a part: parts of others would keep each other incomplete."""
    beyond_room: int = 0
    """Of that part. The rest will not be placed, and so takes no room from the namespace's other gangs."""


class PlaceholderAllowance:
    """A long turn shares it with the others."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unplaced: dict[str, dict[GangKey, tuple[int, int]]] = {}
        """By namespace, each gang's priority and its unplaced placeholders, with those that are yet to be created."""

    def fork(self, namespace: str) -> "PlaceholderAllowance":
        """A copy in which this namespace's gangs may change."""
        copy = PlaceholderAllowance()
        with self._lock:
            copy._unplaced = {name: dict(its) if name == namespace else its for name, its in self._unplaced.items()}
        return copy

    def note(self, gang: GangKey, count: int, priority: int = 0) -> None:
        with self._lock:
            gangs = self._unplaced.setdefault(gang.namespace, {})
            gangs[gang] = priority, count
            if not count:
                del gangs[gang]
            if not gangs:
                del self._unplaced[gang.namespace]

    def grant(self, state: State, gang: Gang, priority: int, wanted: Counter[str]) -> Grant:
        """Gangs of lower priority do not count against it."""
        with self._lock:
            gangs, size = self._unplaced.get(gang.key.namespace, {}), wanted.total()
            others = sum(count for key, (theirs, count) in gangs.items() if theirs >= priority and key != gang.key)
        beyond = min(BEYOND_ROOM, BEYOND_ROOM_IN_ALL // (len(self._unplaced) + (not gangs))) - others
        if size <= beyond or size <= beyond + (room := room_for(gang, wanted, state.nodes.free)):
            return Grant(size)
        if size <= room_for(gang, wanted, state.nodes.allocatable):
            return Grant(0 if others else size)  # it may preempt or reserve, which only a whole gang can
        step = max(min(beyond, BEYOND_ROOM // 2), 0)
        return Grant(room + step if step and room + step <= LARGEST_PART else 0, too_large=True, beyond_room=step)


def room_for(gang: Gang, wanted: Counter[str], nodes: Columns) -> int:
    """At most how many such placeholders fit, by resources alone."""
    shapes = Counter[tuple[tuple[str, int], ...]]()
    for group in gang.groups:
        shapes[tuple((name, amount(name, size)) for name, size in group.min_resource.items())] += wanted[group.name]
    fitting, spare = 0, []
    for shape, count in (+shapes).items():
        room = int(nodes.slots(((PODS, 1), *shape), LARGEST).sum(dtype=float))
        fitting += min(room, count)
        spare.append(max(room - count, 0))
    return min(fitting + min(spare, default=0), int(nodes[PODS].clip(0).sum(dtype=float)))
