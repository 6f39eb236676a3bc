"""Writes an inventory as the file that `--cluster` reads, with nothing in it but what scheduling reads."""

import dataclasses
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from shim.cache import usage_record
from shim.model.errors import UserError
from shim.model.text import printable
from shim.offline.cluster_objects import Inventory
from shim.offline.leader_settings import releases
from shim.offline.reading.kinds import DUMP_NOTES, all_kinds
from shim.offline.reading.shapes import Json
from shim.offline.redaction import WITHHELD, redact, redact_queue_file
from shim.queues import last_good
from shim.queues.configmaps import ConfigMapError, Settings, key_sources, merge_config_maps
from shim.queues.loading import load_queues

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
    if inventory.missing or any("deletionTimestamp" in pod["metadata"] for pod in inventory.objects("Pod")):
        notes = {"apiVersion": DUMP_NOTES.api_version, "kind": DUMP_NOTES.kind, "metadata": {"name": "dump"}}
        yield notes | {"taken": int(inventory.taken), "missing": msgspec.to_builtins(inventory.missing)}
    for kind in all_kinds():
        if kind.name == "ConfigMap":
            yield from _config_maps(inventory)
        elif kind.resource != DUMP_NOTES:
            yield from inventory.objects(kind.name)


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
    for body in inventory.objects("ConfigMap"):
        name, namespace = body["metadata"]["name"], body["metadata"]["namespace"]
        if name.endswith(last_good.SUFFIX) and (not homes or namespace in dict(homes)):
            yield from _last_good(body)
        elif name.endswith(usage_record.SUFFIX) and (not homes or namespace in dict(homes)):
            yield from _usage(body)


def _usage(body: Json) -> Iterator[Json]:
    """Written afresh, since anybody's ConfigMap may have such a name."""
    with suppress(UserError):
        if (history := usage_record.decode(body)).accounts:
            yield body | usage_record.encode(history)


def _last_good(body: Json) -> Iterator[Json]:
    try:
        if config := last_good.decode(body):
            yield body | last_good.encode(dataclasses.replace(config, text=redact_queue_file(config.text)))
    except UserError:  # it cannot be redacted, but that it is unreadable decides whether anybody is evicted
        yield body | {"data": {"version": "unknown"}, "binaryData": {}}


def _in_force(maps: list[Json]) -> list[Json]:
    """The ConfigMaps with only the settings and the queue file that the scheduler would take from them."""
    try:
        settings = merge_config_maps(*maps)
    except ConfigMapError:  # a dump is most wanted when something is broken
        settings = Settings()
    stray = settings.stray_text if load_queues(settings.stray_text).config else None
    kept = [{key: body[key] for key in ("apiVersion", "kind", "metadata")} for body in maps]
    for key, (index, section, written) in key_sources(*maps).items():
        if key == settings.queues_key and section == "data":
            kept[index].setdefault(section, {})[key] = redact_queue_file(maps[index][section][key])
        elif key == settings.queues_key and settings.queues_text is not None:
            kept[index].setdefault("data", {})[key] = redact_queue_file(settings.queues_text)
        elif key == settings.queues_key:  # it cannot be unpacked, and nor can this
            kept[index].setdefault(section, {})[written] = f"({WITHHELD})"
        elif key in _SETTINGS:
            kept[index].setdefault(section, {})[written] = maps[index][section][written]
        elif key in settings.misplaced and (text := maps[index][section][written]) == stray:
            kept[index].setdefault("data", {})[key] = redact_queue_file(text)
        elif key in settings.slips:
            kept[index].setdefault("data", {})[key] = _MISPLACED
    return kept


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
