"""The scores that are relative to the other feasible nodes. Each gives None where it has no preference."""

from collections.abc import Callable

from shim.model.pod import Pod
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import CycleState
from shim.scoring import node_affinity, pod_affinity, spread, taints

RELATIVE: dict[str, Callable[[CycleState, Pod, Mask], Numbers | None]] = {
    "taints": taints.scores,
    "node affinity": node_affinity.scores,
    "topology spread": spread.scores,
    "pod affinity": pod_affinity.scores,
}
