"""Preferred node affinity."""

import numpy as np

from shim.model.pod import Pod
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import CycleState

WEIGHT = 2


def scores(cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
    preferred, index = pod.signature.placement.preferred, cycle.index
    if not preferred:
        return None

    def evaluate() -> Numbers:
        total = np.zeros(len(feasible))
        for weight, term in preferred:
            total += weight * index.matching((term,))
        return total

    weights = index.memo(("preferred", preferred), evaluate)
    most = weights.max(initial=0, where=feasible)
    return WEIGHT * np.floor(100 * weights / most) if most else None
