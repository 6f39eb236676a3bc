"""Preferred inter-pod affinity and anti-affinity, the pod's own and that of the pods already placed."""

import numpy as np

from shim.cache.affinity_queries import affinity_queries
from shim.model.pod import Pod
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import CycleState

WEIGHT = 2


def scores(cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
    state, size = cycle.state, len(feasible)
    if not (pod.signature.affinity or state.affinity.existing_terms):
        return None
    preferred = affinity_queries(pod, state.listers).preferred
    pulls = [(weight, key, state.affinity.count(query, size)) for weight, key, query in preferred]
    existing_terms = state.affinity.terms_matching(
        pod.namespace, pod.labels, state.listers.namespace_labels(pod.namespace)
    )
    pulls += [
        (existing.weight, existing.term.topology_key, tally) for existing, tally in existing_terms if existing.weight
    ]
    if not pulls:
        return None
    total = np.zeros(size)
    for weight, key, tally in pulls:
        total += weight * cycle.index.domain_totals(key, tally.column(size))
    among = total[feasible]
    least, most = among.min(), among.max()
    # Divided first, as in kube-scheduler: the other order rounds differently.
    return WEIGHT * np.floor(100 * ((total - least) / (most - least))) if most > least else None
