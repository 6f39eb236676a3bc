"""Claims, volumes and the other storage objects, cut down to what scheduling reads."""

from typing import Annotated, Literal

from immutables import Map
from msgspec import Raw, Struct, field
from msgspec.json import decode
from msgspec.structs import replace

from shim.model import resources
from shim.model.mounts import CINDER, EBS, GCE_PD, Handle, WireInTree
from shim.model.placement import WireNodeSelector, read_node_terms
from shim.model.quantity import Quantity, amount
from shim.model.resources import Resource
from shim.model.selectors import (
    EVERYTHING,
    NOTHING,
    ZONE,
    Labels,
    Requirement,
    Selector,
    WireSelector,
    read_selector,
    share_labels,
)
from shim.model.sizing import Quantities, WireResources
from shim.model.wire import Count, Decoder, Mandatory, Named, OwnerReference, Wire

SELECTED_NODE = "volume.kubernetes.io/selected-node"
REGION = "topology.kubernetes.io/region"
BETA_ZONE, BETA_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"

_CSI_ZONE_KEYS = {
    EBS: "topology.ebs.csi.aws.com/zone",
    GCE_PD: "topology.gke.io/zone",
    CINDER: "topology.cinder.csi.openstack.org/zone",
}

Reach = tuple[Selector, ...]
"""The nodes whose labels match any one of these."""

ANYWHERE: Reach = (EVERYTHING,)


class Stored(Struct, frozen=True, gc=False):
    key: str
    uid: str


class Needs(Struct, frozen=True, cache_hash=True, gc=False):
    """What a claim asks of a volume, apart from its class and size."""

    volume_mode: str
    attributes_class: str
    access_modes: frozenset[str]
    selector: Selector


class Claim(Stored, frozen=True):
    storage_class: str
    size: int | None
    needs: Needs
    volume: str = ""
    bound: bool = False
    selected_node: str | None = None
    lost: bool = False
    deleting: bool = False
    owner: str = ""
    """The UID of its controller."""


class Volume(Stored, frozen=True, cache_hash=True):
    storage_class: str
    size: int
    volume_mode: str
    attributes_class: str
    access_modes: frozenset[str]
    labels: Labels
    reach: Reach
    handle: Handle | None = None
    plugin: str = ""
    """The in-tree plugin that it was made for, if a CSI driver has taken that over."""
    migrated_reach: Reach = ANYWHERE
    """Its reach among the nodes that have migrated that plugin."""
    claim: str = ""
    claim_uid: str = ""
    available: bool = False
    deleting: bool = False

    @property
    def free(self) -> bool:
        return self.available and not self.claim and not self.deleting

    def reserved_for(self, claim: Claim) -> bool:
        return self.claim == claim.key and self.claim_uid in ("", claim.uid)

    def can_hold(self, needs: Needs) -> bool:
        """All that is asked of a volume that is reserved for the claim."""
        return (self.volume_mode, self.attributes_class) == (needs.volume_mode, needs.attributes_class)

    def suits(self, needs: Needs) -> bool:
        return self.can_hold(needs) and needs.access_modes <= self.access_modes and needs.selector.matches(self.labels)


class StorageClass(Stored, frozen=True):
    provisioner: str
    waits_for_consumer: bool
    reach: Reach


class CsiNode(Stored, frozen=True):
    limits: Map[str, int]
    """How many volumes each driver can attach."""
    migrated: frozenset[str]
    drivers: frozenset[str]
    """Those that have registered."""
    topology_keys: Map[str, tuple[str, ...]]
    """For each driver, the node labels that bound where its volumes can be used."""


class CsiDriver(Stored, frozen=True):
    publishes_capacity: bool
    required: bool
    """Its volumes go only to nodes where it has registered."""


class Capacity(Stored, frozen=True, cache_hash=True):
    storage_class: str
    size: int
    """Of the largest volume that can be made; -1 if it does not say."""
    reach: Reach


class Attachment(Stored, frozen=True):
    driver: str
    node: str
    volume: str


class Choice(Struct, frozen=True, gc=False):
    """What an unbound claim is to get: a volume that exists or, if none is named, a new one for the pod's node."""

    claim: str
    claim_uid: str
    volume: str = ""
    volume_uid: str = ""
    node: str = ""
    """Set where the new volume is made for the node of another pod, which shares it."""


class _Annotations(Wire):
    selected_node: str | None = field(default=None, name=SELECTED_NODE)
    storage_class: str | None = field(default=None, name="volume.beta.kubernetes.io/storage-class")
    bind_completed: str | None = field(default=None, name="pv.kubernetes.io/bind-completed")
    migrated_plugins: str | None = field(default=None, name="storage.alpha.kubernetes.io/migrated-plugins")


