"""`--scoring spread`: kube-scheduler's least allocated and balanced allocation, or YuniKorn's node sort policy."""

from collections.abc import Hashable

from shim.cache.columns import Rows
from shim.framework.cycle import CycleState, Scores
from shim.framework.interface import NodePlugin
from shim.framework.resource_scores import balanced_allocation, least_allocated
from shim.model.pod import Pod
from shim.model.signature import PodSignature


class Spreading(NodePlugin):
    name = "spreading"

    def score_epoch(self, cycle: CycleState) -> Hashable:
        config = cycle.state.quotas.config
        return config.binpacking, tuple(config.resource_weights.items())

    def additive(self, cycle: CycleState, pod: Pod) -> bool:
        return True

    def node_scores(self, cycle: CycleState, signature: PodSignature, rows: Rows) -> dict[str, Scores]:
        config = cycle.state.quotas.config
        left = least_allocated(cycle, signature, rows, config.resource_weights)
        if config.binpacking or cycle.binpack:
            return {"most allocated": 100 - left}
        return {"least allocated": left, "balanced allocation": balanced_allocation(cycle, signature, rows)}
