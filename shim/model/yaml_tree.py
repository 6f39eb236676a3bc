"""Reads YAML into dicts and lists that record the line of each value, so that later messages can name it.

The tree is built from the events of PyYAML's C parser. PyYAML's `compose` cannot do it: it refuses an anchor that is
defined twice, which kubectl and YuniKorn accept, and it builds a whole document before any limit can stop it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

MAX_NESTING = 100
MAX_ALIASED_VALUES = 2**20
"""What aliases may add to one file. In every limit, a long scalar counts once for each 32 characters."""

MERGE = object()
"""What a dialect resolves the `<<` key to."""


@dataclass(frozen=True, slots=True)
class Finding:
    line: int
    message: str
    """One printable line."""

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


class DocumentError(Exception):
    """The text cannot be read any further."""

    def __init__(self, line: int, message: str) -> None:
        self.finding = Finding(line, message)
        super().__init__(self.finding)


class Mark(NamedTuple):
    line: int
    """In a mapping, the line of the key."""
    written: str = ""
    """A scalar as it was spelt: the label `1.10` is not the number 1.1."""
    literal_line: int = 0
    """For a `|` block, whose lines are the file's lines: the line of the bar."""


class Mapping(dict[str, Any]):
    __slots__ = ("marks",)

    def __init__(self) -> None:
        self.marks: dict[str, Mark] = {}


class Sequence(list[Any]):
    __slots__ = ("marks",)

    def __init__(self) -> None:
        self.marks: list[Mark] = []


class Node(NamedTuple):
    """A value with its position."""

    value: Any
    mark: Mark

    @property
    def line(self) -> int:
        return self.mark.line

    def plain(self) -> Any:
        """A copy that is safe to change. In the tree, an alias shares the value of its anchor."""
        return _copy(self.value)

    def nearest(self, path: Iterable[str | int]) -> "Node":
        """The node that the keys and indexes lead to, or the last one on the way there."""
        value, mark = self
        for step in path:
            try:
                value, mark = value[step], value.marks[step]
            except (LookupError, TypeError, AttributeError):
                break
        return Node(value, mark)


class Document(NamedTuple):
    root: Node
    repeats: list[tuple[str, int, int]]
    """Each key that a mapping has twice, with the lines of both. The last value is kept."""


@dataclass(frozen=True)
class Dialect:
    """The points on which Go's YAML libraries differ."""

    resolve: Callable[[yaml.ScalarEvent], object]
    merge_overrides: bool
    """Whether `<<` replaces the keys above it."""
    anchors_span_documents: bool
    drops_null_items: bool
    max_values: float = math.inf
    """With aliases expanded."""


