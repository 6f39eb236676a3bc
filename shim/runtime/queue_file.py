"""Queues from a file: a queues.yaml, or manifests or Helm values that hold one. Findings carry the file's lines."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from shim.model.errors import UserError
from shim.model.text import decode_text, printable
from shim.model.yaml_tree import Document, DocumentError, Node
from shim.queues.configmaps import CONFIG_MAPS, ConfigMapError, Settings, is_setting, key_sources, merge_config_maps
from shim.queues.loading import Finding, Loaded, load_queues
from shim.queues.reading.document import MAX_BYTES, read_documents
from shim.queues.reading.findings import finding, in_order, quoted, repeated_keys

_SECTIONS = ("data", "binaryData")
_HELM_VALUES = "yunikornDefaults"
"""Of YuniKorn's chart, which makes a ConfigMap of it."""
_CHART_VALUES = "these are Helm values; give what is under queues as a file of its own, or the output of helm template"


def load_file(path: Path | str) -> Loaded:
    """Raises a UserError if the file cannot be read as text at all."""
    text = _read(Path(path))
    with suppress(DocumentError):
        first = next(documents := read_documents(text), None)
        if first is None:  # an empty file is valid, but may be what a failed export left
            return replace(load_queues(text), warnings=(Finding(1, "the file is empty"),))
        if _entries(first.root).keys() & {"kind", "apiVersion"}:
            return _load_manifests(text)
        if "partitions" not in _entries(first.root) and _entries(first.root, _HELM_VALUES):
            return _load_maps([first], [first.root], _HELM_VALUES)
        if _text(first.root, "queues") or "partitions" in _entries(first.root, "queues"):
            return Loaded(None, (Finding(_entries(first.root)["queues"].line, _CHART_VALUES),))
        return load_queues(text, chain([first], documents))
    return load_queues(text)


def load_merged(settings: Settings) -> Loaded:
    """The queues that the ConfigMaps hold. Under a wrong key, their limits and ACLs still count."""
    loaded = load_queues(settings.queues_text)
    if not (loaded.config and settings.misplaced):
        return loaded
    meant = load_queues(settings.stray_text).config
    return replace(loaded, config=(meant if meant and meant.custom else loaded.config).evicting_nobody())


def describe(path: Path | str, loaded: Loaded) -> list[str]:
    """The findings in the form that editors and CI logs link to: `FILE:LINE: error: ...`."""
    found = [(one, "error") for one in loaded.errors] + [(one, "warning") for one in loaded.warnings]
    found.sort(key=lambda pair: pair[0].line)
    return [f"{printable(str(path))}:{one.line}: {level}: {one.message}" for one, level in found]


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"larger than the limit of {MAX_BYTES // 2**20} MiB")
        return decode_text(data)
    except OSError as error:
        raise UserError(printable(f"{path}: {error.strerror}")) from None
    except ValueError as error:
        raise UserError(printable(f"{path}: {error}")) from None


def _load_manifests(text: str) -> Loaded:
    try:
        documents = list(read_documents(text))
    except DocumentError as error:
        return Loaded(None, (error.finding,))
    maps = _config_maps(documents)
    if not maps:
        return Loaded(None, (Finding(documents[0].root.line, "nothing here has kind: ConfigMap and a queues.yaml"),))
    return _load_maps(documents, maps)


def _load_maps(documents: list[Document], maps: list[Node], data: str = "data") -> Loaded:
    """`data` is the key under which each has its text."""
    faults = [fault for document in documents for fault in repeated_keys(document)]
    faults += [fault for config_map in maps for fault in _shape_faults(config_map, data)]
    if faults:
        return Loaded(None, in_order(faults))
    objects = [{"data": _entries(each, data), "binaryData": _entries(each, "binaryData")} for each in maps]
    values = [
        {name: {key: node.value or "" for key, node in part.items()} for name, part in one.items()} for one in objects
    ]
    try:
        settings = merge_config_maps(*values)
    except ConfigMapError as error:
        return Loaded(None, (finding(objects[error.index]["binaryData"][error.key].line, str(error)),))
    nodes = {key: objects[index][section][written] for key, (index, section, written) in key_sources(*values).items()}
    key, loaded = settings.queues_key, load_merged(settings)

    def outer(inner: Finding) -> Finding:
        """Turns a line of the embedded queues.yaml into a line of the manifest."""
        if nodes[key].mark.literal_line and nodes[key].value == settings.queues_text:
            return Finding(nodes[key].mark.literal_line + inner.line, inner.message)
        return finding(nodes[key].line, f"{key}, {inner}")

    warnings = [Finding(nodes[ignored].line, why) for ignored, why in settings.ignored.items()]
    for config_map, one in zip(maps, objects, strict=True):
        hidden = one["data"].get(key)
        if hidden and hidden is not nodes[key] and _text(config_map, "metadata", "name") != CONFIG_MAPS[0]:
            warnings.append(finding(hidden.line, f"not checked: the {key} on line {nodes[key].line} replaces it"))
    slips = [Finding(nodes[slipped].line, why) for slipped, why in settings.slips.items()]
    return Loaded(
        loaded.config,
        tuple(map(outer, loaded.faults)),
        in_order([*warnings, *map(outer, loaded.warnings)]),
        in_order([*slips, *map(outer, loaded.slips)]),
        loaded.asks_for_none,
    )


def _config_maps(documents: list[Document]) -> list[Node]:
    """The ConfigMaps that configure a scheduler, in order of precedence, lowest first."""
    maps = [node for document in documents for node in _objects(document.root) if _text(node, "kind") == "ConfigMap"]
    groups = {"queues", *(_text(node, "data", "service.policyGroup") for node in maps)}

    def is_ours(node: Node) -> bool:
        keys = [key for section in _SECTIONS for key in _entries(node, section)]
        named = _text(node, "metadata", "name") in CONFIG_MAPS
        return named or any(is_setting(key) or re.split(r"\.ya?ml", key)[0] in groups for key in keys)

    rank = {CONFIG_MAPS[0]: -1, CONFIG_MAPS[1]: 1}
    return sorted(filter(is_ours, maps), key=lambda node: rank.get(_text(node, "metadata", "name"), 0))


def _objects(node: Node) -> list[Node]:
    items = node.nearest(["items"]).value
    is_list = _text(node, "kind").endswith("List") and isinstance(items, list)
    return list(map(Node, items, items.marks)) if is_list else [node]


def _shape_faults(config_map: Node, data: str) -> Iterator[Finding]:
    for section in (data, "binaryData"):
        if (node := _entries(config_map).get(section)) and isinstance(node.value, str | list):
            yield Finding(node.line, f"{section} must be a mapping")
        for key, value in _entries(config_map, section).items():
            if isinstance(value.value, dict | list):
                yield finding(value.line, f"the value of {quoted(key)} must be text; put a | after the colon")


def _entries(node: Node, *keys: str) -> dict[str, Node]:
    entries = {key: node.nearest([key]) for key in node.value} if isinstance(node.value, dict) else {}
    if not keys:
        return entries
    return _entries(entries[keys[0]], *keys[1:]) if keys[0] in entries else {}


def _text(node: Node, *keys: str) -> str:
    found = _entries(node, *keys[:-1]).get(keys[-1])
    return found.value if found and isinstance(found.value, str) else ""
