"""What a plugin is given while one pod is scheduled, and what it gives back."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from cachetools import LRUCache
from msgspec import Struct

from shim.cache.affinity_queries import AffinityQueries
from shim.cache.pod_info import Query
from shim.cache.state import State
from shim.cache.untracked_counts import UntrackedCounts
from shim.framework.node_attributes import Mask, NodeIndex, Numbers

T = TypeVar("T")
Scores = Any
"""Whole numbers: an array for several rows, a scalar for one."""


class CycleState(Struct, gc=False):
    state: State
    index: NodeIndex
    memos: dict[Hashable, Any]
    """For a plugin's own memo, under its own key. It outlives the state, so the plugin must check generations."""
    binpack: bool = False
    """A gang did not fit when spread out, and is now tried on the fullest nodes."""
    check_time: Callable[[], None] = lambda: None
    """For a plugin to call during long work. It lets other pods be planned, or raises so that they can be."""
    shared: bool = False
    """The signature is that of several replicas, of which all but one are taken to be on the node already."""

    def memo(self, make: Callable[[], T]) -> T:
        """The plugin's memo of that class, made at first use."""
        return cast(T, self.memos.get(make) or self.memos.setdefault(make, make()))

    def count(self, query: Query, among: AffinityQueries) -> Numbers:
        """The matching pods on each node, for one of a pod's queries."""
        index, size = self.state.affinity, self.state.nodes.size
        if not among.untracked:
            return index.count(query, size)
        kept: LRUCache[tuple[Query, ...], UntrackedCounts] = self.memos.setdefault(UntrackedCounts, LRUCache(8))
        if (counts := kept.get(among.untracked)) is None:
            counts = kept[among.untracked] = UntrackedCounts(among.untracked, index, size)
        return counts.of(query, index, size).column(size)


class FilterResult(Struct, frozen=True, gc=False):
    """The nodes that are rejected for one reason."""

    nodes: Mask
    reason: str
    """It follows a count: "0/5 nodes are available: 3 <reason>"."""
    resolvable: Mask | bool = False
    """Where evicting pods from that same node might help."""
    joins: bool = False
    """Reported beside the result before it. Otherwise a node that is already rejected is not reported again."""
    unseen: str = ""
    """For a rule that kube-scheduler lacks, what it is that autoscalers do not know of."""
    blocked: Mask | None = None
    """Where evicting the plugin's `blockers`, which run on other nodes, might help."""


class Rejected(Struct, frozen=True, gc=False):
    reason: str
    detail: str = ""
    """The numbers behind the reason."""
    resolvable: bool = False
    node_local: bool = False
    """It holds for every pod of that signature until the node changes, so the node need not be asked again."""
    unseen: str = ""
    """As in `FilterResult`."""


class Miss(Struct, frozen=True, gc=False):
    """The numbers behind a filter's refusal of one node."""

    detail: str
    distance: float
    """0 if the node very nearly suits, 1 if it wholly lacks one thing, and infinite if it is of the wrong kind."""


class Confirmed(Struct, frozen=True, gc=False):
    choices: tuple[Hashable, ...] = ()
    second_best: float | None = None
    """Set where another node may suit the pod better. A few more are then tried, and this is added to the score."""
