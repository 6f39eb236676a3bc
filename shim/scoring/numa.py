"""Prefer nodes where an aligned pod fits in one NUMA node, and among them one where it breaks into no untouched one.

This is an estimate from free counts, for all nodes at once. The replay then has the last word on the best of them.
"""

from collections import Counter
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from shim.cache.nodes import CHANGED
from shim.model.demand import Demand
from shim.model.quantity import CPU
from shim.model.report import Report
from shim.predicates.rule import Rows, View
from shim.predicates.topology import knowledge, trusted_report
from shim.scoring.allocation import Scores
from shim.topology.occupancy import Occupancy, ZoneOccupancy, free_by_numa, occupancy

WEIGHT = 2
_IN_ONE, _THRIFT = 70, 30
_UNMANAGED = 2**30
"""Stands for a resource that a node does not tie to NUMA nodes, and which so fits in any."""


class NumaColumns:
    """Free whole CPUs and devices by row and NUMA node."""

    def __init__(self, size: int, width: int) -> None:
        self.stamps = np.zeros(size, np.int64)
        self.free: dict[str, NDArray[np.int32]] = {}
        self.known = np.zeros(size, np.bool_)
        self.untouched = np.zeros((size, width), np.bool_)

    def write(self, row: int, free: list[dict[str, int]], untouched: list[bool]) -> None:
        padding = [0] * (self.untouched.shape[1] - len(free))
        for resource in free[0] if free else ():
            if resource not in self.free:
                self.free[resource] = np.full(self.untouched.shape, _UNMANAGED, np.int32)
        for resource, column in self.free.items():
            column[row] = [node[resource] for node in free] + padding if free and resource in free[0] else _UNMANAGED
        self.known[row], self.untouched[row] = bool(free), untouched + padding


def numa_columns(view: View, width: int = 2) -> NumaColumns:
    nodes = view.state.nodes
    columns: NumaColumns | None = view.memos.get(__name__)
    if columns is None or len(columns.stamps) != nodes.size or columns.untouched.shape[1] < width:
        columns = view.memos[__name__] = NumaColumns(nodes.size, width)
    stamps = nodes.stamps[CHANGED]
    for row in (stamps != columns.stamps).nonzero()[0].tolist():
        free, untouched = _read(view, row)
        if len(free) > columns.untouched.shape[1]:
            return numa_columns(view, len(free))
        if free or columns.known[row]:
            columns.write(row, free, untouched)
        columns.stamps[row] = stamps[row]
    return columns


def scores(view: View, demand: Demand, rows: Rows) -> Scores | None:
    needs = needs_of(demand)
    if not needs:
        return None
    columns = numa_columns(view)
    counted = [(columns.free[resource][rows], count) for resource, count in needs if resource in columns.free]
    if not counted:
        return WEIGHT * _IN_ONE
    fits = np.logical_and.reduce([free >= count for free, count in counted])
    fills = np.logical_or.reduce([free == count for free, count in counted])
    first = fits & (fits.cumsum(axis=-1) == 1)  # the kubelet takes the lowest-numbered node that fits
    tied = np.logical_or.reduce([free != _UNMANAGED for free, _ in counted])
    thrifty = (first & tied & (fills | ~columns.untouched[rows])).any(axis=-1)
    return WEIGHT * (_IN_ONE * fits.any(axis=-1) + _THRIFT * thrifty)


@lru_cache(maxsize=4096)
def needs_of(demand: Demand) -> tuple[tuple[str, int], ...]:
    """The whole CPUs and devices that the pod keeps while it runs."""
    total: Counter[str] = Counter()
    for container in demand.containers:
        if container.role != "init":
            total.update({CPU: container.cpus, **dict(container.devices)})
    return tuple((+total).items())


def _read(view: View, row: int) -> tuple[list[dict[str, int]], list[bool]]:
    info = view.state.nodes.at(row) if row in view.state.nodes.names else None
    known = knowledge(view, info) if info else None
    if not (info and info.node and isinstance(known, Occupancy | ZoneOccupancy)):
        return [], []
    free, report = _free(known), trusted_report(info.node)
    empty = (
        _free(occupancy(report, ())) if isinstance(report, Report) else [max(free, key=_size, default={})] * len(free)
    )
    return free, [now == whole for now, whole in zip(free, empty, strict=True)]


@lru_cache(maxsize=8192)
def _free(known: Occupancy | ZoneOccupancy) -> list[dict[str, int]]:
    counts = known.counts if isinstance(known, ZoneOccupancy) else known
    shared = () if counts and counts.machine.pins_cpus else (CPU,)
    return [{name: n for name, n in free.items() if name not in shared} for free in free_by_numa(known).values()]


def _size(free: dict[str, int]) -> int:
    return sum(free.values())
