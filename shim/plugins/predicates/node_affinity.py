"""The node selector and required node affinity reject nodes. Preferred node affinity scores them."""

from collections.abc import Iterator

import numpy as np

from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask, NodeIndex, Numbers
from shim.model.placement import NODE_NAME_FIELD, Placement
from shim.model.pod import Pod

MISMATCH = "node(s) didn't match Pod's node affinity/selector"
NOT_NAMED = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
CONFLICT = "pod affinity terms conflict"
_WEIGHT = 2


class NodeAffinity(NodePlugin):
    name = "node affinity"

    def static_filter(self, index: NodeIndex, placement: Placement) -> Iterator[FilterResult]:
        yield FilterResult(~index.wanted(placement), MISMATCH)

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        return bool(pod.signature.placement.preferred)

    def score(self, cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
        preferred, index = pod.signature.placement.preferred, cycle.index

        each = (index.matching((term,)).astype(np.float64) * weight for weight, term in preferred)
        weights: Numbers = index.memo(("preferred", preferred), lambda: sum(each, np.zeros(len(feasible))))
        most = weights.max(initial=0, where=feasible)
        return _WEIGHT * np.floor(100 * weights / most) if most else None


class NodeNameAffinity(NodePlugin):
    """Required affinity by `metadata.name`, as a DaemonSet's pods have. kube-scheduler words its rejection apart."""

    name = "node name affinity"
    node_local = True

    def static_filter(self, index: NodeIndex, placement: Placement) -> Iterator[FilterResult]:
        if names := _named_nodes(placement):
            yield FilterResult(~index.names().among(tuple(names)), NOT_NAMED)

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        return _named_nodes(pod.signature.placement) == set()

    def pre_filter(self, cycle: CycleState, pod: Pod) -> str:
        return CONFLICT


def _named_nodes(placement: Placement) -> set[str] | None:
    names: set[str] = set()
    for term in placement.required or ():
        fields = term.fields.requirements
        lists = [set(field.values) for field in fields if (field.key, field.operator) == (NODE_NAME_FIELD, "In")]
        if not lists:
            return None
        names |= set.intersection(*lists)
    return names if placement.required else None
