"""Rejects the nodes that take none of our pods: those outside `--node-selector`, and those that cannot be read."""

from collections.abc import Iterator

from shim.framework.cycle import FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import NodeIndex
from shim.model.placement import Placement
from shim.model.selectors import Selector

OUTSIDE = "node(s) were outside this scheduler's node selector"
UNREADABLE = "node(s) had allocatable resources that cannot be read"
_UNSEEN = "the node pool unless the pod has its selector"


class NodePool(NodePlugin):
    name = "node pool"

    def __init__(self, selector: Selector) -> None:
        self._selector = selector

    def static_filter(self, index: NodeIndex, placement: Placement) -> Iterator[FilterResult]:
        yield FilterResult(index.memo("outside", lambda: ~index.selected(self._selector)), OUTSIDE, unseen=_UNSEEN)
        yield FilterResult(index.coded("unreadable", lambda node: node.fault or None).codes > 0, UNREADABLE)
