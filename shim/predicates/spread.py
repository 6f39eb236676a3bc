"""Topology spread constraints that say DoNotSchedule."""

from collections.abc import Iterator

import numpy as np

from shim.cache.interests import interests_of
from shim.model.peers import Spread
from shim.model.placement import Placement
from shim.model.pod import Pod
from shim.predicates.index import Mask, NodeIndex
from shim.predicates.node_affinity import wanted
from shim.predicates.rule import Refusal, View
from shim.predicates.taints import barred

SKEWED = "node(s) didn't match pod topology spread constraints"
UNLABELLED = f"{SKEWED} (missing required label)"


def refusals(view: View, pod: Pod) -> Iterator[Refusal]:
    if not pod.shape.spread:
        return
    index, constraints = view.index, interests_of(pod, view.state.catalog).hard_spread
    keys = tuple(constraint.topology_key for constraint, _ in constraints)
    for constraint, query in constraints:
        label, peers = index.label(constraint.topology_key), view.count(query)
        nodes, domains = eligible(index, pod.shape.placement, constraint, keys)
        counts = label.sums(peers * nodes)
        enough_domains = np.count_nonzero(domains) >= constraint.min_domains
        fewest = counts[domains].min() if enough_domains else 0
        most = fewest + constraint.max_skew - constraint.selector.matches(pod.labels)
        yield Refusal(~index.labelled(constraint.topology_key), UNLABELLED)
        yield Refusal((counts > most).take(label.codes, mode="clip"), SKEWED, curable=peers > 0)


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
