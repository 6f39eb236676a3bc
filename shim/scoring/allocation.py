"""Scores by how full a node would be. Each formula serves one row, a few, or all."""

from collections.abc import Hashable, Mapping
from typing import Any, Protocol

import numpy as np

from shim.model.quantity import CPU, MEMORY
from shim.model.shape import Shape
from shim.predicates.index import Numbers
from shim.predicates.rule import Rows, View

Scores = Any
"""Whole numbers: an array for several rows, a scalar for one."""


class Strategy(Protocol):
    def epoch(self, view: View) -> Hashable:
        """Scores are kept for the rows that have not changed, until this changes."""

    def scores(self, view: View, shape: Shape, rows: Rows) -> dict[str, Scores]:
        """By rule, already weighted."""


class Spreading:
    """The default: kube-scheduler's least allocated and balanced allocation, or YuniKorn's node sort policy."""

    def epoch(self, view: View) -> Hashable:
        config = view.state.accounts.config
        return config.binpacking, tuple(config.resource_weights.items())

    def scores(self, view: View, shape: Shape, rows: Rows) -> dict[str, Scores]:
        config = view.state.accounts.config
        left = least_allocated(view, shape, rows, config.resource_weights)
        if config.binpacking:
            return {"most allocated": 100 - left}
        return {"least allocated": left, "balanced allocation": balanced_allocation(view, shape, rows)}


def capacity(view: View, resource: str) -> Numbers:
    """As a divisor."""
    column = view.state.nodes.allocatable[resource]
    return view.index.memo(("capacity", resource), lambda: np.maximum(column, 1).astype(np.float64))


def least_allocated(view: View, shape: Shape, rows: Rows, weights: Mapping[str, float]) -> Scores:
    nodes = view.state.nodes
    total: Scores = 0.0
    for resource, weight in weights.items():
        if resource in (CPU, MEMORY):
            left = nodes.unscored[resource][rows] - float(shape.scored[resource == MEMORY])
        else:
            left = nodes.free[resource][rows] - float(shape.request(resource))
        total = total + weight * np.floor(left * (left > 0) * 100 / capacity(view, resource)[rows])
    return np.floor(total / (sum(weights.values()) or 1))


def balanced_allocation(view: View, shape: Shape, rows: Rows) -> Scores:
    cpu, memory = shape.request(CPU), shape.request(MEMORY)
    if not (cpu or memory):
        return 0.0
    gap = _share_left(view, CPU, cpu, rows) - _share_left(view, MEMORY, memory, rows)
    return np.floor(100 - 50 * abs(gap))


def _share_left(view: View, resource: str, request: int, rows: Rows) -> Scores:
    left = view.state.nodes.free[resource][rows] - float(request)
    return left * (left > 0) / capacity(view, resource)[rows]
