"""For each pod signature, which nodes have room for it and their `node_scores`, kept from one pod to the next.

Only the rows whose generations differ from the last time are worked out again. After a placement that is one row.
"""

from collections.abc import Hashable

import numpy as np
from cachetools import LRUCache
from msgspec.structs import replace

from shim.cache.columns import ALL_ROWS, Rows
from shim.cache.nodes import CHANGED
from shim.framework.cycle import CycleState, Scores
from shim.framework.node_attributes import Mask, Numbers
from shim.framework.profile import Profile
from shim.model.signature import PodSignature

UNFIT = -np.inf
_SIGNATURES_KEPT = 128
_ONE_BY_ONE = 3
"""For so few rows, arrays cost more than they save."""


class NodeScores:
    __slots__ = ("fixed", "generations", "rejected", "totals")

    def __init__(self, fixed: Numbers, totals: Numbers) -> None:
        self.fixed = fixed
        """The tie-break by name, or UNFIT where a static filter rejects the node."""
        self.totals = totals
        """`fixed` plus the scores, or UNFIT where there is no room."""
        self.rejected: Mask = np.zeros(len(fixed), np.bool_)
        """The nodes that a node-local `confirm` is known to reject."""
        self.generations = np.zeros(0, np.int64)


class ScoreCache:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._scorers, self._epochs = profile, profile.scorers, profile.implementing("score_epoch")
        self._epoch: Hashable = None
        self._by_signature: LRUCache[PodSignature, NodeScores] = LRUCache(_SIGNATURES_KEPT)

    def of(self, cycle: CycleState, signature: PodSignature) -> NodeScores:
        epoch = cycle.index.layout, *[plugin.score_epoch(cycle) for plugin in self._epochs]
        if epoch != self._epoch:
            self._epoch, self._by_signature = epoch, LRUCache(_SIGNATURES_KEPT)
        generations = cycle.state.nodes.generations[CHANGED]
        kept = self._by_signature.get(signature)
        if kept is None:
            fixed = self._fixed(cycle, signature)
            kept = self._by_signature[signature] = NodeScores(fixed, self._totals(cycle, signature, fixed, ALL_ROWS))
        elif len(changed := (generations != kept.generations).nonzero()[0]):
            together = changed if len(changed) < len(generations) // 4 else ALL_ROWS
            for rows in changed.tolist() if len(changed) <= _ONE_BY_ONE else [together]:
                self._rescore(cycle, signature, kept, rows)
        else:
            return kept
        kept.generations = generations.copy()
        return kept

    def after_replicas(self, cycle: CycleState, signature: PodSignature, earlier: int, rows: Rows) -> Scores:
        """The totals as they would be if the nodes had already got that many such pods. Needs additive scores."""
        requests = tuple([(resource, size * (earlier + 1)) for resource, size in signature.requests])
        (cpu, memory), (more_cpu, more_memory) = signature.scored, signature.scored_on_node
        total = replace(signature, requests=requests, scored=(cpu + earlier * more_cpu, memory + earlier * more_memory))
        return self._totals(replace(cycle, shared=True), total, self._fixed(cycle, signature), rows)

    def by_name(self, cycle: CycleState, signature: PodSignature, rows: Rows) -> dict[str, Scores]:
        scores: dict[str, Scores] = {}
        for plugin in self._scorers:
            scores |= plugin.node_scores(cycle, signature, rows)
        return scores

    def _rescore(self, cycle: CycleState, signature: PodSignature, kept: NodeScores, rows: Rows) -> None:
        kept.totals[rows], kept.rejected[rows] = self._totals(cycle, signature, kept.fixed, rows), False

    def _totals(self, cycle: CycleState, signature: PodSignature, fixed: Numbers, rows: Rows) -> Scores:
        has_room = cycle.state.nodes.free.cover(signature.requests, rows)
        if isinstance(rows, int):
            return sum(self.by_name(cycle, signature, rows).values()) + fixed.item(rows) if has_room else UNFIT
        if not np.count_nonzero(has_room):  # as for each pod of a backlog; quicker than `any`
            return np.full(len(has_room), UNFIT)
        total = fixed[rows].copy()
        for each in self.by_name(cycle, signature, rows).values():
            total += each
        total[~has_room] = UNFIT
        return total

    def _fixed(self, cycle: CycleState, signature: PodSignature) -> Numbers:
        index, placement = cycle.index, signature.placement
        return index.memo(
            ("fixed", placement), lambda: np.where(self._profile.suitable(index, placement), index.name_order(), UNFIT)
        )
