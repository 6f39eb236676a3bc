"""A ResourceClaim: what it asks for, what it has been given, and who uses it."""

from typing import Annotated, Literal

from msgspec import Raw, Struct, field
from msgspec.json import decode, encode

from shim.model.memos import memo
from shim.model.placement import NodeTerm, Toleration, WireNodeSelector, read_node_terms
from shim.model.quantity import nanos
from shim.model.sizing import Amounts, Quantities
from shim.model.wire import Count, Mandatory, Named, OwnerReference, Wire
from shim.plugins.predicates.dra.classes import WireConfig, WireDeviceSelector, read_selectors
from shim.plugins.predicates.dra.slices import Device

FINALIZER = "resource.kubernetes.io/delete-protection"
EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"
MOST_CONSUMERS, MOST_RESULTS, MOST_ALTERNATIVES = 256, 32, 8


class DeviceToleration(Toleration, frozen=True, rename="camel", omit_defaults=True):
    toleration_seconds: int | None = None


class Request(Struct, frozen=True, gc=False):
    """An `exactly`, or one alternative of a `firstAvailable`."""

    name: str
    """As results spell it: `parent/child` for an alternative."""
    device_class: str
    count: int | None = 1
    """None is all that match."""
    selectors: tuple[str, ...] = ()
    admin: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: Amounts = ()
    """In billionths."""

    def is_among(self, names: tuple[str, ...]) -> bool:
        """As a constraint or a configuration lists requests."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Constraint(Struct, frozen=True, gc=False):
    requests: tuple[str, ...]
    attribute: str
    distinct: bool


class ClaimSpec(Struct, frozen=True, cache_hash=True, gc=False):
    """What decides a claim's devices. Claims from one template share it."""

    requests: tuple[tuple[Request, ...], ...]
    """Each is its alternatives, the best first."""
    constraints: tuple[Constraint, ...] = ()
    unsupported: str = ""

    def alternatives(self) -> list[Request]:
        return [each for request in self.requests for each in request]

    def request(self, name: str) -> Request:
        """The one that a result names."""
        return next(each for each in self.alternatives() if each.name == name)


class Result(Struct, frozen=True, gc=False):
    request: str
    pool: str
    """`driver/name`."""
    device: str
    admin: bool = False
    consumed: Amounts | None = None
    """Of each capacity, in billionths. None if it has the whole device."""


class Allocation(Struct, frozen=True, gc=False):
    results: tuple[Result, ...]
    nodes: tuple[NodeTerm, ...] | None
    """None is all nodes."""


