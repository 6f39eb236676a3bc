"""From the paths that the user gave to their text: files, folders, pipes and `-`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from shim.model.errors import UserError
from shim.model.text import decode_text, printable
from shim.offline.reading import limits
from shim.offline.reading.json_text import looks_like_json

STANDARD_INPUT = "-"

_SUFFIXES = (".yaml", ".yml", ".json")
_HEAD_BYTES = 4096


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_INPUT else printable(path)


def is_folder(path: str) -> bool:
    return path != STANDARD_INPUT and os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name too long)


def files_in(folder: str) -> Iterator[str]:
    """The YAML and JSON files at any depth, in order of name, without hidden ones."""

    def refuse(error: OSError) -> None:
        raise _unreadable(error.filename, error)

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield str(Path(parent, name))


def read_text(path: str) -> str:
    try:
        if path != STANDARD_INPUT:
            with Path(path).open("rb") as file:
                return decode_text(_read_within_limit(file, os.fstat(file.fileno()).st_size))
        if sys.stdin is None or sys.stdin.isatty():
            raise UserError("- reads standard input, but nothing is piped in")
        return decode_text(_read_within_limit(sys.stdin.buffer, 0))
    except OSError as error:
        raise _unreadable(path, error) from None
    except ValueError as error:
        raise UserError(f"{display_name(path)}: {error}") from None


def _read_within_limit(file: BinaryIO, known_size: int) -> bytes:
    """A file that is too large is refused unread. A pipe has no size, so it is read up to the limit."""
    head = file.read(_HEAD_BYTES)
    limit = limits.JSON_BYTES if looks_like_json(decode_text(head, errors="ignore")) else limits.YAML_BYTES
    if 0 < known_size <= limit:
        file.seek(0)
        return file.read()
    chunks, size = [head], known_size or len(head)
    while size <= limit and (chunk := file.read(limits.MIB)):
        chunks.append(chunk)
        size += len(chunk)
    if size > limit:
        raise ValueError(
            f"larger than the limit of {limits.YAML_BYTES // limits.MIB} MiB for YAML "
            f"and {limits.JSON_BYTES // limits.MIB} MiB for JSON; `shim dump` writes a cluster compactly"
        )
    return b"".join(chunks)


def _unreadable(path: str, error: OSError) -> UserError:
    if "://" in path:
        return UserError(f"{display_name(path)}: URLs are not fetched; download it, or pipe it to -")
    return UserError(f"{display_name(path)}: {error.strerror or error}")
