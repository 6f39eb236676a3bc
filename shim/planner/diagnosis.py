"""Why a pod fits nowhere, node by node and in the words of kube-scheduler. It runs the same rules as the judge."""

from collections import defaultdict

import numpy as np
from msgspec import Struct

from shim.model.pod import Pod
from shim.predicates import registry, topology
from shim.predicates.index import Mask
from shim.predicates.rule import View
from shim.topology.admission import Refused, may_be_aligned


class Diagnosis(Struct):
    total: int
    feasible: Mask
    curable: Mask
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


def diagnose(view: View, pod: Pod) -> Diagnosis:
    total, feasible = view.state.nodes.count, view.index.present.copy()
    if not total:
        return Diagnosis(total, feasible, feasible)
    if obstacle := pod.shape.obstacle or registry.obstacle(view, pod):
        nowhere = np.zeros_like(feasible)
        return Diagnosis(total, nowhere, nowhere, obstacle)
    curable, reached = feasible.copy(), feasible
    reasons: dict[str, Mask] = defaultdict(lambda: np.zeros_like(feasible))
    for rule in registry.ALL:
        for refusal in rule(view, pod):
            reached = reached if refusal.joins else feasible
            if (refused := refusal.nodes & reached).any():
                reasons[refusal.reason] |= refused
            feasible = feasible & ~refusal.nodes
            curable &= ~refusal.nodes | refusal.curable
    details = {}
    for row in np.flatnonzero(feasible).tolist() if may_be_aligned(pod.shape.demand) else ():
        verdict = topology.verdict(view, view.state.nodes.at(row), pod.shape.demand)
        if isinstance(verdict, Refused):
            reasons[verdict.reason][row], feasible[row], details[row] = True, False, verdict.detail
            curable[row] &= verdict.reason not in topology.INCURABLE
    return Diagnosis(total, feasible, curable, reasons=dict(reasons), details=details)
