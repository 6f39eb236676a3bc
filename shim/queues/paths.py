"""Queue names, and the dotted lower-case paths that identify queues."""

import re

ROOT = "root"
RECOVERY_QUEUE = "root.@recovery@"
"""Holds applications that were found running and that no rule places."""

MAX_DEPTH = 32
NAME_RULE = "1 to 64 letters, digits or characters of _:#/@-"
_NAME = re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}")


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def is_qualified(text: str) -> bool:
    """Is this a path from root, as opposed to a name that still needs a parent?"""
    return text == ROOT or text.startswith(ROOT + ".")


def is_path(text: str) -> bool:
    return is_qualified(text) and text.count(".") < MAX_DEPTH and all(map(is_name, text.split(".")))


def lineage_of(path: str) -> tuple[str, ...]:
    """The path and those above it, up to root."""
    names = path.split(".")
    return tuple(".".join(names[:depth]) for depth in range(len(names), 0, -1))
