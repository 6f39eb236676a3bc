"""What evictions could do for claims: on which nodes, at what price, and whose pods would have to go."""

from collections import Counter
from collections.abc import Iterable

from cachetools import LRUCache
from msgspec.structs import replace

from shim.cache.pod_info import ClaimCharge, PodInfo
from shim.cache.state import State
from shim.framework.claiming import Shortage
from shim.framework.cycle import CycleState
from shim.framework.node_attributes import Mask
from shim.model.quantity import CLASS_RESOURCE
from shim.plugins.predicates.dra.candidates import candidates, unmetered
from shim.plugins.predicates.dra.charges import charged_as, cost_of
from shim.plugins.predicates.dra.claims import Claim, ClaimSpec
from shim.plugins.predicates.dra.search import Pick, TooHardError, allocate
from shim.plugins.predicates.dra.selectors import SelectorError
from shim.plugins.predicates.dra.slices import Device
from shim.plugins.predicates.dra.state import Devices
from shim.plugins.predicates.dra.stock import Stock, places
from shim.plugins.predicates.dra.verdicts import Allocator, Ask

_MOST_PRICES = 8


class Unused:
    """A memo of what claims would get if no device were in use."""

    def __init__(self) -> None:
        self._allocator = Allocator()
        self._basis: tuple[object, ...] = ()
        self._kept: LRUCache[tuple[Ask, bytes], tuple[Mask, list[tuple[Pick, ...]]]] = LRUCache(256)

    def fits(self, cycle: CycleState, ask: Ask, among: Mask) -> tuple[Mask, list[tuple[Pick, ...]]]:
        """The nodes, and the picks on each kind of them."""
        devices = cycle.state.of(Devices)
        basis = devices.pools, devices.taint_rules, devices.classes, cycle.state.nodes.layout
        if list(map(id, basis)) != list(map(id, self._basis)):
            self._basis = basis
            self._kept.clear()
        if (key := (ask, among.tobytes())) not in self._kept:
            bare = _emptied(cycle, ())
            nodes = among & (self._allocator.verdicts(bare, ask, among)[0] >= 0)
            rows = dict(zip(self._allocator.alike(bare, ask)[nodes].tolist(), nodes.nonzero()[0].tolist(), strict=True))
            picks = [tuple(pick for pick, _ in self._allocator.picks(bare, ask, row)) for row in rows.values()]
            self._kept[key] = nodes, picks
        return self._kept[key]

    def fits_beside(self, cycle: CycleState, ask: Ask, among: Mask, staying: Iterable[PodInfo]) -> Mask:
        nodes: Mask = among & (self._allocator.verdicts(_emptied(cycle, staying), ask, among)[0] >= 0)
        return nodes


def _emptied(cycle: CycleState, staying: Iterable[PodInfo]) -> CycleState:
    state = cycle.state.fork()
    state.of(Devices).free_all_but(staying)
    return replace(cycle, state=state)


def prices(cycle: CycleState, pending: list[Claim], ask: Ask, among: Mask) -> list[tuple[ClaimCharge, ...]]:
    """With every request's first alternative, then with its second, and so on."""
    classes, found = cycle.state.of(Devices).classes, dict[tuple[ClaimCharge, ...], None]()
    for rank in range(max((len(request) for spec in ask.specs for request in spec.requests), default=0)):
        pinned = replace(ask, specs=tuple(_from_rank(spec, rank) for spec in ask.specs))
        for picks in cycle.memo(Unused).fits(cycle, pinned, among)[1]:
            costs = (cost_of(classes, (it.request for it in picks if it.claim == i)) for i in range(len(pending)))
            found[tuple(ClaimCharge(claim.key, cost) for claim, cost in zip(pending, costs, strict=True))] = None
    return list(found)[:_MOST_PRICES]


def _from_rank(spec: ClaimSpec, rank: int) -> ClaimSpec:
    return replace(spec, requests=tuple(request[min(rank, len(request) - 1) :] for request in spec.requests))


def shortage(devices: Devices, stock: Stock, ask: Ask) -> Shortage | None:
    classes, useful, needed = {each.key: each for each in ask.classes}, 0, 0
    try:
        if allocate(stock, ask.specs, classes, unmetered) is not None:
            return None
    except (TooHardError, SelectorError):
        return None
    short, simple = set[str](), True
    for request in (request for spec in ask.specs for request in spec.requests if not request[0].admin):
        options = [candidates(stock, each, classes, unmetered) for each in request]
        needed += min(each.count for each in options)
        for each in options:
            useful |= each.selected
            short |= {charged_as(classes, each.request.device_class), CLASS_RESOURCE + each.request.device_class}
    wanted, holders = [stock.devices[place] for place in places(useful)], Counter[str]()
    for device in _rivals(devices, wanted):
        simple &= not (device.traits.shared or device.traits.counters)
        for holder in devices.holders(device.pool).get(device.name, ()):
            if claim := devices.claims.get(holder.claim):
                holders.update(each.uid for each in claim.consumers)
    return Shortage(frozenset(short), holders, max(needed - (useful & ~stock.taken).bit_count(), 1) if simple else 1)


def lacking(devices: Devices, ask: Ask, stock: Stock) -> int:
    found = shortage(devices, stock, ask)
    return found.lacking if found else 0


def _rivals(devices: Devices, wanted: list[Device]) -> list[Device]:
    """The same, and those that draw on their counters."""
    sets = {(each.pool, name) for each in wanted for (name, _), _ in each.traits.counters}
    pools = filter(None, map(devices.pools.get, {pool for pool, _ in sets}))
    near = (each for pool in pools for each in pool.devices)
    drawing = [each for each in near if any((each.pool, name) in sets for (name, _), _ in each.traits.counters)]
    return [*drawing, *(each for each in wanted if not each.traits.counters)]


def anticipate(future: State) -> bool:
    """The claim controller deallocates a claim only some time after its last pod has gone."""
    devices, pods = future.of(Devices), future.pods
    going = [uid for uid, entry in future.leaving.items() if entry.departing and uid in devices.pod_claims]
    for uid in (each for each in devices.pod_claims if each not in pods):
        consumers = (each for key in devices.pod_claims[uid] for each in devices.claims[key].consumers)
        if any((each.resource, each.uid) == ("pods", uid) for each in consumers):
            going.append(uid)
    for uid in going:
        devices.set_unassigned(uid, True)
    return bool(going)
