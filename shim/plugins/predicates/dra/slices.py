"""What drivers publish: devices, the ResourceSlices that list them, and the pools that those form."""

from collections.abc import Iterable
from sys import intern

from msgspec import Raw, Struct, field
from msgspec.json import decode

from shim.model.node import Node
from shim.model.placement import NODE_NAME_FIELD, NodeTerm, Taint, WireNodeSelector, read_node_terms
from shim.model.quantity import Quantity, nanos
from shim.model.wire import Count, Mandatory, Named, Wire, interner

Reach = str | tuple[NodeTerm, ...] | None
"""One node by name, the nodes that match any of the terms, or all nodes."""
Counters = tuple[tuple[tuple[str, str], int], ...]
"""By counter set and name, in billionths."""


class Flag(Struct, frozen=True, gc=False):
    """Python's True equals 1, and no two attributes of different types may."""

    value: bool


class Version(Struct, frozen=True, gc=False):
    text: str


Scalar = int | str | Flag | Version
Attribute = Scalar | tuple[Scalar, ...] | None
"""None is of a type that is not known."""


class Capacity(Struct, frozen=True, gc=False):
    """In billionths."""

    name: str
    """As the driver spells it, with or without a domain."""
    value: int
    default: int
    valid_values: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 0

    def consumed(self, requested: int | None) -> int | None:
        """What a request takes, once it is rounded up. None if the policy or the size refuses it."""
        if requested is None:
            size = self.default
        elif self.valid_values:
            size = next((each for each in self.valid_values if each >= requested), self.value + 1)
        else:
            size = max(requested, self.least)
            size += (self.least - size) % self.step if self.step else 0
        return size if size <= self.value and (self.most is None or size <= self.most) else None


class Traits(Struct, frozen=True, cache_hash=True, gc=False):
    """All that the allocator reads of a device but its attributes' values. Like devices share one."""

    driver: str
    attributes: tuple[str, ...]
    """Their names, each with its domain."""
    capacity: tuple[Capacity, ...]
    shared: bool
    taints: tuple[Taint, ...]
    counters: Counters
    unsupported: str


class Binding(Struct, frozen=True, gc=False):
    """What a device passes on to an allocation."""

    to_node: bool
    conditions: tuple[str, ...]
    failure_conditions: tuple[str, ...]
    skipped_operations: tuple[str, ...]


class Device(Struct, frozen=True, gc=False):
    pool: str
    """The pool's key: `driver/name`."""
    name: str
    traits: Traits
    values: tuple[Attribute, ...]
    reach: Reach
    binding: Binding

    def attribute(self, name: str) -> Attribute:
        names = self.traits.attributes
        return self.values[names.index(name)] if name in names else None


class Slice(Struct, frozen=True, gc=False):
    key: str
    uid: str
    pool: str
    generation: int
    count: int
    """Of the slices of that generation."""
    reaches: frozenset[Reach]
    devices: tuple[Device, ...]
    counter_sets: tuple[str, ...]
    counters: Counters


class Pool(Struct, frozen=True, cache_hash=True, gc=False):
    key: str
    reaches: frozenset[Reach]
    usable: bool
    """Complete and valid. Otherwise it has no devices."""
    devices: tuple[Device, ...] = ()
    counters: Counters = ()

    @property
    def nodes(self) -> list[str] | None:
        """Those that it is local to. None if others may reach it too."""
        names = [each for each in self.reaches if isinstance(each, str)]
        return names if len(names) == len(self.reaches) else None


def pool_of(slices: Iterable[Slice]) -> Pool | None:
    """From all the slices that name it."""
    ordered = sorted(slices, key=lambda each: (-each.generation, each.key))
    if not ordered:
        return None
    current = [each for each in ordered if each.generation == ordered[0].generation]
    key, reaches = current[0].pool, frozenset[Reach]().union(*(each.reaches for each in current))
    if len(current) != current[0].count:
        return Pool(key, reaches, usable=False)
    devices = tuple(device for each in current for device in each.devices)
    sets = [name for each in current for name in each.counter_sets]
    counters = tuple(counter for each in current for counter in each.counters)
    drawn = {name for device in devices for name, _ in device.traits.counters}
    unique = len({device.name for device in devices}) == len(devices) and len(set(sets)) == len(sets)
    if not (unique and drawn <= dict(counters).keys()):
        return Pool(key, reaches, usable=False)
    return Pool(key, reaches, True, devices, counters)


def reaches(reach: Reach, node: Node) -> bool:
    if not isinstance(reach, tuple):
        return reach is None or reach == node.name
    return any(each.labels.matches(node.labels) and each.fields.matches({NODE_NAME_FIELD: node.name}) for each in reach)