class _Metadata(Named):
    labels: dict[str, str] | None = None
    annotations: _Annotations | None = None
    deletion_timestamp: str | None = None
    owner_references: list[OwnerReference] | None = None

    @property
    def notes(self) -> _Annotations:
        return self.annotations or _Annotations()

    def storage_class(self, in_spec: str | None) -> str:
        return in_spec or "" if self.notes.storage_class is None else self.notes.storage_class


class _Status(Wire):
    phase: str = ""


class _Affinity(Wire):
    required: WireNodeSelector | None = None


class _Csi(Wire):
    driver: str = ""
    volume_handle: str = ""


_AccessMode = Annotated[str, Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]]


class _Spec(WireInTree):
    """Of a claim or of a volume."""

    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: Annotated[str | None, Literal["Filesystem", "Block"]] = None
    access_modes: list[_AccessMode] | None = None

    def traits(self) -> tuple[str, str, frozenset[str]]:
        modes = frozenset(self.access_modes or ())
        return self.volume_mode or "Filesystem", self.volume_attributes_class_name or "", modes


class WireClaimSpec(_Spec):
    resources: WireResources | None = None
    selector: WireSelector | None = None
    volume_name: str | None = None


class _VolumeSpec(_Spec):
    capacity: Quantities | None = None
    node_affinity: _Affinity | None = None
    claim_ref: Named | None = None
    csi: _Csi | None = None


class _Claim(Wire):
    metadata: _Metadata
    spec: WireClaimSpec = field(default_factory=WireClaimSpec)
    status: _Status | None = None


class _Volume(Wire):
    metadata: _Metadata
    spec: _VolumeSpec = field(default_factory=_VolumeSpec)
    status: _Status | None = None


def decode_claim(raw: bytes | Raw) -> Claim:
    wire = decode(raw, type=_Claim)
    metadata, spec = wire.metadata, wire.spec
    return Claim(
        metadata.key,
        metadata.uid,
        storage_class=metadata.storage_class(spec.storage_class_name),
        size=_size(spec.resources.requests if spec.resources else None),
        needs=Needs(*spec.traits(), read_selector(spec.selector or WireSelector())),
        volume=spec.volume_name or "",
        bound=bool(spec.volume_name) and metadata.notes.bind_completed is not None,
        selected_node=metadata.notes.selected_node,
        lost=wire.status == _Status("Lost"),
        deleting=metadata.deletion_timestamp is not None,
        owner=next((each.uid for each in metadata.owner_references or () if each.controller), ""),
    )


def decode_volume(raw: bytes | Raw) -> Volume:
    wire = decode(raw, type=_Volume)
    metadata, spec = wire.metadata, wire.spec
    labels = share_labels(metadata.labels)
    terms = read_node_terms(spec.node_affinity.required if spec.node_affinity else None)
    reach = ANYWHERE if terms is None else tuple(term.labels for term in terms)  # `matchFields` always pass
    plugin, handle = spec.migrated(labels.get(BETA_ZONE) or labels.get(ZONE) or "")
    return Volume(
        metadata.name,
        metadata.uid,
        metadata.storage_class(spec.storage_class_name),
        _size(spec.capacity) or 0,
        *spec.traits(),
        labels=labels,
        reach=reach,
        handle=(spec.csi.driver, spec.csi.volume_handle) if spec.csi else handle,
        plugin=plugin,
        migrated_reach=_migrated(reach, labels, _CSI_ZONE_KEYS[plugin]) if plugin in _CSI_ZONE_KEYS else reach,
        claim=spec.claim_ref.key if spec.claim_ref else "",
        claim_uid=spec.claim_ref.uid if spec.claim_ref else "",
        available=wire.status == _Status("Available"),
        deleting=metadata.deletion_timestamp is not None,
    )


def _size(sizes: Quantities | None) -> int | None:
    return amount("storage", sizes["storage"]) if sizes and "storage" in sizes else None


def _migrated(reach: Reach, labels: Labels, csi_key: str) -> Reach:
    """Put the driver's own zone key in place of the standard one, as csi-translation-lib does."""
    tests = [each for selector in reach for each in selector.requirements]
    places = ({each.key for each in tests}, labels)
    zone_key = next((key for place in places for key in (ZONE, BETA_ZONE) if key in place), ZONE)
    renamed = {BETA_REGION: REGION} if zone_key == BETA_ZONE else {}
    added = EVERYTHING
    if any(each.key == zone_key and each.values for each in tests):
        renamed[zone_key] = csi_key
    elif zones := sorted(filter(None, labels.get(zone_key, "").split("__"))):
        added = Selector((Requirement(csi_key, "In", tuple(sorted(zones))),))
    return tuple(
        added & Selector.of(replace(each, key=renamed.get(each.key, each.key)) for each in selector.requirements)
        for selector in reach
    )


