"""API writes as data, so that plugins do no I/O. The service carries them out."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

from shim.cache.state import State
from shim.framework.gang import Gang
from shim.model.resources import Resource

Patch = dict[str, Any]
"""A JSON merge patch."""


class PreBindError(Exception):
    """The pod must be forgotten and planned again."""


class Write(NamedTuple):
    """One request for an Update's object. Its body carries its own preconditions."""

    method: Literal["POST", "PATCH", "DELETE"]
    body: Patch
    subresource: str = ""
    then: Callable[[bytes], "Write | None"] | None = None
    """From the answer, the next request."""


class Update(NamedTuple):
    """Read an object, and patch it if it is still as read. After a conflict it starts again from the first read."""

    kind: Resource
    key: str
    decide: Callable[[bytes], "Patch | Write | Update | None"]
    """From the object as it is now: a patch for it, another object to turn to, or nothing to do."""
    first: Write | None = None
    """Tried before any read: a creation, or a write that is decided from the cache."""


class PreBind(Protocol):
    """One pod's writes. Any of its functions may raise PreBindError."""

    brief: bool
    """It takes moments. So the pod is not nominated meanwhile, and a scheduler that stops finishes it first."""

    def updates(self, state: State, now: str) -> list[Update]:
        """`now` is in RFC 3339."""

    def awaited(self, state: State) -> str:
        """What has yet to happen before the pod can be bound, in words. Empty once nothing has."""

    def needs_gone(self, state: State, uid: str) -> bool:
        """Whether that pod, a placeholder that this one replaces, still holds what the writes may need."""

    def checks(self, state: State) -> list[Update]:
        """Reads that tell whether a write that the cache does not show has been undone."""


class Progress(NamedTuple):
    """What the status of a gang's object is worked out from."""

    gang: Gang
    phases: Counter[str]
    """The number of its pods in each phase."""
    evicted: bool
    """Whether this scheduler has evicted a member since the last status."""
    status: Patch
    """As the API server has it."""
    api_version: str
    time: str

    @property
    def is_bound(self) -> bool:
        gang = self.gang
        return bool(gang.minimum) and not gang.shortfall(entry for entry in gang.placed if entry.pod.node)


class StatusPatch(NamedTuple):
    """The status of the object that declares a gang."""

    kind: Resource
    owner: Any
    """The object, as decoded."""
    status: Callable[[Any, Progress], Patch]
    """The fields to set."""
    selector: str = ""
    """Selects the gang's pods, if finished ones are to be counted. The cache has none, so those are listed."""
    subresource: str = "status"
    """Empty for a kind whose status is written with the object."""
