"""What a filter may tell the searches, for a placement and for victims, about how one pod bears on another."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PodInfo
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask, Numbers
from shim.model.pod import Pod
from shim.model.selectors import Selector

Others = Sequence[tuple[Pod, int]]
"""The gang's members of other shapes that may yet be placed: one of each, and how many."""


class Coupling(NamedTuple):
    columns: Iterable[NDArray[Any]] = ()
    """Nodes that agree in these, and in the filter's results, are interchangeable for the pod. May be lazy."""
    repelled_by: Sequence[Selector] = ()
    """The pods whose arrival can only turn it away."""
    ordered_with: Sequence[Selector] = ()
    """The pods whose arrival can also let it in, so that it matters which is placed first."""


class Capacity(NamedTuple):
    """Upper bounds on how many more pods of one shape can be placed."""

    by_node: Numbers
    total: float = float("inf")
    exclusive: Mapping[Hashable, NDArray[np.intp]] = {}
    """Of all members that list a key, each domain holds one. The value numbers the rows' domains; 0 is none."""

    def without(self, rejections: Iterable[FilterResult]) -> "Capacity":
        by_node = self.by_node
        for result in rejections:
            by_node = by_node * ~result.nodes
        return self._replace(by_node=by_node)


class CoupledPlugin(NodePlugin):
    """Of any other filter, the search assumes that it tells all nodes apart, and that no member clears a rejection."""

    def coupling(self, cycle: CycleState, pod: Pod) -> Coupling:
        return Coupling()

    def capacity(self, cycle: CycleState, pod: Pod, room: Capacity, others: Others) -> Capacity:
        """Narrows how many such members could be placed, whatever the others do."""
        raise NotImplementedError

    def blockers(self, cycle: CycleState, pod: Pod, node: NodeInfo) -> Iterable[tuple[PodInfo, Mask]]:
        """The pods on other nodes that must all leave before it fits there, each with the nodes that it blocks."""
        return ()
