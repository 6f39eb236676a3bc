"""Topology hints, and the Topology Manager's merge of them.

The kubelet lists every set of NUMA nodes that each resource could come from, then tries every combination of one
hint from each list: 255³ of them on eight nodes. Here a list is a test, `Hints.offers`, and is never multiplied out.
A combination is preferred only if its masks are all equal, so the best is the first mask that every list prefers.
Only `best-effort` goes on from there, and finds all intersections at once with a transform over the subsets.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from shim.model.cpulist import ids_of
from shim.model.report import CLOSEST_NUMA
from shim.numa.machine import Machine, Supply

Masks = NDArray[np.uint64]
Flags = NDArray[np.bool_]


class Affinity(NamedTuple):
    """The merged hint, as the allocators get it."""

    nodes: int = 0
    """0 stands for any."""
    preferred: bool = False


class Need(NamedTuple):
    resource: str
    amount: int
    supply: Supply
    reusable: Supply = ()
    """Counts only for exactly its nodes."""


class Hints(Struct, frozen=True, gc=False):
    """The masks that one manager offers. The kubelet repeats the list for each of its `needs`."""

    needs: tuple[Need, ...]
    width: int
    """Masks of this many nodes are preferred."""
    barred: int = 0
    ties: tuple[int, ...] = ()
    """A mask must touch each of these."""
    groups: tuple[tuple[int, int], ...] = ()
    """Nodes, each with the only mask that may hold it."""
    also_preferred: frozenset[int] = frozenset()

    def offers(self, mask: Any) -> Any:
        """For one mask a bool, and for an array of masks an array of them: hence no `and`, `or` or `if`."""
        offered = mask & self.barred == 0
        for _, amount, supply, reusable in self.needs:
            total = 0
            for nodes, count in supply:
                total += (mask & nodes != 0) * count
            for nodes, count in reusable:
                total += (mask == nodes) * count
            offered &= total >= amount
        for nodes in self.ties:
            offered &= mask & nodes != 0
        for node, group in self.groups:
            offered &= (mask & node == 0) | (mask == group)
        return offered

    def prefers(self, mask: int) -> bool:
        return (mask.bit_count() == self.width or mask in self.also_preferred) and bool(self.offers(mask))


@lru_cache(maxsize=16)
def subsets(nodes: int) -> Masks:
    """Every subset, ascending from the empty one. Bit i of an index stands for the i-th of the nodes."""
    masks = np.zeros(1, np.uint64)
    for node in ids_of(nodes):
        masks = np.concatenate([masks, masks | np.uint64(1 << node)])
    return masks


def offered_masks(hints: Hints, nodes: int) -> Flags:
    """For each of `subsets(nodes)`."""
    offered: Flags = hints.offers(subsets(nodes))
    offered[0] = False
    return offered


def narrowest(hints: Hints, nodes: int) -> int:
    """The narrowest offered mask, or 0."""
    masks = subsets(nodes)[offered_masks(hints, nodes)]
    return int(masks[np.bitwise_count(masks).argmin()]) if masks.size else 0


@lru_cache(maxsize=4096)
def least_width(nodes: int, capacity: tuple[Need, ...]) -> int:
    """How few nodes could meet the needs on the empty machine. All of them, if none could."""
    return (narrowest(Hints(capacity, 0), nodes) or nodes).bit_count()


@lru_cache(maxsize=256)
def masks_of_width(nodes: int, width: int) -> tuple[int, ...]:
    """Ascending."""
    return tuple(sorted(map(sum, combinations([1 << node for node in ids_of(nodes)], width))))


@lru_cache(maxsize=256)
def _by_distance(machine: Machine, width: int) -> tuple[int, ...]:
    return tuple(sorted(masks_of_width(machine.all_numa, width), key=machine.mean_distance))


def _by_closeness(machine: Machine) -> bool:
    return CLOSEST_NUMA in machine.options and machine.policy != "single-numa-node"


def _ranked(machine: Machine, width: int) -> tuple[int, ...]:
    """The masks of one width, best first."""
    if _by_closeness(machine):
        return _by_distance(machine, width)
    return masks_of_width(machine.all_numa, width)


def preferred_masks(machine: Machine, lists: Sequence[Hints]) -> Iterator[int]:
    """The masks that every list prefers and the policy allows, best first."""
    widths = {lists[0].width, *map(int.bit_count, lists[0].also_preferred)}
    for width in sorted(widths & {1} if machine.policy == "single-numa-node" else widths):
        for mask in _ranked(machine, width):
            for hints in lists:
                if not hints.prefers(mask):
                    break
            else:
                yield mask


def merge(machine: Machine, lists: Sequence[Hints]) -> Affinity | None:
    """The best hint, or None if the policy refuses it."""
    best = next(preferred_masks(machine, lists), 0) if lists else machine.all_numa
    if best:
        return Affinity(0 if machine.policy == "single-numa-node" and best == machine.all_numa else best, True)
    return Affinity(next(_best_effort(machine, lists))) if machine.policy == "best-effort" else None


def tied_with(best: Affinity, machine: Machine, lists: Sequence[Hints]) -> list[Affinity]:
    """The merged hints that only their bit value ranks behind `best`, and `best` itself."""
    if not (lists and best.nodes):
        return [best]

    def rank(mask: int) -> tuple[int, float]:
        return mask.bit_count(), machine.mean_distance(mask) if _by_closeness(machine) else 0

    masks = preferred_masks(machine, lists) if best.preferred else _best_effort(machine, lists)
    return [Affinity(mask, best.preferred) for mask in masks if rank(mask) == rank(best.nodes)]


def _best_effort(machine: Machine, lists: Sequence[Hints]) -> Iterator[int]:
    """The masks of the best width, best first."""
    masks = subsets(machine.all_numa)
    widths = np.bitwise_count(masks)
    merged, target = None, 0
    for hints in lists:
        offered = offered_masks(hints, machine.all_numa)
        if offered.any():  # an empty list stands for "any"
            target = max(target, int(widths[offered].min()))
            for _ in hints.needs:
                merged = offered if merged is None else _intersections(merged, offered)
    if merged is None or not merged.any():
        return iter([machine.all_numa])
    reached = set(widths[merged].tolist())
    width = max((width for width in reached if width <= target), default=min(reached))
    best = set(masks[merged & (widths == width)].tolist())
    return (mask for mask in _ranked(machine, width) if mask in best)


def _intersections(left: Flags, right: Flags) -> Flags:
    """Which non-empty subsets are `a & b` for some a in `left` and b in `right`, in n·2ⁿ steps rather than 4ⁿ.

    The pairs whose intersection contains a subset are its supersets on the left times those on the right.
    Undoing the sum over supersets leaves the pairs whose intersection is exactly that subset.
    """
    bits = range(left.size.bit_length() - 1)
    both = np.array([left, right], np.int64)
    for bit in bits:
        halves = both.reshape(-1, 2, 1 << bit)
        halves[:, 0] += halves[:, 1]
    pairs = both[0] * both[1]
    for bit in bits:
        halves = pairs.reshape(-1, 2, 1 << bit)
        halves[:, 0] -= halves[:, 1]
    pairs[0] = 0
    reached: Flags = pairs > 0
    return reached
