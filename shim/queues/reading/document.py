"""YAML as YuniKorn reads it, with the line of every value.

Scalars stay text, so that a queue named `on` or a group named `010` is what it says. The tree is built from the
parser's events without recursion, which lets the limits stop a hostile file early.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

MAX_BYTES = 4 * 2**20
MAX_VALUES = 300_000
"""With aliases expanded. A long scalar counts once for every 32 characters."""
MAX_NESTING = 80

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE = "<<"
_TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"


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


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    """In a mapping, the line of the key."""
    literal_line: int = 0
    """For a `|` block, whose lines are the file's lines: the line of the bar."""
    size: int = 1
    height: int = 1

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        return [child.plain() for child in self.value] if isinstance(self.value, list) else self.value

    def nearest(self, place: Sequence[str | int]) -> "Node":
        """The node at a place, or the last one on the way there."""
        node = self
        for step in place:
            children: Any = node.value if isinstance(node.value, dict | list) else {}
            try:
                node = children[step]
            except (LookupError, TypeError):
                break
        return node


@dataclass(frozen=True, slots=True)
class Document:
    root: Node
    repeats: tuple[tuple[str, int, int], ...]
    """Each key that a mapping has twice, with the lines of both. The first is kept."""


def read_documents(text: str) -> Iterator[Document]:
    """The documents that are not empty, one at a time."""
    data = text.encode(errors="replace")
    if len(data) > MAX_BYTES:
        raise DocumentError(1, f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB")
    builder = _Builder()
    try:
        for event in yaml.parse(data, _LOADER):
            if (root := builder.take(event)) and root.value is not None:
                yield Document(root, tuple(builder.repeats))
                builder.repeats.clear()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise DocumentError(line, "not valid YAML: remove the control character") from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> DocumentError:
    lines = text.rstrip("\n").split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if "nesting depth" in (error.problem or ""):  # the scanner reads ahead, and newer ones have a limit of their own
        return DocumentError(line, _TOO_DEEP)
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line + 1 < line:
        message += f", {error.context} from line {error.context_mark.line + 1}"
    if lines[line - 1].lstrip(" ").startswith("\t"):
        message += "; indent with spaces, not tabs"
    elif error.context and "alias" in error.context:
        message += "; a * needs quotes: '*'"
    elif lines[line - 1].startswith("```"):
        message += "; remove the Markdown fence"
    elif pasted := next((number for number, one in enumerate(lines[:line], 1) if "\xa0" in one), None):
        message += f"; line {pasted} has a no-break space"
    return DocumentError(line, message)


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet. A mapping's children alternate between key and value."""

    start: yaml.CollectionStartEvent
    line: int
    children: list[Node]


class _Builder:
    def __init__(self) -> None:
        self.repeats: list[tuple[str, int, int]] = []
        self._open: list[_Open] = []
        self._anchors: dict[str | None, Node] = {}
        self._values = 0

    def take(self, event: yaml.Event) -> Node | None:
        """The root, once this event completes a document."""
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.CollectionStartEvent):
            self._charge(Node(None, line))
            self._open.append(_Open(event, line, []))
            return None
        if isinstance(event, yaml.CollectionEndEvent):
            closed = self._open.pop()
            node = self._anchors[closed.start.anchor] = self._collection(closed)
        elif isinstance(event, yaml.ScalarEvent):
            is_null = event.value in _NULLS and not event.style and event.tag != "tag:yaml.org,2002:str"
            size = 1 + len(event.value) // 32
            node = Node(None if is_null else event.value, line, line if event.style == "|" else 0, size)
            self._anchors[event.anchor] = self._charge(node)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise DocumentError(line, f"*{event.anchor} names no anchor that is complete by here")
            node = self._charge(replace(self._anchors[event.anchor], line=line))
        else:
            return None
        if not self._open:
            return node
        self._open[-1].children.append(node)
        return None

    def _charge(self, node: Node) -> Node:
        self._values += node.size
        if self._values > MAX_VALUES:
            raise DocumentError(node.line, f"more than the limit of {MAX_VALUES:,} values, with aliases expanded")
        if len(self._open) + node.height > MAX_NESTING:
            raise DocumentError(node.line, _TOO_DEEP)
        return node

    def _collection(self, closed: _Open) -> Node:
        children = closed.children
        is_mapping = isinstance(closed.start, yaml.MappingStartEvent)
        return Node(
            self._mapping(children) if is_mapping else [child for child in children if child.value is not None],
            closed.line,
            size=1 + sum(child.size for child in children),
            height=1 + max((child.height for child in children), default=0),
        )

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise DocumentError(key.line, "a key must be plain text (is this a template that was not rendered?)")
            if key.value in entries:
                self.repeats.append((key.value, entries[key.value].line, key.line))
            else:
                entries[key.value] = value if value.line == key.line else replace(value, line=key.line)
        if merged := entries.pop(_MERGE, None):
            for source in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(source.value, dict):
                    raise DocumentError(merged.line, "<< takes a mapping, or a list of mappings")
                entries |= {key: value for key, value in source.value.items() if key not in entries}
        return entries
