"""Topology spread constraints that say DoNotSchedule."""

from collections.abc import Iterator

import numpy as np

from shim.cache.affinity_queries import affinity_queries
from shim.model.affinity import Spread
from shim.model.placement import Placement
from shim.model.pod import Pod
from shim.predicates.index import Mask, NodeIndex
from shim.predicates.node_affinity import wanted
from shim.predicates.rule import CycleState, FilterResult
from shim.predicates.taints import barred

SKEWED = "node(s) didn't match pod topology spread constraints"
UNLABELLED = f"{SKEWED} (missing required label)"


def refusals(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    if not pod.signature.spread:
        return
    index, constraints = cycle.index, affinity_queries(pod, cycle.state.listers).hard_spread
    keys = tuple(constraint.topology_key for constraint, _ in constraints)
    for constraint, query in constraints:
        label, peers = index.label(constraint.topology_key), cycle.count(query)
        nodes, domains = eligible(index, pod.signature.placement, constraint, keys)
        counts = label.sums(peers * nodes)
        enough_domains = np.count_nonzero(domains) >= constraint.min_domains
        fewest = counts[domains].min() if enough_domains else 0
        most = fewest + constraint.max_skew - constraint.selector.matches(pod.labels)
        yield FilterResult(~index.labelled(constraint.topology_key), UNLABELLED)
        yield FilterResult((counts > most).take(label.codes, mode="clip"), SKEWED, resolvable=peers > 0)


def eligible(index: NodeIndex, placement: Placement, constraint: Spread, keys: tuple[str, ...]) -> tuple[Mask, Mask]:
    """The nodes whose pods a constraint counts, and by code the domains that have such a node."""

    def evaluate() -> tuple[Mask, Mask]:
        nodes = (wanted(index, placement) if constraint.honor_affinity else index.present).copy()
        if constraint.honor_taints:
            nodes &= ~barred(index, placement)
        for key in keys:
            nodes &= index.labelled(key)
        return nodes, label.sums(nodes) > 0

    # The column itself is in the key: one that was evicted and read again has other codes.
    label = index.label(constraint.topology_key)
    return index.memo(
        ("eligible", placement, label, constraint.honor_affinity, constraint.honor_taints, keys), evaluate
    )
