"""Preferred inter-pod affinity and anti-affinity, the pod's own and that of the pods already placed."""

import numpy as np

from shim.cache.interests import interests_of
from shim.model.pod import Pod
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import View

WEIGHT = 2


def scores(view: View, pod: Pod, feasible: Mask) -> Numbers | None:
    state, size = view.state, len(feasible)
    if not (pod.shape.affinity or state.peers.stances):
        return None
    preferred = interests_of(pod, state.catalog).preferred
    pulls = [(weight, key, state.peers.count(query, size)) for weight, key, query in preferred]
    stances = state.peers.stances_on(pod.namespace, pod.labels, state.catalog.namespace_labels(pod.namespace))
    pulls += [(stance.weight, stance.term.topology_key, tally) for stance, tally in stances if stance.weight]
    if not pulls:
        return None
    total = np.zeros(size)
    for weight, key, tally in pulls:
        total += weight * view.index.domain_totals(key, tally.column(size))
    among = total[feasible]
    least, most = among.min(), among.max()
    # Divided first, as in kube-scheduler: the other order rounds differently.
    return WEIGHT * np.floor(100 * ((total - least) / (most - least))) if most > least else None
