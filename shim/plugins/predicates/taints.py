"""Cordons and taints reject nodes. A PreferNoSchedule taint lowers their score."""

from collections.abc import Iterator

import numpy as np

from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask, NodeIndex, Numbers
from shim.model.placement import Placement, Taint
from shim.model.pod import Pod

CORDONED = "node(s) were unschedulable"
TAINTED = "node(s) had untolerated taint(s)"

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_WEIGHT = 3


class Taints(NodePlugin):
    name = "taints"

    def static_filter(self, index: NodeIndex, placement: Placement) -> Iterator[FilterResult]:
        if not placement.tolerates(_CORDON):
            yield FilterResult(index.coded("cordoned", lambda node: node.cordoned or None).codes > 0, CORDONED)
        yield FilterResult(index.untolerated(placement), TAINTED)

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        return _soft_taints(cycle.index, pod.signature.placement) is not None

    def score(self, cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
        counts = _soft_taints(cycle.index, pod.signature.placement)
        if counts is None or not (most := counts.max(initial=0, where=feasible)):
            return None
        relative: Numbers = _WEIGHT * (100 - np.floor(100 * counts / most))
        return relative


def _soft_taints(index: NodeIndex, placement: Placement) -> Numbers | None:
    """How many PreferNoSchedule taints each node has that are not tolerated. None if no node has any."""

    def count(taints: tuple[Taint, ...] | None) -> int:
        return sum(taint.effect == "PreferNoSchedule" and not placement.tolerates(taint) for taint in taints or ())

    def evaluate() -> Numbers | None:
        column = index.taints()
        counts = np.array([count(taints) for taints in column.values], np.float64).take(column.codes)
        return counts if counts.any() else None

    return index.memo(("avoided", placement.tolerations), evaluate)
