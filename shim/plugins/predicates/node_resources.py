"""Says which resource each node lacks."""

from collections.abc import Iterator

from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.model.pod import Pod
from shim.model.quantity import PODS


class NodeResources(NodePlugin):
    name = "node resources"
    node_local = True

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        """The evaluator never offers a node that lacks room, so only a diagnosis needs the filter."""
        return False

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        nodes = cycle.state.nodes
        for position, (resource, size) in enumerate(pod.signature.requests):
            short, large_enough = nodes.free[resource] < size, nodes.allocatable[resource] >= size
            yield FilterResult(short, lack_of(resource), resolvable=large_enough, joins=position > 0)


def lack_of(resource: str) -> str:
    return "Too many pods" if resource == PODS else f"Insufficient {resource}"
