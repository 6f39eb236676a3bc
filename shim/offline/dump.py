"""Writes an inventory as the file that `--cluster` reads, with nothing in it but what scheduling reads.

The file is meant for bug reports, so fields get in by an allow-list: the shapes in `reading/kinds.py`.
"""

import json
import os
import stat
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from shim.model import membership
from shim.model.errors import UserError
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.pod import ALLOCATION_ANNOTATION
from shim.model.record import RECORD
from shim.model.signature import NUMA_ANNOTATION
from shim.model.task_groups import parse_task_groups
from shim.model.text import printable
from shim.offline.inventory import Inventory
from shim.offline.reading.kinds import BY_NAME, DUMP_NOTES
from shim.offline.reading.pod_shape import ANNOTATIONS
from shim.offline.reading.shapes import Json, ListOf, Record, Shape
from shim.offline.release import releases
from shim.plugins.predicates.volumes.objects import SELECTED_NODE
from shim.queues.configmaps import ConfigMapError, Settings, key_sources, merge_config_maps
from shim.queues.namespace_quota import is_quota_key

_ANNOTATIONS = {
    *(field.encode_name for field in msgspec.structs.fields(membership.MembershipAnnotations)),
    f"{membership.YUNIKORN}namespace.enableYuniKorn",
    f"{membership.YUNIKORN}parentqueue",
    ALLOCATION_ANNOTATION,
    NUMA_ANNOTATION,
    RECORD,
    TOPOLOGY_ANNOTATION,
    SELECTED_NODE,
    "kubernetes.io/config.mirror",
    "pv.kubernetes.io/bind-completed",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
}
_WITHHELD = ("imagePullSecrets", "message")
"""The live scheduler reads these, but no placement depends on them."""
_SETTINGS = {
    field.alias
    for name, field in Settings.model_fields.items()
    if field.alias and (name == "bypass_auth" or ".accessControl." not in field.alias)
}
_MISPLACED = "partitions: withheld"
"""For a key that is misspelt. It makes the scheduler cautious, and must do the same to a dry run of the dump."""
_OWNER_ONLY = 0o600


def dump(inventory: Inventory) -> Iterator[bytes]:
    """A v1 List, in pieces, with one object on each line."""
    yield b'{"apiVersion":"v1","kind":"List","items":['
    separator = b"\n"
    for body in _items(inventory):
        yield separator + msgspec.json.encode(redact(body))
        separator = b",\n"
    yield b"\n]}\n"


def _items(inventory: Inventory) -> Iterator[Json]:
    if inventory.missing:
        notes = {"apiVersion": DUMP_NOTES.api_version, "kind": DUMP_NOTES.name, "metadata": {"name": "dump"}}
        yield notes | {"missing": msgspec.to_builtins(inventory.missing)}
    for kind in BY_NAME:
        if kind == "ConfigMap":
            yield from _config_maps(inventory)
        elif kind != DUMP_NOTES.name:
            yield from inventory.objects(kind)


def _config_maps(inventory: Inventory) -> Iterator[Json]:
    """Where a release runs, other namespaces' ConfigMaps are tenants' own."""
    read = inventory.config_maps  # `--config-map` may name others than a release's
    homes = [
        (release.namespace, release.config_maps if set(release.config_maps) <= set(read) else read)
        for release in releases(inventory.objects("Lease"))
    ]
    holders = sorted({body["metadata"]["namespace"] for body in inventory.objects("ConfigMap")})
    kept: dict[tuple[str, str], Json] = {}
    for namespace, names in homes or [(namespace, read) for namespace in holders]:
        for body in _in_force([body for name in names if (body := inventory.get("ConfigMap", name, namespace))]):
            shared = kept.setdefault((namespace, body["metadata"]["name"]), body)
            for section in body.keys() & {"data", "binaryData"}:
                shared[section] = shared.get(section, {}) | body[section]
    yield from kept.values()


def _in_force(maps: list[Json]) -> list[Json]:
    """The ConfigMaps with only the settings and the queue file that the scheduler would take from them."""
    try:
        settings = merge_config_maps(*maps)
    except ConfigMapError:  # a dump is most wanted when something is broken
        settings = Settings()
    kept = [{key: body[key] for key in ("apiVersion", "kind", "metadata")} for body in maps]
    for key, (index, section, written) in key_sources(*maps).items():
        if key in _SETTINGS or key == settings.queues_key:
            kept[index].setdefault(section, {})[written] = maps[index][section][written]
        elif key in settings.slips:
            kept[index].setdefault("data", {})[key] = _MISPLACED
    return kept


def redact(body: Json) -> Json:
    return {"apiVersion": body["apiVersion"], "kind": body["kind"], **_allowed(body, BY_NAME[body["kind"]].shape)}


def _allowed(value: Any, shape: Shape) -> Any:
    if isinstance(shape, Record):
        return {
            name: _allowed(item, shape.fields[name])
            for name, item in value.items()
            if name in shape.fields and name not in _WITHHELD and item is not None
        }
    if isinstance(shape, ListOf):
        return [_allowed(item, shape.item) for item in value]
    if shape is ANNOTATIONS:
        return {key: _annotation(key, text) for key, text in value.items() if key in _ANNOTATIONS or is_quota_key(key)}
    return value


def _annotation(key: str, text: str) -> str:
    return _task_groups(text) if key == membership.TASK_GROUPS and text else text


@lru_cache(maxsize=1024)
def _task_groups(text: str) -> str:
    """A task group holds the annotations of its placeholders, and may hold fields that nobody reads."""
    groups = parse_task_groups(text)
    if isinstance(groups, str):
        return "withheld, because it cannot be read"
    kept = [group.model_dump(by_alias=True, exclude_unset=True) for group in groups]
    for group in kept:
        if notes := group.get("annotations"):
            group["annotations"] = {k: v for k, v in notes.items() if k in _ANNOTATIONS - {membership.TASK_GROUPS}}
    return text if kept == json.loads(text) else json.dumps(kept)


def keep_private(descriptor: int) -> None:
    """For `shim dump > FILE`, where the shell has made the file."""
    found = os.fstat(descriptor)
    if stat.S_ISREG(found.st_mode) and not found.st_size and found.st_uid == os.geteuid():
        os.fchmod(descriptor, _OWNER_ONLY)


def save(inventory: Inventory, path: Path) -> None:
    """A file that exists is replaced only by a whole dump. Only its owner may read it."""
    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe, which cannot be renamed over
            with path.open("wb") as stream:
                stream.writelines(dump(inventory))
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".shim-dump-") as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as stream:
                stream.writelines(dump(inventory))
            draft.chmod(_OWNER_ONLY)
            draft.replace(target)
    except OSError as error:
        raise UserError(f"cannot write {printable(str(path))}: {error.strerror or error}") from None
