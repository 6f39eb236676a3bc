"""Inter-pod affinity and anti-affinity, the pod's own and existing pods'. Required terms filter; others score."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain

import numpy as np

from shim.cache.affinity_index import LabelGroup
from shim.cache.affinity_queries import affinity_queries
from shim.cache.pod_info import LIVE, Query
from shim.cache.pods_per_node import PodCounts
from shim.cache.state import State
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask, Numbers
from shim.model.affinity import Effect, PodTerm
from shim.model.pod import Pod

NOT_TOGETHER = "node(s) didn't match pod affinity rules"
NOT_APART = "node(s) didn't match pod anti-affinity rules"
EXISTING_ANTI_AFFINITY = "node(s) didn't satisfy existing pods anti-affinity rules"
_WEIGHT = 2


class PodAffinity(NodePlugin):
    name = "pod affinity"

    def signature(self, pod: Pod) -> Hashable:
        return None

    def generation(self, state: State) -> Hashable:
        return state.affinity_generation

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        state = cycle.state
        return bool(pod.signature.affinity or (state.affinity.existing_terms and next(_effects(cycle, pod), None)))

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
    if not any(mask.any() for mask in near) and LabelGroup(pod.namespace, pod.labels, LIVE).answers(query):
        near = [cycle.index.labelled(key) for key in keys]
    everywhere: Mask = np.logical_and.reduce(near)
    return everywhere


def _apart(cycle: CycleState, key: str, peers: Numbers, reason: str) -> FilterResult:
    if cycle.index.one_node_each(key):  # the usual case, by hostname
        return FilterResult((peers > 0) & cycle.index.labelled(key), reason, resolvable=True)
    in_domain = cycle.index.domain_totals(key, peers)
    return FilterResult(in_domain > 0, reason, resolvable=in_domain == peers)
