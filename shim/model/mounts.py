"""The volumes of a pod that decide where it can run: its claims, and the disks that it names itself."""

from collections.abc import Iterator

from msgspec import Struct, field

from shim.model.wire import Mandatory, Wire

EBS, GCE_PD = "kubernetes.io/aws-ebs", "kubernetes.io/gce-pd"
AZURE_DISK, CINDER, PORTWORX = "kubernetes.io/azure-disk", "kubernetes.io/cinder", "kubernetes.io/portworx-volume"

CSI_SUCCESSORS = {
    EBS: "ebs.csi.aws.com",
    GCE_PD: "pd.csi.storage.gke.io",
    AZURE_DISK: "disk.csi.azure.com",
    CINDER: "cinder.csi.openstack.org",
    PORTWORX: "pxd.portworx.com",
}
"""The in-tree plugins whose volumes count against a CSI driver's limit."""

Handle = tuple[str, str]
"""A CSI driver, and the name by which it knows a volume."""


class ClaimMount(Struct, frozen=True, gc=False):
    name: str
    """Of the claim; or, if ephemeral, of the volume."""
    ephemeral: bool = False

    def key(self, pod_key: str) -> str:
        """The claim's `namespace/name`."""
        return f"{pod_key}-{self.name}" if self.ephemeral else f"{pod_key.partition('/')[0]}/{self.name}"


class Disk(Struct, frozen=True, gc=False):
    """Two pods on one node may share it only if both just read."""

    identity: tuple[str, ...]
    read_only: bool = False


class Mounts(Struct, frozen=True, cache_hash=True, gc=False):
    claims: tuple[ClaimMount, ...] = ()
    """In the pod's order, which decides the fault that is reported."""
    disks: tuple[Disk, ...] = ()
    handles: tuple[Handle, ...] = ()
    """Of its in-tree disks that a CSI driver attaches."""


class _Source(Wire):
    """The fields of any in-tree source; each kind has only a few of them."""

    volume_id: str = field(default="", name="volumeID")
    disk_uri: str = field(default="", name="diskURI")
    pd_name: str = ""
    iqn: str = ""
    monitors: list[str] | None = None
    pool: str = ""
    image: str = ""
    read_only: bool | None = None


class WireInTree(Wire):
    """The sources that a pod's volume and a PersistentVolume spell alike."""

    aws_elastic_block_store: _Source | None = None
    gce_persistent_disk: _Source | None = None
    azure_disk: _Source | None = None
    cinder: _Source | None = None
    portworx_volume: _Source | None = None

    def migrated(self, zones: str = "") -> tuple[str, Handle | None]:
        """Its in-tree plugin, and what it is called once migrated to CSI. `zones` is a PersistentVolume's label."""
        if source := self.aws_elastic_block_store:
            is_url = source.volume_id.startswith("aws://")
            plugin, name = EBS, source.volume_id.rstrip("/").rpartition("/")[2] if is_url else source.volume_id
        elif source := self.gce_persistent_disk:
            zone, several, _ = zones.partition("__")
            location = f"regions/{zone.rpartition('-')[0]}" if several else f"zones/{zone or 'UNSPECIFIED'}"
            plugin, name = GCE_PD, f"projects/UNSPECIFIED/{location}/disks/{source.pd_name}"
        elif source := self.azure_disk:
            plugin, name = AZURE_DISK, source.disk_uri
        elif source := self.cinder or self.portworx_volume:
            plugin, name = CINDER if self.cinder else PORTWORX, source.volume_id
        else:
            return "", None
        return plugin, (CSI_SUCCESSORS[plugin], name)


class _ClaimSource(Wire):
    claim_name: Mandatory[str] = ""


class WireVolume(WireInTree):
    name: Mandatory[str] = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: Wire | None = None
    iscsi: _Source | None = None
    rbd: _Source | None = None

    def matters(self) -> bool:
        """Most volumes (tokens, ConfigMaps, scratch space) do not, and their random names would defeat the memo."""
        return self != WireVolume(name=self.name)


def read_mounts(volumes: list[WireVolume] | None) -> Mounts | None:
    volumes = [volume for volume in volumes or () if volume.matters()]
    if not volumes:
        return None
    return Mounts(
        claims=tuple(filter(None, map(_claim, volumes))),
        disks=tuple(disk for volume in volumes for disk in _disks(volume)),
        handles=tuple(filter(None, (volume.migrated()[1] for volume in volumes))),
    )


def _claim(volume: WireVolume) -> ClaimMount | None:
    if volume.persistent_volume_claim:
        return ClaimMount(volume.persistent_volume_claim.claim_name)
    return ClaimMount(volume.name, ephemeral=True) if volume.ephemeral else None


def _disks(volume: WireVolume) -> Iterator[Disk]:
    if source := volume.gce_persistent_disk:
        yield Disk((GCE_PD, source.pd_name), bool(source.read_only))
    elif source := volume.aws_elastic_block_store:
        yield Disk((EBS, source.volume_id))  # not even readers may share one
    elif source := volume.iscsi:
        yield Disk(("iscsi", source.iqn), bool(source.read_only))
    elif source := volume.rbd:
        for monitor in source.monitors or ():  # one monitor in common makes it the same Ceph cluster
            yield Disk(("rbd", monitor, source.pool or "rbd", source.image), bool(source.read_only))
