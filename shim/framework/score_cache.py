"""For each shape, which nodes have room for it and how they score, kept from one pod to the next.

Only the rows whose stamps differ from the last time are worked out again. After a placement that is one row.
"""

from collections.abc import Hashable

import numpy as np
from cachetools import LRUCache
from msgspec.structs import replace

from shim.cache.nodes import CHANGED
from shim.model.pod import Pod
from shim.model.signature import PodSignature
from shim.predicates import registry, resources
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import ALL_ROWS, CycleState, Rows
from shim.scoring import images, numa
from shim.scoring.allocation import Scores, Spreading, Strategy

UNFIT = -np.inf
_SHAPES_KEPT = 128
_ONE_BY_ONE = 3
"""For so few rows, arrays cost more than they save."""


class NodeScores:
    __slots__ = ("fixed", "generations", "totals", "turned_away")

    def __init__(self, fixed: Numbers) -> None:
        self.fixed = fixed
        """The part of `totals` that no placement changes."""
        self.totals: Numbers = np.empty(len(fixed))
        """The scores that depend on one node alone, with the tie-break; UNFIT where the shape does not fit."""
        self.turned_away: Mask = np.zeros(len(fixed), np.bool_)
        """Nodes whose kubelet is known to refuse the shape."""
        self.generations = np.zeros(0, np.int64)


class ScoreCache:
    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self.foresees = isinstance(strategy, Spreading)
        """Do the scores depend only on a node's totals, so that several pods score like one large one?"""
        self._epoch: Hashable = None
        self._by_signature: LRUCache[PodSignature, NodeScores] = LRUCache(_SHAPES_KEPT)

    def of(self, cycle: CycleState, pod: Pod) -> NodeScores:
        epoch = cycle.index.layout, self._strategy.epoch(cycle)
        if epoch != self._epoch:
            self._epoch, self._by_signature = epoch, LRUCache(_SHAPES_KEPT)
        signature, generations = pod.signature, cycle.state.nodes.generations[CHANGED]
        standing = self._by_signature.get(signature)
        if standing is None:
            standing = self._by_signature[signature] = NodeScores(_fixed(cycle, pod))
            self._rescore(cycle, signature, standing, ALL_ROWS)
        elif len(changed := (generations != standing.generations).nonzero()[0]):
            together = changed if len(changed) < len(generations) // 4 else ALL_ROWS
            for rows in changed.tolist() if len(changed) <= _ONE_BY_ONE else [together]:
                self._rescore(cycle, signature, standing, rows)
        else:
            return standing
        standing.generations = generations.copy()
        return standing

    def foresee(self, cycle: CycleState, pod: Pod, earlier: int) -> Numbers:
        """The totals as they would be if each node had already got that many pods like this one."""
        signature, standing = pod.signature, NodeScores(_fixed(cycle, pod))
        requests = tuple((resource, size * (earlier + 1)) for resource, size in signature.requests)
        cpu, memory = (
            own + earlier * placed for own, placed in zip(signature.scored, signature.scored_on_node, strict=True)
        )
        self._rescore(cycle, replace(signature, requests=requests, scored=(cpu, memory)), standing, ALL_ROWS)
        return standing.totals

    def scores(self, cycle: CycleState, signature: PodSignature, rows: Rows) -> dict[str, Scores]:
        """By rule, those that change as pods come and go."""
        scores = self._strategy.scores(cycle, signature, rows)
        if (alignment := numa.scores(cycle, signature.numa_request, rows)) is not None:
            scores["NUMA alignment"] = alignment
        return scores

    def _rescore(self, cycle: CycleState, signature: PodSignature, standing: NodeScores, rows: Rows) -> None:
        has_room = resources.suffice(cycle.state.nodes.free, signature.requests, rows)
        scores = self.scores(cycle, signature, rows).values()
        if isinstance(rows, int):
            standing.totals[rows] = sum(scores) + standing.fixed.item(rows) if has_room else UNFIT
        else:
            total = sum(scores) + standing.fixed[rows]
            total[~has_room] = UNFIT
            standing.totals[rows] = total
        standing.turned_away[rows] = False


def _fixed(cycle: CycleState, pod: Pod) -> Numbers:
    index, signature = cycle.index, pod.signature

    def evaluate() -> Numbers:
        return np.where(
            registry.suitable(cycle, pod), images.scores(index, signature.images) + index.name_order(), UNFIT
        )

    return index.memo(("fixed", signature.placement, signature.images), evaluate)
