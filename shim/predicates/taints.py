"""Cordons and taints."""

from collections.abc import Iterator

from shim.model.placement import Placement, Taint
from shim.model.pod import Pod
from shim.predicates.index import Mask, NodeIndex
from shim.predicates.rule import CycleState, FilterResult

CORDONED = "node(s) were unschedulable"
TAINTED = "node(s) had untolerated taint(s)"

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_BARRING = ("NoSchedule", "NoExecute")


def refusals(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    placement = pod.signature.placement
    if not placement.tolerates(_CORDON):
        yield FilterResult(cycle.index.coded("cordoned", lambda node: node.cordoned or None).codes > 0, CORDONED)
    yield FilterResult(barred(cycle.index, placement), TAINTED)


def barred(index: NodeIndex, placement: Placement) -> Mask:
    def bars(taints: tuple[Taint, ...] | None) -> bool:
        return any(taint.effect in _BARRING and not placement.tolerates(taint) for taint in taints or ())

    return index.memo(("barred", placement.tolerations), lambda: index.taints().where(bars))
