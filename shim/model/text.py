"""Text from outside: files as editors really save them, and names that are safe to show in a terminal."""

import codecs
import re
import unicodedata

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Without a mark, the zero bytes of the first character tell the encoding, as in section 5.2 of YAML 1.2.
_ZERO_BYTES = (
    (re.compile(rb"\0\0\0[^\0]"), "utf-32-be"),
    (re.compile(rb"[^\0]\0\0\0"), "utf-32-le"),
    (re.compile(rb"\0[^\0]"), "utf-16-be"),
    (re.compile(rb"[^\0]\0"), "utf-16-le"),
)
_UNSEEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark, as text whose lines end in `\\n`."""
    encoding = _encoding(data)
    try:
        return _tidy(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = _tidy(data[: error.start].decode(encoding)).count("\n") + 1
        name = encoding.upper().removesuffix("-LE").removesuffix("-BE")
        raise ValueError(f"line {line}: byte 0x{data[error.start]:02x} is not {name}; save the file as UTF-8") from None


def printable(text: str) -> str:
    """The text on one line, with control and direction characters spelled out (`\\x1b`, `\\u202e`, `\\n`)."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNSEEN else char for char in text)


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    return next((encoding for start, encoding in _ZERO_BYTES if start.match(data)), "utf-8")


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
