"""How much of a resource is usable: what is free, times the weight of the typical pods that could still take it.

Each typical pod is one bit of a word. Those that fit are found with one search a resource, however many there are.
"""

from bisect import bisect
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shim.cache.columns import ALL_ROWS, LARGEST, Column, Rows
from shim.cache.nodes import CHANGED, Nodes
from shim.framework.cycle import CycleState
from shim.framework.node_attributes import Mask, Numbers
from shim.model.quantity import CPU, MEMORY
from shim.model.selectors import Selector
from shim.plugins.scores.packing.resource_demand import MOST_TYPICAL, ResourceDemand, TypicalPod

_BITS = 1 << np.arange(MOST_TYPICAL, dtype=np.int64)
_BITS_OF_BYTE = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float64)
_BYTE_OFFSETS = np.arange(0, 8 * 256, 256)
_ONES = np.ones(8)
_WORTH_SORTING = 256
_SPARE_CASES = 64
_PRECISION = 2**20
"""Weights are whole numbers, so that their sums are exact in whatever order they are added."""


class Fragmentation:
    """For one demand, on one layout of the nodes."""

    def __init__(self, cycle: CycleState, demand: ResourceDemand, pool: Selector) -> None:
        self.resource, self.by_numa = demand.resource, demand.by_numa
        hosts = [_hosts(cycle, typical, demand.resource, pool) for typical, _ in demand.pods]
        self._admitted: Column = np.einsum("t,tn->n", _BITS[: len(hosts)], np.array([nodes for nodes, _ in hosts]))
        """For each node, the pods that may use it."""
        supplies = [supply for _, supply in hosts]
        counts = [count if supply else 0 for (_, count), supply in zip(demand.pods, supplies, strict=True)]
        self.wanted = any(counts)
        """Whether any of its pods could ever run here."""
        self._weights = _weights_by_byte(counts, supplies)
        asked = [dict(typical.sizes) for typical, _ in demand.pods]
        sizes = {name: [each.get(name, 0) for each in asked] for name in sorted(set().union(*asked))}
        self._thresholds = {name: _threshold(column) for name, column in sizes.items()}
        self.reads = tuple(sizes)
        totals = {name: sum(map(int.__mul__, counts, column)) for name, column in sizes.items()}
        self.typical_size = totals[self.resource] / (sum(counts) or 1)
        self._per_unit = {
            name: totals[self.resource] / totals[name]
            for name in (CPU, MEMORY)
            if name != self.resource and totals.get(name)
        }
        self._table: Column = np.zeros((1 + len(self.reads), 0), np.int64)
        """A column for each case: the pods that a node admits, and what it has free. Like nodes share one."""
        self._cases, self._generations = np.zeros(0, np.intp), np.full(cycle.state.nodes.size, -1)
        self._most_cases = -1

    def destroyed_on(self, nodes: Nodes, asked: Mapping[str, int], row: int) -> float:
        """As `destroyed` for one node, in Python's numbers, which for so few are quicker."""
        before = {name: nodes.free[name].item(row) for name in self.reads}
        after = {name: size - min(asked.get(name, 0), LARGEST) for name, size in before.items()}
        return (self._usable_on(row, before) - self._usable_on(row, after)) / _PRECISION

    def _usable_on(self, row: int, free: Mapping[str, int]) -> float:
        fitting = self._admitted.item(row)
        for name, (steps, words) in self._thresholds.items():
            fitting &= words.item(bisect(steps.data, free[name]))
        amount = min([free[self.resource], *[free[name] * ratio for name, ratio in self._per_unit.items()]])
        as_bytes = fitting.to_bytes(8, "little", signed=True)
        return float(amount * sum([self._weights.item(256 * place + byte) for place, byte in enumerate(as_bytes)]))

    def destroyed_by_case(self, nodes: Nodes, asked: Mapping[str, int]) -> tuple[Numbers, NDArray[np.intp]]:
        """As `destroyed` for all nodes, and the case of each. A node that has changed becomes a case of its own."""
        generations, known = nodes.generations[CHANGED], self._table.shape[1]
        rows = (generations != self._generations).nonzero()[0]
        if known + len(rows) > self._most_cases:
            self._table, self._cases = _distinct(self._read(nodes, ALL_ROWS))
            self._most_cases = self._table.shape[1] + _SPARE_CASES
        elif len(rows):
            self._table = np.concatenate((self._table, self._read(nodes, rows)), axis=1)
            self._cases[rows] = np.arange(known, known + len(rows))
        self._generations = generations.copy()
        return self._destroyed(self._table, self.reads, asked), self._cases

    def _read(self, nodes: Nodes, rows: Rows) -> Column:
        """A node that has none of the resource free is all zeros, for it has nothing to lose."""
        table = np.array([self._admitted[rows], *[nodes.free[name][rows] for name in self.reads]])
        table *= nodes.free[self.resource][rows] > 0
        return table

    def destroyed(self, free: Mapping[str, Column], asked: Mapping[str, int], rows: NDArray[np.intp]) -> Numbers:
        """The usable room that is lost on each of the rows, given what is free there of the resources it `reads`."""
        table, cases = np.array([self._admitted[rows], *free.values()]), None
        if len(rows) > _WORTH_SORTING:
            table, cases = _distinct(table)
        destroyed = self._destroyed(table, tuple(free), asked)
        return destroyed if cases is None else destroyed.take(cases)

    def _destroyed(self, table: Column, names: tuple[str, ...], asked: Mapping[str, int]) -> Numbers:
        taken = np.array([((0,), (min(asked.get(name, 0), LARGEST),)) for name in names])
        usable = self._usable(table[0], dict(zip(names, table[1:, None] - taken, strict=True)))
        destroyed: Numbers = (usable[0] - usable[1]) / _PRECISION
        return destroyed

    def _usable(self, fitting: Column, free: Mapping[str, Column]) -> Numbers:
        amount: Any = free[self.resource]
        for name, column in free.items():
            steps, words = self._thresholds[name]
            fitting = fitting & words.take(steps.searchsorted(column, "right"))
            if name in self._per_unit:  # devices count only as far as there is CPU and memory to go with them
                amount = np.minimum(amount, column * self._per_unit[name])
        as_bytes = fitting.astype("<i8", copy=False).view(np.uint8).reshape(*fitting.shape, 8)
        usable: Numbers = amount * (self._weights.take(as_bytes + _BYTE_OFFSETS) @ _ONES)
        return usable


