"""Inter-pod affinity and anti-affinity, the pod's own and existing pods'. Required terms filter; others score."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shim.cache.affinity_index import LabelGroup
from shim.cache.affinity_queries import AffinityQueries, affinity_queries
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import LIVE, PodInfo, Query
from shim.cache.pods_per_node import PodCounts
from shim.cache.state import State
from shim.framework.batch_rule import BatchRule, Tier
from shim.framework.coupling import Capacity, CoupledPlugin, Coupling, Others
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.node_attributes import Mask, NodeIndex, Numbers
from shim.model.affinity import Affinity, Effect, PodTerm
from shim.model.pod import Pod

NOT_TOGETHER = "node(s) didn't match pod affinity rules"
NOT_APART = "node(s) didn't match pod anti-affinity rules"
EXISTING_ANTI_AFFINITY = "node(s) didn't satisfy existing pods anti-affinity rules"
_WEIGHT = 2


class PodAffinity(CoupledPlugin):
    name = "pod affinity"

    def signature(self, state: State, pod: Pod) -> Hashable:
        return None

    def generation(self, state: State) -> Hashable:
        return state.affinity_generation

    def reads(self, cycle: CycleState, other: PodInfo) -> bool:
        return cycle.state.affinity.is_read(other)

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        state = cycle.state
        return bool(pod.signature.affinity or (state.affinity.existing_terms and next(_effects(cycle, pod), None)))

    def batch(self, cycle: CycleState, pod: Pod) -> list[BatchRule] | None:
        """For required anti-affinity alone."""
        queries = affinity_queries(pod, cycle.state.listers)
        scored = queries.preferred or any(not apart for (_, apart, _), _ in _effects(cycle, pod))
        if scored or queries.together or queries.untracked:
            return None
        keys = {key: None for key, query in queries.apart if _answers(pod, query)}
        excluded = np.zeros(cycle.state.nodes.size, np.bool_)
        for result in self.filter(cycle, pod):
            excluded |= result.nodes
        return [BatchRule(excluded), *(_OneInEachDomain(cycle.index, key) for key in keys)]

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        state = cycle.state
        if affinity := pod.signature.affinity:
            queries = affinity_queries(pod, state.listers)
            if together := queries.together:
                peers = cycle.count(together, queries)
                yield FilterResult(~_together(cycle, pod, affinity.together, together, peers), NOT_TOGETHER)
            for key, peers in _by_key((key, cycle.count(query, queries)) for key, query in queries.apart).items():
                yield _apart(cycle, key, peers, NOT_APART)
        for key, peers in _by_key(_existing(cycle, pod, apart=True)).items():
            if peers.any():
                yield _apart(cycle, key, peers, EXISTING_ANTI_AFFINITY)

    def score(self, cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
        queries = affinity_queries(pod, cycle.state.listers)
        own = ((key, weight * cycle.count(query, queries)) for weight, key, query in queries.preferred)
        if not (weights := _by_key(chain(own, _existing(cycle, pod, apart=False)))):
            return None
        total = np.zeros(len(feasible))
        for key, column in weights.items():
            total += cycle.index.domain_totals(key, column)
        among = total[feasible]
        least, most = among.min(), among.max()
        # Divided first, as in kube-scheduler: the other order rounds differently.
        return _WEIGHT * np.floor(100 * ((total - least) / (most - least))) if most > least else None

    def coupling(self, cycle: CycleState, pod: Pod) -> Coupling:
        affinity = pod.signature.affinity or Affinity()
        columns = _columns(cycle, affinity, affinity_queries(pod, cycle.state.listers))
        return Coupling(
            columns, [term.selector for term in affinity.apart], [term.selector for term in affinity.together]
        )

    def capacity(self, cycle: CycleState, pod: Pod, room: Capacity, others: Others) -> Capacity:
        index, queries = cycle.index, affinity_queries(pod, cycle.state.listers)
        by_node, total, exclusive = room.without(
            each for each in self.filter(cycle, pod) if each.reason != NOT_TOGETHER
        )
        for key, query in queries.apart:
            if _answers(pod, query):
                by_node = np.where(index.labelled(key), by_node.clip(max=1), by_node)
                exclusive = {**exclusive, (key, query): index.label(key).codes}
        return _near_peers(cycle, pod, queries, Capacity(by_node, total, exclusive), others)

    def blockers(self, cycle: CycleState, pod: Pod, node: NodeInfo) -> Iterator[tuple[PodInfo, Mask]]:
        queries, index = affinity_queries(pod, cycle.state.listers), cycle.index
        own = ((key, cycle.count(query, queries)) for key, query in queries.apart)
        for key, peers in _by_key(chain(own, _existing(cycle, pod, apart=True))).items():
            if not index.one_node_each(key) and (code := index.label(key).codes[node.row]):
                domain = index.label(key).codes == code
                for row in np.flatnonzero(domain & (peers > 0)).tolist():
                    cycle.check_time()
                    entries = cycle.state.nodes.at(row).entries.values() if row != node.row else ()
                    yield from ((entry, domain) for entry in entries if _repel(cycle, pod, entry.pod, key))


class _OneInEachDomain(BatchRule):
    """A tier is a domain or, where each node is one, whether it is taken. 0 is never taken."""

    def __init__(self, index: NodeIndex, key: str) -> None:
        super().__init__()
        self._codes, self._by_node, self._taken = index.label(key).codes, index.one_node_each(key), set[int]()

    def tiers(self, rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        return [np.zeros_like(rows) if self._by_node else self._codes[rows]]

    def allows(self, tier: Tier) -> bool:
        return tier[0] not in self._taken

    def place(self, row: int, tier: Tier) -> Tier:
        if not self._codes.item(row):
            return tier
        self._taken.add(taken := 1 if self._by_node else tier[0])
        return (taken,)


def _repel(cycle: CycleState, one: Pod, other: Pod, key: str) -> bool:
    """By a term of either."""
    return any(
        term.topology_key == key
        and term.selector.matches(target.labels)
        and term.covers(target.namespace, cycle.state.listers.namespace_labels(target.namespace))
        for owner, target in ((one, other), (other, one))
        if owner.signature.affinity
        for term in owner.signature.affinity.apart
    )


def _answers(pod: Pod, query: Query) -> bool:
    return LabelGroup(pod.namespace, pod.labels, LIVE).answers(query)


def _columns(cycle: CycleState, affinity: Affinity, queries: AffinityQueries) -> Iterator[NDArray[Any]]:
    yield from map(cycle.index.domains, {term.topology_key for term in (*affinity.together, *affinity.apart)})
    if queries.together:
        yield cycle.count(queries.together, queries) > 0


def _near_peers(cycle: CycleState, pod: Pod, queries: AffinityQueries, room: Capacity, others: Others) -> Capacity:
    """Peers with the same terms open no further domain, so all go where the peers are, or else where the first goes."""
    if not (pod.signature.affinity and (query := queries.together)):
        return room
    terms, index = pod.signature.affinity.together, cycle.index
    coming = [each for each in (pod, *(other for other, _ in others)) if _answers(each, query)]
    if any((each.signature.affinity or Affinity()).together != terms for each in coming):
        return room
    keys, peers = {term.topology_key for term in terms}, cycle.count(query, queries)
    if not coming or any(peers[index.labelled(key)].any() for key in keys):
        return room._replace(by_node=room.by_node * _together(cycle, pod, terms, query, peers))
    return room._replace(total=min(room.total, *(index.label(key).sums(room.by_node).max() for key in keys)))


def _effects(cycle: CycleState, pod: Pod) -> Iterator[tuple[Effect, PodCounts]]:
    namespace_labels = cycle.state.listers.namespace_labels(pod.namespace)
    return cycle.state.affinity.effects_on(pod.namespace, pod.labels, namespace_labels, cycle.index.label_keys)


def _existing(cycle: CycleState, pod: Pod, apart: bool) -> Iterator[tuple[str, Numbers]]:
    for (key, is_apart, weight), counts in _effects(cycle, pod):
        if is_apart == apart:
            column = counts.column(cycle.state.nodes.size)
            yield key, column if weight == 1 else weight * column


def _by_key(columns: Iterable[tuple[str, Numbers]]) -> dict[str, Numbers]:
    """Their sums for each topology key."""
    sums: dict[str, Numbers] = {}
    for key, column in columns:
        sums[key] = sums[key] + column if key in sums else column
    return sums


def _together(cycle: CycleState, pod: Pod, terms: tuple[PodTerm, ...], query: Query, peers: Numbers) -> Mask:
    keys = {term.topology_key for term in terms}
    near = [cycle.index.domain_totals(key, peers) > 0 for key in keys]
    # The first of a series that is affine to itself would otherwise wait for ever.
    if not any(mask.any() for mask in near) and _answers(pod, query):
        near = [cycle.index.labelled(key) for key in keys]
    everywhere: Mask = np.logical_and.reduce(near)
    return everywhere


def _apart(cycle: CycleState, key: str, peers: Numbers, reason: str) -> FilterResult:
    if cycle.index.one_node_each(key):  # the usual case, by hostname
        return FilterResult((peers > 0) & cycle.index.labelled(key), reason, resolvable=True)
    in_domain = cycle.index.domain_totals(key, peers)
    return FilterResult(in_domain > 0, reason, resolvable=in_domain == peers, blocked=in_domain > peers)
