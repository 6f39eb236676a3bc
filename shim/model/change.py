"""One object that came, changed or went: what informers and dumps feed to the Context."""

from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")


class Change(Struct, frozen=True, gc=False):
    kind: str
    """The `key` of its Resource."""
    key: str
    """`namespace/name`, or the name alone for a cluster-scoped object."""
    uid: str
    value: object | None
    """The decoded object, or None if it is gone."""

    def value_as(self, expected: type[T]) -> T | None:
        if self.value is None or isinstance(self.value, expected):
            return self.value
        raise TypeError(f"{self.kind} {self.key} is a {type(self.value).__name__}, not a {expected.__name__}")
