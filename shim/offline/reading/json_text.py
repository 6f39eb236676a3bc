"""JSON in two ways: through the YAML reader, which records lines, or cut into unparsed items, for a large dump."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from shim.model.yaml_tree import Document, DocumentError, read_yaml, too_deep
from shim.offline.reading.yaml_text import KUBECTL

_START = re.compile(r'\s*[{\[]\s*["{]')
_CONTENT = re.compile(r"\S")
_STRING = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?')


class Envelope(msgspec.Struct, rename="camel"):
    """A List whose items are still slices of the file."""

    items: list[msgspec.Raw]
    kind: str = "List"
    api_version: str = ""


def looks_like_json(text: str) -> bool:
    return bool(_START.match(text))


def read_json(text: str, first_line: int = 1) -> Iterator[Document]:
    for document, line in _cut_documents(text, first_line):
        yield from read_yaml(_STRING.sub(_as_yaml, document), KUBECTL, line)


def split_lists(text: str) -> list[Envelope] | None:
    """The Lists that make up the text, or None if it is other JSON."""
    with suppress(msgspec.DecodeError, RecursionError):
        return [msgspec.json.decode(text, type=Envelope)]
    # msgspec reads one document only, and its errors carry no position.
    with suppress(msgspec.DecodeError, RecursionError):
        return [msgspec.json.decode(document, type=Envelope) for document, _ in _cut_documents(text, 1)]
    return None


def _cut_documents(text: str, first_line: int) -> Iterator[tuple[str, int]]:
    """Checks the syntax, and gives each document with its line. They may follow one another, as `jq` prints them."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=len)
    start, end, line = 0, 0, first_line
    while content := _CONTENT.search(text, end):
        line += text.count("\n", start, content.start())
        start = content.start()
        try:
            _, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at") if _CONTENT.search(text, error.pos) else "it ends too early"
            raise DocumentError(first_line + error.lineno - 1, f"not valid JSON: {cause}") from None
        except RecursionError:
            raise too_deep(line) from None
        yield text[start:end], line


def _as_yaml(match: re.Match[str]) -> str:
    """JSON is YAML, but for surrogate pairs, some control characters, and keys that are long or end their line."""
    string, colon = match.groups()
    if "\\" in string or not string.isprintable():
        string = '"' + json.loads(string).encode("unicode_escape").decode().replace('"', r"\"") + '"'
    return f"? {string}{colon}" if colon else string


class LineFinder:
    """The lines of items that are asked for in the file's order, in one pass over it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._line = 1

    def line_of(self, item: str) -> int:
        found = self._text.find(item, self._position)
        self._line += self._text.count("\n", self._position, found)
        self._position = found
        return self._line
