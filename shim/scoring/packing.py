"""`--scoring pack`: fill the nodes that are in use, and keep the cluster able to take large pods.

A node loses points for the usable room that the pod would destroy there. docs/packing.md gives the method.
"""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from shim.cache.nodes import CHANGED
from shim.model.quantity import is_extended
from shim.model.shape import Shape
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import Rows, View
from shim.scoring.allocation import Scores, least_allocated
from shim.scoring.numa import needs_of, numa_columns
from shim.scoring.pack_mix import Market, Mix
from shim.scoring.pack_room import Gauge

IN_USE = 250
"""More than a preferred affinity or the spreading of replicas can give; less than a PreferNoSchedule taint takes."""
_DEVICE_ROOM, _NUMA_ROOM = 2000, 100
"""What it costs to destroy the room of one typical pod."""


class Packing:
    """Holds memos, so it serves one Judge. `epoch` brings them up to date, and comes before `scores`."""

    def __init__(self) -> None:
        self._on_nodes, self._in_numa_nodes = Mix(by_numa=False), Mix(by_numa=True)
        self._basis: tuple[int, tuple[Market, ...]] = (-1, ())
        self._gauges: list[Gauge] = []
        self._in_use: Mask = np.zeros(0, np.bool_)
        self._stamps = np.zeros(0, np.int64)

    def epoch(self, view: View) -> Hashable:
        basis = view.index.layout, self._markets(view)
        if basis != self._basis:
            gauges = (Gauge(view, market) for market in basis[1])
            self._basis, self._gauges = basis, [gauge for gauge in gauges if gauge.wanted]
        return basis, tuple(view.state.accounts.config.resource_weights.items())

    def scores(self, view: View, shape: Shape, rows: Rows) -> dict[str, Scores]:
        scores = {
            "node in use": IN_USE * self._nodes_in_use(view)[rows],
            "most allocated": 100 - least_allocated(view, shape, rows, view.state.accounts.config.resource_weights),
        }
        for gauge in self._gauges:
            if gauge.by_numa and not needs_of(shape.demand):
                continue
            name = f"usable {gauge.resource}{' in NUMA nodes' if gauge.by_numa else ''}"
            scores[name] = _penalty(view, gauge, shape, rows)
        return scores

    def _markets(self, view: View) -> tuple[Market, ...]:
        """In a cluster with neither devices nor NUMA reports, nothing is counted."""
        markets = self._on_nodes.of(view.state) if view.index.memo("has devices", lambda: _has_devices(view)) else ()
        return markets + self._in_numa_nodes.of(view.state) if numa_columns(view).known.any() else markets

    def _nodes_in_use(self, view: View) -> Mask:
        """As an autoscaler sees it: DaemonSets' and static pods keep no node alive."""
        nodes = view.state.nodes
        stamps = nodes.stamps[CHANGED]
        if len(stamps) != len(self._stamps):
            self._in_use, self._stamps = np.zeros(len(stamps), np.bool_), np.zeros_like(stamps)
        for row in (stamps != self._stamps).nonzero()[0].tolist():
            entries = nodes.at(row).entries.values() if row in nodes.names else ()
            self._in_use[row] = not all(entry.pod.belongs_to_node for entry in entries)
            self._stamps[row] = stamps[row]
        return self._in_use


def _has_devices(view: View) -> bool:
    allocatable = view.state.nodes.allocatable
    return any(is_extended(name) and allocatable[name].any() for name in allocatable.names())


def _penalty(view: View, gauge: Gauge, shape: Shape, rows: Rows) -> Scores:
    asked = dict(needs_of(shape.demand) if gauge.by_numa else shape.requests)
    weight, destroyed = (_NUMA_ROOM, _in_numa_node) if gauge.by_numa else (_DEVICE_ROOM, _on_node)
    price = weight / max(asked.get(gauge.resource, 0), gauge.typical_size)
    free = view.state.nodes.free[gauge.resource]
    if isinstance(rows, int):
        return -round(price * destroyed(view, gauge, asked, np.array([rows]))[0]) if free[rows] > 0 else 0
    at_stake = free[rows] > 0
    numbers = at_stake.nonzero()[0] if isinstance(rows, slice) else rows[at_stake]
    penalty = np.zeros(len(at_stake))
    if len(numbers):
        penalty[at_stake] = -np.rint(price * destroyed(view, gauge, asked, numbers))
    return penalty


def _on_node(view: View, gauge: Gauge, asked: dict[str, int], rows: NDArray[np.intp]) -> Numbers:
    return gauge.destroyed({name: view.state.nodes.free[name][rows] for name in gauge.reads}, asked, rows)


def _in_numa_node(view: View, gauge: Gauge, asked: dict[str, int], rows: NDArray[np.intp]) -> Numbers:
    """In the first NUMA node that has room, as the kubelet chooses. Where none has, all that the pod takes is lost."""
    columns, taken = numa_columns(view), np.full(len(rows), float(asked.get(gauge.resource, 0)))
    if gauge.resource not in columns.free:
        return taken
    fits = np.ones((len(rows), columns.width), np.bool_)
    for name in asked.keys() & columns.free.keys():
        fits &= columns.free[name][rows] >= asked[name]
    first = fits.argmax(axis=1)
    free = {name: columns.free[name][rows, first].astype(np.int64) for name in gauge.reads if name in columns.free}
    tied = free[gauge.resource] <= view.state.nodes.allocatable[gauge.resource][rows]
    return np.where(fits.any(axis=1) & tied, gauge.destroyed(free, asked, rows), taken)
