"""Rejects the nodes whose kubelet does not declare a feature that the pod needs: it ignores it, or fails the pod."""

from collections.abc import Iterator

from shim.framework.cycle import FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask, NodeIndex
from shim.model.placement import Placement


class DeclaredFeatures(NodePlugin):
    name = "declared features"

    def static_filter(self, index: NodeIndex, placement: Placement) -> Iterator[FilterResult]:
        for feature in placement.features:
            yield FilterResult(_lacking(index, feature), f"node(s) didn't declare the feature {feature}")


def _lacking(index: NodeIndex, feature: str) -> Mask:
    return ~index.coded(("feature", feature), lambda node: feature in node.features).among((True,))
