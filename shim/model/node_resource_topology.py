"""NodeResourceTopology: the counts for each NUMA node that other exporters publish."""

import re
from typing import Annotated

import msgspec
from msgspec import Raw, Struct

from shim.model.cpulist import MAX_CPUS
from shim.model.quantity import CPU, NANO, Quantity, is_extended, nanos
from shim.model.report import MAX_DEVICES, MAX_NUMA_ID
from shim.model.wire import Decoder

_ZONE_NAME = re.compile(r"node-(\d{1,4})", re.ASCII)
_OLD_POLICY = re.compile(r"(SingleNUMANode|Restricted|BestEffort|None)(?:(Pod|Container)Level)?")
_POLICIES = {"SingleNUMANode": "single-numa-node", "Restricted": "restricted", "BestEffort": "best-effort"}


class Counts(Struct, frozen=True, gc=False):
    """Whole CPUs, bytes or devices. Each figure is at most the one before it."""

    name: str
    capacity: int
    allocatable: int
    available: int


class Zone(Struct, frozen=True, cache_hash=True):
    id: int
    distances: tuple[int, ...]
    """To every zone, or empty."""
    resources: tuple[Counts, ...]


class Zones(Struct, frozen=True, cache_hash=True):
    key: str
    """The node's name."""
    uid: str
    policy: str = "none"
    scope: str = "container"
    zones: tuple[Zone, ...] = ()
    """By id."""
    problem: str = ""
    """Why the object cannot be used, if it cannot."""


class _Metadata(Struct):
    name: str
    uid: str = ""


class _Named(Struct):
    metadata: _Metadata


class _Attribute(Struct):
    name: str
    value: str = ""


class _Cost(Struct):
    name: str
    value: int = 0


_Amount = Annotated[Quantity, object]
"""Unchecked in a dump: a wrong one is the problem of its node alone."""


class _Resource(Struct):
    name: str
    available: _Amount
    allocatable: _Amount = 0
    capacity: _Amount = 0


class _Zone(Struct):
    name: str
    type: str = "Node"
    costs: list[_Cost] | None = None
    resources: list[_Resource] | None = None


class _Object(Struct, rename="camel"):
    attributes: list[_Attribute] | None = None
    topology_policies: list[str] | None = None
    zones: list[_Zone] | None = None


def decode_zones(raw: bytes | Raw) -> Zones:
    """Raises only if the object has no name. Any other fault becomes its `problem`, and so stays with its node."""
    metadata = msgspec.json.decode(raw, type=_Named).metadata
    try:
        wire = msgspec.json.decode(raw, type=_Object)
        return Zones(metadata.name, metadata.uid, *_policy(wire), _zones(wire))
    except (msgspec.ValidationError, ValueError) as error:
        return Zones(metadata.name, metadata.uid, problem=str(error)[:200])


ZONES_DECODER = Decoder(decode_zones, _Object, "NUMA is judged only on nodes that carry a topology report")


def _policy(wire: _Object) -> tuple[str, str]:
    """The attributes win over the older `topologyPolicies`."""
    policy, scope = "none", "container"
    if wire.topology_policies:
        old = _OLD_POLICY.fullmatch(wire.topology_policies[0])
        policy = _POLICIES.get(old[1], "none") if old else wire.topology_policies[0]
        scope = "pod" if old and old[2] == "Pod" else "container"
    attributes = {attribute.name: attribute.value for attribute in wire.attributes or ()}
    return attributes.get("topologyManagerPolicy") or policy, attributes.get("topologyManagerScope") or scope


def _zones(wire: _Object) -> tuple[Zone, ...]:
    numbered = sorted(((_numa_id(z.name), z) for z in wire.zones or () if z.type == "Node"), key=lambda pair: pair[0])
    if not numbered:
        raise ValueError("it lists no zone of type Node")
    names = [zone.name for _, zone in numbered]
    zones = tuple(
        Zone(number, _distances(zone, names), tuple(map(_counts, zone.resources or ()))) for number, zone in numbered
    )
    everything = [counts for zone in zones for counts in zone.resources]
    if sum(counts.capacity for counts in everything if counts.name == CPU) > MAX_CPUS:
        raise ValueError(f"it lists more than {MAX_CPUS} CPUs")
    if sum(counts.capacity for counts in everything if is_extended(counts.name)) > MAX_DEVICES:
        raise ValueError(f"it lists more than {MAX_DEVICES} devices")
    return zones


def _numa_id(name: str) -> int:
    match = _ZONE_NAME.fullmatch(name)
    if not match or int(match[1]) > MAX_NUMA_ID:
        raise ValueError(f"the zone name {name[:60]!r} is not one of node-0 to node-{MAX_NUMA_ID}")
    return int(match[1])


def _distances(zone: _Zone, names: list[str]) -> tuple[int, ...]:
    costs = {cost.name: cost.value for cost in zone.costs or ()}
    return tuple(costs[name] for name in names) if all(0 <= costs.get(name, -1) < 2**16 for name in names) else ()


def _counts(resource: _Resource) -> Counts:
    available = max(0, nanos(resource.available) // NANO)
    allocatable = max(available, nanos(resource.allocatable) // NANO)
    return Counts(resource.name, max(allocatable, nanos(resource.capacity) // NANO), allocatable, available)
