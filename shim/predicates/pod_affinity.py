"""Required inter-pod affinity and anti-affinity, in both directions."""

from collections.abc import Iterator

import numpy as np

from shim.cache.entry import LIVE, Query
from shim.cache.interests import interests_of
from shim.cache.peers import Kin
from shim.model.peers import PodTerm
from shim.model.pod import Pod
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import Refusal, View

NOT_TOGETHER = "node(s) didn't match pod affinity rules"
NOT_APART = "node(s) didn't match pod anti-affinity rules"
UNWELCOME = "node(s) didn't satisfy existing pods anti-affinity rules"


def refusals(view: View, pod: Pod) -> Iterator[Refusal]:
    state = view.state
    if affinity := pod.shape.affinity:
        interests = interests_of(pod, state.catalog)
        if interests.together:
            yield Refusal(~_together(view, pod, affinity.together, interests.together), NOT_TOGETHER)
        for key, query in interests.apart:
            yield _apart(view, key, view.count(query), NOT_APART)
    if state.peers.stances:
        namespace_labels = state.catalog.namespace_labels(pod.namespace)
        for stance, tally in state.peers.stances_on(pod.namespace, pod.labels, namespace_labels):
            if stance.weight is None:
                yield _apart(view, stance.term.topology_key, tally.column(state.nodes.size), UNWELCOME)


def _together(view: View, pod: Pod, terms: tuple[PodTerm, ...], query: Query) -> Mask:
    peers = view.count(query)
    near = [view.index.domain_totals(term.topology_key, peers) > 0 for term in terms]
    # The first of a series that is affine to itself would otherwise wait for ever.
    if not any(mask.any() for mask in near) and Kin(pod.namespace, pod.labels, LIVE).answers(query):
        near = [view.index.labelled(term.topology_key) for term in terms]
    everywhere: Mask = np.logical_and.reduce(near)
    return everywhere


def _apart(view: View, key: str, peers: Numbers, reason: str) -> Refusal:
    if view.index.one_node_each(key):  # the usual case, by hostname
        return Refusal((peers > 0) & view.index.labelled(key), reason, curable=True)
    in_domain = view.index.domain_totals(key, peers)
    return Refusal(in_domain > 0, reason, curable=in_domain == peers)
