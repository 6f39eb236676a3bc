"""Scores by how full a node would be.

Each formula serves one row, a few, or all. For one row it runs on Python's numbers, which are quicker than NumPy's.
"""

import math
from collections.abc import Hashable, Mapping
from typing import Any, Protocol

import numpy as np

from shim.cache.columns import Column
from shim.model.quantity import CPU, MEMORY
from shim.model.shape import Shape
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


def least_allocated(view: View, shape: Shape, rows: Rows, weights: Mapping[str, float]) -> Scores:
    nodes = view.state.nodes
    total: Scores = 0.0
    for resource, weight in weights.items():
        if resource in (CPU, MEMORY):
            left = _left(nodes.unscored[resource], rows, shape.scored[resource == MEMORY])
        else:
            left = _left(nodes.free[resource], rows, shape.request(resource))
        left *= 100
        left /= _capacity(view, resource, rows)
        total += _floor(left) if weight == 1 else weight * _floor(left)
    total /= sum(weights.values()) or 1
    return _floor(total)


def balanced_allocation(view: View, shape: Shape, rows: Rows) -> Scores:
    cpu, memory = shape.request(CPU), shape.request(MEMORY)
    if not (cpu or memory):
        return 0.0
    gap = _share_used(view, CPU, cpu, rows)
    gap -= _share_used(view, MEMORY, memory, rows)
    return _floor((1 - abs(gap) / 2) * 100)


def _share_used(view: View, resource: str, request: int, rows: Rows) -> Scores:
    capacity = _capacity(view, resource, rows)
    used = capacity - _left(view.state.nodes.free[resource], rows, request)
    used /= capacity
    return used


def _left(column: Column, rows: Rows, taken: int) -> Scores:
    """Never below zero. An array is the caller's to change."""
    if isinstance(rows, int):
        return max(float(column.item(rows)) - float(taken), 0.0)
    left = column[rows].astype(np.float64)
    left -= float(taken)
    return np.maximum(left, 0.0, out=left)


def _capacity(view: View, resource: str, rows: Rows) -> Scores:
    """As a divisor."""
    column = view.state.nodes.allocatable[resource]
    if isinstance(rows, int):
        return float(column.item(rows) or 1)
    return view.index.memo(("capacity", resource), lambda: np.maximum(column, 1).astype(np.float64))[rows]


def _floor(scores: Scores) -> Scores:
    return math.floor(scores) if isinstance(scores, float) else np.floor(scores, out=scores)
