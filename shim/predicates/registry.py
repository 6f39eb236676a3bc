"""The rules that judge all nodes at once, in kube-scheduler's order. Topology comes last, node by node."""

from shim.model.pod import Pod
from shim.predicates import node_affinity, pod_affinity, pool, ports, resources, spread, taints, volumes
from shim.predicates.index import Mask
from shim.predicates.rule import CycleState, Rule

STATIC: tuple[Rule, ...] = (pool.refusals, node_affinity.unnamed, taints.refusals, node_affinity.refusals)
"""These read only a pod's Placement and what the node index holds."""

RELATIONAL: tuple[Rule, ...] = (ports.refusals, volumes.refusals, spread.refusals, pod_affinity.refusals)
"""These read other pods or storage, and give nothing for most pods."""

ALL: tuple[Rule, ...] = (*STATIC, ports.refusals, resources.refusals, *RELATIONAL[1:])


def obstacle(cycle: CycleState, pod: Pod) -> str:
    """A refusal of the pod as a whole, which comes before any node is tried."""
    return node_affinity.obstacle(cycle, pod) or volumes.obstacle(cycle, pod)


def suitable(cycle: CycleState, pod: Pod) -> Mask:
    """The nodes that pass the static rules."""

    def evaluate() -> Mask:
        mask = cycle.index.present.copy()
        for rule in STATIC:
            for refusal in rule(cycle, pod):
                mask &= ~refusal.nodes
        return mask

    return cycle.index.memo(pod.signature.placement, evaluate)
