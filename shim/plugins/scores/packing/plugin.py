"""`--scoring pack`: fill the nodes that are in use, and keep the cluster able to take large pods.

A node loses points for the usable room that the pod would destroy there. docs/packing.md gives the method.
"""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from shim.cache.columns import Rows
from shim.cache.nodes import CHANGED
from shim.framework.cycle import CycleState, Scores
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask, Numbers
from shim.framework.numa_columns import needs_of, numa_columns
from shim.framework.resource_scores import least_allocated
from shim.model.pod import Pod
from shim.model.quantity import is_extended
from shim.model.selectors import Selector
from shim.model.signature import PodSignature
from shim.plugins.scores.packing.fragmentation import Fragmentation
from shim.plugins.scores.packing.resource_demand import DemandTracker, ResourceDemand

IN_USE = 250
"""More than a preferred affinity or the spreading of replicas can give; less than a PreferNoSchedule taint takes."""
_DEVICE_ROOM, _NUMA_ROOM = 2000, 100
"""What it costs to destroy the room of one typical pod."""


class Packing(NodePlugin):
    name = "packing"

    def __init__(self, node_selector: Selector) -> None:
        self._node_selector = node_selector

    def score_epoch(self, cycle: CycleState) -> Hashable:
        memo = cycle.memo(_Memo)
        basis = cycle.index.layout, memo.demands(cycle)
        if basis != memo.basis:
            every = (Fragmentation(cycle, demand, self._node_selector) for demand in basis[1])
            memo.basis, memo.fragmentations = basis, [each for each in every if each.wanted]
        return basis, tuple(cycle.state.quotas.config.resource_weights.items())

    def node_scores(self, cycle: CycleState, signature: PodSignature, rows: Rows) -> dict[str, Scores]:
        memo = cycle.memo(_Memo)
        scores = {
            "node in use": IN_USE if cycle.shared else IN_USE * memo.nodes_in_use(cycle)[rows],
            "most allocated": 100 - least_allocated(cycle, signature, rows, cycle.state.quotas.config.resource_weights),
        }
        for fragmentation in memo.fragmentations:
            if fragmentation.by_numa and not needs_of(signature.numa_request):
                continue
            name = f"usable {fragmentation.resource}{' in NUMA nodes' if fragmentation.by_numa else ''}"
            scores[name] = _penalty(cycle, fragmentation, signature, rows)
        return scores

    def additive(self, cycle: CycleState, pod: Pod) -> bool:
        """Only where no room is at stake for it: replicas that are not aligned destroy none in NUMA nodes."""
        return not pod.belongs_to_node and all(each.by_numa for each in cycle.memo(_Memo).fragmentations)


class _Memo:
    """`score_epoch` brings it up to date, and is always called before `node_scores`."""

    def __init__(self) -> None:
        self._on_nodes, self._in_numa_nodes = DemandTracker(by_numa=False), DemandTracker(by_numa=True)
        self.basis: tuple[int, tuple[ResourceDemand, ...]] = (-1, ())
        self.fragmentations: list[Fragmentation] = []
        self._in_use: Mask = np.zeros(0, np.bool_)
        self._generations = np.zeros(0, np.int64)

    def demands(self, cycle: CycleState) -> tuple[ResourceDemand, ...]:
        """In a cluster with neither devices nor NUMA reports, nothing is counted."""
        demands = self._on_nodes.of(cycle.state) if cycle.index.memo("has devices", lambda: _has_devices(cycle)) else ()
        return demands + self._in_numa_nodes.of(cycle.state) if numa_columns(cycle).known.any() else demands

    def nodes_in_use(self, cycle: CycleState) -> Mask:
        """As an autoscaler sees it: DaemonSets' and static pods keep no node alive."""
        nodes = cycle.state.nodes
        generations = nodes.generations[CHANGED]
        if len(generations) != len(self._generations):
            self._in_use, self._generations = np.zeros(len(generations), np.bool_), np.zeros_like(generations)
        for row in (generations != self._generations).nonzero()[0].tolist():
            entries = nodes.at(row).entries.values() if row in nodes.names else ()
            self._in_use[row] = not all(entry.pod.belongs_to_node for entry in entries)
            self._generations[row] = generations[row]
        return self._in_use


def _has_devices(cycle: CycleState) -> bool:
    allocatable = cycle.state.nodes.allocatable
    return any(is_extended(name) and allocatable[name].any() for name in allocatable.names())


def _penalty(cycle: CycleState, fragmentation: Fragmentation, signature: PodSignature, rows: Rows) -> Scores:
    asked = dict(needs_of(signature.numa_request) if fragmentation.by_numa else signature.requests)
    weight, destroyed = (_NUMA_ROOM, _in_numa_node) if fragmentation.by_numa else (_DEVICE_ROOM, _on_node)
    price = weight / max(asked.get(fragmentation.resource, 0), fragmentation.typical_size)
    free = cycle.state.nodes.free[fragmentation.resource]
    if isinstance(rows, int):
        if free[rows] <= 0:
            return 0
        if fragmentation.by_numa:
            return -round(price * destroyed(cycle, fragmentation, asked, np.array([rows]))[0])
        return -round(price * fragmentation.destroyed_on(cycle.state.nodes, asked, rows))
    if isinstance(rows, slice) and not fragmentation.by_numa:
        by_case, cases = fragmentation.destroyed_by_case(cycle.state.nodes, asked)
        return (-np.rint(price * by_case)).take(cases)
    at_stake = free[rows] > 0
    numbers = at_stake.nonzero()[0] if isinstance(rows, slice) else rows[at_stake]
    penalty = np.zeros(len(at_stake))
    if len(numbers):
        penalty[at_stake] = -np.rint(price * destroyed(cycle, fragmentation, asked, numbers))
    return penalty


def _on_node(cycle: CycleState, fragmentation: Fragmentation, asked: dict[str, int], rows: NDArray[np.intp]) -> Numbers:
    free = cycle.state.nodes.free
    return fragmentation.destroyed({name: free[name][rows] for name in fragmentation.reads}, asked, rows)


def _in_numa_node(
    cycle: CycleState, fragmentation: Fragmentation, asked: dict[str, int], rows: NDArray[np.intp]
) -> Numbers:
    """In the first NUMA node that has room, as the kubelet chooses. Where none has, all that the pod takes is lost."""
    columns, taken = numa_columns(cycle), np.full(len(rows), float(asked.get(fragmentation.resource, 0)))
    if fragmentation.resource not in columns.free:
        return taken
    fits = np.ones((len(rows), columns.width), np.bool_)
    for name in asked.keys() & columns.free.keys():
        fits &= columns.free[name][rows] >= asked[name]
    first = fits.argmax(axis=1)
    free = {
        name: columns.free[name][rows, first].astype(np.int64) for name in fragmentation.reads if name in columns.free
    }
    tied = free[fragmentation.resource] <= cycle.state.nodes.allocatable[fragmentation.resource][rows]
    return np.where(fits.any(axis=1) & tied, fragmentation.destroyed(free, asked, rows), taken)
