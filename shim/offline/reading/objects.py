"""The Kubernetes objects in a file or folder, with Lists opened and each object checked."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import msgspec

from shim.cache import usage_record
from shim.model.yaml_tree import Document, DocumentError, Mapping, Mark, Sequence, read_yaml
from shim.offline.reading import files, limits
from shim.offline.reading.conform import conform
from shim.offline.reading.json_text import Envelope, LineFinder, looks_like_json, read_json, split_lists
from shim.offline.reading.kinds import Kind, find_kind, version_fault
from shim.offline.reading.other_kinds import misspelling
from shim.offline.reading.shapes import Json, Record, strict_type
from shim.offline.reading.tree import Source, excerpt
from shim.offline.reading.yaml_text import KUBECTL
from shim.queues import last_good
from shim.queues.configmaps import CONFIG_MAPS

LARGE_BYTES = limits.MIB
"""Larger JSON was written by a program: its shapes are checked, but it is not searched for misspellings."""

_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Found:
    """An object with its file and line. `kind` is None if scheduling does not read it; then it is unchecked."""

    kind: Kind | None
    body: Json
    place: str
    faults: tuple[str, ...] = ()
    """Why `kubectl apply` would fail, though the object can be understood."""
    written: tuple[Mapping, int, Source] | None = None
    """Of an unchecked object: its tree, its line and its file."""

    def checked(self, shape: Record, warn: Callable[[str], None]) -> "Found":
        """An unchecked object, held to this shape after all."""
        assert self.written
        value, line, source = self.written
        _settle_name(value, line)
        body, faults = conform(value, shape, line, replace(source, report=warn))
        return Found(None, self.body | body, self.place, tuple(faults))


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
    for file, in_folder in _files(path):
        with _source(file, warnings, config_maps) as source:
            yield from _parsed(files.read_text(file), source, in_folder)


def read_dump(path: str, warnings: list[str], config_maps: tuple[str, ...] = CONFIG_MAPS) -> Iterator[Found | Unparsed]:
    """As `read_objects`, but quick on the JSON of a large cluster."""
    for file, in_folder in _files(path):
        with _source(file, warnings, config_maps) as source:
            text = files.read_text(file)
            if len(text) > LARGE_BYTES and looks_like_json(text) and (lists := split_lists(text)):
                lines = LineFinder(text)
                for envelope in lists:
                    yield from _unparsed(envelope, lines, source)
            else:
                yield from _parsed(text, source, in_folder)


def _files(path: str) -> list[tuple[str, bool]]:
    """Each file, and whether it was found in a folder."""
    return [(file, True) for file in files.files_in(path)] if files.is_folder(path) else [(path, False)]


@contextmanager
def _source(file: str, warnings: list[str], config_maps: tuple[str, ...]) -> Iterator[Source]:
    """Puts the file's name on syntax errors, and keeps its warnings few."""
    found: list[str] = []
    source = Source(files.display_name(file), found.append, config_maps)
    try:
        yield source
    except DocumentError as error:
        raise source.error(error.finding.line, error.finding.message) from None
    warnings += found[:_MOST_WARNINGS]
    if len(found) > _MOST_WARNINGS:
        warnings.append(f"{source.name}: {len(found) - _MOST_WARNINGS:,} more warnings are not shown")


def _parsed(text: str, source: Source, in_folder: bool) -> Iterator[Found]:
    documents = _roots(_documents(text), source)
    if in_folder and documents and not any(map(_has_type, documents)):
        source.warn(1, "skipped, because it holds no Kubernetes object")
    else:
        yield from _objects(documents, _Type(), source)


def _documents(text: str) -> Iterable[Document]:
    if not looks_like_json(text):
        return read_yaml(text, KUBECTL)
    try:
        return list(read_json(text))
    except DocumentError:
        if len(text) <= LARGE_BYTES:
            with suppress(DocumentError):  # JSON with comments, trailing commas or `---` is YAML.
                return list(read_yaml(text, KUBECTL))
        raise


def _roots(documents: Iterable[Document], source: Source) -> Sequence:
    """The documents' values as one list. Warns of repeated keys."""
    roots = Sequence()
    for root, repeats in documents:
        roots.append(root.value)
        roots.marks.append(root.mark)
        for key, first, line in repeats:
            source.warn(line, f'"{excerpt(key)}" repeats line {first}; only the last one counts')
    return roots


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
        if fault := version_fault(kind, api_version):
            source.warn(line, fault)
            faults.append(f"{source.name}:{line}: {fault}")
        api_version = api_version or kind.resource.api_version
    else:
        kind, body, faults = None, value, []
    body, written = {**body, "apiVersion": api_version, "kind": name}, None if kind else (value, line, source)
    yield Found(kind, body, f"{source.name}:{line}", tuple(faults), written)


def _item_type(list_kind: str, api_version: str) -> _Type:
    """The items of a PodList do not say that they are pods."""
    kind = list_kind.removesuffix("List")
    return _Type(kind, api_version if kind else "")


_KEPT = last_good.SUFFIX, usage_record.SUFFIX


def _is_read(kind: Kind, name: object, source: Source) -> bool:
    return kind.name != "ConfigMap" or name in source.config_maps or str(name).endswith(_KEPT)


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
    kind_of = cache(find_kind)  # a dump has few kinds and many items
    for raw in envelope.items:
        try:
            stated = _decode_type(raw)
            name, api_version = stated.kind or implied.kind, stated.api_version or implied.api_version
            if kind := kind_of(name, api_version):
                metadata = _strict_decoder(kind)(raw).metadata
                if _is_read(kind, metadata.name, source):
                    yield Unparsed(kind.name, metadata.namespace, metadata.name, raw)
                continue
            if name and not name.endswith("List") and not misspelling(name, api_version):
                continue
        except msgspec.DecodeError:
            pass  # The reader that records lines corrects the item, or names its fault.
        item = bytes(raw).decode()
        yield from _objects(_roots(read_json(item, lines.line_of(item)), source), implied, source)
