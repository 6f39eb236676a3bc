"""What the planner decides. The service carries it out on the API server; a dry run plays it on its own Context."""

from enum import Enum, auto
from typing import Any

from msgspec import Struct

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.model.sizing import Amounts

UNSCHEDULABLE = "Unschedulable"
"""The one reason on which autoscalers act, so it is given only where a new node could help."""
QUOTA_EXCEEDED = "QuotaExceeded"
WAITING_FOR_GANG = "WaitingForGang"
REJECTED = "ApplicationRejected"
UNSUPPORTED = "Unsupported"
GATED = "SchedulingGated"


class Bind(Struct, frozen=True):
    entry: PodInfo
    replaces: PodInfo | None = None
    """A placeholder that must be gone first."""
    with_gang: bool = False
    """If one of the gang's binds in this plan cannot begin, none does."""


class Wait(Struct, frozen=True):
    entry: PodInfo
    reason: str
    message: str


class Preempt(Struct, frozen=True):
    """Evict the victims. The room is already held for the nominees."""

    nominees: tuple[PodInfo, ...]
    victims: tuple[PodInfo, ...]


class CreatePlaceholders(Struct, frozen=True):
    declarer: PodInfo
    manifests: tuple[dict[str, Any], ...]


class DeletePlaceholders(Struct, frozen=True):
    placeholders: tuple[PodInfo, ...]
    why: str


class FailGang(Struct, frozen=True):
    """A Hard gang's time is up: fail the members that wait, and evict those that run."""

    members: tuple[PodInfo, ...]
    why: str


class GiveUp(Struct, frozen=True):
    """A Soft gang's time is up: tell this member that it now goes alone."""

    entry: PodInfo
    why: str


Decision = Bind | Wait | Preempt | CreatePlaceholders | DeletePlaceholders | FailGang | GiveUp


class Plan(Struct):
    base: State
    state: State
    """A fork of `base` with the decisions charged. `Context.assume` takes both."""
    decisions: list[Decision] = []


class ClusterEvent(Enum):
    """What, beside room on a node, may end a wait."""

    PEERS = auto()
    STORAGE = auto()
    QUOTA = auto()
    """Room under the limits of its queues."""
    QUEUES = auto()
    """Any change in what queues use."""
    BUDGETS = auto()
    POD_GROUPS = auto()
    ANY_NODE = auto()
    """A gain on any node, even one that the pods cannot use."""


class RequeueHint(Struct, frozen=True):
    """When to try some waiting pods again."""

    signatures: tuple[PodInfo, ...] = ()
    """One pod of each shape. Room for any of them is worth another try."""
    nodes: frozenset[str] = frozenset()
    """Any gain on these, where room is held."""
    events: frozenset[ClusterEvent] = frozenset()
    ceiling: int | None = None
    """The highest priority that they may evict."""
    at: float | None = None
    app: str = ""
    wanted: Amounts = ()
    """What they would charge to that application."""
    may_starve: bool = False
    """They would fit if other pods left, so room may be reserved for them."""


class Outcome(Struct):
    """Of one attempt."""

    decisions: list[Decision] = []
    waits: list[Wait] = []
    hint: RequeueHint | None = None
    """None if there is more to try at once."""
    fits_in_part: bool = False
