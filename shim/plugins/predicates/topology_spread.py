"""Topology spread. DoNotSchedule filters; ScheduleAnyway, and the default spreading of replicas, score."""

from collections.abc import Hashable, Iterator, Sequence
from math import floor, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shim.cache.affinity_index import LabelGroup
from shim.cache.affinity_queries import affinity_queries
from shim.cache.pod_info import LIVE, PodInfo, Query
from shim.cache.state import State
from shim.framework.batch_rule import BatchRule, Tier
from shim.framework.coupling import Capacity, CoupledPlugin, Coupling, Others
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.node_attributes import Mask, NodeIndex, Numbers
from shim.model.affinity import Spread
from shim.model.placement import Placement
from shim.model.pod import Pod
from shim.model.selectors import HOSTNAME

SKEWED = "node(s) didn't match pod topology spread constraints"
UNLABELLED = f"{SKEWED} (missing required label)"
_WEIGHT = 2


class TopologySpread(CoupledPlugin):
    name = "topology spread"

    def signature(self, state: State, pod: Pod) -> Hashable:
        return None

    def generation(self, state: State) -> Hashable:
        return state.affinity_generation

    def reads(self, cycle: CycleState, other: PodInfo) -> bool:
        return cycle.state.affinity.is_read(other)

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        return bool(pod.signature.spread or cycle.state.listers.siblings_of(pod).requirements)

    def batch(self, cycle: CycleState, pod: Pod) -> list[BatchRule] | None:
        if (queries := affinity_queries(pod, cycle.state.listers)).untracked:  # too large for one turn
            return None
        return [*_skews(cycle, pod), *([_SoftSpread(cycle, pod)] if queries.soft_spread else [])]

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        for skew in _skews(cycle, pod) if pod.signature.spread else ():
            yield FilterResult(skew.unlabelled, UNLABELLED)
            yield FilterResult(skew.too_full(), SKEWED, resolvable=skew.peers > 0)

    def score(self, cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
        queries = affinity_queries(pod, cycle.state.listers)
        index, constraints = cycle.index, queries.soft_spread
        keys, scored = _required_keys(pod, constraints), feasible
        for key in keys:
            scored = scored & index.labelled(key)
        if not (constraints and scored.any()):
            return None
        crowding = np.zeros(len(feasible))
        for constraint, query in constraints:
            key, peers, domains = constraint.topology_key, cycle.count(query, queries), scored
            if key != HOSTNAME:  # under which each node is a domain of its own, even if two have the same label
                peers = index.domain_totals(key, peers * _eligible(index, pod.signature.placement, constraint, keys)[0])
                domains = np.bincount(index.label(key).codes, scored) > 0  # the nodes without the label count as one
            crowding += index.labelled(key) * (peers * log(np.count_nonzero(domains) + 2) + (constraint.max_skew - 1))
        crowding = np.rint(crowding)
        among = crowding[scored]
        least, most = among.min(), among.max()
        relative: Numbers = np.floor(100 * (most + least - crowding) / most) if most else np.full(len(feasible), 100.0)
        return _WEIGHT * relative * scored

    def coupling(self, cycle: CycleState, pod: Pod) -> Coupling:
        constraints = affinity_queries(pod, cycle.state.listers).hard_spread
        return Coupling(_columns(cycle, pod), ordered_with=[constraint.selector for constraint, _ in constraints])

    def capacity(self, cycle: CycleState, pod: Pod, room: Capacity, others: Others) -> Capacity:
        """No domain gets further ahead than the skew of the most that the emptiest could get."""
        queries, index, (by_node, total, _) = affinity_queries(pod, cycle.state.listers), cycle.index, room
        keys = _required_keys(pod, queries.hard_spread)
        for key in keys:
            by_node = by_node * index.labelled(key)
        for constraint, query in queries.hard_spread:
            label = index.label(constraint.topology_key)
            nodes, domains = _eligible(index, pod.signature.placement, constraint, keys)
            counts, slots = label.sums(cycle.count(query, queries) * nodes), label.sums(by_node)
            counted = LabelGroup(pod.namespace, pod.labels, LIVE).answers(query)
            coming = sum(n for each, n in others if LabelGroup(each.namespace, each.labels, LIVE).answers(query))
            enough_domains = np.count_nonzero(domains) >= constraint.min_domains
            fewest = (counts + slots * counted)[domains].min() + coming if enough_domains else 0
            more = (fewest + constraint.max_skew - constraint.selector.matches(pod.labels) + 1 - counts).clip(0)
            slots = np.minimum(slots, more) if counted else slots * (more > 0)
            by_node, total = np.minimum(by_node, slots.take(label.codes)), min(total, slots.sum())
        return room._replace(by_node=by_node, total=total)


def _columns(cycle: CycleState, pod: Pod) -> Iterator[NDArray[Any]]:
    queries = affinity_queries(pod, cycle.state.listers)
    keys = _required_keys(pod, queries.hard_spread)
    for constraint, query in queries.hard_spread:
        yield cycle.index.domains(constraint.topology_key)
        yield _eligible(cycle.index, pod.signature.placement, constraint, keys)[0]
        if cycle.index.one_node_each(constraint.topology_key):
            yield cycle.count(query, queries)


def _required_keys(pod: Pod, constraints: tuple[tuple[Spread, Query], ...]) -> tuple[str, ...]:
    """A node without one of these labels is left out. The default constraints also serve nodes without a zone."""
    return tuple({constraint.topology_key: None for constraint, _ in constraints}) if pod.signature.spread else ()


def _eligible(index: NodeIndex, placement: Placement, constraint: Spread, keys: tuple[str, ...]) -> tuple[Mask, Mask]:
    """The nodes whose pods a constraint counts, and by code the domains that have such a node."""

    def evaluate() -> tuple[Mask, Mask]:
        nodes = (index.wanted(placement) if constraint.honor_affinity else index.present).copy()
        if constraint.honor_taints:
            nodes &= ~index.untolerated(placement)
        for key in keys:
            nodes &= index.labelled(key)
        return nodes, label.sums(nodes) > 0

    # The column itself is in the key: one that was evicted and read again has other codes.
    label = index.label(constraint.topology_key)
    key = "eligible", placement, label, constraint.honor_affinity, constraint.honor_taints, keys
    return index.memo(key, evaluate)


def _skews(cycle: CycleState, pod: Pod) -> Iterator["_Skew"]:
    queries = affinity_queries(pod, cycle.state.listers)
    keys = _required_keys(pod, queries.hard_spread)
    for constraint, query in queries.hard_spread:
        yield _Skew(cycle.index, pod, constraint, query, cycle.count(query, queries), keys)


class _Skew(BatchRule):
    """One hard constraint. A tier is a domain or, where each node is one, a number of matching pods."""

    def __init__(
        self, index: NodeIndex, pod: Pod, constraint: Spread, query: Query, peers: Numbers, keys: tuple[str, ...]
    ) -> None:
        key = constraint.topology_key
        self.unlabelled, self.peers = ~index.labelled(key), peers
        super().__init__(self.unlabelled)
        self._codes, self._by_node = index.label(key).codes, index.one_node_each(key)
        self._counted, self._domains = _eligible(index, pod.signature.placement, constraint, keys)
        self._counts = index.label(key).sums(peers * self._counted)
        self._counts_replicas = LabelGroup(pod.namespace, pod.labels, LIVE).answers(query)
        self._enough_domains = np.count_nonzero(self._domains) >= constraint.min_domains
        self._slack = constraint.max_skew - constraint.selector.matches(pod.labels)
        self._most = self._limit()

    def too_full(self) -> Mask:
        return (self._counts > self._most).take(self._codes, mode="clip")

    def tiers(self, rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        return [self._counts[self._codes[rows]].astype(np.intp) if self._by_node else self._codes[rows]]

    def allows(self, tier: Tier) -> bool:
        return (tier[0] if self._by_node else self._counts.item(tier[0])) <= self._most

    def place(self, row: int, tier: Tier) -> Tier:
        if not (self._counts_replicas and self._counted.item(row)):
            return tier
        self._counts[self._codes.item(row)] += 1
        self._most = self._limit()
        return (tier[0] + 1,) if self._by_node else tier

    def _limit(self) -> float:
        """The most matching pods that a domain may have and still take one."""
        return (float(self._counts[self._domains].min()) if self._enough_domains else 0) + self._slack


class _ConstraintCounts:
    """One soft constraint during a batch: the matching pods in each domain."""

    def __init__(self, cycle: CycleState, pod: Pod, constraint: Spread, query: Query, keys: tuple[str, ...]) -> None:
        queries = affinity_queries(pod, cycle.state.listers)
        label, peers = cycle.index.label(constraint.topology_key), cycle.count(query, queries)
        self.by_host, self.slack = constraint.topology_key == HOSTNAME, constraint.max_skew - 1
        self.counts_replicas = LabelGroup(pod.namespace, pod.labels, LIVE).answers(query)
        self.counted = _eligible(cycle.index, pod.signature.placement, constraint, keys)[0]
        self.peers: list[float] = [] if self.by_host else label.sums(peers * self.counted).tolist()
        self.tiers = np.where(label.codes > 0, peers.astype(np.intp) if self.by_host else label.codes, -1)
        """The domain's code or, by hostname, the node's matching pods. -1 without the label."""

    def place(self, row: int, tier: int) -> int:
        if self.counts_replicas and tier >= 0:
            if self.by_host:
                return tier + 1
            self.peers[tier] += self.counted.item(row)
        return tier


class _SoftSpread(BatchRule):
    """The same as `TopologySpread.score`, for one node of each tier."""

    def __init__(self, cycle: CycleState, pod: Pod) -> None:
        constraints = affinity_queries(pod, cycle.state.listers).soft_spread
        super().__init__()
        self._index, self._keys = cycle.index, _required_keys(pod, constraints)
        self._counts = [_ConstraintCounts(cycle, pod, each, query, self._keys) for each, query in constraints]

    def tiers(self, rows: NDArray[np.intp]) -> list[NDArray[np.intp]] | None:
        labelled = all(self._index.labelled(key)[rows].all() for key in self._keys)
        return [each.tiers[rows] for each in self._counts] if labelled else None

    def place(self, row: int, tier: Tier) -> Tier:
        return tuple([counts.place(row, each) for counts, each in zip(self._counts, tier, strict=True)])

    def scores(self, tiers: Sequence[Tier], sizes: Sequence[int]) -> list[int]:
        crowding = [0.0] * len(tiers)
        for place, counts in enumerate(self._counts):
            weight = log((sum(sizes) if counts.by_host else len({tier[place] for tier in tiers})) + 2)
            slack, peers = counts.slack, counts.peers
            for number, tier in enumerate(tiers):
                if (each := tier[place]) >= 0:
                    crowding[number] += (peers[each] if peers else each) * weight + slack
        rounded = list(map(round, crowding))
        least, most = min(rounded), max(rounded)
        return [_WEIGHT * floor(100 * (most + least - each) / most) if most else 0 for each in rounded]
