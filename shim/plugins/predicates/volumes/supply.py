"""A storage class's free volumes, or its capacities, as arrays that say which nodes can have which.

Each item has a slot, and keeps it when it goes: the planner takes a volume and gives it back all the time.
Items with the same reach form a group, and an edge joins a group to each node that it reaches.
"""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from shim.cache.columns import LARGEST
from shim.cache.sharded_map import EMPTY, ShardedMap
from shim.framework.cycle import CycleState
from shim.framework.node_attributes import Mask, NodeIndex
from shim.model.selectors import Labels
from shim.plugins.predicates.volumes.objects import Capacity, Reach, Volume
from shim.plugins.predicates.volumes.reach import reached_rows
from shim.plugins.predicates.volumes.state import Storage

T = TypeVar("T", Volume, Capacity)
Integers = NDArray[np.int64]

NONE = np.iinfo(np.int64).max
"""The rank of no item, after all others."""

_SPARE_SLOTS = 1024
_NO_INTEGERS: Integers = np.zeros(0, np.int64)


class Supply(Generic[T]):
    def __init__(self) -> None:
        self._objects: ShardedMap[T] = EMPTY
        self._slots: dict[T, int] = {}
        self._items: list[T] = []
        self._present: Mask = np.zeros(0, np.bool_)
        self._sizes = self._group_of = self._ranks = self._by_rank = _NO_INTEGERS
        self._accepted: LRUCache[Hashable, Mask] = LRUCache(64)
        self._groups: dict[Reach, int] = {}
        self._edge_groups = self._edge_rows = _NO_INTEGERS
        self._joined = 0
        """How many groups have their edges."""
        self._labels: list[Labels | None] = []

    @property
    def wasteful(self) -> bool:
        return len(self._items) > 2 * self._objects.size + _SPARE_SLOTS

    def follow(self, objects: ShardedMap[T], index: NodeIndex) -> None:
        gone, come = self._objects.missing_from(objects), objects.missing_from(self._objects)
        if unknown := [item for item in come if item not in self._slots]:
            self._append(unknown)
        for items, present in ((gone, False), (come, True)):
            for item in items:
                self._present[self._slots[item]] = present
        self._objects = objects
        self._join(index)

    def at_least(self, size: int) -> Mask:
        """A mask of slots."""
        return self._present & (self._sizes >= min(size, LARGEST))

    def accepted(self, key: Hashable, accepts: Callable[[T], bool]) -> Mask:
        """A mask of slots. Each item is asked about once for each key."""
        known = self._accepted.get(key, self._present[:0])
        if len(known) < len(self._items):
            more = np.fromiter(map(accepts, self._items[len(known) :]), np.bool_)
            known = self._accepted[key] = np.concatenate((known, more))
        return known

    def nodes_with(self, slots: Mask) -> Mask:
        groups, nodes = np.zeros(len(self._groups), np.bool_), np.zeros(len(self._labels), np.bool_)
        groups[self._group_of[slots]] = True
        nodes[self._edge_rows[groups[self._edge_groups]]] = True
        return nodes

    def smallest(self, slots: Mask, taken: list[Integers]) -> Integers:
        """For each node, the rank of the smallest of these items that it reaches and has not already taken."""
        ranks, groups = self._ranked()[slots], self._group_of[slots]
        best = np.full(len(self._labels), NONE)
        for left in range(len(taken), -1, -1):  # with n items taken, it is among the n + 1 smallest of some group
            heads = np.full(len(self._groups), NONE)
            np.minimum.at(heads, groups, ranks)
            offers = heads[self._edge_groups]
            for earlier in taken:
                offers[offers == earlier[self._edge_rows]] = NONE
            np.minimum.at(best, self._edge_rows, offers)
            if left:
                ranks[ranks == heads[groups]] = NONE
        return best

    def item(self, rank: int) -> T:
        return self._items[int(self._by_rank[rank])]

    def _ranked(self) -> Integers:
        """By size, then by name."""
        if len(self._ranks) < len(self._items):
            keys = [(item.size, item.key) for item in self._items]
            self._by_rank = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
            self._ranks = np.argsort(self._by_rank)
        return self._ranks

    def _append(self, items: list[T]) -> None:
        self._slots.update((item, slot) for slot, item in enumerate(items, len(self._items)))
        self._items += items
        self._present = np.concatenate((self._present, np.zeros(len(items), np.bool_)))
        self._sizes = _extended(self._sizes, [min(item.size, LARGEST) for item in items])
        groups = [self._groups.setdefault(item.reach, len(self._groups)) for item in items]
        self._group_of = _extended(self._group_of, groups)

    def _join(self, index: NodeIndex) -> None:
        labels = index.memo("all labels", lambda: [node.labels if node else None for node in index.nodes])
        if labels is not self._labels and labels != self._labels:
            self._edge_groups, self._edge_rows, self._joined = _NO_INTEGERS, _NO_INTEGERS, 0
        self._labels = labels
        if self._joined < len(self._groups):
            rows = {self._groups[reach]: reached_rows(index, reach) for reach in list(self._groups)[self._joined :]}
            self._edge_groups = _extended(self._edge_groups, [group for group in rows for _ in rows[group]])
            self._edge_rows = _extended(self._edge_rows, [row for group in rows for row in rows[group]])
            self._joined = len(self._groups)


def free_volumes(cycle: CycleState, storage_class: str) -> Supply[Volume]:
    return _followed(cycle, ("volumes", storage_class), cycle.state.of(Storage).free_volumes.get(storage_class, EMPTY))


def capacities(cycle: CycleState, storage_class: str) -> Supply[Capacity]:
    objects = cycle.state.of(Storage).class_capacities.get(storage_class, EMPTY)
    return _followed(cycle, ("capacities", storage_class), objects)


def _followed(cycle: CycleState, key: Hashable, objects: ShardedMap[T]) -> Supply[T]:
    supplies = cycle.memos.get(Supply)
    if supplies is None:
        supplies = cycle.memos[Supply] = LRUCache(256)
    if key not in supplies or supplies[key].wasteful:
        supplies[key] = Supply()
    supply: Supply[T] = supplies[key]
    supply.follow(objects, cycle.index)
    return supply


def _extended(array: Integers, more: list[int]) -> Integers:
    return np.concatenate((array, np.array(more, np.int64)))
