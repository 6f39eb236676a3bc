"""Devices and claims as the commands, the dashboard and the metrics show them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping

from msgspec import Struct

from shim.cache.nodes import NodeInfo
from shim.cache.state import State
from shim.model.node import Node
from shim.model.pod import Pod
from shim.plugins.predicates.dra.allocation import quantity_text
from shim.plugins.predicates.dra.claims import Choice, Request
from shim.plugins.predicates.dra.slices import Pool, reaches
from shim.plugins.predicates.dra.state import ANY_NODE, Devices, Holder
from shim.plugins.predicates.dra.stock import PoolViews, Stock

DEVICES = " devices"
"""After a driver's name, in a table of resources. No resource's name has a space."""
_NAMED_PODS = 3


class Given(Struct, frozen=True, gc=False):
    claim: str
    request: str
    driver: str
    pool: str
    device: str


class DeviceUse(Struct, frozen=True, gc=False):
    driver: str
    device: str
    holders: list[str]
    """Each claim that has it, in words."""
    obstacle: str
    """What else keeps claims off it."""

    @property
    def name(self) -> str:
        return f"{self.driver}/{self.device}"


def driver_of(pool: str) -> str:
    return pool.partition("/")[0]


def given(choices: Iterable[Hashable]) -> list[Given]:
    return [
        Given(choice.claim.name, each.request, driver_of(each.pool), each.pool.partition("/")[2], each.device)
        for choice in choices
        if isinstance(choice, Choice)
        for each in choice.allocation.results
    ]


def asked_for(devices: Devices, pod: Pod) -> list[str]:
    """Each request of its claims: `2 of class gpu`."""

    def in_words(request: Request) -> str:
        return f"{request.count or 'all'} of class {request.device_class}"

    claims = filter(None, (devices.claims.get(f"{pod.namespace}/{name}") for name, _ in pod.claims))
    return [" or ".join(map(in_words, request)) for claim in claims for request in claim.spec.requests]


def devices_of(state: State, node: Node) -> Iterator[DeviceUse]:
    """All that the node can reach."""
    devices = state.of(Devices)
    stock = Stock(devices, PoolViews().of(devices, node))
    for place, device in enumerate(stock.devices):
        holders = sorted(_holder(devices, each) for each in devices.holders(device.pool).get(device.name, ()))
        if taints := device.traits.taints:
            obstacle = "tainted: " + ", ".join(each.key for each in taints)
        else:
            obstacle = "" if stock.has_counters(place) else "overlaps a claimed device"
        yield DeviceUse(driver_of(device.pool), device.name, holders, obstacle)


def unusable_pools(state: State, node: Node) -> list[str]:
    pools = state.of(Devices).pools_near(node.name)
    return sorted(it.key for it in pools if not it.usable and any(reaches(each, node) for each in it.reaches))


def count_devices(devices: Devices, pools: Iterable[Pool]) -> tuple[Counter[str], Counter[str]]:
    """By driver, how many are claimed, and how many there are."""
    claimed, total = Counter[str](), Counter[str]()
    for pool in pools:
        total[driver := driver_of(pool.key)] += len(pool.devices)
        if holders := devices.holders(pool.key):
            claimed[driver] += sum(each.name in holders for each in pool.devices)
    return claimed, total


def with_devices(
    state: State, nodes: Iterable[tuple[Node, NodeInfo]], used: Mapping[str, int], allocatable: Mapping[str, int]
) -> tuple[Counter[str], Counter[str]]:
    """These nodes' totals, with each driver's devices in place of the resources that classes serve.

    Those count a device once for each class that selects it, and do not show what claims have taken.
    """
    devices, totals = state.of(Devices), (Counter(used), Counter(allocatable))
    remote = list(filter(None, map(devices.pools.get, devices.node_pools.get(ANY_NODE, ()))))
    keys = set[str]()
    for node, info in nodes if devices.pools.size else ():
        for name in node.from_devices:
            totals[0][name] -= info.used.get(name, 0)
            totals[1][name] -= node.allocatable[name]
        keys.update(devices.node_pools.get(node.name, ()))
        keys.update(it.key for it in remote if it.key not in keys and any(reaches(each, node) for each in it.reaches))
    for total, counts in zip(totals, count_devices(devices, filter(None, map(devices.pools.get, keys))), strict=True):
        total.update({driver + DEVICES: number for driver, number in counts.items()})
    return totals


def _holder(devices: Devices, holder: Holder) -> str:
    claim = devices.claims.get(holder.claim)
    pods = [each.name for each in claim.consumers] if claim else []
    more = f" and {len(pods) - _NAMED_PODS} more" if len(pods) > _NAMED_PODS else ""
    share = ", ".join(f"{quantity_text(size)} {name}" for name, size in holder.result.consumed or ())
    return f"claim {holder.claim}{share and f' ({share})'}, for {', '.join(pods[:_NAMED_PODS]) or 'no pod yet'}{more}"