class _LabelValues(Wire):
    key: Mandatory[str] = ""
    values: Mandatory[list[str] | None] = None


class _Topology(Wire):
    match_label_expressions: list[_LabelValues] | None = None

    def selector(self) -> Selector:
        tests = [
            Requirement(each.key, "In", tuple(sorted(each.values or ()))) for each in self.match_label_expressions or ()
        ]
        return Selector.of(tests) if tests else NOTHING


class _StorageClass(Wire):
    metadata: Named
    provisioner: str = ""
    volume_binding_mode: Annotated[str | None, Literal["Immediate", "WaitForFirstConsumer"]] = None
    allowed_topologies: list[_Topology] | None = None


def decode_storage_class(raw: bytes | Raw) -> StorageClass:
    wire = decode(raw, type=_StorageClass)
    waits = wire.volume_binding_mode == "WaitForFirstConsumer"
    reach = tuple(term.selector() for term in wire.allowed_topologies or ()) or ANYWHERE
    return StorageClass(wire.metadata.name, wire.metadata.uid, wire.provisioner, waits, reach)


class _Count(Wire):
    count: Count | None = None


class _NodeDriver(Wire):
    name: Mandatory[str] = ""
    allocatable: _Count | None = None
    topology_keys: list[str] | None = None


class _AttachmentSource(Wire):
    persistent_volume_name: str | None = None


class _CsiSpec(Wire):
    """Of a CSINode, a CSIDriver or a VolumeAttachment."""

    drivers: list[_NodeDriver] | None = None
    storage_capacity: bool | None = None
    prevent_pod_scheduling_if_missing: bool | None = None
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource | None = None


class _CsiObject(Wire):
    metadata: _Metadata
    spec: _CsiSpec = field(default_factory=_CsiSpec)


def decode_csi_node(raw: bytes | Raw) -> CsiNode:
    wire = decode(raw, type=_CsiObject)
    counts = ((each.name, each.allocatable.count) for each in wire.spec.drivers or () if each.allocatable)
    limits = Map((driver, count) for driver, count in counts if count is not None)
    migrated = (wire.metadata.notes.migrated_plugins or "").split(",")
    drivers = frozenset(each.name for each in wire.spec.drivers or ())
    keys = Map((each.name, tuple(each.topology_keys or ())) for each in wire.spec.drivers or ())
    return CsiNode(wire.metadata.name, wire.metadata.uid, limits, frozenset(filter(None, migrated)), drivers, keys)


def decode_csi_driver(raw: bytes | Raw) -> CsiDriver:
    wire = decode(raw, type=_CsiObject)
    required = bool(wire.spec.prevent_pod_scheduling_if_missing)
    return CsiDriver(wire.metadata.name, wire.metadata.uid, bool(wire.spec.storage_capacity), required)


def decode_attachment(raw: bytes | Raw) -> Attachment:
    wire = decode(raw, type=_CsiObject)
    volume = wire.spec.source.persistent_volume_name if wire.spec.source else None
    return Attachment(wire.metadata.name, wire.metadata.uid, wire.spec.attacher, wire.spec.node_name, volume or "")


class _Capacity(Wire):
    metadata: Named
    storage_class_name: str = ""
    node_topology: WireSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


def decode_capacity(raw: bytes | Raw) -> Capacity:
    wire = decode(raw, type=_Capacity)
    largest = wire.capacity if wire.maximum_volume_size is None else wire.maximum_volume_size
    size = -1 if largest is None else amount("storage", largest)
    reach = (read_selector(wire.node_topology),)
    return Capacity(wire.metadata.key, wire.metadata.uid, wire.storage_class_name, size, reach)


_UNBOUND = "pods with volume claims may be shown as waiting, though they would fit"
_UNLIMITED = "nodes' limits on volumes and storage are not judged"
KINDS: dict[Resource, Decoder] = {
    resources.CLAIMS: Decoder(decode_claim, _Claim, _UNBOUND),
    resources.VOLUMES: Decoder(decode_volume, _Volume, _UNBOUND),
    resources.STORAGE_CLASSES: Decoder(decode_storage_class, _StorageClass, _UNBOUND),
    resources.CSI_NODES: Decoder(decode_csi_node, _CsiObject, _UNLIMITED),
    resources.CSI_DRIVERS: Decoder(decode_csi_driver, _CsiObject, _UNLIMITED),
    resources.STORAGE_CAPACITIES: Decoder(decode_capacity, _Capacity, _UNLIMITED),
    resources.VOLUME_ATTACHMENTS: Decoder(decode_attachment, _CsiObject, _UNLIMITED),
}
