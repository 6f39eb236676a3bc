"""Text from outside: files as editors really save them, and names that are safe to show in a terminal."""

import json
import unicodedata

_INVISIBLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark, as text whose lines end in `\\n`."""
    try:
        return _normalize(data.decode(json.detect_encoding(data)))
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
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
