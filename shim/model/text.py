"""Text from outside: files as editors really save them, and names that are safe to show in a terminal."""

import json
import re
import unicodedata

_INVISIBLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_NUMBER = re.compile(r"([0-9]+)")


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark, as text whose lines end in `\\n`."""
    try:
        return _normalize(data.decode(json.detect_encoding(data), errors))
    except UnicodeDecodeError as error:
        line = _normalize(error.object[: error.start].decode(error.encoding)).count("\n") + 1
        byte, name = error.object[error.start], error.encoding.upper().removesuffix("-LE").removesuffix("-BE")
        raise ValueError(f"line {line}: byte 0x{byte:02x} is not {name}; save the file as UTF-8") from None


def printable(text: str) -> str:
    """The text on one line, with control and direction characters spelled out (`\\x1b`, `\\u202e`, `\\n`)."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _INVISIBLE else char for char in text)


def natural_key(text: str) -> str:
    """For sorting `node-2` before `node-10`. Each number is led by its length, and the text itself breaks ties."""
    parts = _NUMBER.split(text)
    for place in range(1, len(parts), 2):
        digits = parts[place].lstrip("0")
        parts[place] = f"0{len(digits):07}{digits}"
    return f"{''.join(parts)}\0{text}"


def natural_path_key(path: str) -> tuple[str, ...]:
    """For sorting queues as a tree: each before those below it."""
    return tuple(map(natural_key, path.split(".")))


def _normalize(text: str) -> str:
    """A byte order mark can start any line, because `cat` keeps the mark of each file that it joins."""
    if "\r" in text:  # far quicker than the search for two characters, which counts in a large dump
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")
