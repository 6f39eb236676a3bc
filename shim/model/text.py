"""Text from outside: files as editors really save them, and names that are safe to show in a terminal."""

import json
import unicodedata

_INVISIBLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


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


def _normalize(text: str) -> str:
    """A byte order mark can start any line, because `cat` keeps the mark of each file that it joins."""
    if "\r" in text:  # far quicker than the search for two characters, which counts in a large dump
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")