def qualified(driver: str, name: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


class _Attribute(Wire):
    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None
    ints: list[int] | None = None
    bools: list[bool] | None = None
    strings: list[str] | None = None
    versions: list[str] | None = None

    def read(self) -> Attribute:
        if self.string is not None:
            return intern(self.string)
        if self.flag is not None:
            return Flag(self.flag)
        if self.version is not None:
            return Version(intern(self.version))
        if self.number is not None:
            return self.number
        typed: list[Scalar] = [*map(Flag, self.bools or ()), *map(Version, self.versions or ())]
        return (*(self.ints or ()), *(self.strings or ()), *typed) or None


class _Range(Wire):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity = 0


class _Policy(Wire):
    default: Quantity | None = None
    valid_values: list[Quantity] | None = None
    valid_range: _Range | None = None


class _Amount(Wire):
    value: Mandatory[Quantity] = 0


class _Capacity(_Amount):
    request_policy: _Policy | None = None

    def read(self, name: str) -> Capacity:
        policy = self.request_policy or _Policy()
        limits, default = policy.valid_range or _Range(), self.value if policy.default is None else policy.default
        most = None if limits.max is None else nanos(limits.max)
        values = tuple(sorted(map(nanos, policy.valid_values or ())))
        return Capacity(name, nanos(self.value), nanos(default), values, nanos(limits.min), most, nanos(limits.step))


class _CounterSet(Wire):
    """A set, or what a device draws from one."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Amount] | None = None
    compatibility_groups: list[str] | None = None


class WireTaint(Wire):
    key: Mandatory[str] = ""
    value: str = ""
    effect: Mandatory[str] = ""

    def read(self) -> tuple[Taint, ...]:
        """Nothing, unless it keeps claims off."""
        return (Taint(self.key, self.value, self.effect),) if self.effect in ("NoSchedule", "NoExecute") else ()


class _Placed(Wire):
    node_name: str | None = None
    node_selector: WireNodeSelector | None = None
    all_nodes: bool | None = None

    def reach(self) -> Reach:
        if self.node_name:
            return intern(self.node_name)
        return None if self.all_nodes else read_node_terms(self.node_selector) or ()


class _Device(_Placed):
    name: Mandatory[str] = ""
    attributes: dict[str, _Attribute] | None = None
    capacity: dict[str, _Capacity] | None = None
    consumes_counters: list[_CounterSet] | None = None
    taints: list[WireTaint] | None = None
    allow_multiple_allocations: bool | None = None
    binds_to_node: bool | None = None
    binding_conditions: list[str] | None = None
    binding_failure_conditions: list[str] | None = None
    node_allocatable_resource_mappings: object = None
    node_allocatable_resources: object = None

    def unsupported(self) -> str:
        if self.node_allocatable_resource_mappings or self.node_allocatable_resources:
            return "node allocatable resources"
        return "compatibilityGroups" if any(each.compatibility_groups for each in self.consumes_counters or ()) else ""


class _Pool(Wire):
    name: Mandatory[str] = ""
    generation: Count = 0
    resource_slice_count: Count = 1


class _Spec(_Placed):
    driver: Mandatory[str] = ""
    pool: Mandatory[_Pool] = field(default_factory=_Pool)
    per_device_node_selection: bool | None = None
    devices: list[_Device] | None = None
    shared_counters: list[_CounterSet] | None = None
    skip_node_operations: list[str] | None = None


class WireSlice(Wire):
    metadata: Named
    spec: Mandatory[_Spec] = field(default_factory=_Spec)


_shared = interner()


def decode_slice(raw: bytes | Raw) -> Slice:
    wire = decode(raw, type=WireSlice)
    spec = wire.spec
    pool, reach = intern(f"{spec.driver}/{spec.pool.name}"), spec.reach()
    devices = tuple(
        _device(spec, each, pool, each.reach() if spec.per_device_node_selection else reach)
        for each in spec.devices or ()
    )
    return Slice(
        wire.metadata.name,
        wire.metadata.uid,
        pool,
        spec.pool.generation,
        spec.pool.resource_slice_count,
        frozenset([each.reach for each in devices] if spec.per_device_node_selection else [reach]),
        devices,
        tuple(each.name for each in spec.shared_counters or ()),
        _counters(spec.shared_counters),
    )


def _device(spec: _Spec, wire: _Device, pool: str, reach: Reach) -> Device:
    attributes = {qualified(spec.driver, name): each.read() for name, each in (wire.attributes or {}).items()}
    traits = Traits(
        spec.driver,
        tuple(attributes),
        tuple(each.read(name) for name, each in sorted((wire.capacity or {}).items())),
        bool(wire.allow_multiple_allocations),
        tuple(taint for each in wire.taints or () for taint in each.read()),
        _counters(wire.consumes_counters),
        wire.unsupported(),
    )
    lists = wire.binding_conditions, wire.binding_failure_conditions, spec.skip_node_operations
    binding = Binding(bool(wire.binds_to_node), *(tuple(each or ()) for each in lists))
    return Device(pool, intern(wire.name), _shared(traits), tuple(attributes.values()), reach, _shared(binding))


def _counters(sets: list[_CounterSet] | None) -> Counters:
    return tuple(
        ((each.counter_set or each.name, name), nanos(amount.value))
        for each in sets or ()
        for name, amount in (each.counters or {}).items()
    )
