"""The filter and score for claims, in kube-scheduler's words, and the hooks of their writes."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import ClaimCharge, PodInfo
from shim.cache.state import State
from shim.framework.claiming import ClaimingPlugin, Shortage
from shim.framework.coupling import Capacity, Coupling, Others
from shim.framework.cycle import CycleState, FilterResult, Miss
from shim.framework.node_attributes import Mask, Numbers
from shim.framework.writes import PreBind, PreBindError, Update
from shim.model import resources
from shim.model.change import Change
from shim.model.pod import Pod
from shim.model.rights import Right, rights_to
from shim.model.wire import Decoder
from shim.plugins.predicates.dra import eviction, extended, packing, release, simulation
from shim.plugins.predicates.dra.allocation import choice_of
from shim.plugins.predicates.dra.claims import Claim, WireClaim, decode_claim
from shim.plugins.predicates.dra.classes import WireClass, WireTaintRule, decode_class, decode_taint_rule
from shim.plugins.predicates.dra.counting import copies
from shim.plugins.predicates.dra.explanation import unallocatable, unreachable
from shim.plugins.predicates.dra.headroom import headroom
from shim.plugins.predicates.dra.locality import picks_on
from shim.plugins.predicates.dra.pod_claims import PodClaims, ask_for, claims_of, faults
from shim.plugins.predicates.dra.pre_bind import ClaimBinding
from shim.plugins.predicates.dra.slices import WireSlice, decode_slice
from shim.plugins.predicates.dra.state import ANY_NODE, Devices, choices_of
from shim.plugins.predicates.dra.verdicts import TOO_HARD, Allocator, Ask

UNAVAILABLE = "resourceclaim not available on the node"
CANNOT_ALLOCATE = "cannot allocate all claims"
OVER_LIMIT = "node(s) would give its claims more devices than its queue's limits have room for"
TOO_MANY_WAYS = "node(s) had too many combinations of devices to try"

_WEIGHT = 2
_WAITING = "pods with device claims may be shown as waiting, though they would fit"


class _Fit(Struct, gc=False):
    """One pod on all nodes."""

    claims: PodClaims
    fault: str
    verdicts: Numbers | None = None
    asks: list[tuple[Ask, Mask]] = []
    """For the nodes on which it has claims to allocate."""
    over_limit: Mask | None = None
    evictable: Mask | bool = False
    """Where its claims would fit if other claims gave up their devices."""


class DynamicResources(ClaimingPlugin):
    name = "dynamic resources"
    kinds = {
        resources.DEVICE_CLASSES: Decoder(decode_class, WireClass, _WAITING),
        resources.RESOURCE_SLICES: Decoder(decode_slice, WireSlice, _WAITING),
        resources.RESOURCE_CLAIMS: Decoder(decode_claim, WireClaim, "devices that are in use may be taken for free"),
        resources.DEVICE_TAINT_RULES: Decoder(decode_taint_rule, WireTaintRule, "rules' taints are not judged"),
    }

    def __init__(self, pack: bool) -> None:
        self._pack = pack

    def new_state(self) -> Devices:
        return Devices()

    def rights(self) -> list[Right]:
        claims = resources.RESOURCE_CLAIMS
        status = rights_to("patch", claims, "status") + rights_to("patch update", claims, "binding")
        return rights_to("get create patch delete", claims) + status

    def signature(self, state: State, pod: Pod) -> Hashable:
        """Replicas' own claims differ only in name, until one of them is allocated or at fault."""
        devices = state.of(Devices)
        if pod.uid in devices.pod_claims:
            return pod.uid
        if not (pod.claims and all(generated for _, generated in pod.claims)):
            return pod.claims
        found = claims_of(devices, pod)
        return pod.uid if found.fault or found.settled else tuple([each.spec for each in found.pending])

    def generation(self, state: State) -> Hashable:
        return state.of(Devices).generation

    def reads(self, cycle: CycleState, other: PodInfo) -> bool:
        return self.active(cycle, other.pod)

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        devices = cycle.state.of(Devices)
        if pod.claims or (devices.pod_claims and pod.uid in devices.pod_claims):
            return True
        return bool(extended.served_resources(devices, pod))

    def pre_filter(self, cycle: CycleState, pod: Pod) -> str:
        return _fit(cycle, pod, self._pack).fault

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        if not self.active(cycle, pod):
            return
        fit, index = _fit(cycle, pod, self._pack), cycle.index
        if fit.verdicts is not None:
            yield FilterResult(fit.verdicts == TOO_HARD, TOO_MANY_WAYS)
            remote = ANY_NODE in cycle.state.of(Devices).node_pools and np.any(fit.evictable)
            blocked = (fit.verdicts < 0) & fit.evictable if remote else None
            yield FilterResult(fit.verdicts < 0, CANNOT_ALLOCATE, resolvable=fit.evictable, blocked=blocked)
        if fit.over_limit is not None:
            yield FilterResult(fit.over_limit, OVER_LIMIT, resolvable=True, unseen="its queue's limits")
        for choice in fit.claims.settled:
            if choice.allocation.nodes is not None:
                yield FilterResult(~index.matching(choice.allocation.nodes), UNAVAILABLE)

    def misses(self, cycle: CycleState, pod: Pod, reasons: Mapping[str, Mask]) -> dict[int, Miss]:
        devices, misses = cycle.state.of(Devices), dict[int, Miss]()
        found = claims_of(devices, pod)
        if UNAVAILABLE in reasons:
            misses |= unreachable(cycle, found.settled, reasons[UNAVAILABLE])
        if CANNOT_ALLOCATE in reasons:
            for served, nodes in _by_served(cycle, extended.served_resources(devices, pod)):
                misses |= unallocatable(
                    cycle, _pending(devices, pod, found, served)[0], nodes & reasons[CANNOT_ALLOCATE]
                )
        return misses

    def score(self, cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
        """Higher where earlier alternatives of `firstAvailable` can be had. Packing decides among the highest."""
        fit = _fit(cycle, pod, self._pack)
        if fit.verdicts is None or not (self._pack or fit.verdicts.max() > 0):
            return None
        best = fit.verdicts[feasible].max(initial=0)
        scores: Numbers = _WEIGHT * np.floor(fit.verdicts.clip(0) * 100.0 / max(best, 1))
        for ask, nodes in fit.asks if self._pack and fit.claims.pending else ():  # Packing scores extended resources
            if len(rows := np.flatnonzero(feasible & nodes & (fit.verdicts == best))):
                scores[rows] += packing.points(cycle.memo(Allocator).waste(cycle, ask, rows))
        return scores

    def reserve(self, cycle: CycleState, pod: Pod, node: NodeInfo) -> tuple[Hashable, ...]:
        assert node.node
        devices = cycle.state.of(Devices)
        found, served = claims_of(devices, pod), node.node.from_devices & {*extended.served_resources(devices, pod)}
        pending, mappings = _pending(devices, pod, found, served)
        room = next((room for room, nodes in headroom(cycle, pod, pending) if nodes[node.row]), ())
        ask = replace(ask_for(devices, pending), room=room, pack=self._pack)
        picks = picks_on(cycle, pod, node, ask) if pending else []
        choices = [
            choice_of(claim, [each for each in picks if each[0].claim == number], node.name)
            for number, claim in enumerate(pending)
        ]
        return *found.settled, *(replace(each, mappings=mappings) if each.claim.extended else each for each in choices)

    def coupling(self, cycle: CycleState, pod: Pod) -> Coupling:
        """Two pools that several nodes reach may look alike, and yet be reached by different nodes."""
        devices, allocator = cycle.state.of(Devices), cycle.memo(Allocator)
        if ANY_NODE in devices.node_pools:
            return Coupling([np.arange(cycle.state.nodes.size)])
        found, parts = claims_of(devices, pod), _by_served(cycle, extended.served_resources(devices, pod))
        asks = [] if found.fault else [ask_for(devices, _pending(devices, pod, found, each)[0]) for each, _ in parts]
        return Coupling([*(nodes for _, nodes in parts), *(allocator.alike(cycle, each).copy() for each in asks)])

    def capacity(self, cycle: CycleState, pod: Pod, room: Capacity, others: Others) -> Capacity:
        """Only a pod's own claims are counted: members that name one claim share its devices."""
        devices, room = cycle.state.of(Devices), room.without(self.filter(cycle, pod))
        own = [each for each in _fit(cycle, pod, self._pack).claims.pending if (each.name, True) in pod.claims]
        if not own or _fit(cycle, pod, self._pack).fault:
            return room
        ask, allocator, rows = ask_for(devices, own), cycle.memo(Allocator), np.flatnonzero(room.by_node)
        _, firsts, kinds = np.unique(allocator.alike(cycle, ask)[rows], return_index=True, return_inverse=True)
        most = np.array([copies(allocator.stock(cycle, row), ask) for row in rows[firsts].tolist()], np.float64)
        by_node = room.by_node.copy()
        by_node[rows] = np.minimum(by_node[rows], most[kinds])
        return room._replace(by_node=by_node)

    def shortage(self, cycle: CycleState, pods: Sequence[Pod], node: NodeInfo) -> Shortage | None:
        devices, pending = cycle.state.of(Devices), dict[str, Claim]()
        for pod in pods:
            if node.node and not (found := claims_of(devices, pod)).fault:
                served = node.node.from_devices.intersection(extended.served_resources(devices, pod))
                pending |= {each.key: each for each in _pending(devices, pod, found, served)[0]}
        stock = cycle.memo(Allocator).stock(cycle, node.row)
        return eviction.shortage(devices, stock, ask_for(devices, pending.values()))

    def lacking(self, cycle: CycleState, pod: Pod) -> Numbers:
        devices, fit, lacking = cycle.state.of(Devices), _fit(cycle, pod, self._pack), np.zeros(cycle.state.nodes.size)
        if fit.fault or fit.verdicts is None or ANY_NODE in devices.node_pools:
            return lacking
        allocator = cycle.memo(Allocator)
        for ask, nodes in fit.asks:
            rows = np.flatnonzero(nodes & (fit.verdicts < 0) & fit.evictable)
            lacking[rows] = allocator.lacking(cycle, ask, rows, partial(eviction.lacking, devices, ask))
        return lacking

    def hopeless(self, cycle: CycleState, pod: Pod) -> Mask:
        fit = _fit(cycle, pod, self._pack)
        short: Mask = np.zeros(cycle.state.nodes.size, np.bool_) if fit.verdicts is None else fit.verdicts < 0
        hopeful = short & fit.evictable
        holds = [each for each in cycle.state.holds.values() if choices_of(each)]
        for ask, nodes in fit.asks if holds else ():
            hopeful &= ~nodes | cycle.memo(eviction.Unused).fits_beside(cycle, ask, hopeful & nodes, holds)
        return short & ~hopeful

    def prices(self, cycle: CycleState, pod: Pod) -> list[tuple[ClaimCharge, ...]]:
        devices, index, placement = cycle.state.of(Devices), cycle.index, pod.signature.placement
        if (found := claims_of(devices, pod)).fault:
            return []
        allowed = index.wanted(placement) & ~index.untolerated(placement)
        return eviction.prices(cycle, found.pending, ask_for(devices, found.pending), allowed)

    def anticipate(self, future: State) -> bool:
        return eviction.anticipate(future)

    def pre_bind(self, entry: PodInfo) -> PreBind | None:
        return ClaimBinding(entry) if entry.choices and choices_of(entry) else None

    def recheck(self, cycle: CycleState, entry: PodInfo, node: NodeInfo) -> str:
        assert node.node
        served = node.node.from_devices.intersection(name for name, _ in entry.pod.signature.requests)
        if served != {resource for each in choices_of(entry) for _, resource, _ in each.mappings}:
            return "the node has changed between a device plugin and a DRA driver"
        try:
            awaited = ClaimBinding(entry).awaited(cycle.state)
        except PreBindError as error:
            return str(error)
        return awaited and f"it would have to wait for {awaited}"

    def holders(self, state: State) -> Iterable[PodInfo]:
        return release.holders(state)

    def release(self, state: State, entry: PodInfo) -> list[Update]:
        return release.releases(state, entry)

    def simulate_creation(self, state: State, pod: Pod) -> Iterable[Change]:
        return simulation.after_creation(state, pod)

    def simulate_bind(self, state: State, entry: PodInfo) -> Iterable[Change]:
        return simulation.after_bind(state.of(Devices), entry)

    def simulate_removal(self, state: State, entry: PodInfo) -> Iterable[Change]:
        return simulation.after_removal(state.of(Devices), entry)


def _fit(cycle: CycleState, pod: Pod, pack: bool) -> _Fit:
    """The hooks ask in turn for the same pod, so the last answer is kept."""
    quotas, last = cycle.state.quotas, cycle.memos.get(_Fit)
    key = cycle.state.of(Devices).generation, cycle.index.layout, quotas.generation, quotas.layout
    if last is None or last[0] is not pod or last[1] != key:
        last = cycle.memos[_Fit] = pod, key, _evaluate(cycle, pod, pack)
    fit: _Fit = last[2]
    return fit


def _evaluate(cycle: CycleState, pod: Pod, pack: bool) -> _Fit:
    devices, index, placement = cycle.state.of(Devices), cycle.index, pod.signature.placement
    found = claims_of(devices, pod)
    if found.fault:
        return _Fit(found, found.fault)
    fit, allowed = _Fit(found, ""), index.wanted(placement) & ~index.untolerated(placement)
    for served, nodes in _by_served(cycle, extended.served_resources(devices, pod)):
        if pending := _pending(devices, pod, found, served)[0]:
            if served and any(faults(devices, pending)):  # too many for one claim; a device plugin may do
                verdicts = np.full(len(nodes), -1)
            else:
                ask = replace(ask_for(devices, pending), pack=pack)
                verdicts = _verdicts(cycle, pod, fit, pending, ask, allowed & nodes)
                fit.asks.append((ask, nodes))
            fit.verdicts = np.where(nodes, verdicts, 0 if fit.verdicts is None else fit.verdicts)
    return fit


def _verdicts(cycle: CycleState, pod: Pod, fit: _Fit, pending: list[Claim], ask: Ask, among: Mask) -> Numbers:
    """Notes in `fit` what is at fault, and the nodes on which only a limit is in the way."""
    allocator = cycle.memo(Allocator)
    found, fault = allocator.verdicts(cycle, ask, among)
    verdicts: Numbers = found.astype(np.float64)
    for room, nodes in () if fault else headroom(cycle, pod, pending):
        fitting = among & nodes & (found >= 0)
        within, its_fault = allocator.verdicts(cycle, replace(ask, room=room), fitting)
        verdicts, fault = np.where(fitting & (within >= 0), within, verdicts), fault or its_fault
        fit.over_limit = (fitting & (within < 0)) | (False if fit.over_limit is None else fit.over_limit)
    if not fault and (among & (found < 0)).any():
        fit.evictable |= cycle.memo(eviction.Unused).fits(cycle, ask, among)[0]
    fit.fault = fit.fault or fault
    return verdicts


def _by_served(cycle: CycleState, names: list[str]) -> list[tuple[frozenset[str], Mask]]:
    """The nodes, by which of these extended resources they serve through DRA."""

    def split() -> list[tuple[frozenset[str], Mask]]:
        column = cycle.index.coded("from devices", lambda node: node.from_devices)
        served = [(each or frozenset()).intersection(names) for each in column.values]
        return [(part, np.array([each == part for each in served]).take(column.codes)) for part in set(served)]

    return cycle.index.memo(("served", *names), split)


def _pending(
    devices: Devices, pod: Pod, found: PodClaims, served: frozenset[str]
) -> tuple[list[Claim], extended.Mappings]:
    """The claims to allocate on a node that serves these resources through DRA."""
    if not served:
        return found.pending, ()
    claim, mappings = extended.new_claim(devices, pod, served)
    return [*found.pending, claim], mappings
