"""Parsed documents that remember where each value stood, so that any later message can name the line.

The YAML and JSON readers both feed one `Builder`, which also holds the limits on nesting and aliases.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shim.model.errors import UserError
from shim.model.text import printable
from shim.offline.reading import limits

MERGE = object()
"""YAML's `<<` key."""

_NO_KEY = object()
_BYTES_PER_VALUE = 16
_EXCERPT = 60


def excerpt(text: object) -> str:
    """A user's text, fit for a one-line message."""
    whole = str(text)
    return printable(whole if len(whole) <= _EXCERPT else whole[:_EXCERPT] + "...")


@dataclass(frozen=True)
class Source:
    """A file being read, and where its warnings go."""

    name: str
    report: Callable[[str], None]
    config_maps: tuple[str, ...] = ()
    """The ConfigMaps that are read. Any other is passed over unchecked."""

    def error(self, line: int, cause: str) -> UserError:
        return UserError(f"{self.name}:{line}: {cause}")

    def warn(self, line: int, cause: str) -> None:
        self.report(f"{self.name}:{line}: {cause}")


class Mark(NamedTuple):
    line: int
    written: str = ""
    """A scalar as it was spelt: the label `1.10` is not the number 1.1."""


class Mapping(dict[str, Any]):
    __slots__ = ("marks",)

    def __init__(self) -> None:
        self.marks: dict[str, Mark] = {}


class Sequence(list[Any]):
    __slots__ = ("marks",)

    def __init__(self) -> None:
        self.marks: list[Mark] = []


class _Node(NamedTuple):
    value: Any
    mark: Mark
    size: int
    height: int


@dataclass(slots=True)
class _Open:
    container: Mapping | Sequence
    line: int
    anchor: str | None
    size: int = _BYTES_PER_VALUE
    height: int = 1
    key: Any = _NO_KEY
    key_line: int = 0
    merged: set[str] = field(default_factory=set)


class Builder:
    """Assembles documents from a flat stream of values, with no recursion."""

    def __init__(self, source: Source) -> None:
        self.documents = Sequence()
        self._source = source
        self._stack = [_Open(self.documents, 0, None)]
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0

    def open(self, container: Mapping | Sequence, line: int, anchor: str | None = None) -> None:
        self._check_nesting(1, line)
        self._stack.append(_Open(container, line, anchor))

    def close(self) -> None:
        done = self._stack.pop()
        self._add(_Node(done.container, Mark(done.line), done.size, done.height), done.anchor)

    def scalar(self, value: object, written: str, line: int, anchor: str | None = None) -> None:
        self._add(_Node(value, Mark(line, written), _BYTES_PER_VALUE + len(written), 0), anchor)

    def alias(self, anchor: str, line: int) -> None:
        node = self._anchors.get(anchor)
        if node is None:
            raise self._source.error(line, f"*{excerpt(anchor)} names no anchor that ends before it in this document")
        self._aliased += node.size
        if self._aliased > limits.ALIAS_BYTES:
            raise self._source.error(line, f"aliases expand beyond the limit of {limits.ALIAS_BYTES // limits.MIB} MiB")
        self._check_nesting(node.height, line)
        self._add(node._replace(mark=Mark(line, node.mark.written)), None)

    def _check_nesting(self, height: int, line: int) -> None:
        if len(self._stack) - 1 + height > limits.NESTING:
            raise too_deep(self._source, line)

    def _add(self, node: _Node, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = node
        parent = self._stack[-1]
        parent.size += node.size
        if node.height >= parent.height:
            parent.height = node.height + 1
        if parent.key is MERGE:
            self._merge(parent, node)
        elif isinstance(parent.container, Sequence):
            parent.container.append(node.mark.written if node.value is MERGE else node.value)
            parent.container.marks.append(node.mark)
            if parent.container is self.documents:
                self._anchors.clear()
        elif parent.key is _NO_KEY:
            parent.key, parent.key_line = self._key(node), node.mark.line
        else:
            key, mapping = parent.key, parent.container
            if key in mapping and key not in parent.merged:
                first = mapping.marks[key].line
                self._source.warn(parent.key_line, f'"{excerpt(key)}" repeats line {first}; only the last one counts')
            mapping[key] = node.mark.written if node.value is MERGE else node.value
            mapping.marks[key] = Mark(parent.key_line, node.mark.written)
            parent.key = _NO_KEY

    def _key(self, node: _Node) -> object:
        if node.height:
            raise self._source.error(
                node.mark.line, "a key must be text; if this is a {{ template }}, render it first (helm template)"
            )
        if isinstance(node.value, int | float):
            return str(node.value).lower()
        return node.value if node.value is MERGE else node.mark.written

    def _merge(self, parent: _Open, node: _Node) -> None:
        """As in kubectl, a merge overrides the keys above it, and the first of several mappings wins."""
        assert isinstance(parent.container, Mapping)
        for mapping in reversed(node.value) if isinstance(node.value, Sequence) else [node.value]:
            if not isinstance(mapping, Mapping):
                raise self._source.error(node.mark.line, "<< takes a mapping or a list of mappings")
            parent.container.update(mapping)
            parent.container.marks.update(mapping.marks)
            parent.merged.update(mapping)
        parent.key = _NO_KEY


def too_deep(source: Source, line: int) -> UserError:
    return source.error(line, f"nested deeper than the limit of {limits.NESTING} levels")