def _distinct(table: Column) -> tuple[Column, NDArray[np.intp]]:
    """Its columns with most repeats left out, and which of them stands for each. Empty nodes are mostly alike."""
    order = table.sum(axis=0).argsort(kind="stable")
    table = table.take(order, axis=1)
    is_new = np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0))
    cases = np.empty_like(order)
    cases[order] = is_new.cumsum() - 1
    return table.compress(is_new, axis=1), cases


def _hosts(cycle: CycleState, typical: TypicalPod, resource: str, pool: Selector) -> tuple[Mask, int]:
    """The nodes that could take it if they were empty, and how much of the resource they have."""
    index, allocatable = cycle.index, cycle.state.nodes.allocatable

    def find() -> tuple[Mask, int]:
        nodes = index.wanted(typical.placement) & ~index.untolerated(typical.placement) & index.selected(pool)
        nodes &= allocatable.cover(typical.sizes, ALL_ROWS)
        return nodes, sum(allocatable[resource][nodes].tolist())

    return index.memo(("hosts", typical, resource), find)


def _weights_by_byte(counts: list[int], supplies: list[int]) -> Numbers:
    """A pod that may use fewer of the devices weighs more. Where all may go anywhere, the weights add up to one."""
    whole = max(supplies) * _PRECISION
    weights = np.zeros(MOST_TYPICAL)
    weights[: len(counts)] = [
        count and whole * count // (supply * sum(counts)) for count, supply in zip(counts, supplies, strict=True)
    ]
    return (weights.reshape(8, 8) @ _BITS_OF_BYTE.T).ravel()


def _threshold(sizes: list[int]) -> tuple[Column, Column]:
    """The distinct sizes in order, and for each of them the pods that ask for no more."""
    asked = np.array([min(size, LARGEST) for size in sizes], np.int64)
    steps = np.unique(asked[asked > 0])
    return steps, ((asked <= np.append(0, steps)[:, None]) * _BITS[: len(asked)]).sum(axis=1)
