"""JSON in two ways: with lines, for what people write, and cut into unparsed items, for the dump of a large cluster."""

import json
import re
from collections.abc import Iterator

import msgspec

from shim.offline.reading.tree import Builder, Mapping, Sequence, Source, too_deep
from shim.offline.reading.yaml_text import resolve

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\n{}\[\]]|[^\s,:{}\[\]"]+')
_CONTENT = re.compile(r"\S")
_BYTE = re.compile(r" ?\(byte (\d+)\)")


def parse_json(text: str, source: Source, line: int = 1) -> Sequence:
    """The documents of the text, which may follow one another as `jq` prints them. `line` numbers the first line."""
    _check_syntax(text, source, line)
    builder = Builder(source)
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in "{[":
            builder.open(Mapping() if token == "{" else Sequence(), line)
        elif token in "}]":
            builder.close()
        elif token[0] == '"':
            value = _unquote(token, source, line)
            builder.scalar(value, value, line)
        else:
            builder.scalar(resolve(token), token, line)
    return builder.documents


def _check_syntax(text: str, source: Source, first_line: int) -> None:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=len)
    end = 0
    while content := _CONTENT.search(text, end):
        try:
            _, end = decoder.raw_decode(text, content.start())
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at") if _CONTENT.search(text, error.pos) else "it ends too early"
            raise source.error(first_line + error.lineno - 1, f"not valid JSON: {cause}") from None
        except RecursionError:
            raise too_deep(source, first_line + text.count("\n", 0, content.start())) from None


def _unquote(token: str, source: Source, line: int) -> str:
    try:
        return msgspec.json.decode(token, type=str) if "\\" in token else token[1:-1]
    except msgspec.DecodeError:
        raise source.error(line, "not valid JSON: a \\u escape holds half of a surrogate pair") from None


class Envelope(msgspec.Struct, rename="camel"):
    """A List whose items are still slices of the file."""

    items: list[msgspec.Raw]
    kind: str = "List"
    api_version: str = ""


def split_lists(data: bytes, source: Source) -> list[Envelope] | None:
    """The Lists that make up the data, or None if it is anything else."""
    try:
        return list(_envelopes(data, source))
    except msgspec.ValidationError:
        return None
    except RecursionError:
        raise too_deep(source, 1) from None


def _envelopes(data: bytes, source: Source) -> Iterator[Envelope]:
    start, end = 0, len(data)
    while start < len(data):
        try:
            yield msgspec.json.decode(memoryview(data)[start:end], type=Envelope)
            start, end = end, len(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError as error:
            position = _BYTE.search(str(error))
            stop = start + int(position[1]) if position else len(data)
            if "trailing characters" not in str(error):
                cause = (
                    _BYTE.sub("", str(error)).removeprefix("JSON is malformed: ") if position else "it ends too early"
                )
                raise source.error(data.count(b"\n", 0, stop) + 1, f"not valid JSON: {cause}") from None
            end = stop - 1


class LineFinder:
    """The lines of items that are asked for in the file's order, in one pass over it."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0
        self._line = 1

    def line_of(self, item: bytes) -> int:
        found = self._data.find(item, self._position)
        self._line += self._data.count(b"\n", self._position, found)
        self._position = found
        return self._line
