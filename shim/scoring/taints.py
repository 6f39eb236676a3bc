"""Avoid nodes with PreferNoSchedule taints that the pod does not tolerate."""

import numpy as np

from shim.model.placement import Taint
from shim.model.pod import Pod
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import CycleState

WEIGHT = 3


def scores(cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
    counts = untolerated(cycle, pod)
    if counts is None or not (most := counts.max(initial=0, where=feasible)):
        return None
    relative: Numbers = WEIGHT * (100 - np.floor(100 * counts / most))
    return relative


def untolerated(cycle: CycleState, pod: Pod) -> Numbers | None:
    placement, index = pod.signature.placement, cycle.index

    def count(taints: tuple[Taint, ...] | None) -> int:
        return sum(taint.effect == "PreferNoSchedule" and not placement.tolerates(taint) for taint in taints or ())

    def evaluate() -> Numbers | None:
        column = index.taints()
        counts = np.array([count(taints) for taints in column.values], np.float64).take(column.codes)
        return counts if counts.any() else None

    return index.memo(("avoided", placement.tolerations), evaluate)
