"""For each shape, which nodes have room for it and how they score, kept from one pod to the next.

Only the rows whose stamps differ from the last time are worked out again. After a placement that is one row.
"""

from collections.abc import Hashable

import numpy as np
from cachetools import LRUCache
from msgspec.structs import replace

from shim.cache.nodes import CHANGED
from shim.model.pod import Pod
from shim.model.shape import Shape
from shim.predicates import registry, resources
from shim.predicates.index import Mask, Numbers
from shim.predicates.rule import ALL_ROWS, Rows, View
from shim.scoring import images, numa
from shim.scoring.allocation import Scores, Spreading, Strategy

UNFIT = -np.inf
_SHAPES_KEPT = 128
_ONE_BY_ONE = 3
"""For so few rows, arrays cost more than they save."""


class Standing:
    __slots__ = ("fixed", "stamps", "totals", "turned_away")

    def __init__(self, fixed: Numbers) -> None:
        self.fixed = fixed
        """The part of `totals` that no placement changes."""
        self.totals: Numbers = np.empty(len(fixed))
        """The scores that depend on one node alone, with the tie-break; UNFIT where the shape does not fit."""
        self.turned_away: Mask = np.zeros(len(fixed), np.bool_)
        """Nodes whose kubelet is known to refuse the shape."""
        self.stamps = np.zeros(0, np.int64)


class Standings:
    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self.foresees = isinstance(strategy, Spreading)
        """Do the scores depend only on a node's totals, so that several pods score like one large one?"""
        self._epoch: Hashable = None
        self._by_shape: LRUCache[Shape, Standing] = LRUCache(_SHAPES_KEPT)

    def of(self, view: View, pod: Pod) -> Standing:
        epoch = view.index.layout, self._strategy.epoch(view)
        if epoch != self._epoch:
            self._epoch, self._by_shape = epoch, LRUCache(_SHAPES_KEPT)
        shape, stamps = pod.shape, view.state.nodes.stamps[CHANGED]
        standing = self._by_shape.get(shape)
        if standing is None:
            standing = self._by_shape[shape] = Standing(_fixed(view, pod))
            self._rescore(view, shape, standing, ALL_ROWS)
        elif len(changed := (stamps != standing.stamps).nonzero()[0]):
            together = changed if len(changed) < len(stamps) // 4 else ALL_ROWS
            for rows in changed.tolist() if len(changed) <= _ONE_BY_ONE else [together]:
                self._rescore(view, shape, standing, rows)
        else:
            return standing
        standing.stamps = stamps.copy()
        return standing

    def foresee(self, view: View, pod: Pod, earlier: int) -> Numbers:
        """The totals as they would be if each node had already got that many pods like this one."""
        shape, standing = pod.shape, Standing(_fixed(view, pod))
        requests = tuple((resource, size * (earlier + 1)) for resource, size in shape.requests)
        cpu, memory = (own + earlier * placed for own, placed in zip(shape.scored, shape.scored_on_node, strict=True))
        self._rescore(view, replace(shape, requests=requests, scored=(cpu, memory)), standing, ALL_ROWS)
        return standing.totals

    def scores(self, view: View, shape: Shape, rows: Rows) -> dict[str, Scores]:
        """By rule, those that change as pods come and go."""
        scores = self._strategy.scores(view, shape, rows)
        if (alignment := numa.scores(view, shape.demand, rows)) is not None:
            scores["NUMA alignment"] = alignment
        return scores

    def _rescore(self, view: View, shape: Shape, standing: Standing, rows: Rows) -> None:
        has_room = resources.suffice(view.state.nodes.free, shape.requests, rows)
        scores = self.scores(view, shape, rows).values()
        if isinstance(rows, int):
            standing.totals[rows] = sum(scores) + standing.fixed.item(rows) if has_room else UNFIT
        else:
            total = sum(scores) + standing.fixed[rows]
            total[~has_room] = UNFIT
            standing.totals[rows] = total
        standing.turned_away[rows] = False


def _fixed(view: View, pod: Pod) -> Numbers:
    index, shape = view.index, pod.shape

    def evaluate() -> Numbers:
        return np.where(registry.suitable(view, pod), images.scores(index, shape.images) + index.name_order(), UNFIT)

    return index.memo(("fixed", shape.placement, shape.images), evaluate)
