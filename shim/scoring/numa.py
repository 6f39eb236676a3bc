"""Prefer nodes where an aligned pod fits in one NUMA node, and among them one where it breaks into no untouched one.

This is an estimate from free counts, for all nodes at once. The replay then has the last word on the best of them.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shim.cache.nodes import CHANGED
from shim.model.numa_request import NumaRequest
from shim.model.quantity import CPU
from shim.numa.machine import Machine
from shim.numa.occupancy import Occupancy, ZoneOccupancy, free_by_numa
from shim.numa.state import Memory
from shim.predicates.index import Numbers
from shim.predicates.rule import CycleState, Rows
from shim.predicates.topology import knowledge
from shim.scoring.allocation import Scores

WEIGHT = 2
_IN_ONE, _THRIFT = 70, 30
_NEEDS_KEPT = 32
_UNMANAGED = 2**30
"""Stands for a resource that a node does not tie to NUMA nodes, and which so fits in any."""


Needs = tuple[tuple[str, int], ...]


class _Side(NamedTuple):
    """One NUMA node."""

    free: dict[str, int]
    untouched: bool


class NumaColumns:
    """Free whole CPUs and devices by row and NUMA node."""

    def __init__(self, size: int, width: int) -> None:
        self.generations = np.zeros(size, np.int64)
        self.width = width
        self.free: dict[str, NDArray[np.int32]] = {}
        self.known = np.zeros(size, np.bool_)
        self.sides: list[list[_Side]] = [[]] * size
        self._scores: dict[Needs, Numbers] = {}
        """NaN where a row has not been scored since it changed."""

    def write(self, row: int, sides: list[_Side]) -> None:
        managed, padding = sides[0].free if sides else {}, [0] * (self.width - len(sides))
        for resource in managed:
            if resource not in self.free:
                self.free[resource] = np.full((len(self.known), self.width), _UNMANAGED, np.int32)
        for resource, column in self.free.items():
            column[row] = [side.free[resource] for side in sides] + padding if resource in managed else _UNMANAGED
        self.known[row], self.sides[row] = bool(sides), sides
        for scores in self._scores.values():
            scores[row] = np.nan

    def scores(self, needs: Needs, rows: Rows) -> Scores:
        if isinstance(rows, int):
            return _score(self.sides[rows], needs)
        if needs not in self._scores:
            if len(self._scores) == _NEEDS_KEPT:
                del self._scores[next(iter(self._scores))]
            self._scores[needs] = np.where(self.known, np.nan, _score([], needs))
        scores = self._scores[needs]
        for row in np.isnan(scores).nonzero()[0].tolist():
            scores[row] = _score(self.sides[row], needs)
        return scores[rows].copy()


def numa_columns(cycle: CycleState, width: int = 2) -> NumaColumns:
    nodes = cycle.state.nodes
    columns: NumaColumns | None = cycle.memos.get(__name__)
    if columns is None or len(columns.generations) != nodes.size or columns.width < width:
        columns = cycle.memos[__name__] = NumaColumns(nodes.size, width)
    generations = nodes.generations[CHANGED]
    for row in (generations != columns.generations).nonzero()[0].tolist():
        sides = _read(cycle, row)
        if len(sides) > columns.width:
            return numa_columns(cycle, len(sides))
        if sides or columns.sides[row]:
            columns.write(row, sides)
        columns.generations[row] = generations[row]
    return columns


def scores(cycle: CycleState, demand: NumaRequest, rows: Rows) -> Scores | None:
    needs = needs_of(demand)
    return numa_columns(cycle).scores(needs, rows) if needs else None


def _score(sides: list[_Side], needs: Needs) -> int:
    tied = [(resource, count) for resource, count in needs if resource in sides[0].free] if sides else []
    if not tied:
        return WEIGHT * _IN_ONE
    for side in sides:  # the kubelet takes the lowest-numbered node that fits
        spare = min([side.free[resource] - count for resource, count in tied])
        if spare >= 0:
            return WEIGHT * (_IN_ONE + _THRIFT * (spare == 0 or not side.untouched))
    return 0


@lru_cache(maxsize=2048)
def needs_of(demand: NumaRequest) -> Needs:
    """The whole CPUs and devices that the pod keeps while it runs."""
    total: Counter[str] = Counter()
    for container in demand.containers:
        if container.role != "init":
            total.update({CPU: container.cpus, **dict(container.devices)})
    return tuple((+total).items())


def _read(cycle: CycleState, row: int) -> list[_Side]:
    nodes = cycle.state.nodes
    known = knowledge(cycle, nodes.at(row)) if row in nodes.names else None
    return _sides(known) if isinstance(known, Occupancy | ZoneOccupancy) else []


@lru_cache(maxsize=2048)
def _sides(known: Occupancy | ZoneOccupancy) -> list[_Side]:
    free = _free(known)
    empty = (
        _when_empty(known.machine) if isinstance(known, Occupancy) else [max(free, key=_size, default={})] * len(free)
    )
    return [_Side(now, now == whole) for now, whole in zip(free, empty, strict=True)]


@lru_cache(maxsize=1024)
def _when_empty(machine: Machine) -> list[dict[str, int]]:
    devices = tuple(tuple(count for _, count in pool.capacity) for pool in machine.pools.values())
    return _free(Occupancy(machine, machine.online & ~machine.reserved, devices, (), Memory()))


def _free(known: Occupancy | ZoneOccupancy) -> list[dict[str, int]]:
    counts = known.counts if isinstance(known, ZoneOccupancy) else known
    shared = () if counts and counts.machine.pins_cpus else (CPU,)
    return [{name: n for name, n in free.items() if name not in shared} for free in free_by_numa(known).values()]


def _size(free: dict[str, int]) -> int:
    return sum(free.values())
