"""A small language for the fields that scheduling reads.

One description of each kind (`kinds.py`) serves three ends: checking what people write (`conform.py`), checking a
large dump at the speed of msgspec (`strict_type`), and the allow-list of `shim dump`.
"""

import enum
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Annotated, Any

import msgspec

Json = dict[str, Any]


class Scalar(enum.Enum):
    """Each value is the name that messages use."""

    TEXT = "text"
    INTEGER = "a whole number"
    COUNT = "a whole number, 0 or more"
    COUNT_OR_PERCENT = "a whole number or a percentage"
    FLAG = "true or false"
    QUANTITY = "a quantity (examples: 2, 500m, 64Mi, 1G)"
    TIME = "a time such as 2026-01-31T12:00:00Z"
    ANY = "anything"


@dataclass(frozen=True)
class OneOf:
    words: tuple[str, ...]


@dataclass(frozen=True)
class ListOf:
    item: "Shape"


@dataclass(frozen=True)
class MapOf:
    value: "Shape"


@dataclass(frozen=True, eq=False)
class Record:
    fields: dict[str, "Shape"]
    required: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    """Real fields that scheduling does not read, and that would otherwise pass for misspelt or misplaced ones."""


Shape = Scalar | OneOf | ListOf | MapOf | Record

TEXT, INTEGER, COUNT, COUNT_OR_PERCENT, FLAG, QUANTITY, TIME, ANY = Scalar
TEXTS = ListOf(TEXT)
LABELS = MapOf(TEXT)
RESOURCES = MapOf(QUANTITY)
LARGEST_INTEGER = 2**63 - 1


def record(required: str = "", unread: str = "", /, **fields: Shape) -> Record:
    return Record(fields, tuple(required.split()), tuple(unread.split()))


def one_of(words: str) -> OneOf:
    return OneOf(tuple(words.split()))


_STRICT_SCALARS: dict[Scalar, Any] = {
    TEXT: str,
    INTEGER: int,
    COUNT: Annotated[int, msgspec.Meta(ge=0)],
    COUNT_OR_PERCENT: Annotated[int, msgspec.Meta(ge=0)] | Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,9}%\Z")],
    FLAG: bool,
    QUANTITY: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,30}(?:[KMGTPE]i|[numkMGTPE])?\Z")],
    TIME: Annotated[datetime, msgspec.Meta(tz=True)],
    ANY: msgspec.Raw,
}


@cache
def strict_type(shape: Shape) -> Any:
    """A msgspec type that accepts only what `conform` would leave as it is, which is what API servers write."""
    match shape:
        case Scalar():
            return _STRICT_SCALARS[shape]
        case OneOf():
            return str
        case ListOf():
            return list[strict_type(shape.item)]  # type: ignore[misc]
        case MapOf():
            return dict[str, strict_type(shape.value)]  # type: ignore[misc]
        case Record():
            fields: list[Any] = [
                (name, strict_type(field)) if name in shape.required else (name, strict_type(field), None)
                for name, field in shape.fields.items()
            ]
            return msgspec.defstruct("Strict", fields, kw_only=True, gc=False)
