"""The pods that a cluster runs, waiting or placed, boiled down to a few typical ones for each scarce resource.

Sizes and counts are rounded, so that the mix seldom changes. It does not depend on the order of the ledger's maps.
"""

from collections import defaultdict
from functools import lru_cache

from immutables import Map
from msgspec import Struct

from shim.cache.state import State
from shim.model.placement import Placement
from shim.model.quantity import is_extended
from shim.model.shape import Shape
from shim.model.sizing import Amounts
from shim.scoring.numa import needs_of

MOST_TYPICAL = 64
"""For one resource: a bit each in a machine word."""
_MOST_RESOURCES = 8
_SIZE_BITS = 3
_SHAPES_PER_CHANGE = 512
"""One pod that comes or goes pays for recounting this many shapes. With more, several changes share a recount."""


class Typical(Struct, frozen=True, cache_hash=True, gc=False):
    placement: Placement
    sizes: Amounts
    by_numa: bool
    """The sizes are whole CPUs and devices, wanted from one NUMA node."""


class Market(Struct, frozen=True, cache_hash=True):
    """The pods that compete for one resource, on whole nodes or within NUMA nodes."""

    resource: str
    by_numa: bool
    pods: tuple[tuple[Typical, int], ...]


class Mix:
    def __init__(self) -> None:
        self._markets: tuple[Market, ...] = ()
        self._typical: dict[Shape, tuple[Typical, ...]] = {}
        self._rounded: dict[Typical, int] = {}
        self._shapes: Map[Shape, int] | None = None
        self._pods = self._changes = 0

    def of(self, state: State) -> tuple[Market, ...]:
        if state.shapes is not self._shapes:
            self._changes += abs(len(state.pods) - self._pods) or 1
            self._shapes, self._pods = state.shapes, len(state.pods)
            if self._changes * _SHAPES_PER_CHANGE >= len(state.shapes):
                self._changes = 0
                self._recount(state.shapes)
        return self._markets

    def _recount(self, shapes: Map[Shape, int]) -> None:
        if len(self._typical) > 2 * len(shapes) + _SHAPES_PER_CHANGE:
            self._typical.clear()
        known = self._typical
        counts: defaultdict[Typical, int] = defaultdict(int)
        for shape, count in shapes.items():
            if (typicals := known.get(shape)) is None:
                typicals = known[shape] = _typical_of(shape)
            for typical in typicals:
                counts[typical] += count
        rounded = {typical: 1 << count.bit_length() - 1 for typical, count in counts.items()}
        if rounded != self._rounded:
            self._rounded, self._markets = rounded, _markets(rounded)


def _typical_of(shape: Shape) -> tuple[Typical, ...]:
    whole = shape.requests if any(is_extended(resource) for resource, _ in shape.requests) else ()
    return tuple(
        _shared(shape.placement, tuple(sorted((name, _rounded(size)) for name, size in sizes)), by_numa)
        for sizes, by_numa in ((whole, False), (needs_of(shape.demand), True))
        if sizes and not shape.obstacle
    )


@lru_cache(maxsize=4096)
def _shared(placement: Placement, sizes: Amounts, by_numa: bool) -> Typical:
    return Typical(Placement(placement.selector, placement.required, (), placement.tolerations), sizes, by_numa)


def _rounded(size: int) -> int:
    """Downwards, so that a typical pod fits wherever one that it stands for does."""
    dropped = max(size.bit_length() - _SIZE_BITS, 0)
    return size >> dropped << dropped


def _markets(counts: dict[Typical, int]) -> tuple[Market, ...]:
    rivals: defaultdict[tuple[str, bool], list[tuple[int, str, Typical]]] = defaultdict(list)
    for typical, count in counts.items():
        for resource, size in typical.sizes:
            if size and (typical.by_numa or is_extended(resource)):
                rivals[resource, typical.by_numa].append((-count * size, _spelled(typical), typical))
    markets = [
        Market(*key, tuple((typical, counts[typical]) for *_, typical in _largest(ranked)))
        for key, ranked in sorted(rivals.items())
    ]
    busiest = sorted(markets, key=lambda market: -sum(count for _, count in market.pods))[:_MOST_RESOURCES]
    return tuple(market for market in markets if market in busiest)


def _largest(ranked: list[tuple[int, str, Typical]]) -> list[tuple[int, str, Typical]]:
    return sorted(ranked, key=lambda each: each[:2])[:MOST_TYPICAL]


@lru_cache(maxsize=4096)
def _spelled(typical: Typical) -> str:
    """Breaks ties the same way in every process."""
    return repr(typical)
