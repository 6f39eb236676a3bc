"""Scores by how full a node would be.

Each formula serves one row, a few, or all. For one row it runs on Python's numbers, which are quicker than NumPy's.
"""

import math
from collections.abc import Mapping

import numpy as np

from shim.cache.columns import Column, Rows
from shim.framework.cycle import CycleState, Scores
from shim.model.quantity import CPU, MEMORY
from shim.model.signature import PodSignature


def least_allocated(cycle: CycleState, signature: PodSignature, rows: Rows, weights: Mapping[str, float]) -> Scores:
    nodes = cycle.state.nodes
    total: Scores = 0.0
    for resource, weight in weights.items():
        if resource in (CPU, MEMORY):
            left = _left(nodes.unscored[resource], rows, signature.scored[resource == MEMORY])
        else:
            left = _left(nodes.free[resource], rows, signature.request(resource))
        left *= 100
        left /= _capacity(cycle, resource, rows)
        total += _floor(left) if weight == 1 else weight * _floor(left)
    total /= sum(weights.values()) or 1
    return _floor(total)


def balanced_allocation(cycle: CycleState, signature: PodSignature, rows: Rows) -> Scores:
    cpu, memory = signature.request(CPU), signature.request(MEMORY)
    if not (cpu or memory):
        return 0.0
    gap = _share_used(cycle, CPU, cpu, rows)
    gap -= _share_used(cycle, MEMORY, memory, rows)
    return _floor((1 - abs(gap) / 2) * 100)


def _share_used(cycle: CycleState, resource: str, request: int, rows: Rows) -> Scores:
    capacity = _capacity(cycle, resource, rows)
    used = capacity - _left(cycle.state.nodes.free[resource], rows, request)
    used /= capacity
    return used


def _left(column: Column, rows: Rows, taken: int) -> Scores:
    """Never below zero. An array is the caller's to change."""
    if isinstance(rows, int):
        return max(float(column.item(rows)) - float(taken), 0.0)
    left = column[rows].astype(np.float64)
    left -= float(taken)
    return np.maximum(left, 0.0, out=left)


def _capacity(cycle: CycleState, resource: str, rows: Rows) -> Scores:
    """Never below one, so that it can be divided by."""
    columns = cycle.state.nodes.allocatable
    if isinstance(rows, int):
        return float(columns[resource].item(rows) or 1)
    return cycle.index.memo(("capacity", resource), lambda: np.maximum(columns[resource], 1).astype(np.float64))[rows]


def _floor(scores: Scores) -> Scores:
    return math.floor(scores) if isinstance(scores, float) else np.floor(scores, out=scores)
