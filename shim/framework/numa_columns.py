"""Each node's free CPUs and devices by NUMA node, as arrays, and from them an estimate of how well a pod would align.

The estimate ranks all nodes at once. The replay of the kubelet then accepts or rejects the best of them.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shim.cache.columns import Rows
from shim.cache.nodes import CHANGED, NodeInfo
from shim.cache.numa_occupancy import NodeOccupancy, read_occupancy
from shim.framework.cycle import CycleState, Scores
from shim.framework.node_attributes import Numbers
from shim.model.memos import memo
from shim.model.numa_request import NumaRequest
from shim.model.quantity import CPU
from shim.numa.machine import Machine
from shim.numa.occupancy import free_by_numa
from shim.numa.state import Memory, Occupancy

_IN_ONE, _NO_NEW_SPLIT = 140, 60
"""Points for fitting in one NUMA node; and for filling it, or leaving the untouched ones whole."""
_NEEDS_KEPT = 32
_UNMANAGED = 2**30
"""Stands for a resource that a node does not tie to NUMA nodes, and which so fits in any."""


Needs = tuple[tuple[str, int], ...]


class _NumaNode(NamedTuple):
    free: dict[str, int]
    untouched: bool


class NumaColumns:
    """Free whole CPUs and devices by row and NUMA node."""

    def __init__(self, size: int, width: int) -> None:
        self.generations = np.zeros(size, np.int64)
        self.width = width
        self.free: dict[str, NDArray[np.int32]] = {}
        self.known = np.zeros(size, np.bool_)
        self.numa_nodes: list[list[_NumaNode]] = [[]] * size
        self._scores: dict[Needs, Numbers] = {}
        """NaN where a row has not been scored since it changed."""

    def write(self, row: int, numa_nodes: list[_NumaNode]) -> None:
        managed, padding = numa_nodes[0].free if numa_nodes else {}, [0] * (self.width - len(numa_nodes))
        for resource in managed:
            if resource not in self.free:
                self.free[resource] = np.full((len(self.known), self.width), _UNMANAGED, np.int32)
        for resource, column in self.free.items():
            column[row] = [numa.free[resource] for numa in numa_nodes] + padding if resource in managed else _UNMANAGED
        self.known[row], self.numa_nodes[row] = bool(numa_nodes), numa_nodes
        for scores in self._scores.values():
            scores[row] = np.nan

    def scores(self, needs: Needs, rows: Rows) -> Scores:
        if isinstance(rows, int):
            return _score(self.numa_nodes[rows], needs)
        if needs not in self._scores:
            if len(self._scores) == _NEEDS_KEPT:
                del self._scores[next(iter(self._scores))]
            self._scores[needs] = np.where(self.known, np.nan, _score([], needs))
        scores = self._scores[needs]
        for row in np.isnan(scores).nonzero()[0].tolist():
            scores[row] = _score(self.numa_nodes[row], needs)
        return scores[rows].copy()


def numa_columns(cycle: CycleState, width: int = 2) -> NumaColumns:
    nodes = cycle.state.nodes
    columns: NumaColumns | None = cycle.memos.get(__name__)
    if columns is None or len(columns.generations) != nodes.size or columns.width < width:
        columns = cycle.memos[__name__] = NumaColumns(nodes.size, width)
    generations = nodes.generations[CHANGED]
    for row in (generations != columns.generations).nonzero()[0].tolist():
        known = occupancy_of(cycle, nodes.at(row)) if row in nodes.names else None
        numa_nodes = _numa_nodes(known) if isinstance(known, Occupancy) else []
        if len(numa_nodes) > columns.width:
            return numa_columns(cycle, len(numa_nodes))
        if numa_nodes or columns.numa_nodes[row]:
            columns.write(row, numa_nodes)
        columns.generations[row] = generations[row]
    return columns


def occupancy_of(cycle: CycleState, info: NodeInfo) -> NodeOccupancy:
    """`read_occupancy`, kept until the node changes."""
    if info.node is None or (info.node.report is None and info.zones is None):
        return None
    by_row: dict[int, tuple[NodeInfo, NodeOccupancy]] = cycle.memos.setdefault(occupancy_of, {})
    kept = by_row.get(info.row)
    if kept is None or kept[0] is not info:
        kept = by_row[info.row] = info, read_occupancy(info)
    return kept[1]


def _score(numa_nodes: list[_NumaNode], needs: Needs) -> int:
    tied = [(resource, count) for resource, count in needs if resource in numa_nodes[0].free] if numa_nodes else []
    if not tied:
        return _IN_ONE
    for numa in numa_nodes:  # the kubelet takes the lowest-numbered node that fits
        spare = min([numa.free[resource] - count for resource, count in tied])
        if spare >= 0:
            return _IN_ONE + _NO_NEW_SPLIT * (spare == 0 or not numa.untouched)
    return 0


@memo(maxsize=2048)
def needs_of(request: NumaRequest) -> Needs:
    """The whole CPUs and devices that the pod keeps while it runs."""
    total: Counter[str] = Counter()
    for container in request.containers:
        if container.role != "init":
            total.update({CPU: container.cpus, **dict(container.devices)})
    return tuple((+total).items())


@memo(maxsize=2048)
def _numa_nodes(known: Occupancy) -> list[_NumaNode]:
    free = _free(known)
    largest = max(free, key=lambda amounts: sum(amounts.values()), default={})
    empty = [largest] * len(free) if known.from_counts else _when_empty(known.machine)
    return [_NumaNode(now, now == whole) for now, whole in zip(free, empty, strict=True)]


@memo(maxsize=1024)
def _when_empty(machine: Machine) -> list[dict[str, int]]:
    devices = tuple(tuple(count for _, count in pool.capacity) for pool in machine.pools.values())
    return _free(Occupancy(machine, machine.online & ~machine.reserved, devices, (), Memory()))


def _free(known: Occupancy) -> list[dict[str, int]]:
    shared = () if known.machine.pins_cpus else (CPU,)
    return [{name: n for name, n in free.items() if name not in shared} for free in free_by_numa(known).values()]
