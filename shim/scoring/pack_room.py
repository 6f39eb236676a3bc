"""How much of a resource is usable: what is free, times the weight of the typical pods that could still take it.

Each typical pod is one bit of a word. Those that fit are found with one search a resource, however many there are.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shim.model.quantity import CPU, MEMORY
from shim.predicates import node_affinity, resources, taints
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import ALL_ROWS, View
from shim.scoring.pack_mix import MOST_TYPICAL, Market, Typical

Words = NDArray[np.uint64]

_BITS: Words = np.uint64(1) << np.arange(MOST_TYPICAL, dtype=np.uint64)
_BITS_OF_BYTE = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float64)
_BYTE_OFFSETS = np.arange(0, 8 * 256, 256)
_ONES = np.ones(8)
_PRECISION = 2**20
"""Weights are whole numbers, so that their sums are exact in whatever order they are added."""


class Gauge:
    """For one market, on one layout of the nodes."""

    def __init__(self, view: View, market: Market) -> None:
        self.resource, self.by_numa = market.resource, market.by_numa
        homes = [_home(view, typical, market.resource) for typical, _ in market.pods]
        self._welcome: Words = np.zeros(view.state.nodes.size, np.uint64)
        for bit, (nodes, _) in zip(_BITS, homes, strict=False):
            self._welcome |= bit * nodes
        supplies = [supply for _, supply in homes]
        counts = [count if supply else 0 for (_, count), supply in zip(market.pods, supplies, strict=True)]
        self.wanted = any(counts)
        """Whether any of its pods could ever run here."""
        self._weights = _weights_by_byte(counts, supplies)
        asked = [dict(typical.sizes) for typical, _ in market.pods]
        sizes = {name: [each.get(name, 0) for each in asked] for name in sorted(set().union(*asked))}
        self._ladders = {name: _ladder(column) for name, column in sizes.items()}
        self.reads = tuple(sizes)
        totals = {name: sum(map(int.__mul__, counts, column)) for name, column in sizes.items()}
        self.typical_size = totals[self.resource] / (sum(counts) or 1)
        self._feeds = {
            name: totals[self.resource] / totals[name]
            for name in (CPU, MEMORY)
            if name != self.resource and totals.get(name)
        }

    def usable(self, free: Mapping[str, NDArray[Any]], rows: NDArray[np.intp]) -> Numbers:
        """The last axis of each column is `rows`. Devices count only as far as there is CPU and memory to feed them."""
        fitting, amount = self._welcome[rows], free[self.resource]
        for name, column in free.items():
            steps, words = self._ladders[name]
            fitting = fitting & words.take(steps.searchsorted(column, "right"))
            if name in self._feeds:
                amount = np.minimum(amount, column * self._feeds[name])
        as_bytes = fitting.astype("<u8", copy=False).view(np.uint8).reshape(-1, 8)
        weight = (self._weights.take(as_bytes + _BYTE_OFFSETS) @ _ONES).reshape(fitting.shape)
        usable: Numbers = amount * weight / _PRECISION
        return usable


def _home(view: View, typical: Typical, resource: str) -> tuple[Mask, int]:
    """The nodes that could take it if they were empty, and how much of the resource they have."""
    index, allocatable = view.index, view.state.nodes.allocatable

    def find() -> tuple[Mask, int]:
        nodes = node_affinity.wanted(index, typical.placement) & ~taints.barred(index, typical.placement)
        nodes &= index.selected(view.policy.candidates) & resources.suffice(allocatable, typical.sizes, ALL_ROWS)
        return nodes, sum(allocatable[resource][nodes].tolist())

    return index.memo(("home", typical, resource), find)


def _weights_by_byte(counts: list[int], supplies: list[int]) -> Numbers:
    """A pod weighs the more, the less it has to choose from. Where all may go anywhere, the weights add up to one."""
    whole = max(supplies) * _PRECISION
    weights = np.zeros(MOST_TYPICAL)
    weights[: len(counts)] = [
        count and whole * count // (supply * sum(counts)) for count, supply in zip(counts, supplies, strict=True)
    ]
    return (weights.reshape(8, 8) @ _BITS_OF_BYTE.T).ravel()


def _ladder(sizes: list[int]) -> tuple[NDArray[np.int64], Words]:
    """The distinct sizes in order, and for each rung the pods that ask for no more."""
    asked = np.array([min(size, np.iinfo(np.int64).max) for size in sizes], np.int64)
    steps = np.unique(asked[asked > 0])
    return steps, ((asked <= np.append(0, steps)[:, None]) * _BITS[: len(asked)]).sum(axis=1)
