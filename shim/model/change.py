"""One object that came, changed or went: what informers and dumps feed to the Context."""

from msgspec import Struct


class Change(Struct, frozen=True, gc=False):
    kind: str
    key: str
    """`namespace/name`, or the name alone for a cluster-scoped object."""
    uid: str
    value: object | None
    """The decoded object, or None if it is gone."""
