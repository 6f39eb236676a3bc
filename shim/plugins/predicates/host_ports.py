"""Rejects the nodes where a host port of the pod is taken."""

from collections.abc import Iterator

from shim.cache.nodes import SOME_ADDRESS, NodeInfo, port_keys
from shim.cache.pod_info import PodInfo
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.model.pod import Pod
from shim.model.signature import ANY_ADDRESS, Port

TAKEN = "node(s) didn't have free ports for the requested pod ports"


class HostPorts(NodePlugin):
    name = "host ports"
    node_local = True

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        return bool(pod.signature.ports)

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        nodes = cycle.state.nodes
        for users in {nodes.ports.get(port) for port in _colliding(pod.signature.ports)}:
            if users:
                yield FilterResult(users.column(nodes.size) > 0, TAKEN, resolvable=True)

    def recheck(self, cycle: CycleState, entry: PodInfo, node: NodeInfo) -> str:
        colliding = _colliding(entry.pod.signature.ports)
        clash = any(not colliding.isdisjoint(port_keys(each.pod.signature.ports)) for each in node.entries.values())
        return "a host port has been taken" if clash else ""


def _colliding(ports: tuple[Port, ...]) -> set[Port]:
    """The keys under which the pods that are in the way are counted."""
    return {
        Port(port.number, port.protocol, address)
        for port in ports
        for address in ((SOME_ADDRESS,) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS))
    }
