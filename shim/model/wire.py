"""What every API object has in common, as it comes off the wire. Fields that are not declared are skipped unread.

The `Wire` structs also say which fields `shim dump` keeps, and how a dry run checks a manifest. `Annotated[A, B]` is
decoded as A and checked as B too: msgspec ignores B, so a decoder takes whatever an API server sends.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, NamedTuple, TypeVar

from msgspec import Raw, Struct

from shim.model.memos import memo

T = TypeVar("T")
MANDATORY, NOT_NEGATIVE = "mandatory", "not negative"
Mandatory = Annotated[T, MANDATORY]
Count = Annotated[int, NOT_NEGATIVE]


class Decoder(NamedTuple):
    """How one kind of object is read."""

    decode: Callable[[bytes | Raw], Any]
    """Gives a value with a `key` and a `uid`."""
    wire: object
    """The struct that `decode` parses."""
    without: str = "the rules that read them are not judged"
    """What a dry run warns of if it cannot list the kind."""


class Wire(Struct, rename="camel", omit_defaults=True, gc=False):
    """Lists and maps are declared optional throughout, because dumps and manifests spell an empty one `null`."""


class OwnerReference(Struct, rename="camel", frozen=True, gc=False):
    kind: Mandatory[str] = ""
    name: Mandatory[str] = ""
    uid: str = ""
    api_version: str = ""
    controller: bool | None = None


class Named(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        """Of a namespaced object."""
        return f"{self.namespace or 'default'}/{self.name}"


class Metadata(Named):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    generation: Count = 0
    deletion_timestamp: Annotated[str | None, datetime] = None


@memo(maxsize=256)
def seconds(moment: datetime | None) -> float:
    """Times are in whole seconds, so the objects of a burst share a few."""
    return moment.timestamp() if moment else 0.0


def interner(size: int = 2048) -> Callable[[Any], Any]:
    """A function that gives one object for all equal values: they then share memory, and compare as pointers."""
    return memo(size)(lambda value: value)
