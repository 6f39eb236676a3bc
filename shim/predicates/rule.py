"""What a rule is given, and what it gives back."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from shim.cache.pod_info import Query
from shim.cache.state import State
from shim.model.pod import Pod
from shim.model.selectors import EVERYTHING, Selector
from shim.predicates.index import Mask, NodeIndex, Numbers

Rows = int | slice | NDArray[np.intp]
ALL_ROWS = slice(None)


class NodePolicy(Struct, frozen=True):
    candidates: Selector = EVERYTHING
    """The nodes that this scheduler may use."""
    require_topology: Selector | None = None
    """The nodes on which aligned pods wait for a trusted report."""


class CycleState(Struct, gc=False):
    """A state, with the arrays and memos that one planner keeps about it."""

    state: State
    index: NodeIndex
    policy: NodePolicy
    memos: dict[Hashable, Any]
    """For a rule's own memo, under its own key. It outlives the state, so the rule must check its stamps."""

    def count(self, query: Query) -> Numbers:
        size = self.state.nodes.size
        return self.state.affinity.count(query, size).column(size)


class FilterResult(Struct, frozen=True, gc=False):
    nodes: Mask
    reason: str
    resolvable: Mask | bool = False
    """Where evicting pods from that same node might help."""
    joins: bool = False
    """Reported beside the refusal before it. Otherwise a node that is already refused is not reported again."""


Rule = Callable[[CycleState, Pod], Iterable[FilterResult]]
