"""Required inter-pod affinity and anti-affinity, in both directions."""

from collections.abc import Iterator

import numpy as np

from shim.cache.affinity_index import LabelGroup
from shim.cache.affinity_queries import affinity_queries
from shim.cache.pod_info import LIVE, Query
from shim.model.affinity import PodTerm
from shim.model.pod import Pod
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import CycleState, FilterResult

NOT_TOGETHER = "node(s) didn't match pod affinity rules"
NOT_APART = "node(s) didn't match pod anti-affinity rules"
UNWELCOME = "node(s) didn't satisfy existing pods anti-affinity rules"


def refusals(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    state = cycle.state
    if affinity := pod.signature.affinity:
        interests = affinity_queries(pod, state.listers)
        if interests.together:
            yield FilterResult(~_together(cycle, pod, affinity.together, interests.together), NOT_TOGETHER)
        for key, query in interests.apart:
            yield _apart(cycle, key, cycle.count(query), NOT_APART)
    if state.affinity.existing_terms:
        namespace_labels = state.listers.namespace_labels(pod.namespace)
        for existing, tally in state.affinity.terms_matching(pod.namespace, pod.labels, namespace_labels):
            if existing.weight is None:
                yield _apart(cycle, existing.term.topology_key, tally.column(state.nodes.size), UNWELCOME)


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
