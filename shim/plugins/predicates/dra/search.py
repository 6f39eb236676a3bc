"""Chooses devices on one node for all of a pod's claims together.

It finds what kube-scheduler's depth-first search would find first. Before each request it counts what is left for the
rest, and of devices that no rule can tell apart it tries one, so claims that cannot fit fail at once.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from shim.model.grouping import grouped
from shim.model.sizing import Amounts
from shim.plugins.predicates.dra.candidates import Candidates, Spend, candidates
from shim.plugins.predicates.dra.charges import cost_of
from shim.plugins.predicates.dra.claims import MOST_ALTERNATIVES, MOST_RESULTS, ClaimSpec, Constraint, Request
from shim.plugins.predicates.dra.classes import DeviceClass
from shim.plugins.predicates.dra.slices import Scalar
from shim.plugins.predicates.dra.stock import Stock, places

MOST_DEVICES = 256
"""For one pod."""
_MOST_STEPS = 20_000
_STEP_COST = 20
_ALL = -1


class TooHardError(Exception):
    """The search has used up its steps on this node."""


class Pick(Struct, frozen=True, gc=False):
    claim: int
    request: Request
    place: int
    consumed: Amounts | None


class _Rule:
    """A constraint, on this node's devices."""

    def __init__(self, stock: Stock, claim: int, constraint: Constraint) -> None:
        self.claim, self.requests, self.distinct = claim, constraint.requests, constraint.distinct
        values = (each.attribute(constraint.attribute) for each in stock.devices)
        self.values = [
            frozenset(each if isinstance(each, tuple) else () if each is None else [each]) for each in values
        ]
        self.having = Counter[Scalar]()
        for place, its in enumerate(self.values):
            self.having.update(dict.fromkeys(its, 1 << place))

    def with_any(self, values: frozenset[Scalar]) -> int:
        devices = 0
        for value in values:
            devices |= self.having[value]
        return devices

    def after(self, allowed: frozenset[Scalar], devices: int, place: int) -> tuple[frozenset[Scalar], int]:
        """The values and the devices that are still allowed once this device is chosen."""
        if self.distinct:
            return allowed, devices & ~self.with_any(self.values[place])
        common = allowed & self.values[place]
        return common, self.with_any(common)


class _Option(Struct, gc=False):
    claim: int
    found: Candidates
    rules: list[int]


class _Partial(Struct, frozen=True, gc=False):
    """What is left after some picks."""

    taken: int
    shared_in_use: int
    left: dict[Hashable, int]
    rules: tuple[tuple[frozenset[Scalar], int], ...]
    picks: tuple[Pick, ...] = ()
    picked: int = 0
    claim: int = 0
    in_claim: int = 0
    """The unshared devices of the claim of the last pick."""
    results: int = 0
    """How many that claim has."""


class Order(Struct, frozen=True, gc=False):
    """Which devices are tried first. By default they go as they are listed."""

    near: int = 0
    """These come before all others."""
    pack: bool = False
    """Then the shares and partitions of the fullest devices."""


LISTED = Order()


def allocate(
    stock: Stock,
    specs: Sequence[ClaimSpec],
    classes: Mapping[str, DeviceClass],
    spend: Spend,
    room: Amounts = (),
    order: Order = LISTED,
) -> tuple[Pick, ...] | None:
    """In the order of the claims and their requests."""
    return _Search(stock, specs, classes, spend, room, order).run()


def preference(specs: Sequence[ClaimSpec], picks: tuple[Pick, ...]) -> int:
    """kube-scheduler's score for the alternatives that were chosen."""
    chosen = {(each.claim, each.request.name) for each in picks}
    return sum(
        MOST_ALTERNATIVES - rank
        for claim, spec in enumerate(specs)
        for request in spec.requests
        for rank, each in enumerate(request)
        if "/" in each.name and (claim, each.name) in chosen
    )


