"""What the planner decides. The service carries it out on the API server, and the simulator in memory."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.interface import NodePlugin
from shim.model.signature import PodSignature
from shim.model.sizing import Amounts
from shim.model.wire import interner
from shim.planner.eviction_record import EvictionRecord
from shim.planner.quota import Excess

UNSCHEDULABLE = "Unschedulable"
"""The one reason on which autoscalers act, so it is given only where a new node could help."""
QUOTA_EXCEEDED = "QuotaExceeded"
WAITING_FOR_GANG = "WaitingForGang"
REJECTED = "ApplicationRejected"
UNSUPPORTED = "Unsupported"
SUSPENDED = "Suspended"
GATED = "SchedulingGated"

_shared = interner(64)
"""Even an empty set is larger than the rest of a hint."""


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
    excess: Excess | None = None
    """The limit that is in the way, if one is."""


class Eviction(Struct, frozen=True):
    victim: PodInfo
    record: EvictionRecord
    breaks_budget: bool = False
    """If the eviction API refuses, the pod is deleted."""
    grace_seconds: int | None = None
    """In place of the pod's own."""


class Preempt(Struct, frozen=True):
    """Evict the victims. The room is already held for the nominees."""

    nominees: tuple[PodInfo, ...]
    evictions: tuple[Eviction, ...]

    @property
    def victims(self) -> tuple[PodInfo, ...]:
        return tuple(each.victim for each in self.evictions)


class CreatePlaceholders(Struct, frozen=True):
    declarer: PodInfo
    manifests: tuple[dict[str, Any], ...]


class DeletePlaceholders(Struct, frozen=True):
    placeholders: tuple[PodInfo, ...]
    why: str


class FailGang(Struct, frozen=True):
    """A gang's time is up. Of these members, fail those that wait, and evict those that run."""

    members: tuple[PodInfo, ...]
    why: str


class GangWarning(Struct, frozen=True):
    """An event on this member, about its gang."""

    entry: PodInfo
    why: str


Decision = Bind | Wait | Preempt | CreatePlaceholders | DeletePlaceholders | FailGang | GangWarning


class Plan(Struct):
    base: State
    state: State
    """A fork of `base` with the decisions charged. `Context.assume` takes both."""
    decisions: list[Decision] = []


class ClusterEvent(Enum):
    """What may end a wait, beside room on a node and the changes that plugins declare."""

    QUOTA = auto()
    """There is room under the pods' limits."""
    HELD_QUOTA = auto()
    """A nominee's limits have room for it now, or will not have even when its victims are gone."""
    GUARANTEE = auto()
    """Some of what the pods cost lies within a guarantee."""
    OWN_USAGE = auto()
    """Any change to what is used under the pods' limits or guarantees."""
    QUEUE_USAGE = auto()
    BUDGETS = auto()
    GANG_OBJECTS = auto()
    FOREIGN_PODS = auto()
    """A change among the pods that wait for kube-scheduler."""
    SUITABLE_NODE = auto()
    """A gain on a node that could hold one of the pods if it were empty."""
    ANY_NODE = auto()
    """A gain on any node, even one that the pods cannot use."""


class RequeueHint(Struct, frozen=True):
    """When to try an unschedulable group again. The empty hint waits for a change to the group or to the queues."""

    signatures: tuple[PodSignature, ...] = ()
    """Of the pods, `confined` to their queue's nodes. Room for any of them is worth another try."""
    replicas: int = 1
    """With one signature, how many pods the cluster must have room for."""
    nodes: frozenset[str] = frozenset()
    """Any gain on these, where room is held for the group."""
    events: frozenset[ClusterEvent | NodePlugin] = frozenset()
    """Any of these. A plugin stands for a change to its generation."""
    filters: frozenset[NodePlugin] = frozenset()
    """A change to the generation of one of these, while some node has room."""
    ceiling: int | None = None
    """The highest priority that the pods may evict."""
    at: float | None = None
    app: str = ""
    wanted: Amounts = ()
    """What the pods would charge to that application."""
    costs: tuple[Amounts, ...] = ()
    """The same with its keys by node label, for each way to assign the pods their flavors."""
    over_limit: tuple[Amounts, ...] = ()
    """Room under the limits for any one of these is worth another try."""
    may_starve: bool = False
    """They would fit if other pods left, so room may be reserved for them."""
    owed: bool = False
    """They lie within their queue's guarantee, so no borrower may take room that they could use."""
    nominated: bool = False
    """They wait for their victims, so of room elsewhere only what is free counts."""
    behind: str = ""
    """The UID of a reservation with a start time. When that ends, it may be their turn to make one."""
    by_room: bool = False
    """They are of one signature, and would fit on any suitable node that had room."""

    def may_evict(self, priority: float) -> bool:
        return self.ceiling is not None and priority <= self.ceiling

    def __or__(self, other: "RequeueHint") -> "RequeueHint":
        """Whenever either would."""
        return RequeueHint(
            self.signatures + other.signatures,
            1 if self.signatures and other.signatures else max(self.replicas, other.replicas),
            _shared(self.nodes | other.nodes),
            _shared(self.events | other.events),
            _shared(self.filters | other.filters),
            max((each.ceiling for each in (self, other) if each.ceiling is not None), default=None),
            min((each.at for each in (self, other) if each.at is not None), default=None),
            self.app or other.app,
            self.wanted or other.wanted,
            self.costs or other.costs,
            self.over_limit or other.over_limit,
            self.may_starve or other.may_starve,
            self.owed or other.owed,
            self.nominated or other.nominated,
            self.behind or other.behind,
            (self.by_room or other.by_room) and not (self.app and other.app),
        )

    @classmethod
    def on(cls, *events: ClusterEvent | NodePlugin) -> "RequeueHint":
        return cls(events=frozenset(events))


NO_HINT = RequeueHint()


class Outcome(Struct):
    """Of one attempt."""

    decisions: list[Decision] = []
    waits: list[Wait] = []
    hint: RequeueHint | None = None
    """None if there is more to try at once."""
    fits_in_part: bool = False
    searching: bool = False
    """The search for a placement goes on at its next turn."""


class PlanningError(Exception):
    """A fault of the planner's own, with the pods that it was working on."""

    def __init__(self, uids: Iterable[str]) -> None:
        self.uids = list(uids)
        super().__init__(f"while planning {self.uids[:5]}")
