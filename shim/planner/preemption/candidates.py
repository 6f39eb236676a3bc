"""What could be won on each node, as columns. They give a lower bound on each node's cost, so the search ends early."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from shim.cache.nodes import CHANGED
from shim.framework.cycle import CycleState
from shim.framework.node_index import Mask, Numbers
from shim.model.sizing import Amounts
from shim.planner.preemption.filter import VictimFilter

NOBODY = -(2**40)
"""The worth of the victims when there are none."""


class CandidateIndex:
    def __init__(self, victim_filter: VictimFilter, size: int) -> None:
        self._victim_filter = victim_filter
        self._generations = np.zeros(size, np.int64)
        self._least_worth = np.zeros(size)
        self._any_leaving = np.zeros(size, np.bool_)
        self._count = np.zeros(size)
        self._leaving: dict[str, Numbers] = defaultdict(lambda: np.zeros(size))
        self._staying: dict[str, Numbers] = defaultdict(lambda: np.zeros(size))
        self._largest: dict[str, Numbers] = defaultdict(lambda: np.zeros(size))

    def candidates(
        self, cycle: CycleState, requests: Amounts, within: Mask
    ) -> tuple[NDArray[np.intp], Numbers, Numbers]:
        """The rows that could have room, best first; and by row, the least worth and number of victims there."""
        nodes = cycle.state.nodes
        generations = nodes.generations[CHANGED]
        for row in np.flatnonzero((generations != self._generations) & within).tolist():
            self._read(cycle, row)
            self._generations[row] = generations[row]
        enough, fewest = within & (self._count > 0), np.zeros(nodes.size)
        for resource, size in requests:
            short = float(size) - nodes.free[resource] - self._leaving[resource]
            enough &= short <= self._staying[resource]
            fewest = np.maximum(fewest, np.ceil(short / np.maximum(self._largest[resource], 1)))
        # Where there is room as it is, some other rule refuses, and somebody must still go.
        fewest = np.maximum(fewest, ~self._any_leaving)
        worth = np.where(fewest > 0, self._least_worth, NOBODY)
        rows = np.flatnonzero(enough)
        return rows[np.lexsort((-cycle.index.name_order()[rows], fewest[rows], worth[rows]))], worth, fewest

    def _read(self, cycle: CycleState, row: int) -> None:
        quotas = cycle.state.quotas
        victim_filter = [
            entry for entry in cycle.state.nodes.at(row).entries.values() if self._victim_filter.includes(entry, quotas)
        ]
        leaving: dict[str, int] = defaultdict(int)
        staying: dict[str, list[int]] = defaultdict(list)
        for entry in victim_filter:
            gone = entry.leaving
            for resource, size in entry.pod.signature.requests:
                if gone:
                    leaving[resource] += size
                else:
                    staying[resource].append(size)
        for resource in {*self._staying, *self._leaving, *leaving, *staying}:
            sizes = staying.get(resource, (0,))
            self._leaving[resource][row] = leaving.get(resource, 0)
            self._staying[resource][row], self._largest[resource][row] = sum(sizes), max(sizes)
        self._count[row], self._any_leaving[row] = len(victim_filter), bool(leaving)
        self._least_worth[row] = min(
            (self._victim_filter.worth(e) for e in victim_filter if not e.leaving), default=NOBODY
        )
