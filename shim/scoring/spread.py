"""Topology spread constraints that say ScheduleAnyway, and the default spreading of a controller's replicas."""

from math import log

import numpy as np

from shim.cache.affinity_queries import affinity_queries
from shim.cache.pod_info import Query
from shim.model.affinity import Spread
from shim.model.pod import Pod
from shim.model.selectors import HOSTNAME
from shim.predicates.index import Mask, NodeIndex, Numbers
from shim.predicates.rule import CycleState
from shim.predicates.spread import eligible

WEIGHT = 2


def scores(cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
    constraints = affinity_queries(pod, cycle.state.listers).soft_spread
    if not constraints:
        return None
    index = cycle.index
    keys = required_keys(pod, constraints)
    scored = feasible
    for key in keys:
        scored = scored & index.labelled(key)
    if not scored.any():
        return None
    crowding = np.zeros(len(feasible))
    for constraint, query in constraints:
        key = constraint.topology_key
        peers = cycle.count(query)
        if key != HOSTNAME:  # under which each node is a domain of its own, even if two have the same label
            peers = index.domain_totals(key, peers * eligible(index, pod.signature.placement, constraint, keys)[0])
        crowding += index.labelled(key) * (peers * log(_domains(index, key, scored) + 2) + (constraint.max_skew - 1))
    crowding = np.rint(crowding)
    among = crowding[scored]
    least, most = among.min(), among.max()
    relative: Numbers = np.floor(100 * (most + least - crowding) / most) if most else np.full(len(feasible), 100.0)
    return WEIGHT * relative * scored


def required_keys(pod: Pod, constraints: tuple[tuple[Spread, Query], ...]) -> tuple[str, ...]:
    """A node without one of these labels scores nothing. The default constraints also serve nodes without a zone."""
    return tuple(constraint.topology_key for constraint, _ in constraints) if pod.signature.spread else ()


def _domains(index: NodeIndex, key: str, scored: Mask) -> int:
    """The nodes without the label count as one."""
    return int(np.count_nonzero(scored if key == HOSTNAME else np.bincount(index.label(key).codes, scored)))
