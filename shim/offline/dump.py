"""Writes an inventory as the file that `--cluster` reads, with nothing in it but what scheduling reads.

The file is meant for bug reports, so fields get in by an allow-list: the shapes in `reading/kinds.py`.
"""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from shim.model.errors import UserError
from shim.model.text import printable
from shim.offline.inventory import Inventory
from shim.offline.reading.kinds import BY_NAME
from shim.offline.reading.pod_shape import ANNOTATIONS
from shim.offline.reading.shapes import Json, ListOf, Record, Shape

_ANNOTATION_PREFIXES = (
    "shim-scheduler/",
    "yunikorn.apache.org/",
    "scheduling.k8s.io/",
    "scheduling.x-k8s.io/",
    "scheduling.volcano.sh/",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "storageclass.kubernetes.io/",
    "storageclass.beta.kubernetes.io/",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "kubernetes.io/config.mirror",
)
_WITHHELD = ("imagePullSecrets", "message")
"""The live scheduler reads these, but no placement depends on them."""
_SETTING_PREFIXES = ("service.", "admissionController.filtering.")


def dump(inventory: Inventory) -> Iterator[bytes]:
    """A v1 List, in pieces, with one object on each line."""
    yield b'{"apiVersion":"v1","kind":"List","items":['
    separator = b"\n"
    for kind in BY_NAME:
        for body in inventory.objects(kind):
            yield separator + msgspec.json.encode(redact(body))
            separator = b",\n"
    yield b"\n]}\n"


def redact(body: Json) -> Json:
    shape = BY_NAME[body["kind"]].shape
    kept: Json = {"apiVersion": body["apiVersion"], "kind": body["kind"], **_allowed(body, shape)}
    for section in kept.keys() & {"data", "binaryData"}:
        kept[section] = {key: value for key, value in kept[section].items() if _is_setting(key)}
    return kept


def _is_setting(key: str) -> bool:
    plain = key.removesuffix(".gz")
    return plain.startswith(_SETTING_PREFIXES) or plain.endswith(".yaml")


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
        return {key: text for key, text in value.items() if key.startswith(_ANNOTATION_PREFIXES)}
    return value


def save(inventory: Inventory, path: Path) -> None:
    """A file that exists is replaced only by a whole dump."""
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
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise UserError(f"cannot write {printable(str(path))}: {error.strerror or error}") from None
