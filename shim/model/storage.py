"""Claims, volumes and the other storage objects, cut down to what scheduling reads."""

from collections.abc import Callable

from msgspec import Raw, Struct
from msgspec.json import decode

from shim.model.wire import Named, Wire


class Stored(Struct, frozen=True, gc=False):
    key: str
    uid: str


class _Object(Wire):
    metadata: Named


def _namespaced(raw: bytes | Raw) -> Stored:
    metadata = decode(raw, type=_Object).metadata
    return Stored(metadata.key, metadata.uid)


def _cluster_scoped(raw: bytes | Raw) -> Stored:
    metadata = decode(raw, type=_Object).metadata
    return Stored(metadata.name, metadata.uid)


DECODERS: dict[str, Callable[[bytes | Raw], Stored]] = {
    "PersistentVolumeClaim": _namespaced,
    "PersistentVolume": _cluster_scoped,
    "StorageClass": _cluster_scoped,
    "CSINode": _cluster_scoped,
    "CSIDriver": _cluster_scoped,
    "CSIStorageCapacity": _namespaced,
    "VolumeAttachment": _cluster_scoped,
}
