"""The fields that scheduling reads, derived from the decoders' `Wire` structs.

A kind's shape serves to check what people write (`conform.py`), to check a large dump at the speed of msgspec
(`strict_type`), and as the allow-list of `shim dump`.
"""

import enum
from dataclasses import dataclass
from datetime import datetime
from functools import cache, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from shim.model.quantity import Quantity
from shim.model.wire import MANDATORY, NOT_NEGATIVE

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

_SCALARS: dict[object, Scalar] = {
    str: Scalar.TEXT,
    int: Scalar.INTEGER,
    NOT_NEGATIVE: Scalar.COUNT,
    int | str: Scalar.COUNT_OR_PERCENT,
    bool: Scalar.FLAG,
    Quantity: Scalar.QUANTITY,
    datetime: Scalar.TIME,
}


def shape_of(described: Any) -> Shape:
    """Of a type annotation. A shape stands for itself, and `[item]` for a list."""
    origin, args = get_origin(described) or described, get_args(described)
    if isinstance(described, Shape):
        return described
    if isinstance(described, list) or origin in (list, tuple, set, frozenset):
        return ListOf(shape_of((args or described)[0]))
    if origin is dict and args:
        return MapOf(shape_of(args[1]))
    if origin is Literal:
        return OneOf(args)
    if origin is Annotated:
        types = [each for each in args if each != MANDATORY and not isinstance(each, msgspec.Meta)]
        return reduce(_merge, map(shape_of, types))
    if origin in (Union, UnionType) and NoneType in args:
        return shape_of(Union[tuple(each for each in args if each is not NoneType)])  # noqa: UP007
    if isinstance(origin, type) and issubclass(origin, msgspec.Struct):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(described)}
        return record(" ".join(name for name in fields if MANDATORY in get_args(fields[name])), **fields)
    return _SCALARS.get(described, Scalar.ANY)


def record(required: str = "", unread: str = "", /, **fields: object) -> Record:
    return Record({name: shape_of(each) for name, each in fields.items()}, (*required.split(),), (*unread.split(),))


def merged(*described: object) -> Any:
    """The fields of all. Where two disagree about one, the later wins."""
    return reduce(_merge, map(shape_of, described))


def _merge(old: Shape | None, new: Shape) -> Shape:
    if isinstance(old, Record) and isinstance(new, Record):
        fields = old.fields | {name: _merge(old.fields.get(name), each) for name, each in new.fields.items()}
        return Record(fields, tuple(dict.fromkeys(old.required + new.required)), old.unread + new.unread)
    return ListOf(_merge(old.item, new.item)) if isinstance(old, ListOf) and isinstance(new, ListOf) else new


_COUNT = Annotated[int, msgspec.Meta(ge=0)]
_STRICT_SCALARS: dict[Scalar, Any] = {scalar: type_ for type_, scalar in _SCALARS.items()} | {
    Scalar.COUNT: _COUNT,
    Scalar.COUNT_OR_PERCENT: _COUNT | Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,9}%\Z")],
    Scalar.QUANTITY: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,30}(?:[KMGTPE]i|[numkMGTPE])?\Z")],
    Scalar.TIME: Annotated[datetime, msgspec.Meta(tz=True)],
    Scalar.ANY: msgspec.Raw,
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
