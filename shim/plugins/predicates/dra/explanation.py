"""For `shim explain`: the request, selector or constraint that fails on a node, and how many devices pass each step."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shim.framework.cycle import CycleState, Miss
from shim.framework.node_attributes import Mask
from shim.plugins.predicates.dra.candidates import candidates
from shim.plugins.predicates.dra.claims import MOST_RESULTS, Choice, Claim, ClaimSpec, Constraint, Request
from shim.plugins.predicates.dra.classes import DeviceClass
from shim.plugins.predicates.dra.pod_claims import ask_for, faults
from shim.plugins.predicates.dra.search import TooHardError, allocate
from shim.plugins.predicates.dra.selectors import selects
from shim.plugins.predicates.dra.state import Devices
from shim.plugins.predicates.dra.stock import Stock, places
from shim.plugins.predicates.dra.verdicts import Allocator

_LONGEST_QUOTE = 120
_TOGETHER, _IN_USE, _UNSUITABLE = 0.1, 0.5, 1.0
"""Distances: each request could be met alone; the right devices are there; they are not."""


class _Step(Struct, frozen=True, gc=False):
    devices: int
    words: str
    distance: float
    """Of a node on which this step leaves too few."""


def unreachable(cycle: CycleState, settled: list[Choice], nodes: Mask) -> dict[int, Miss]:
    misses: dict[int, Miss] = {}
    for choice in settled:
        if choice.allocation.nodes is not None:
            pools = ", ".join(dict.fromkeys(each.pool for each in choice.allocation.results))
            miss = Miss(f"claim {choice.claim.name} is allocated already, from {pools}, out of its reach", math.inf)
            misses |= dict.fromkeys(
                np.flatnonzero(nodes & ~cycle.index.matching(choice.allocation.nodes)).tolist(), miss
            )
    return misses


def unallocatable(cycle: CycleState, claims: list[Claim], nodes: Mask) -> dict[int, Miss]:
    """Nodes that look the same to the claims are examined once."""
    devices, allocator, rows = cycle.state.of(Devices), cycle.memo(Allocator), np.flatnonzero(nodes).tolist()
    if fault := next(faults(devices, claims), ""):
        return dict.fromkeys(rows, Miss(fault, _UNSUITABLE))
    codes = allocator.alike(cycle, ask_for(devices, claims))[rows].tolist()
    examples = dict(zip(codes, rows, strict=True))
    misses = {code: _Node(allocator.stock(cycle, row), devices.classes).miss(claims) for code, row in examples.items()}
    return {row: misses[code] for row, code in zip(rows, codes, strict=True)}


class _Node:
    def __init__(self, stock: Stock, classes: Mapping[str, DeviceClass]) -> None:
        self._stock, self._classes = stock, classes

    def miss(self, claims: list[Claim]) -> Miss:
        for claim in claims:
            for request in claim.spec.requests:
                counts = [self._count(claim.spec, each) for each in request]
                if all(each.distance for each in counts):
                    return self._of(claim, "", counts, min(each.distance for each in counts))
        for claim in claims:
            if miss := self._conflict(claim):
                return miss
        names = ", ".join(each.name for each in claims)
        return Miss(f"the claims {names} each fit alone, but need the same devices", _TOGETHER)

    def _conflict(self, claim: Claim) -> Miss | None:
        """The first request, or else the first constraint, with which the claim no longer fits."""
        spec = claim.spec
        for number in range(1, len(spec.requests) + 1):
            if not self._fits(ClaimSpec(requests := spec.requests[:number])):
                counts = [self._count(spec, each) for request in requests for each in request]
                return self._of(claim, "too few can be had at once; ", counts, _TOGETHER)
        for number, constraint in enumerate(spec.constraints, 1):
            if not self._fits(replace(spec, constraints=spec.constraints[:number])):
                counts = [self._count(spec, it) for it in spec.alternatives() if it.is_among(constraint.requests)]
                return self._of(claim, f"no free devices meet {_name(constraint)}; ", counts, _TOGETHER)
        return None

    def _of(self, claim: Claim, cause: str, counts: Sequence[Miss], distance: float) -> Miss:
        pools = "" if self._stock.complete else "; a pool that the node reaches is incomplete or invalid"
        return Miss(f"claim {claim.name}: {cause}{'; '.join(each.detail for each in counts)}{pools}", distance)

    def _fits(self, spec: ClaimSpec) -> bool:
        try:
            return allocate(self._stock, [spec], self._classes, lambda _: None) is not None
        except TooHardError:
            return True  # it is not known to be at fault

    def _count(self, spec: ClaimSpec, request: Request) -> Miss:
        """The steps up to the first that leaves too few. The distance is 0 if none does."""
        found, words, distance = candidates(self._stock, request, self._classes, lambda _: None), [], 0.0
        needed = request.count or max(found.large_enough.bit_count(), 1)
        for step in self._steps(spec, request, found.large_enough, found.tolerated):
            words.append(f"{step.devices.bit_count()} {step.words}")
            if step.devices.bit_count() < needed:
                distance = min(step.distance, _UNSUITABLE) if step.devices else step.distance
                break
        if not distance and not 0 < found.count <= MOST_RESULTS:
            distance = _UNSUITABLE
            words += [f"but a claim holds at most {MOST_RESULTS}"] * (found.count > MOST_RESULTS)
        return Miss(f"request {request.name} needs {request.count or 'all that match'}: {', '.join(words)}", distance)

    def _steps(self, spec: ClaimSpec, request: Request, large_enough: int, tolerated: int) -> Iterator[_Step]:
        stock = self._stock
        of_class = self._classes[request.device_class].selectors
        left = _bits(place for place, each in enumerate(stock.devices) if selects(of_class, each))
        yield _Step(left, f"in class {request.device_class}", math.inf)
        for number, text in enumerate(request.selectors):
            left = _bits(place for place in places(left) if selects([text], stock.devices[place]))
            yield _Step(left, f"pass selector #{number} ({_quoted(text)})", _UNSUITABLE)
        if request.capacity or large_enough != left:
            yield _Step(left := large_enough, "have the capacity", _IN_USE)
        if tolerated != left:
            yield _Step(left := tolerated, "have no taint that it does not tolerate", _UNSUITABLE)
        for name in dict.fromkeys(each.attribute for each in spec.constraints if request.is_among(each.requests)):
            if (having := _bits(it for it in places(left) if stock.devices[it].attribute(name) is not None)) != left:
                yield _Step(left := having, f"have the attribute {name}", _UNSUITABLE)
        if not request.admin:
            yield _Step(left := left & ~stock.taken, "free", _IN_USE)
            if (drawable := _bits(filter(stock.has_counters, places(left)))) != left:
                yield _Step(drawable, "have their shared counters left", _IN_USE)


def _bits(chosen: Iterable[int]) -> int:
    return sum(1 << place for place in chosen)


def _name(constraint: Constraint) -> str:
    return f"{'distinct' if constraint.distinct else 'match'}Attribute {constraint.attribute}"


def _quoted(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}..."
