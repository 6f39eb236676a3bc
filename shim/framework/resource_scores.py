"""Scores by how full a node would be.

Each formula serves one row, a few, or all. For one row it runs on Python's numbers, which are quicker than NumPy's.
"""

import math
from collections.abc import Mapping
from functools import reduce
from operator import iadd

import numpy as np

from shim.cache.columns import Rows
from shim.framework.cycle import CycleState, Scores
from shim.model.quantity import CPU, MEMORY
from shim.model.signature import PodSignature


def least_allocated(cycle: CycleState, signature: PodSignature, rows: Rows, weights: Mapping[str, float]) -> Scores:
    nodes, parts = cycle.state.nodes, []
    for resource, weight in weights.items():
        if resource in (CPU, MEMORY):
            left = nodes.unscored.left_after(resource, signature.scored[resource == MEMORY], rows)
        else:
            left = nodes.free.left_after(resource, signature.request(resource), rows)
        left *= 100
        left /= _capacity(cycle, resource, rows)
        parts.append(_floor(left) if weight == 1 else weight * _floor(left))
    total = reduce(iadd, parts) if parts else 0.0
    total /= sum(weights.values()) or 1
    return _floor(total)


def balanced_allocation(cycle: CycleState, signature: PodSignature, rows: Rows) -> Scores:
    cpu, memory = signature.request(CPU), signature.request(MEMORY)
    if not (cpu or memory):
        return 0.0
    gap = _share_used(cycle, CPU, cpu, rows)
    gap -= _share_used(cycle, MEMORY, memory, rows)
    evenness = 2 - abs(gap)  # kube-scheduler's (1 - |gap| / 2) * 100, with one operation less
    evenness *= 50
    return _floor(evenness)


def _share_used(cycle: CycleState, resource: str, request: int, rows: Rows) -> Scores:
    capacity = _capacity(cycle, resource, rows)
    used = capacity - cycle.state.nodes.free.left_after(resource, request, rows)
    used /= capacity
    return used


def _capacity(cycle: CycleState, resource: str, rows: Rows) -> Scores:
    """Never below one, so that it can be divided by."""
    columns = cycle.state.nodes.allocatable
    if isinstance(rows, int):
        return float(columns[resource].item(rows) or 1)
    return cycle.index.memo(("capacity", resource), lambda: np.maximum(columns[resource], 1).astype(np.float64))[rows]


def _floor(scores: Scores) -> Scores:
    return math.floor(scores) if isinstance(scores, float) else np.floor(scores, out=scores)