class Consumer(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    resource: str = ""
    name: str = ""
    uid: str = ""
    api_group: str = ""


class Claim(Struct, frozen=True, gc=False):
    key: str
    uid: str
    spec: ClaimSpec
    config: tuple[tuple[tuple[str, ...], bytes], ...] = ()
    """The requests that each entry is for, and the JSON of its `opaque`."""
    version: str = ""
    finalizers: tuple[str, ...] = ()
    deleting: bool = False
    owner: str = ""
    """The UID of its controller."""
    extended: bool = False
    """A scheduler made it for its owner's extended resources."""
    allocation: Allocation | None = None
    consumers: tuple[Consumer, ...] = ()
    awaited: str = ""
    """A binding condition that is not true yet."""
    failed: str = ""
    """A binding failure condition that is true."""

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def identity(self) -> str:
        """What its devices are counted under. A claim for extended resources is planned before it has a UID."""
        return self.key if self.extended else self.uid

    def is_reserved_for(self, uid: str) -> bool:
        return any(each.uid == uid for each in self.consumers)


class Choice(Struct, frozen=True, gc=False):
    """One claim of a placed or nominated pod, with the devices that it has or is to get."""

    claim: Claim
    """As it was when the pod was planned."""
    allocation: Allocation
    devices: tuple[Device, ...] | None = None
    """One for each result. None if the claim was allocated already."""
    mappings: tuple[tuple[str, str, str], ...] = ()
    """For extended resources: the container, the resource, and a request that serves it."""


class _Capacity(Wire):
    requests: Quantities | None = None


class _Exact(Wire):
    name: str = ""
    device_class_name: Mandatory[str] = ""
    selectors: list[WireDeviceSelector] | None = None
    allocation_mode: Annotated[str, Literal["ExactCount", "All"]] = ""
    count: Count = 0
    admin_access: bool | None = None
    tolerations: list[DeviceToleration] | None = None
    capacity: _Capacity | None = None
    derived_attributes: object = None

    def read(self, name: str) -> Request:
        return Request(
            name,
            self.device_class_name,
            None if self.allocation_mode == "All" else max(self.count, 1),
            read_selectors(self.selectors),
            bool(self.admin_access),
            tuple(self.tolerations or ()),
            _amounts(self.capacity.requests if self.capacity else None),
        )


class _Request(Wire):
    name: Mandatory[str] = ""
    exactly: _Exact | None = None
    first_available: list[_Exact] | None = None

    def alternatives(self) -> dict[str, _Exact]:
        listed = {f"{self.name}/{each.name}": each for each in self.first_available or ()}
        return {self.name: self.exactly} if self.exactly else listed


class _Constraint(Wire):
    requests: list[str] | None = None
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Devices(Wire):
    requests: list[_Request] | None = None
    constraints: list[_Constraint] | None = None
    config: list[WireConfig] | None = None


class WireClaimSpec(Wire):
    devices: _Devices | None = None


class _DeviceName(Wire):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str | None = field(default=None, name="shareID")

    def identity(self) -> object:
        return self.driver, self.pool, self.device, self.share_id


class _Result(_DeviceName):
    request: str = ""
    admin_access: bool | None = None
    consumed_capacity: Quantities | None = None
    binding_conditions: list[str] | None = None
    binding_failure_conditions: list[str] | None = None

    def read(self) -> Result:
        consumed = _amounts(self.consumed_capacity) if self.share_id else None
        return Result(self.request, f"{self.driver}/{self.pool}", self.device, bool(self.admin_access), consumed)


class _Results(Wire):
    results: list[_Result] | None = None


class _Allocation(Wire):
    devices: _Results | None = None
    node_selector: WireNodeSelector | None = None


class _Condition(Wire):
    type: str = ""
    status: str = ""


class _DeviceStatus(_DeviceName):
    conditions: list[_Condition] | None = None


class _Status(Wire):
    allocation: _Allocation | None = None
    reserved_for: list[Consumer] | None = None
    devices: list[_DeviceStatus] | None = None


class _Annotations(Wire):
    extended: str | None = field(default=None, name=EXTENDED_RESOURCE_CLAIM)


class _Metadata(Named):
    resource_version: str = ""
    annotations: _Annotations | None = None
    finalizers: list[str] | None = None
    deletion_timestamp: str | None = None
    owner_references: list[OwnerReference] | None = None


class WireClaim(Wire):
    metadata: _Metadata
    spec: Annotated[Raw, WireClaimSpec] = Raw(b"{}")
    status: _Status | None = None


def decode_claim(raw: bytes | Raw) -> Claim:
    wire = decode(raw, type=WireClaim)
    metadata, status = wire.metadata, wire.status or _Status()
    given = status.allocation
    results = given.devices.results or [] if given and given.devices else []
    return Claim(
        metadata.key,
        metadata.uid or metadata.key,
        *_read_spec(bytes(wire.spec)),
        metadata.resource_version,
        tuple(metadata.finalizers or ()),
        metadata.deletion_timestamp is not None,
        next((each.uid for each in metadata.owner_references or () if each.controller), ""),
        metadata.annotations is not None and metadata.annotations.extended is not None,
        Allocation(tuple(each.read() for each in results), read_node_terms(given.node_selector)) if given else None,
        tuple(status.reserved_for or ()),
        *_binding_conditions(results, status.devices or []),
    )


@memo(maxsize=256)
def _read_spec(raw: bytes) -> tuple[ClaimSpec, tuple[tuple[tuple[str, ...], bytes], ...]]:
    devices = decode(raw, type=WireClaimSpec).devices or _Devices()
    requests = [each.alternatives() for each in devices.requests or ()]
    constraints = tuple(
        Constraint(
            tuple(each.requests or ()), each.match_attribute or each.distinct_attribute, not each.match_attribute
        )
        for each in devices.constraints or ()
    )
    exact = [each for request in requests for each in request.values()]
    unknown = {
        "a request with neither exactly nor firstAvailable": not all(requests),
        "a constraint of an unknown kind": not all(each.attribute for each in constraints),
        "an unknown allocationMode": any(each.allocation_mode not in ("", "ExactCount", "All") for each in exact),
        "derivedAttributes": any(each.derived_attributes for each in exact),
    }
    spec = ClaimSpec(
        tuple(tuple(each.read(name) for name, each in request.items()) for request in requests),
        constraints,
        next((what for what, found in unknown.items() if found), ""),
    )
    return spec, tuple((tuple(each.requests or ()), encode(each.opaque)) for each in devices.config or ())


def _binding_conditions(results: list[_Result], statuses: list[_DeviceStatus]) -> tuple[str, str]:
    """One that is awaited, and one that says that binding has failed."""
    true = {(each.identity(), it.type) for each in statuses for it in each.conditions or () if it.status == "True"}
    awaited = failed = ""
    for result in results:
        for name in result.binding_conditions or ():
            if (result.identity(), name) not in true:
                awaited = f"condition {name} of device {result.device}"
        for name in result.binding_failure_conditions or ():
            if (result.identity(), name) in true:
                failed = f"condition {name} of device {result.device}"
    return awaited, failed


def _amounts(quantities: Quantities | None) -> Amounts:
    return tuple(sorted((name, nanos(each)) for name, each in (quantities or {}).items()))
