"""The node selector and required node affinity reject nodes. Preferred node affinity scores them."""

from collections.abc import Iterator

import numpy as np

from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_index import Mask, NodeIndex, Numbers
from shim.model.placement import Placement
from shim.model.pod import Pod

MISMATCH = "node(s) didn't match Pod's node affinity/selector"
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
