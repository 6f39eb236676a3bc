"""The nodes for a run of identical pods, all at once. They are what `NodeEvaluator.best` would pick one by one.

Asking the judge costs dozens of array operations a pod. Here the nodes are sorted once, into tiers whose members the
pod's soft spread constraints cannot tell apart, and each step compares only the best node of each tier. That is about
ten times quicker for a Deployment's replicas. The tests hold the two ways against each other.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from math import floor, log

import numpy as np

from shim.cache.affinity_index import LabelGroup
from shim.cache.affinity_queries import affinity_queries
from shim.cache.pod_info import LIVE, Query
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.score_cache import UNFIT
from shim.model.affinity import Spread
from shim.model.pod import Pod
from shim.model.selectors import HOSTNAME
from shim.numa.admission import may_be_aligned
from shim.predicates import registry
from shim.predicates.index import Numbers
from shim.predicates.rule import CycleState
from shim.predicates.spread import eligible
from shim.scoring import spread, taints

_MOST_TIERS = 48
"""With more, comparing them in Python costs as much as the arrays do."""

_Tier = tuple[int, ...]
"""For each constraint, the domain's code or, by hostname, the node's count of peers. -1 without the label."""


def batch_nodes(evaluator: NodeEvaluator, state: State, pod: Pod, most: int) -> list[str]:
    """Up to `most` nodes. It stops short, perhaps at none, wherever the pods need the judge."""
    cycle = evaluator.cycle(state)
    if not (state.nodes.count and evaluator.score_cache.foresees and _is_simple(cycle, pod)):
        return []
    names = state.nodes.names
    return [names[row] for row in _Batch(evaluator, cycle, pod).rows(most)]


def _is_simple(cycle: CycleState, pod: Pod) -> bool:
    """Does nothing but room and soft spread change from one replica to the next?"""
    signature, state = pod.signature, cycle.state
    if (
        signature.unsupported
        or signature.ports
        or signature.mounts
        or signature.affinity
        or signature.placement.preferred
    ):
        return False
    if (
        may_be_aligned(signature.numa_request)
        or any(each.hard for each in signature.spread)
        or registry.obstacle(cycle, pod)
    ):
        return False
    existing_terms = state.affinity.terms_matching(
        pod.namespace, pod.labels, state.listers.namespace_labels(pod.namespace)
    )
    return taints.untolerated(cycle, pod) is None and next(existing_terms, None) is None


class _Crowd:
    """One soft constraint: the peers in each domain, and how many nodes with room each domain has."""

    def __init__(self, cycle: CycleState, pod: Pod, constraint: Spread, query: Query, keys: tuple[str, ...]) -> None:
        index, label, peers = cycle.index, cycle.index.label(constraint.topology_key), cycle.count(query)
        self.by_host, self.slack = constraint.topology_key == HOSTNAME, constraint.max_skew - 1
        self.joins = LabelGroup(pod.namespace, pod.labels, LIVE).answers(query)
        self.counted = eligible(index, pod.signature.placement, constraint, keys)[0]
        self.peers: list[float] = [] if self.by_host else label.sums(peers * self.counted).tolist()
        self.marks = np.where(label.codes > 0, peers.astype(np.intp) if self.by_host else label.codes, -1)
        self.open: dict[int, int] = {}

    def weight(self, nodes: int) -> float:
        return log((nodes if self.by_host else len(self.open)) + 2)

    def count_open(self, mark: int, change: int) -> None:
        if not self.by_host and (nodes := self.open.pop(mark, 0) + change):
            self.open[mark] = nodes

    def after_one_more(self, row: int, mark: int) -> int:
        if self.joins and mark >= 0:
            if self.by_host:
                return mark + 1
            self.peers[mark] += self.counted.item(row)
        return mark


class _Batch:
    def __init__(self, evaluator: NodeEvaluator, cycle: CycleState, pod: Pod) -> None:
        self._score_cache, self._cycle, self._pod = evaluator.score_cache, cycle, pod
        constraints = affinity_queries(pod, cycle.state.listers).soft_spread
        self._keys = spread.required_keys(pod, constraints)
        self._crowds = [_Crowd(cycle, pod, constraint, query, self._keys) for constraint, query in constraints]
        self._layers: list[Numbers] = [evaluator.score_cache.of(cycle, pod).totals]
        """Each node's total for the first of these pods that it gets, for the second, and so on."""
        self._tiers: dict[_Tier, list[tuple[float, int, int]]] = {}
        """Each a heap of negated total, row, and the pods that the row has got."""
        self._open = 0

    def rows(self, most: int) -> Iterator[int]:
        if not self._sort(most):
            return
        tiers = self._tiers
        for _ in range(most):
            if not 0 < len(tiers) <= _MOST_TIERS:
                return
            tier = self._best_tier() if len(tiers) > 1 else next(iter(tiers))
            _, row, got = heappop(tiers[tier])
            if not tiers[tier]:
                del tiers[tier]
            yield row
            tier = tuple([crowd.after_one_more(row, mark) for crowd, mark in zip(self._crowds, tier, strict=True)])
            if (total := self._total(row, got + 1)) > UNFIT:
                heappush(tiers.setdefault(tier, []), (-total, row, got + 1))
            else:
                self._count_open(tier, -1)

    def _sort(self, most: int) -> bool:
        totals = self._layers[0]
        rows = np.flatnonzero(totals > UNFIT)
        if not len(rows) or not all(self._cycle.index.labelled(key)[rows].all() for key in self._keys):
            return False
        rows = rows[np.lexsort((-totals[rows], *(crowd.marks[rows] for crowd in self._crowds)))]
        starts = np.zeros(len(rows) - 1, np.bool_)
        for crowd in self._crowds:
            starts |= np.diff(crowd.marks[rows]) != 0
        if np.count_nonzero(starts) >= _MOST_TIERS:
            return False
        for members in np.split(rows, np.flatnonzero(starts) + 1):
            tier = tuple(int(crowd.marks[members[0]]) for crowd in self._crowds)
            best = members[:most]
            self._tiers[tier] = list(zip((-totals[best]).tolist(), best.tolist(), [0] * len(best), strict=True))
            self._count_open(tier, len(members))
        return True

    def _best_tier(self) -> _Tier:
        """`scoring.spread`, for one node of each tier."""
        tiers, crowding = list(self._tiers), [0.0] * len(self._tiers)
        for place, crowd in enumerate(self._crowds):
            weight, slack, peers = crowd.weight(self._open), crowd.slack, crowd.peers
            for number, tier in enumerate(tiers):
                if (mark := tier[place]) >= 0:
                    crowding[number] += (peers[mark] if peers else mark) * weight + slack
        rounded = list(map(round, crowding))
        least, most = min(rounded), max(rounded)
        totals = [
            (spread.WEIGHT * floor(100 * (most + least - each) / most) if most else 0) - heap[0][0]
            for each, heap in zip(rounded, self._tiers.values(), strict=True)
        ]
        return tiers[totals.index(max(totals))]

    def _total(self, row: int, got: int) -> float:
        if got == len(self._layers):
            self._layers.append(self._score_cache.foresee(self._cycle, self._pod, got))
        total: float = self._layers[got].item(row)
        return total

    def _count_open(self, tier: _Tier, change: int) -> None:
        self._open += change
        for crowd, mark in zip(self._crowds, tier, strict=True):
            crowd.count_open(mark, change)
