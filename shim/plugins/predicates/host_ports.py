"""Rejects the nodes where a host port of the pod is taken."""

from collections.abc import Iterator

import numpy as np

from shim.cache.host_ports import colliding_keys, port_keys
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PodInfo
from shim.framework.coupling import Capacity, CoupledPlugin, Others
from shim.framework.cycle import CycleState, FilterResult
from shim.model.pod import Pod

TAKEN = "node(s) didn't have free ports for the requested pod ports"


class HostPorts(CoupledPlugin):
    name = "host ports"
    node_local = True

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        return bool(pod.signature.ports)

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        nodes, colliding = cycle.state.nodes, colliding_keys(pod.signature.ports)
        users = [nodes.ports[port] for port in colliding if port in nodes.ports]
        users += [counts for many, counts in nodes.port_lists.items() if not many.keys.isdisjoint(colliding)]
        if users:
            column = np.zeros(nodes.size)
            for counts in users:
                counts.add_to(column)
            yield FilterResult(column > 0, TAKEN, resolvable=True)

    def capacity(self, cycle: CycleState, pod: Pod, room: Capacity, others: Others) -> Capacity:
        each_node = np.arange(1, cycle.state.nodes.size + 1)
        room = Capacity(room.by_node.clip(max=1), room.total, {**room.exclusive, pod.signature.ports[0]: each_node})
        return room.without(self.filter(cycle, pod))

    def recheck(self, cycle: CycleState, entry: PodInfo, node: NodeInfo) -> str:
        colliding = colliding_keys(entry.pod.signature.ports)
        clash = any(not colliding.isdisjoint(port_keys(each.pod.signature.ports)) for each in node.entries.values())
        return "a host port has been taken" if clash else ""
