"""The devices that one node can reach, and what claims have left of them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping

from immutables import Map
from msgspec import Struct
from msgspec.structs import replace

from shim.model.grouping import grouped
from shim.model.node import Node
from shim.model.sizing import Amounts
from shim.plugins.predicates.dra.classes import TaintRule
from shim.plugins.predicates.dra.selectors import selects
from shim.plugins.predicates.dra.slices import Counters, Device, Pool, Reach, reaches
from shim.plugins.predicates.dra.state import Devices, Holder


class Usage(Struct, frozen=True, cache_hash=True, gc=False):
    """Of a PoolView, by the places of its devices."""

    taken: tuple[int, ...] = ()
    consumed: tuple[tuple[int, Amounts], ...] = ()
    """Of the shared devices that are in use."""
    counters: Counters = ()
    """What is left."""


class PoolView:
    """The part of a pool that some nodes reach, with the taints that rules add."""

    def __init__(self, state: Devices, pool: Pool, reached: frozenset[Reach]) -> None:
        self.pool = pool
        self.devices = [_tainted(state, each) for each in pool.devices if each.reach in reached]
        self.order = any(each.binding.conditions for each in self.devices), *pool.key.partition("/")
        """kube-scheduler's: devices that must first be attached come last."""
        self._usage: tuple[object, Usage] = None, Usage()

    def usage(self, state: Devices) -> Usage:
        if (holders := state.holders(self.pool.key)) is not self._usage[0]:
            self._usage = holders, self._count(holders)
        return self._usage[1]

    def _count(self, holders: Map[str, Map[Holder, int]]) -> Usage:
        taken, consumed = [], []
        for place, device in enumerate(self.devices if holders else ()):
            if its := holders.get(device.name):
                if device.traits.shared and all(each.result.consumed is not None for each in its):
                    consumed.append((place, tuple(sorted(consumed_by(its).items()))))
                else:
                    taken.append(place)
        left = dict(self.pool.counters)
        for device in self.pool.devices if left else ():  # also those on other nodes
            for name, size in device.traits.counters if device.name in holders else ():
                left[name] -= size
        return Usage(tuple(taken), tuple(consumed), tuple(left.items()))


class PoolViews:
    """Nodes that reach the same part of a pool share one view of it."""

    def __init__(self) -> None:
        self._views: dict[str, dict[frozenset[Reach], PoolView]] = {}

    def forget(self, pool: str) -> None:
        self._views.pop(pool, None)

    def of(self, state: Devices, node: Node) -> list[PoolView]:
        found = []
        for pool in state.pools_near(node.name):
            if reached := frozenset([each for each in pool.reaches if reaches(each, node)]):
                views = self._views.setdefault(pool.key, {})
                found.append(views.get(reached) or views.setdefault(reached, PoolView(state, pool, reached)))
        return sorted(found, key=lambda view: view.order)


class Stock:
    """For the search. A device is known by its place, and a set of devices is an integer with those bits."""

    def __init__(self, state: Devices, views: list[PoolView]) -> None:
        self.devices: list[Device] = []
        self.complete = all(view.pool.usable for view in views)
        self.taken = self.shared_in_use = 0
        self.left: dict[Hashable, int] = {}
        """Of each counter, by pool, set and name, and of each shared device's capacities, by place and name."""
        self.whole: dict[tuple[Hashable, ...], int] = {}
        """The same when nothing is in use."""
        for view in views:
            first, usage = len(self.devices), view.usage(state)
            self.devices += view.devices
            self.taken |= sum(1 << first + place for place in usage.taken)
            self.left |= {(view.pool.key, *name): size for name, size in usage.counters}
            self.whole |= {(view.pool.key, *name): size for name, size in view.pool.counters}
            consumed = dict(usage.consumed)
            for place, device in enumerate(view.devices):
                if device.traits.shared:
                    used = dict(consumed.get(place, ()))
                    self.shared_in_use |= (place in consumed) << first + place
                    for each in device.traits.capacity:
                        self.left[first + place, each.name] = each.value - used.get(each.name, 0)
                        self.whole[first + place, each.name] = each.value

    def fullness(self, left: Mapping[Hashable, int]) -> dict[tuple[Hashable, ...], float]:
        """From 0 to 1, for each of the `parents`."""
        shares = grouped((key[:-1], 1 - left[key] / size) for key, size in self.whole.items() if size)
        return {parent: sum(each) / len(each) for parent, each in shares.items()}

    def parents(self, place: int) -> list[tuple[Hashable, ...]]:
        """What a pod gets only a part of with this device: its counter sets, and itself if it is shared."""
        device = self.devices[place]
        sets = dict.fromkeys((device.pool, name) for (name, _), _ in device.traits.counters)
        return [*sets, *[(place,)] * device.traits.shared]

    def has_counters(self, place: int) -> bool:
        """Whether the counters that the device draws on have enough left. One that is shared has drawn already."""
        device = self.devices[place]
        enough = all(size <= self.left[device.pool, *name] for name, size in device.traits.counters)
        return enough or bool(self.shared_in_use >> place & 1)


def places(devices: int) -> Iterator[int]:
    while devices:
        lowest = devices & -devices
        yield lowest.bit_length() - 1
        devices ^= lowest


def consumed_by(holders: Map[Holder, int] | list[Holder]) -> Counter[str]:
    total = Counter[str]()
    for holder in holders:
        total.update(dict(holder.result.consumed or ()))
    return total


def _tainted(state: Devices, device: Device) -> Device:
    added = [taint for rule in state.taint_rules.values() if _applies(state, rule, device) for taint in rule.taints]
    return replace(device, traits=replace(device.traits, taints=(*device.traits.taints, *added))) if added else device


def _applies(state: Devices, rule: TaintRule, device: Device) -> bool:
    driver, _, pool = device.pool.partition("/")
    if rule.driver not in ("", driver) or rule.pool not in ("", pool) or rule.device not in ("", device.name):
        return False
    if not rule.device_class:
        return selects(rule.selectors, device)
    of_class = state.classes.get(rule.device_class)
    return of_class is not None and selects(of_class.selectors + rule.selectors, device)
