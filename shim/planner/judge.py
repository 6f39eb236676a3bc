"""One pod against one state: where it fits, and where it fits best. Every plan is built from these two questions."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from shim.cache.entry import ASSUMED, Entry
from shim.cache.nodes import NodeInfo
from shim.cache.state import State
from shim.model.pod import Pod
from shim.planner.standings import UNFIT, Standing, Standings
from shim.predicates import registry, resources, topology, volumes
from shim.predicates.index import Mask, NodeIndex, Numbers
from shim.predicates.rule import NodePolicy, View
from shim.scoring import taints
from shim.scoring.allocation import Strategy
from shim.scoring.registry import RELATIVE
from shim.topology.admission import Admitted, Refused

_SECOND_OPINIONS = 4
"""How many nodes are compared by the replay when the best would split the pod over NUMA nodes."""


class Judge:
    """Holds only memos, so its answers depend on the state alone. For one thread at a time."""

    def __init__(self, policy: NodePolicy, strategy: Strategy) -> None:
        self.standings = Standings(strategy)
        self._policy = policy
        self._index = NodeIndex()
        self._memos: dict[Hashable, Any] = {}

    def view(self, state: State) -> View:
        self._index.follow(state.nodes)
        return View(state, self._index, self._policy, self._memos)

    def best(self, state: State, entry: Entry, within: Mask | None = None, tightly: bool = False) -> Entry | None:
        """The entry as it would be on the best node. `tightly` turns the scores round, to pack a gang."""
        view, pod = self.view(state), entry.pod
        if not state.nodes.count or pod.shape.obstacle or registry.obstacle(view, pod):
            return None
        standing = self.standings.of(view, pod)
        totals = self._totals(view, pod, standing, within)
        if tightly:
            totals = np.where(totals > UNFIT, -totals, UNFIT)
        info, admitted = self._first_admitted(view, pod, standing, totals)
        return _seated(view, entry, info, admitted) if info else None

    def on(self, state: State, entry: Entry, node: str) -> Entry | None:
        """The entry as it would be on that node, if it fits there."""
        view, pod, info = self.view(state), entry.pod, state.nodes.by_name.get(node)
        if info is None or pod.shape.obstacle or not resources.suffice(state.nodes.free, pod.shape.requests, info.row):
            return None
        if registry.obstacle(view, pod) or not registry.suitable(view, pod)[info.row]:
            return None
        if any(refusal.nodes[info.row] for rule in registry.RELATIONAL for refusal in rule(view, pod)):
            return None
        verdict = topology.verdict(view, info, pod.shape.demand)
        return None if isinstance(verdict, Refused) else _seated(view, entry, info, verdict)

    def _totals(self, view: View, pod: Pod, standing: Standing, within: Mask | None) -> Numbers:
        if within is None and _stands_alone(view, pod):
            return standing.totals
        refused = [refusal.nodes for rule in registry.RELATIONAL for refusal in rule(view, pod)]
        feasible = standing.totals > UNFIT
        if within is not None:
            feasible &= within
        for nodes in refused:
            feasible &= ~nodes
        totals = np.where(feasible, standing.totals, UNFIT)
        if feasible.any():
            for score in RELATIVE.values():
                if (scores := score(view, pod, feasible)) is not None:
                    totals += scores
        return totals

    def _first_admitted(
        self, view: View, pod: Pod, standing: Standing, totals: Numbers
    ) -> tuple[NodeInfo | None, Admitted | None]:
        split: list[tuple[float, NodeInfo, Admitted]] = []
        untried = totals
        while len(split) < _SECOND_OPINIONS and untried[row := int(untried.argmax())] > UNFIT:
            info = view.state.nodes.at(row)
            verdict = topology.verdict(view, info, pod.shape.demand)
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


def _stands_alone(view: View, pod: Pod) -> bool:
    """Is there no relational rule and no relative score to apply? Then the best node is one argmax away."""
    shape, state = pod.shape, view.state
    if shape.ports or shape.mounts or shape.affinity or shape.spread or shape.placement.preferred:
        return False
    alone = not (state.peers.stances or state.catalog.siblings_of(pod).requirements)
    return alone and taints.untolerated(view, pod) is None


def _seated(view: View, entry: Entry, info: NodeInfo, admitted: Admitted | None) -> Entry:
    prediction = admitted.allocation.to_annotation() if admitted and admitted.allocation.grants else ""
    return entry.at(info.name, ASSUMED, prediction, volumes.choose(view, entry.pod, info))
