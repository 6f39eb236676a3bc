"""A node, cut down to what scheduling reads. Two heartbeats of one node decode to equal values."""

from functools import lru_cache
from sys import intern

import msgspec
from immutables import Map
from msgspec import Raw, Struct, field

from shim.model.placement import Taint
from shim.model.quantity import Quantity, QuantityError, amount
from shim.model.selectors import Labels
from shim.model.wire import Decoder, Named, Wire, interner

TOPOLOGY_ANNOTATION = "shim-scheduler/topology"


class Node(Struct, frozen=True, gc=False):
    name: str
    uid: str
    labels: Labels
    allocatable: Map[str, int]
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    images: Map[str, int] = Map()
    """Sizes by name."""
    features: frozenset[str] = frozenset()
    """Those that its kubelet declares."""
    report: str | None = None
    """The topology annotation, unparsed."""
    boot_id: str = ""
    fault: str = ""
    """Why the node cannot be read, and so takes no pod."""
    from_devices: frozenset[str] = frozenset()
    """The resources that the cache has added to `allocatable`, because a DeviceClass serves them here."""

    @property
    def key(self) -> str:
        return self.name

    def looks_like(self, other: "Node") -> bool:
        """Is all that is indexed the same? Reports change with every pod, and must not rebuild the indexes."""
        return other == msgspec.structs.replace(self, report=other.report, boot_id=other.boot_id)


class _Annotations(Struct, gc=False):
    report: str | None = field(default=None, name=TOPOLOGY_ANNOTATION)


class _Metadata(Named):
    labels: dict[str, str] | None = None
    annotations: _Annotations | None = None


class _Spec(Wire):
    taints: list[Taint] | None = None
    unschedulable: bool = False


class _Image(Wire):
    names: list[str] | None = None
    size_bytes: int = 0


class _System(Wire):
    boot_id: str = field(default="", name="bootID")


class _Status(Wire):
    allocatable: dict[str, Quantity] | None = None
    capacity: dict[str, Quantity] | None = None
    images: list[_Image] | None = None
    node_info: _System | None = None
    declared_features: list[str] | None = None


class _Node(Wire):
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Node).decode
_shared_features = interner()


def decode_node(raw: bytes | Raw) -> Node:
    wire = _decode(raw)
    metadata, spec, status = wire.metadata, wire.spec or _Spec(), wire.status or _Status()
    try:
        allocatable, fault = _amounts(tuple((status.allocatable or status.capacity or {}).items())), ""
    except QuantityError as error:
        allocatable, fault = Map(), str(error)
    return Node(
        name=intern(metadata.name),
        uid=metadata.uid or metadata.name,
        labels=Labels((intern(key), intern(value)) for key, value in (metadata.labels or {}).items()),
        allocatable=allocatable,
        taints=tuple(spec.taints or ()),
        cordoned=spec.unschedulable,
        images=Map((intern(name), image.size_bytes) for image in status.images or () for name in image.names or ()),
        features=_shared_features(frozenset(status.declared_features or ())),
        report=metadata.annotations.report if metadata.annotations else None,
        boot_id=status.node_info.boot_id if status.node_info else "",
        fault=fault,
    )


NODE_DECODER = Decoder(decode_node, _Node)


@lru_cache(maxsize=1024)
def _amounts(quantities: tuple[tuple[str, Quantity], ...]) -> Map[str, int]:
    return Map((name, amount(name, quantity)) for name, quantity in quantities)
