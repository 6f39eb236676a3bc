"""Why a pod fits nowhere, node by node and in the words of kube-scheduler. It runs the same rules as the judge."""

from collections import defaultdict

import numpy as np
from msgspec import Struct

from shim.model.pod import Pod
from shim.numa.admission import Refused, may_be_aligned
from shim.predicates import registry, topology
from shim.predicates.index import Mask
from shim.predicates.rule import CycleState


class Diagnosis(Struct):
    total: int
    feasible: Mask
    resolvable: Mask
    """The nodes where nothing is in the way that other pods' leaving could not clear."""
    obstacle: str = ""
    reasons: dict[str, Mask] = {}
    """Each node is under the reasons of the first rule that refuses it."""
    details: dict[int, str] = {}
    """By row, the numbers behind a topology refusal."""

    @property
    def message(self) -> str:
        if not self.total:
            return "no nodes available to schedule pods"
        counted = sorted(f"{np.count_nonzero(nodes)} {reason}" for reason, nodes in self.reasons.items())
        return f"0/{self.total} nodes are available: {self.obstacle or ', '.join(counted)}."


def diagnose(cycle: CycleState, pod: Pod) -> Diagnosis:
    total, feasible = cycle.state.nodes.count, cycle.index.present.copy()
    if not total:
        return Diagnosis(total, feasible, feasible)
    if obstacle := pod.signature.unsupported or registry.obstacle(cycle, pod):
        nowhere = np.zeros_like(feasible)
        return Diagnosis(total, nowhere, nowhere, obstacle)
    resolvable, reached = feasible.copy(), feasible
    reasons: dict[str, Mask] = defaultdict(lambda: np.zeros_like(feasible))
    for rule in registry.ALL:
        for refusal in rule(cycle, pod):
            reached = reached if refusal.joins else feasible
            if (refused := refusal.nodes & reached).any():
                reasons[refusal.reason] |= refused
            feasible = feasible & ~refusal.nodes
            resolvable &= ~refusal.nodes | refusal.resolvable
    details = {}
    for row in np.flatnonzero(feasible).tolist() if may_be_aligned(pod.signature.numa_request) else ():
        verdict = topology.verdict(cycle, cycle.state.nodes.at(row), pod.signature.numa_request)
        if isinstance(verdict, Refused):
            reasons[verdict.reason][row], feasible[row], details[row] = True, False, verdict.detail
            resolvable[row] &= verdict.reason not in topology.INCURABLE
    return Diagnosis(total, feasible, resolvable, reasons=dict(reasons), details=details)
