"""One pod against one state: where it fits, and where it fits best. Every plan is built from these two questions."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import ASSUMED, PodInfo
from shim.cache.state import State
from shim.framework.score_cache import UNFIT, NodeScores, ScoreCache
from shim.model.pod import Pod
from shim.numa.admission import Admitted, Refused
from shim.predicates import registry, resources, topology, volumes
from shim.predicates.index import Mask, NodeIndex, Numbers
from shim.predicates.rule import CycleState, NodePolicy
from shim.scoring import taints
from shim.scoring.allocation import Strategy
from shim.scoring.registry import RELATIVE

_SECOND_OPINIONS = 4
"""How many nodes are compared by the replay when the best would split the pod over NUMA nodes."""


class NodeEvaluator:
    """Holds only memos, so its answers depend on the state alone. For one thread at a time."""

    def __init__(self, policy: NodePolicy, strategy: Strategy) -> None:
        self.score_cache = ScoreCache(strategy)
        self._policy = policy
        self._index = NodeIndex()
        self._memos: dict[Hashable, Any] = {}

    def cycle(self, state: State) -> CycleState:
        self._index.follow(state.nodes)
        return CycleState(state, self._index, self._policy, self._memos)

    def select(self, state: State, entry: PodInfo, within: Mask | None = None, binpack: bool = False) -> PodInfo | None:
        """The entry as it would be on the best node. `tightly` turns the scores round, to pack a gang."""
        cycle, pod = self.cycle(state), entry.pod
        if not state.nodes.count or pod.signature.unsupported or registry.obstacle(cycle, pod):
            return None
        standing = self.score_cache.of(cycle, pod)
        totals = self._totals(cycle, pod, standing, within)
        if binpack:
            totals = np.where(totals > UNFIT, -totals, UNFIT)
        info, admitted = self._first_admitted(cycle, pod, standing, totals)
        return _seated(cycle, entry, info, admitted) if info else None

    def fits(self, state: State, entry: PodInfo, node: str) -> PodInfo | None:
        """The entry as it would be on that node, if it fits there."""
        cycle, pod, info = self.cycle(state), entry.pod, state.nodes.by_name.get(node)
        if (
            info is None
            or pod.signature.unsupported
            or not resources.suffice(state.nodes.free, pod.signature.requests, info.row)
        ):
            return None
        if registry.obstacle(cycle, pod) or not registry.suitable(cycle, pod)[info.row]:
            return None
        if any(refusal.nodes[info.row] for rule in registry.RELATIONAL for refusal in rule(cycle, pod)):
            return None
        verdict = topology.verdict(cycle, info, pod.signature.numa_request)
        return None if isinstance(verdict, Refused) else _seated(cycle, entry, info, verdict)

    def _totals(self, cycle: CycleState, pod: Pod, standing: NodeScores, within: Mask | None) -> Numbers:
        if within is None and _stands_alone(cycle, pod):
            return standing.totals
        refused = [refusal.nodes for rule in registry.RELATIONAL for refusal in rule(cycle, pod)]
        feasible = standing.totals > UNFIT
        if within is not None:
            feasible &= within
        for nodes in refused:
            feasible &= ~nodes
        totals = np.where(feasible, standing.totals, UNFIT)
        if feasible.any():
            for score in RELATIVE.values():
                if (scores := score(cycle, pod, feasible)) is not None:
                    totals += scores
        return totals

    def _first_admitted(
        self, cycle: CycleState, pod: Pod, standing: NodeScores, totals: Numbers
    ) -> tuple[NodeInfo | None, Admitted | None]:
        split: list[tuple[float, NodeInfo, Admitted]] = []
        untried = totals
        while len(split) < _SECOND_OPINIONS and untried[row := int(untried.argmax())] > UNFIT:
            info = cycle.state.nodes.at(row)
            verdict = topology.verdict(cycle, info, pod.signature.numa_request)
            if isinstance(verdict, Refused):
                standing.turned_away[row] = True
            elif verdict is None or verdict.allocation.nodes.bit_count() <= 1:
                return info, verdict
            else:
                split.append((totals[row] + verdict.score, info, verdict))
            if untried is totals:
                untried = np.where(standing.turned_away, UNFIT, totals)
            untried[row] = UNFIT
        return max(split, key=lambda each: each[0])[1:] if split else (None, None)


def _stands_alone(cycle: CycleState, pod: Pod) -> bool:
    """Is there no relational rule and no relative score to apply? Then the best node is one argmax away."""
    signature, state = pod.signature, cycle.state
    if signature.ports or signature.mounts or signature.affinity or signature.spread or signature.placement.preferred:
        return False
    alone = not (state.affinity.existing_terms or state.listers.siblings_of(pod).requirements)
    return alone and taints.untolerated(cycle, pod) is None


def _seated(cycle: CycleState, entry: PodInfo, info: NodeInfo, admitted: Admitted | None) -> PodInfo:
    prediction = admitted.allocation.to_annotation() if admitted and admitted.allocation.grants else ""
    return entry.at(info.name, ASSUMED, prediction, volumes.choose(cycle, entry.pod, info))