def read_yaml(text: str, dialect: Dialect, first_line: int = 1) -> Iterator[Document]:
    """The documents that are not empty, one at a time. Raises DocumentError."""
    data = text.encode(errors="replace")
    try:
        yield from _Reader(data, dialect, first_line).documents()
    except yaml.MarkedYAMLError as error:
        line, cause = _explain(error, text)
        raise DocumentError(first_line + line, f"not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = first_line + data.count(b"\n", 0, error.position)
        raise DocumentError(line, f"not valid YAML: it holds the control character U+{error.character:04X}") from None


class _Reader:
    def __init__(self, data: bytes, dialect: Dialect, first_line: int) -> None:
        self._next_event: Callable[[], Any] = yaml.CBaseLoader(data).get_event
        self._dialect = dialect
        self._first_line = first_line
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        """Each anchor's node, its number of values, and its levels of nesting."""
        self._repeats: list[tuple[str, int, int]] = []
        self._values = self._aliased = self._deepest = 0

    def documents(self) -> Iterator[Document]:
        for event in iter(self._next_event, None):
            if isinstance(event, yaml.DocumentStartEvent):
                self._repeats = []
                if not self._dialect.anchors_span_documents:
                    self._anchors.clear()
                if (root := self._node(self._next_event(), 0)).value is not None:
                    yield Document(Node(_stored(root), root.mark), self._repeats)

    def _node(self, event: Any, depth: int) -> Node:
        line = self._first_line + event.start_mark.line
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth, line)
        values_before, deepest_before, self._deepest = self._values, self._deepest, depth
        if isinstance(event, yaml.ScalarEvent):
            self._count(1 + len(event.value) // 32, depth, line)
            node = Node(self._dialect.resolve(event), Mark(line, event.value, line if event.style == "|" else 0))
        else:
            self._count(1, depth + 1, line)
            collect = self._mapping if isinstance(event, yaml.MappingStartEvent) else self._sequence
            node = Node(collect(self._children(depth + 1)), Mark(line))
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := self._next_event(), yaml.CollectionEndEvent):
            yield self._node(event, depth)

    def _alias(self, anchor: str, depth: int, line: int) -> Node:
        if anchor not in self._anchors:
            raise DocumentError(line, f"*{anchor[:60]} names no anchor that ends before it in this document")
        node, values, levels = self._anchors[anchor]
        self._count(values, depth + levels, line)
        self._aliased += values
        if self._aliased > MAX_ALIASED_VALUES:
            raise DocumentError(line, f"aliases expand beyond the limit of {MAX_ALIASED_VALUES:,} values")
        return Node(node.value, node.mark._replace(line=line))

    def _count(self, values: int, depth: int, line: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if self._values > (limit := self._dialect.max_values):
            raise DocumentError(line, f"more than the limit of {limit:,} values, with aliases expanded")
        if depth > MAX_NESTING:
            raise too_deep(line)

    def _sequence(self, children: Iterator[Node]) -> Sequence:
        sequence = Sequence()
        for child in children:
            if child.value is not None or not self._dialect.drops_null_items:
                sequence.append(_stored(child))
                sequence.marks.append(child.mark)
        return sequence

    def _mapping(self, children: Iterator[Node]) -> Mapping:
        mapping, defaults = Mapping(), None
        key_lines: dict[str, int] = {}
        for key in children:
            name, child = _key(key), next(children)
            if key.value is MERGE and self._dialect.merge_overrides:
                _merge(mapping, child, kept=set())
                continue
            if name in key_lines:
                self._repeats.append((name, key_lines[name], key.line))
            key_lines.setdefault(name, key.line)
            if key.value is MERGE:
                defaults = child
            else:
                mapping[name] = _stored(child)
                mapping.marks[name] = Mark(key.line, child.mark.written, child.mark.literal_line)
        if defaults:
            _merge(mapping, defaults, kept=set(mapping))
        return mapping


def too_deep(line: int) -> DocumentError:
    return DocumentError(line, f"nested deeper than the limit of {MAX_NESTING} levels")


def _key(node: Node) -> str:
    if isinstance(node.value, dict | list):
        raise DocumentError(node.line, "a key must be text; if this is a {{ template }}, render it (helm template)")
    return str(node.value).lower() if isinstance(node.value, int | float) else node.mark.written


def _stored(node: Node) -> object:
    """`<<` is ordinary text wherever it is not a key."""
    return node.mark.written if node.value is MERGE else node.value


def _merge(mapping: Mapping, merged: Node, kept: set[str]) -> None:
    """Copies in all keys but those that are `kept`. Of several mappings, the first wins."""
    for source in merged.value if isinstance(merged.value, Sequence) else [merged.value]:
        if not isinstance(source, Mapping):
            raise DocumentError(merged.line, "<< takes a mapping or a list of mappings")
        for key, value in source.items():
            if key not in kept:
                mapping[key], mapping.marks[key] = value, source.marks[key]
        kept.update(source)


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(child) for key, child in value.items()}
    return [_copy(child) for child in value] if isinstance(value, list) else value


def _explain(error: yaml.MarkedYAMLError, text: str) -> tuple[int, str]:
    """The index of the faulty line, and the cause. Common slips get a fix in place of the parser's words."""
    index = error.problem_mark.line if error.problem_mark else 0
    lines = text.rstrip("\n").split("\n", index + 1)[: index + 1]
    index, content = len(lines) - 1, lines[-1]
    cause = str(error.problem)
    if error.context and error.context_mark and error.context_mark.line < index:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    if content.lstrip(" ").startswith("\t"):
        cause = "a tab indents this line; indent with spaces"
    elif content.startswith("```"):
        cause = "remove the ``` lines of the Markdown fence"
    elif any(line.lstrip().startswith(("//", "/*")) for line in (lines[0], *lines[-2:])):
        cause = "comments start with #, not // or /*"
    elif "{{" in content:
        cause = "this looks like a {{ template }}; render it (helm template)"
    elif error.context_mark and error.context_mark.line == index and content[error.context_mark.column :][:1] == "*":
        cause += "; a * needs quotes: '*'"
    elif pasted := [number for number, line in enumerate(lines, 1) if "\N{NO-BREAK SPACE}" in line]:
        cause += f"; line {pasted[-1]} has a no-break space"
    return index, cause
