"""The devices that exist, the claims on them, and the ledger of which claim has which.

A claim has the devices that its status names, and those that a pod's `choices` name for it. Where both name the same,
they count once.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

from immutables import Map
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.copy_on_write import Index, counted, indexed, new_generation, stored, unindexed
from shim.cache.extensions import Affected, PluginState
from shim.cache.pod_info import ASSUMED, ClaimCharge, PodInfo
from shim.cache.sharded_map import EMPTY, ShardedMap
from shim.model.change import Change
from shim.model.memos import memo
from shim.model.node import Node
from shim.model.pod import Pod
from shim.model.quantity import CLASS_RESOURCE
from shim.model.resources import DEVICE_CLASSES, DEVICE_TAINT_RULES, RESOURCE_CLAIMS, RESOURCE_SLICES
from shim.plugins.predicates.dra.charges import charge_of, charged_as
from shim.plugins.predicates.dra.claims import FINALIZER, Allocation, Choice, Claim, Result
from shim.plugins.predicates.dra.classes import DeviceClass, TaintRule
from shim.plugins.predicates.dra.selectors import selects
from shim.plugins.predicates.dra.slices import Pool, Reach, Slice, Traits, pool_of, reaches

ANY_NODE = ""
_ENDLESS_SHARES = 1024


class Holder(Struct, frozen=True, gc=False):
    claim: str
    identity: str
    result: Result


class PoolUse(Struct, frozen=True, gc=False):
    key: str
    holders: Map[str, Map[Holder, int]]
    """By device. The number counts the claim's status and the pods' choices that say so."""


class Devices(PluginState):
    kinds = (RESOURCE_CLAIMS.key, RESOURCE_SLICES.key, DEVICE_CLASSES.key, DEVICE_TAINT_RULES.key)

    def __init__(self) -> None:
        self.claims: Map[str, Claim] = Map()
        self.slices: Map[str, Slice] = Map()
        self.classes: Map[str, DeviceClass] = Map()
        self.taint_rules: Map[str, TaintRule] = Map()

        self.pool_slices: Index[str, str] = Map()
        self.pools: ShardedMap[Pool] = EMPTY
        self.node_pools: Index[str, str] = Map()
        """The pools that are local to each node, and under ANY_NODE the others."""
        self.served: Map[str, DeviceClass] = Map()
        """The class that serves each extended resource."""

        self.used: ShardedMap[PoolUse] = EMPTY
        self.pod_claims: Index[str, str] = Map()
        """By a pod's UID, the claims that are reserved for it, or were made for its extended resources."""
        self.naming: Index[str, str] = Map()
        """For a claim, the UIDs of the pods that name it."""
        self.unreserved: Map[str, None] = Map()
        """The claims that a scheduler has allocated, and that nobody uses."""
        self.assumed: Map[str, Map[str, Choice]] = Map()
        """For a claim, the choice of each assumed pod."""
        self.unassigned: Map[str, None] = Map()
        """Bound pods that have been taken off their nodes, as victims are on a fork."""

    def observe(self, change: Change) -> Affected | None:
        self.generation, key = new_generation(), change.key
        if change.kind == RESOURCE_CLAIMS.key:
            return self._set_claim(key, change.value_as(Claim))
        if change.kind == RESOURCE_SLICES.key:
            return self._set_slice(key, change.value_as(Slice))
        if change.kind == DEVICE_CLASSES.key:
            return self._set_class(key, change.value_as(DeviceClass))
        self.taint_rules = stored(self.taint_rules, key, change.value_as(TaintRule))
        return None

    def changes(self) -> Iterator[Change]:
        maps: list[Map[str, Any]] = [self.claims, self.slices, self.classes, self.taint_rules]
        for kind, objects in zip(self.kinds, maps, strict=True):
            yield from (Change(kind, key, each.uid, each) for key, each in objects.items())

    def move(self, old: PodInfo | None, new: PodInfo | None) -> None:
        if (old and old.choices) or (new and new.choices):
            self._choose(old, -1)
            self._choose(new, 1)
        if (old.pod.claims if old else ()) != (new.pod.claims if new else ()):
            self._name(old, unindexed)
            self._name(new, indexed)
        off = bool(new and not new.node and new.pod.node)
        if (off or self.unassigned) and (entry := new or old):
            self.set_unassigned(entry.pod.uid, off)

    def set_unassigned(self, uid: str, off: bool) -> None:
        if off != (uid in self.unassigned):
            claims = [self.claims[key] for key in self.pod_claims.get(uid, ())]
            self._count_statuses(claims, -1)
            self.unassigned = self.unassigned.set(uid, None) if off else self.unassigned.delete(uid)
            self._count_statuses(claims, 1)

    def free_all_but(self, entries: Iterable[PodInfo]) -> None:
        """On a fork that is only asked what would fit: no device is in use but those chosen for these pods."""
        self.used, self.generation = EMPTY, new_generation()
        for choice in (each for entry in entries for each in choices_of(entry)):
            self._count(choice.claim, choice.allocation, 1)

    def charges(self, entry: PodInfo) -> tuple[ClaimCharge, ...]:
        """Extended resources are among its requests already, but perhaps not under their class's key."""
        if not (self.served or entry.pod.claims):
            return ()
        chosen = {each.claim.key: charge_of(self.classes, each.claim, each.allocation) for each in choices_of(entry)}
        claims = filter(None, map(self.claims.get, claim_keys(entry.pod)))
        charges = [chosen.get(each.key) or charge_of(self.classes, each, each.allocation) for each in claims]
        for name, size in entry.pod.signature.requests:
            if name in self.served and (key := charged_as(self.classes, self.served[name].key)) != name:
                charges.append(ClaimCharge(f"{entry.pod.uid} {name}", ((key, size),)))
        return tuple(charges)

    def extend(self, node: Node) -> Node:
        """A node offers the resources that classes serve, unless a device plugin does. Claims may leave less."""
        if not (self.served or node.from_devices):
            return node
        own = {name: size for name, size in node.allocatable.items() if name not in node.from_devices}
        offered = Counter[str]()
        for pool in self.pools_near(node.name):
            for name, device_class in self.served.items():
                for reach, count in () if own.get(name) else _supply(pool, device_class.selectors):
                    if reaches(reach, node):
                        offered[name] += count
        if not (offered or node.from_devices):
            return node
        return replace(node, allocatable=Map(own | offered), from_devices=frozenset(offered))

    def pools_near(self, node: str) -> list[Pool]:
        """All that the node may reach."""
        keys = *self.node_pools.get(node, ()), *self.node_pools.get(ANY_NODE, ())
        return list(filter(None, map(self.pools.get, keys)))

    def holders(self, pool: str) -> Map[str, Map[Holder, int]]:
        use = self.used.get(pool)
        return use.holders if use else _UNUSED

    def is_given_up(self, claim: Claim) -> bool:
        """The claim controller will deallocate it, because all of its consumers are going."""
        going = self.unassigned and claim.consumers and all(each.uid in self.unassigned for each in claim.consumers)
        return bool(going) and FINALIZER in claim.finalizers

    def _set_claim(self, key: str, new: Claim | None) -> Affected:
        old = self.claims.get(key)
        self.claims = stored(self.claims, key, new)
        for claim, sign, file in ((old, -1, unindexed), (new, 1, indexed)):
            if claim:
                self._count_statuses([claim], sign)
                for uid in [each.uid for each in claim.consumers] + [claim.owner] * claim.extended:
                    self.pod_claims = file(self.pod_claims, uid, key)
        if new and new.allocation and not new.consumers and FINALIZER in new.finalizers:
            self.unreserved = self.unreserved.set(key, None)
        else:
            self.unreserved = stored(self.unreserved, key, None)
        same_cost = old and new and (old.spec, old.allocation) == (new.spec, new.allocation)
        owners = [each.owner for each in (old, new) if each and each.owner]
        return Affected(pods=owners, charged=() if same_cost else self.naming.get(key, ()))

    def _set_slice(self, key: str, new: Slice | None) -> Affected:
        old, nodes = self.slices.get(key), set[str]()
        self.slices = stored(self.slices, key, new)
        if old:
            self.pool_slices = unindexed(self.pool_slices, old.pool, key)
        if new:
            self.pool_slices = indexed(self.pool_slices, new.pool, key)
        for name in {each.pool for each in (old, new) if each}:
            before, after = self.pools.get(name), pool_of(self.slices[each] for each in self.pool_slices.get(name, ()))
            if before != after:
                self.pools = self.pools.stored(name, after)
                for pool, file in ((before, unindexed), (after, indexed)):
                    for node in homes_of(pool) if pool else ():
                        self.node_pools = file(self.node_pools, node, name)
                        nodes.add(node)
        return Affected(nodes=None if ANY_NODE in nodes else nodes)

    def _set_class(self, key: str, new: DeviceClass | None) -> Affected | None:
        if self.classes.get(key) == new:
            return None
        self.classes = stored(self.classes, key, new)
        winners_last = sorted(self.classes.values(), key=lambda each: (-each.created, each.key), reverse=True)
        names = ((name, each) for each in winners_last for name in (CLASS_RESOURCE + each.key, each.extended_resource))
        self.served = Map({name: each for name, each in names if name})
        return Affected(nodes=None, charged=None)

    def _name(self, entry: PodInfo | None, file: Callable[[Index[str, str], str, str], Index[str, str]]) -> None:
        if entry:
            for key in claim_keys(entry.pod):
                self.naming = file(self.naming, key, entry.pod.uid)

    def _choose(self, entry: PodInfo | None, sign: int) -> None:
        for choice in choices_of(entry) if entry else ():
            assert entry
            self._count(choice.claim, choice.allocation, sign)
            if entry.status is ASSUMED:  # a nominee's devices may still be its victims', so nobody may join it
                pods = stored(self.assumed.get(choice.claim.key, Map()), entry.pod.uid, choice if sign > 0 else None)
                self.assumed = stored(self.assumed, choice.claim.key, pods or None)

    def _count_statuses(self, claims: Iterable[Claim], sign: int) -> None:
        for claim in claims:
            if claim.allocation and not self.is_given_up(claim):
                self._count(claim, claim.allocation, sign)

    def _count(self, claim: Claim, allocation: Allocation, sign: int) -> None:
        self.generation = new_generation()
        for pool, results in groupby((each for each in allocation.results if not each.admin), attrgetter("pool")):
            devices = self.holders(pool)
            for result in results:
                holders = counted(devices.get(result.device, Map()), Holder(claim.key, claim.identity, result), sign)
                devices = stored(devices, result.device, holders or None)
            self.used = self.used.stored(pool, PoolUse(pool, devices) if devices else None)


_UNUSED: Map[str, Map[Holder, int]] = Map()


def claim_keys(pod: Pod) -> Iterable[str]:
    return dict.fromkeys(f"{pod.namespace}/{name}" for name, _ in pod.claims if name)


def choices_of(entry: PodInfo) -> list[Choice]:
    return [each for each in entry.choices if isinstance(each, Choice)]


def homes_of(pool: Pool) -> list[str]:
    """Its keys in `node_pools`."""
    return [ANY_NODE] if (nodes := pool.nodes) is None else nodes


@memo(maxsize=256)
def _supply(pool: Pool, selectors: tuple[str, ...]) -> list[tuple[Reach, int]]:
    """How many requests for one device of a class the pool could serve at most."""
    counts = Counter[Reach]()
    for device in pool.devices:
        if selects(selectors, device):
            counts[device.reach] += _shares(device.traits)
    return list(counts.items())


def _shares(traits: Traits) -> int:
    limits = (each.value // each.default for each in traits.capacity if each.default)
    return min(limits, default=_ENDLESS_SHARES) if traits.shared else 1
