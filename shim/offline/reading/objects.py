"""The Kubernetes objects in a file or folder, with Lists opened and each object checked."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import msgspec

from shim.model.errors import UserError
from shim.model.text import decode_text
from shim.offline.reading import files, limits
from shim.offline.reading.conform import conform
from shim.offline.reading.json_text import Envelope, LineFinder, parse_json, split_lists
from shim.offline.reading.kinds import Kind, find_kind
from shim.offline.reading.other_kinds import misspelling
from shim.offline.reading.shapes import Json, strict_type
from shim.offline.reading.tree import Mapping, Mark, Sequence, Source
from shim.offline.reading.yaml_text import parse_yaml
from shim.queues.configmaps import CONFIG_MAPS

LARGE_BYTES = limits.MIB
"""Larger JSON was written by a program: its shapes are checked, but it is not searched for misspellings."""

_MOST_WARNINGS = 20
_INNER_BYTE_ORDER_MARK = re.compile("^\ufeff", re.MULTILINE)


@dataclass(frozen=True)
class Found:
    """An object and where it stands. `kind` is None if scheduling does not read it; then it is unchecked."""

    kind: Kind | None
    body: Json
    place: str
    faults: tuple[str, ...] = ()
    """Why `kubectl apply` would fail, though the object can be understood."""


class Unparsed(NamedTuple):
    """An item of a large JSON List that passed its check without ever becoming a dict."""

    kind: str
    namespace: str | None
    name: str
    raw: msgspec.Raw


class _Type(msgspec.Struct, rename="camel", gc=False):
    kind: str = ""
    api_version: str = ""


_decode_type = msgspec.json.Decoder(_Type).decode


def read_objects(path: str, warnings: list[str], config_maps: tuple[str, ...] = CONFIG_MAPS) -> Iterator[Found]:
    """`path` is a file, a folder or `-`."""
    for data, source, in_folder in _sources(path, warnings, config_maps):
        yield from _parsed(data, source, in_folder)


def read_dump(path: str, warnings: list[str], config_maps: tuple[str, ...] = CONFIG_MAPS) -> Iterator[Found | Unparsed]:
    """As `read_objects`, but quick on the JSON of a large cluster."""
    for data, source, in_folder in _sources(path, warnings, config_maps):
        lists = None
        if len(data) > LARGE_BYTES and files.looks_like_json(data):
            if not data.isascii() or b"\0" in data[:4]:
                data = _text(data, source).encode()
            lists = split_lists(data, source)
        if lists is None:
            yield from _parsed(data, source, in_folder)
        else:
            lines = LineFinder(data)
            for envelope in lists:
                yield from _unparsed(envelope, lines, source)


def _sources(path: str, warnings: list[str], config_maps: tuple[str, ...]) -> Iterator[tuple[bytes, Source, bool]]:
    in_folder = files.is_folder(path)
    for file in files.files_in(path) if in_folder else [path]:
        name = files.display_name(file)
        found: list[str] = []
        yield files.read_bytes(file), Source(name, found.append, config_maps), in_folder
        warnings += found[:_MOST_WARNINGS]
        if len(found) > _MOST_WARNINGS:
            warnings.append(f"{name}: {len(found) - _MOST_WARNINGS:,} more warnings are not shown")


def _text(data: bytes, source: Source) -> str:
    try:
        text = decode_text(data)
    except (UserError, ValueError) as error:
        raise UserError(f"{source.name}: {error}") from None
    # `cat` leaves the mark of each file that it joins.
    return _INNER_BYTE_ORDER_MARK.sub("", text) if "\ufeff" in text else text


def _parsed(data: bytes, source: Source, in_folder: bool) -> Iterator[Found]:
    documents = _documents(data, source)
    if in_folder and documents and not any(map(_has_type, documents)):
        source.warn(1, "skipped, because it holds no Kubernetes object")
    else:
        yield from _objects(documents, _Type(), source)


def _documents(data: bytes, source: Source) -> Sequence:
    text = _text(data, source)
    if not files.looks_like_json(data):
        return parse_yaml(text, source)
    try:
        return parse_json(text, source)
    except UserError as not_json:
        # JSON with comments, trailing commas or `---` is YAML.
        if len(data) > LARGE_BYTES:
            raise
        try:
            return parse_yaml(text, source)
        except UserError:
            raise not_json from None


def _has_type(document: object) -> bool:
    if isinstance(document, Sequence):
        return any(map(_has_type, document))
    return isinstance(document, Mapping) and ("kind" in document or "apiVersion" in document)


def _objects(values: Sequence, implied: _Type, source: Source) -> Iterator[Found]:
    for value, mark in zip(values, values.marks, strict=True):
        if isinstance(value, Sequence):
            yield from _objects(value, implied, source)
        elif isinstance(value, Mapping):
            yield from _object(value, mark.line, implied, source) if value else ()
        elif value is not None:
            raise source.error(
                mark.line, "expected a Kubernetes object, with apiVersion and kind, but found plain text"
            )


def _object(value: Mapping, line: int, implied: _Type, source: Source) -> Iterator[Found]:
    name = value.get("kind") or implied.kind or ("List" if "items" in value else "")
    api_version = value.get("apiVersion") or implied.api_version
    if not name:
        raise source.error(line, "kind is missing, so this is not a Kubernetes object")
    if not isinstance(name, str) or not isinstance(api_version, str):
        raise source.error(line, "kind and apiVersion must be text")
    if name.endswith("List") and "items" in value:
        items = value["items"] or Sequence()
        if not isinstance(items, Sequence):
            raise source.error(value.marks["items"].line, "items must be a list")
        yield from _objects(items, _item_type(name, api_version), source)
        return
    kind = find_kind(name, api_version)
    if kind is None and (fault := misspelling(name, api_version)):
        raise source.error(line, fault)
    if kind and _is_read(kind, _settle_name(value, line), source):
        body, faults = conform(value, kind.shape, line, source)
        api_version = api_version or kind.api_version
    else:
        kind, body, faults = None, value, []
    yield Found(kind, {**body, "apiVersion": api_version, "kind": name}, f"{source.name}:{line}", tuple(faults))


def _item_type(list_kind: str, api_version: str) -> _Type:
    """The items of a PodList do not say that they are pods."""
    kind = list_kind.removesuffix("List")
    return _Type(kind, api_version if kind else "")


def _is_read(kind: Kind, name: object, source: Source) -> bool:
    return kind.name != "ConfigMap" or name in source.config_maps


def generated_name(prefix: object) -> str:
    """For `generateName`: a name that stays the same from run to run."""
    return f"{prefix}generated"


def _settle_name(value: Mapping, line: int) -> object:
    metadata = value.get("metadata")
    if not isinstance(metadata, Mapping):
        return None
    if not metadata.get("name") and isinstance(prefix := metadata.get("generateName"), str):
        metadata["name"] = name = generated_name(prefix)
        metadata.marks["name"] = Mark(line, name)
    return metadata.get("name")


@cache
def _strict_decoder(kind: Kind) -> Callable[[msgspec.Raw], Any]:
    return msgspec.json.Decoder(strict_type(kind.shape)).decode


def _unparsed(envelope: Envelope, lines: LineFinder, source: Source) -> Iterator[Found | Unparsed]:
    implied = _item_type(envelope.kind, envelope.api_version)
    for raw in envelope.items:
        try:
            stated = _decode_type(raw)
            name, api_version = stated.kind or implied.kind, stated.api_version or implied.api_version
            if kind := find_kind(name, api_version):
                metadata = _strict_decoder(kind)(raw).metadata
                if _is_read(kind, metadata.name, source):
                    yield Unparsed(name, metadata.namespace, metadata.name, raw)
                continue
            if name and not name.endswith("List") and not misspelling(name, api_version):
                continue
        except msgspec.DecodeError:
            pass  # The slow way mends the item, or says what is wrong with it.
        item = bytes(raw)
        yield from _objects(parse_json(item.decode(), source, lines.line_of(item)), implied, source)
