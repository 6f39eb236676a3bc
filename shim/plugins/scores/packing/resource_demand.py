"""The pods that a cluster runs, waiting or placed, summarised as a few typical ones for each scarce resource.

Sizes and counts are rounded, so that the summary seldom changes. It does not depend on the order of the pods.
"""

from collections import Counter, defaultdict
from collections.abc import Callable

from immutables import Map
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.state import State
from shim.framework.numa_columns import needs_of
from shim.model.memos import memo
from shim.model.placement import Placement
from shim.model.quantity import is_extended
from shim.model.signature import PodSignature
from shim.model.sizing import Amounts
from shim.model.wire import interner

MOST_TYPICAL = 64
"""For one resource: a bit each in a machine word."""
MOST_RESOURCES = 8
_SIZE_BITS = 2
_shared: Callable[["TypicalPod"], "TypicalPod"] = interner(4096)
_spelled = memo(maxsize=4096)(repr)
"""Breaks ties the same way in every process."""
_NEGLIGIBLE = 64
"""A typical pod is left out while the one that asks for the most, in all, asks for this many times as much."""
_SIGNATURES_PER_CHANGE = 512
"""Up to this many signatures are recounted at each change. With more, several changes share one recount."""


class TypicalPod(Struct, frozen=True, cache_hash=True, gc=False):
    placement: Placement
    sizes: Amounts


class ResourceDemand(Struct, frozen=True):
    """The pods that compete for one resource, with their numbers."""

    resource: str
    by_numa: bool
    """The sizes are whole CPUs and devices, wanted from one NUMA node. Otherwise they are requests of a node."""
    pods: tuple[tuple[TypicalPod, int], ...]


class DemandTracker:
    """Follows the states that it is shown."""

    def __init__(self, by_numa: bool) -> None:
        self._by_numa = by_numa
        self._demands: tuple[ResourceDemand, ...] = ()
        self._counts: dict[TypicalPod, int] = {}
        self._counted: dict[PodSignature, int] = {}
        self._seen: Map[PodSignature, int] | None = None
        self._pods = self._changes = 0

    def of(self, state: State) -> tuple[ResourceDemand, ...]:
        if state.signatures is not self._seen:
            self._changes += abs(len(state.pods) - self._pods) or 1
            self._seen, self._pods = state.signatures, len(state.pods)
            if self._changes * _SIGNATURES_PER_CHANGE >= len(state.signatures):
                self._changes = 0
                self._recount(dict(state.signatures.items()))
        return self._demands

    def _recount(self, signatures: dict[PodSignature, int]) -> None:
        counts, moved = self._counts, False
        for signature in {signature for signature, _ in signatures.items() ^ self._counted.items()}:
            if typical := _typical_of(signature, self._by_numa):
                before = counts.pop(typical, 0)
                if after := before + signatures.get(signature, 0) - self._counted.get(signature, 0):
                    counts[typical] = after
                moved |= before.bit_length() != after.bit_length()
        self._counted = signatures
        if moved and (demands := _demands(counts, self._by_numa)) != self._demands:
            self._demands = demands


@memo(maxsize=4096)
def _typical_of(signature: PodSignature, by_numa: bool) -> TypicalPod | None:
    sizes = needs_of(signature.numa_request) if by_numa else signature.requests
    if signature.unsupported or not any(by_numa or is_extended(name) for name, _ in sizes):
        return None
    placement = replace(signature.placement, preferred=())
    return _shared(TypicalPod(placement, tuple(sorted((name, _rounded(size, _SIZE_BITS)) for name, size in sizes))))


def _rounded(number: int, bits: int) -> int:
    """Downwards, so that a typical pod fits wherever one that it stands for does."""
    dropped = max(number.bit_length() - bits, 0)
    return number >> dropped << dropped


def _demands(exact_counts: dict[TypicalPod, int], by_numa: bool) -> tuple[ResourceDemand, ...]:
    counts = {typical: _rounded(count, 1) for typical, count in exact_counts.items()}
    asked: defaultdict[str, dict[TypicalPod, int]] = defaultdict(dict)
    rivals: Counter[str] = Counter()
    for typical, count in counts.items():
        for resource, size in typical.sizes:
            if size and (by_numa or is_extended(resource)):
                asked[resource][typical] = count * size
                rivals[resource] += count
    busiest = sorted(rivals, key=lambda resource: (-rivals[resource], resource))[:MOST_RESOURCES]
    pods = {name: tuple((typical, counts[typical]) for typical in _most_demanding(asked[name])) for name in busiest}
    return tuple(ResourceDemand(name, by_numa, pods[name]) for name in sorted(busiest))


def _most_demanding(asked: dict[TypicalPod, int]) -> list[TypicalPod]:
    most = max(asked.values())
    notable = [typical for typical, total in asked.items() if total * _NEGLIGIBLE > most]
    return sorted(notable, key=lambda typical: (-asked[typical], _spelled(typical)))[:MOST_TYPICAL]
