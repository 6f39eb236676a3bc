"""Cuts an object down to what scheduling parses. Dumps are meant for bug reports, so all gets in by allow-lists."""

import json
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import msgspec
import yaml

from shim.model import membership
from shim.model.leader_record import RECORD
from shim.model.task_groups import parse_task_groups
from shim.offline.cluster_objects import kind_of
from shim.offline.manifests.claims import DEFAULT_CLASS
from shim.offline.reading.kinds import POD_SPEC, all_kinds
from shim.offline.reading.shapes import Json, ListOf, MapOf, Record, Scalar, Shape
from shim.plugins.registry import new_profile
from shim.queues.namespace_quota import is_quota_key
from shim.queues.properties import PROPERTIES
from shim.queues.reading.schema import json_schema

WITHHELD = "withheld"

_PRIVATE_FIELDS = ("imagePullSecrets", "message", "opaque")
"""The live scheduler reads these, but no placement depends on them."""
_READ_WITHOUT_DECODER = (
    f"{membership.YUNIKORN}namespace.enableYuniKorn",
    f"{membership.YUNIKORN}parentqueue",
    RECORD,
    *DEFAULT_CLASS,
)
_QUEUE_KEYS = {"partitions", *(key for each in json_schema()["$defs"].values() for key in each["properties"])}
_BY_RESOURCE = ("guaranteed", "max", "maxresources", "resourceweights")
_DEEPEST = 200
"""Far beyond what a queue file may have. The parser slows down with depth."""
_COMMENT = re.compile(r"#[^\r\n\x85\u2028\u2029]*")


@cache
def kept_annotations() -> set[str]:
    declared = (key for kind in all_kinds() for key in kind.annotations)
    return {*declared, *new_profile().annotations, *_READ_WITHOUT_DECODER}


def redact(body: Json) -> Json:
    return {"apiVersion": body["apiVersion"], "kind": body["kind"], **_allowed(body, kind_of(body).shape)}


def _allowed(value: Any, shape: Shape, name: str = "") -> Any:
    match shape, value:
        case Record(fields), dict():
            kept = (key for key in value if key in fields and key not in _PRIVATE_FIELDS and value[key] is not None)
            return {key: _allowed(value[key], fields[key], key) for key in kept}
        case MapOf(), dict() if name == "annotations":
            return {k: _annotation(k, v) for k, v in value.items() if k in kept_annotations() or is_quota_key(k)}
        case MapOf(inner), dict():
            return {key: _allowed(item, inner) for key, item in value.items()}
        case ListOf(inner), list():
            return [_allowed(item, inner) for item in value]
        case _, dict() | list() if shape is not Scalar.ANY:  # of the wrong type, and so is what stands in for it
            return type(value)()
        case Record() | MapOf() | ListOf(), str():
            return WITHHELD
    return value


def _annotation(key: str, text: str) -> str:
    if key == membership.USER_INFO and text:
        return msgspec.json.encode(membership.parse_user_info(text)).decode()
    return _task_groups(text) if key == membership.TASK_GROUPS and text else text


@lru_cache(maxsize=1024)
def _task_groups(text: str) -> str:
    """A task group holds parts of its placeholders' spec, and their annotations."""
    groups = parse_task_groups(text)
    if isinstance(groups, str):
        return "withheld, because it cannot be read"
    kept = [group.model_dump(by_alias=True, exclude_unset=True) for group in groups]
    for group in kept:
        group |= _allowed(group, POD_SPEC)
        if notes := group.get("annotations"):
            notes.pop(membership.TASK_GROUPS, None)
            group["annotations"] = _allowed(notes, MapOf(Scalar.TEXT), "annotations")
    return json.dumps(kept)


@dataclass
class _Collection:
    """A YAML list or mapping that is being parsed."""

    under: str
    is_mapping: bool
    key: str | None = None
    """In a mapping, the key whose value comes next."""

    @property
    def is_read(self) -> bool:
        """Whether the scheduler reads the value that comes next."""
        if self.under == "properties":
            return self.key in PROPERTIES
        return self.under in _BY_RESOURCE or {self.under, self.key or self.under} <= _QUEUE_KEYS


def redact_queue_file(text: str) -> str:
    """Without comments, later documents and the values of unknown keys. All else keeps its line, for the findings."""
    text = text.removeprefix("\ufeff")
    pieces, position, stack = [], 0, list[_Collection]()
    root = "partitions"  # stands for the document that is read
    try:
        for event in yaml.parse(text, yaml.CBaseLoader):
            if len(stack) > _DEEPEST or not (event.start_mark and event.end_mark):
                break
            start, end = max(position, event.start_mark.index), max(position, event.end_mark.index)
            written, parent = text[start:end], stack[-1] if stack else _Collection("", False)
            is_key = parent.is_mapping and parent.key is None
            if not isinstance(event, yaml.ScalarEvent):
                written = _COMMENT.sub("", written)
            elif event.value not in ("", "~", "null") and not (root and (is_key or event.anchor or parent.is_read)):
                written = WITHHELD + "\n" * written.count("\n")
            elif event.style in ("|", ">"):
                written = _COMMENT.sub("", written.partition("\n")[0]) + "".join(written.partition("\n")[1:])
            pieces += [_COMMENT.sub("", text[position:start]), written]
            position = end
            if isinstance(event, yaml.CollectionStartEvent):
                under = parent.key if parent.key not in (None, "<<") and parent.under in _QUEUE_KEYS else parent.under
                stack.append(_Collection(under if stack else root, isinstance(event, yaml.MappingStartEvent)))
            elif isinstance(event, yaml.CollectionEndEvent):
                stack.pop()
                root = root if stack else ""
            if isinstance(event, yaml.NodeEvent):
                parent.key = getattr(event, "value", "") if is_key else None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        pieces += ["\n" * max(1, text.count("\n", position, mark.index if mark else position)), "@ is not valid YAML"]
    return "".join(pieces)
