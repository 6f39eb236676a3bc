"""Rejects the nodes where a host port of the pod is taken."""

from collections.abc import Iterator

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PodInfo
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.model.pod import Pod

TAKEN = "node(s) didn't have free ports for the requested pod ports"


class HostPorts(NodePlugin):
    name = "host ports"
    node_local = True

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        return bool(pod.signature.ports)

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        nodes = cycle.state.nodes
        for wanted in pod.signature.ports:
            for port, users in nodes.ports.get((wanted.number, wanted.protocol), {}).items():
                if wanted.collides(port):
                    yield FilterResult(users.column(nodes.size) > 0, TAKEN, resolvable=True)

    def recheck(self, cycle: CycleState, entry: PodInfo, node: NodeInfo) -> str:
        taken = (port for each in node.entries.values() for port in each.pod.signature.ports)
        clash = any(ours.collides(port) for port in taken for ours in entry.pod.signature.ports)
        return "a host port has been taken" if clash else ""