class _Search:
    def __init__(
        self,
        stock: Stock,
        specs: Sequence[ClaimSpec],
        classes: Mapping[str, DeviceClass],
        spend: Spend,
        room: Amounts,
        order: Order,
    ) -> None:
        self._classes, self._room, self._order = classes, dict(room), order
        self._stock, self._spend, self._steps = stock, spend, 0
        spend(_STEP_COST * len(stock.devices) * sum(len(spec.constraints) for spec in specs))
        self._rules = [_Rule(stock, claim, each) for claim, spec in enumerate(specs) for each in spec.constraints]
        self._requests = [
            [self._option(claim, candidates(stock, each, classes, spend)) for each in request]
            for claim, spec in enumerate(specs)
            for request in spec.requests
        ]
        traits = [each.traits for each in stock.devices]
        self._shared = sum(each.shared << place for place, each in enumerate(traits))
        self._drawing = self._shared | sum(bool(each.counters) << place for place, each in enumerate(traits))
        self._kinds: dict[int, Hashable] = {}

    def run(self) -> tuple[Pick, ...] | None:
        stock, values = self._stock, [frozenset(rule.having) for rule in self._rules]
        rules = tuple((each, rule.with_any(each)) for rule, each in zip(self._rules, values, strict=True))
        return self._serve(0, _Partial(stock.taken, stock.shared_in_use, stock.left, rules))

    def _option(self, claim: int, found: Candidates) -> _Option:
        rules = enumerate(self._rules)
        return _Option(
            claim, found, [i for i, it in rules if it.claim == claim and found.request.is_among(it.requests)]
        )

    def _serve(self, number: int, so_far: _Partial) -> tuple[Pick, ...] | None:
        if number == len(self._requests):
            return so_far.picks
        if (claim := self._requests[number][0].claim) != so_far.claim:
            so_far = replace(so_far, claim=claim, in_claim=0, results=0)
        viable = [self._viable(request, so_far) for request in self._requests[number:]]
        if all(viable) and self._are_enough(viable, so_far):
            for option, devices in viable[0]:
                if picks := self._pick(number, option, option.found.count, devices, so_far):
                    return picks
        return None

    def _pick(
        self, number: int, option: _Option, count: int, devices: int, so_far: _Partial
    ) -> tuple[Pick, ...] | None:
        tried = set[Hashable]()
        for place in self._in_order(devices, so_far):
            if devices.bit_count() < count:
                break
            devices ^= 1 << place
            kind = place if so_far.picked >> place & 1 else self._kind(place)
            if kind in tried:
                continue
            tried.add(kind)
            after = self._with(option, place, so_far)
            if count == 1:
                picks = self._serve(number + 1, after)
            else:
                picks = self._pick(number, option, count - 1, self._usable(option, after, devices), after)
            if picks:
                return picks
        return None

    def _in_order(self, devices: int, so_far: _Partial) -> Iterable[int]:
        stock, near, packs = self._stock, self._order.near, self._order.pack and devices & self._drawing
        if not (near or packs):
            return places(devices)
        self._step(devices.bit_count() // 8)
        fullness = stock.fullness(so_far.left) if packs else {}

        def rank(place: int) -> tuple[bool, float]:
            return not near >> place & 1, -sum(fullness.get(each, 0) for each in stock.parents(place))

        return sorted(places(devices), key=rank)

    def _viable(self, request: list[_Option], so_far: _Partial) -> list[tuple[_Option, int]]:
        """The alternatives that could still be met if each were the last, with their devices."""
        viable = []
        for option in request:
            count, results = option.found.count, so_far.results if option.claim == so_far.claim else 0
            if 0 < count <= min(MOST_RESULTS - results, MOST_DEVICES - len(so_far.picks)):
                devices = self._usable(option, so_far)
                if count <= self._most(option, devices, so_far) and self._has_room(option, so_far):
                    viable.append((option, devices))
        return viable

    def _has_room(self, option: _Option, so_far: _Partial) -> bool:
        if not self._room:
            return True
        served = *(each.request for each in so_far.picks), *[option.found.request] * option.found.count
        return all(size <= self._room.get(key, size) for key, size in cost_of(self._classes, served))

    def _are_enough(self, viable: list[list[tuple[_Option, int]]], so_far: _Partial) -> bool:
        """Requests that can have only the same devices, or values that must differ, need that many together."""
        wanted, by_rule = Counter[int](), dict[int, tuple[int, int]]()
        for options in viable:
            devices, least = 0, min(option.found.count for option, _ in options)
            for _, each in options:
                devices |= each
            if not (devices & self._shared or any(option.found.request.admin for option, _ in options)):
                wanted[devices] += least
            for rule in set(options[0][0].rules).intersection(*(option.rules for option, _ in options)):
                among, count = by_rule.get(rule, (0, 0))
                by_rule[rule] = among | devices, count + least
        everything = 0
        for devices in wanted:
            everything |= devices
        self._step(len(wanted) ** 2 // 16)
        return all(
            sum(count for devices, count in wanted.items() if not devices & ~among) <= among.bit_count()
            for among in (*wanted, everything)
        ) and all(
            count <= sum(bool(each & among) for each in self._rules[rule].having.values())
            for rule, (among, count) in by_rule.items()
            if self._rules[rule].distinct
        )

    def _usable(self, option: _Option, so_far: _Partial, among: int = _ALL) -> int:
        devices = among & option.found.tolerated & ~(so_far.in_claim if option.claim == so_far.claim else 0)
        for rule in option.rules:
            devices &= so_far.rules[rule][1]
        if option.found.request.admin:
            return devices
        devices &= ~so_far.taken
        self._step(1 + (devices & self._drawing).bit_count())
        for place in places(devices & self._drawing):
            if any(size > so_far.left[key] for key, size in self._draws(option, place, so_far).items()):
                devices ^= 1 << place
        return devices

    def _most(self, option: _Option, devices: int, so_far: _Partial) -> int:
        """An upper bound on how many of them can be had at once: those that draw on one counter compete."""
        if option.found.count == 1 or option.found.request.admin:
            return devices.bit_count()
        most = (devices & ~self._drawing).bit_count()
        drawn = (self._draws(option, place, so_far) for place in places(devices & self._drawing))
        for rivals in grouped((next(iter(each), ())[:2], each) for each in drawn).values():
            least = {key: min(each.get(key, 0) for each in rivals) for key in rivals[0]}
            most += min([len(rivals), *(so_far.left[key] // size for key, size in least.items() if size)])
        return most

    def _draws(self, option: _Option, place: int, so_far: _Partial) -> dict[tuple[Hashable, ...], int]:
        """A shared device draws its counters once, with its first share."""
        device, draws = self._stock.devices[place], dict[tuple[Hashable, ...], int]()
        if not so_far.shared_in_use >> place & 1:
            draws |= {(device.pool, *name): size for name, size in device.traits.counters}
        return draws | {(place, name): size for name, size in option.found.consumes.get(place, ())}

    def _with(self, option: _Option, place: int, so_far: _Partial) -> _Partial:
        self._step(4)
        bit, request, rules, left = 1 << place, option.found.request, list(so_far.rules), so_far.left
        for rule in option.rules:
            rules[rule] = self._rules[rule].after(*rules[rule], place)
        held = 0 if request.admin else bit
        if held & self._drawing:
            left = left | {key: left[key] - size for key, size in self._draws(option, place, so_far).items()}
        return _Partial(
            so_far.taken | (held & ~self._shared),
            so_far.shared_in_use | (held & self._shared),
            left,
            tuple(rules),
            (*so_far.picks, Pick(option.claim, request, place, option.found.consumes.get(place))),
            so_far.picked | bit,
            option.claim,
            so_far.in_claim | (bit & ~self._shared),
            so_far.results + 1,
        )

    def _kind(self, place: int) -> Hashable:
        """Equal for devices that can stand in for each other, as long as neither has been picked."""
        if place not in self._kinds:
            stock, device = self._stock, self._stock.devices[place]
            found = [option.found for request in self._requests for option in request]
            self._step(len(found) // 4)
            self._kinds[place] = (
                tuple([(each.tolerated >> place & 1, each.consumes.get(place)) for each in found]),
                tuple([rule.values[place] for rule in self._rules]),
                (stock.taken >> place & 1, stock.shared_in_use >> place & 1),
                (device.pool, device.traits.counters) if device.traits.counters else None,
                tuple([stock.left.get((place, each.name)) for each in device.traits.capacity]),
            )
        return self._kinds[place]

    def _step(self, steps: int) -> None:
        self._spend(steps * _STEP_COST)
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise TooHardError
