"""The node selector and required node affinity."""

from collections.abc import Iterator

from shim.model.placement import NODE_NAME_FIELD, Placement
from shim.model.pod import Pod
from shim.predicates.index import Mask, NodeIndex
from shim.predicates.rule import CycleState, FilterResult

MISMATCH = "node(s) didn't match Pod's node affinity/selector"
NOT_NAMED = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
CONFLICT = "pod affinity terms conflict"


def obstacle(_cycle: CycleState, pod: Pod) -> str:
    return CONFLICT if _named_nodes(pod.signature.placement) == set() else ""


def unnamed(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    """Where every term names its nodes, as a DaemonSet's do, kube-scheduler gives the others no further reason."""
    if names := _named_nodes(pod.signature.placement):
        yield FilterResult(~cycle.index.names().among(tuple(names)), NOT_NAMED)


def refusals(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    yield FilterResult(~wanted(cycle.index, pod.signature.placement), MISMATCH)


def wanted(index: NodeIndex, placement: Placement) -> Mask:
    def evaluate() -> Mask:
        selected = index.selected(placement.selector)
        return selected if placement.required is None else selected & index.matching(placement.required)

    return index.memo(("wanted", placement.selector, placement.required), evaluate)


def _named_nodes(placement: Placement) -> set[str] | None:
    if not placement.required:
        return None
    names: set[str] = set()
    for term in placement.required:
        fields = term.fields.requirements
        lists = [set(field.values) for field in fields if (field.key, field.operator) == (NODE_NAME_FIELD, "In")]
        if not lists:
            return None
        names |= set.intersection(*lists)
    return names
