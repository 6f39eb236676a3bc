"""What administrators write: DeviceClasses and DeviceTaintRules."""

from datetime import datetime

from msgspec import Raw, Struct, field
from msgspec.json import decode, encode

from shim.model.placement import Taint
from shim.model.wire import Named, Wire, seconds
from shim.plugins.predicates.dra.slices import WireTaint


class DeviceClass(Struct, frozen=True, cache_hash=True, gc=False):
    key: str
    uid: str
    selectors: tuple[str, ...]
    config: tuple[bytes, ...]
    """The JSON of each `opaque`."""
    extended_resource: str
    created: float


class TaintRule(Struct, frozen=True, gc=False):
    """An empty field selects all devices."""

    key: str
    uid: str
    taints: tuple[Taint, ...]
    driver: str
    pool: str
    device: str
    device_class: str
    selectors: tuple[str, ...]


class _Cel(Wire):
    expression: str = ""


class WireDeviceSelector(Wire):
    cel: _Cel | None = None


def read_selectors(wire: list[WireDeviceSelector] | None) -> tuple[str, ...]:
    """One of a kind that is not known is empty, and so does not compile."""
    return tuple(each.cel.expression if each.cel else "" for each in wire or ())


class WireConfig(Wire):
    requests: list[str] | None = None
    opaque: object = None


class _Metadata(Named):
    creation_timestamp: datetime | None = None


class _ClassSpec(Wire):
    selectors: list[WireDeviceSelector] | None = None
    config: list[WireConfig] | None = None
    extended_resource_name: str | None = None


class WireClass(Wire):
    metadata: _Metadata
    spec: _ClassSpec = field(default_factory=_ClassSpec)


def decode_class(raw: bytes | Raw) -> DeviceClass:
    wire = decode(raw, type=WireClass)
    metadata, spec = wire.metadata, wire.spec
    config, created = tuple(encode(each.opaque) for each in spec.config or ()), seconds(metadata.creation_timestamp)
    resource = spec.extended_resource_name or ""
    return DeviceClass(metadata.name, metadata.uid, read_selectors(spec.selectors), config, resource, created)


class _Selection(Wire):
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""
    """This and `selectors` ended with Kubernetes 1.34."""
    selectors: list[WireDeviceSelector] | None = None


class _RuleSpec(Wire):
    device_selector: _Selection | None = None
    taint: WireTaint = field(default_factory=WireTaint)


class WireTaintRule(Wire):
    metadata: Named
    spec: _RuleSpec = field(default_factory=_RuleSpec)


def decode_taint_rule(raw: bytes | Raw) -> TaintRule:
    wire = decode(raw, type=WireTaintRule)
    taints = wire.spec.taint.read() if wire.spec.device_selector else ()
    of = wire.spec.device_selector or _Selection()
    names = of.driver, of.pool, of.device, of.device_class_name
    return TaintRule(wire.metadata.name, wire.metadata.uid, taints, *names, read_selectors(of.selectors))
