"""Inter-pod affinity and anti-affinity, the pod's own and existing pods'. Required terms filter; others score."""

from collections.abc import Hashable, Iterator

import numpy as np

from shim.cache.affinity_index import ExistingPodTerm, LabelGroup
from shim.cache.affinity_queries import affinity_queries
from shim.cache.pod_info import LIVE, Query
from shim.cache.pods_per_node import PodCounts
from shim.cache.state import State
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask, Numbers
from shim.model.affinity import PodTerm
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
        return bool(pod.signature.affinity or (state.affinity.existing_terms and next(_existing(state, pod), None)))

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        state = cycle.state
        if affinity := pod.signature.affinity:
            queries = affinity_queries(pod, state.listers)
            if queries.together:
                yield FilterResult(~_together(cycle, pod, affinity.together, queries.together), NOT_TOGETHER)
            for key, query in queries.apart:
                yield _apart(cycle, key, cycle.count(query), NOT_APART)
        for existing, counts in _existing(state, pod):
            if existing.weight is None:
                yield _apart(cycle, existing.term.topology_key, counts.column(state.nodes.size), EXISTING_ANTI_AFFINITY)

    def score(self, cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
        state, size = cycle.state, len(feasible)
        preferred = affinity_queries(pod, state.listers).preferred
        terms = [(weight, key, state.affinity.count(query, size)) for weight, key, query in preferred]
        terms += [
            (each.weight, each.term.topology_key, counts) for each, counts in _existing(state, pod) if each.weight
        ]
        if not terms:
            return None
        total = np.zeros(size)
        for weight, key, counts in terms:
            total += weight * cycle.index.domain_totals(key, counts.column(size))
        among = total[feasible]
        least, most = among.min(), among.max()
        # Divided first, as in kube-scheduler: the other order rounds differently.
        return _WEIGHT * np.floor(100 * ((total - least) / (most - least))) if most > least else None


def _existing(state: State, pod: Pod) -> Iterator[tuple[ExistingPodTerm, PodCounts]]:
    return state.affinity.terms_matching(pod.namespace, pod.labels, state.listers.namespace_labels(pod.namespace))


def _together(cycle: CycleState, pod: Pod, terms: tuple[PodTerm, ...], query: Query) -> Mask:
    peers = cycle.count(query)
    near = [cycle.index.domain_totals(term.topology_key, peers) > 0 for term in terms]
    # The first of a series that is affine to itself would otherwise wait for ever.
    if not any(mask.any() for mask in near) and LabelGroup(pod.namespace, pod.labels, LIVE).answers(query):
        near = [cycle.index.labelled(term.topology_key) for term in terms]
    everywhere: Mask = np.logical_and.reduce(near)
    return everywhere


def _apart(cycle: CycleState, key: str, peers: Numbers, reason: str) -> FilterResult:
    if cycle.index.one_node_each(key):  # the usual case, by hostname
        return FilterResult((peers > 0) & cycle.index.labelled(key), reason, resolvable=True)
    in_domain = cycle.index.domain_totals(key, peers)
    return FilterResult(in_domain > 0, reason, resolvable=in_domain == peers)
