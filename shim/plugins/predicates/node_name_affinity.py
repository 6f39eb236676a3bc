"""Required node affinity by `metadata.name`, as a DaemonSet's pods have. kube-scheduler words its rejection apart."""

from collections.abc import Iterator

from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_index import NodeIndex
from shim.model.placement import NODE_NAME_FIELD, Placement
from shim.model.pod import Pod

NOT_NAMED = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
CONFLICT = "pod affinity terms conflict"


class NodeNameAffinity(NodePlugin):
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
