"""The nodes for many replicas at once. They are the ones that `NodeEvaluator.select` would pick one by one.

`select` costs dozens of array operations a pod. Here the nodes are sorted once, into tiers that the relative score
cannot tell apart, and each step compares only the best node of each tier. That is about ten times quicker for a
Deployment's replicas. A test checks that both ways pick the same nodes.
"""

from collections.abc import Iterator
from functools import partial
from heapq import heappop, heappush

import numpy as np

from shim.cache.columns import ALL_ROWS
from shim.cache.state import State
from shim.framework.cycle import BatchScore, Tier
from shim.framework.evaluator import NodeEvaluator, confined
from shim.framework.node_attributes import Numbers
from shim.framework.score_cache import UNFIT
from shim.model.pod import Pod

_MOST_TIERS = 48
"""With more, comparing them in Python costs as much as the arrays do."""

_Heaps = dict[Tier, list[tuple[float, int, int]]]
"""For each tier, a heap of negated total, row, and the number of replicas that the row has got."""


def batch_nodes(evaluator: NodeEvaluator, state: State, pod: Pod, most: int) -> Iterator[str]:
    """Up to `most` nodes. It stops short, perhaps at none, where the pods must be placed one by one."""
    cycle, profile, pod = evaluator.cycle(state), evaluator.profile, confined(state, pod)
    if not state.nodes.count or pod.signature.unsupported:
        return
    plugins = profile.active(cycle, pod)
    relative = None if plugins[1:] else plugins[0].batch(cycle, pod) if plugins else BatchScore()
    if relative is None:
        return
    totals = evaluator.score_cache.of(cycle, pod.signature).totals
    if not all(each.additive(cycle, pod) for each in profile.scorers):
        return
    heaps, after = _sorted_into_tiers(relative, totals, most), partial(evaluator.score_cache.after_replicas, cycle)
    seconds = after(pod.signature, 1, ALL_ROWS)  # many nodes get one replica, or a few get many
    for _ in range(most):
        if not 0 < len(heaps) <= _MOST_TIERS:
            return
        tier = _best_tier(relative, heaps) if len(heaps) > 1 else next(iter(heaps))
        _, row, got = heappop(heaps[tier])
        if not heaps[tier]:
            del heaps[tier]
        yield state.nodes.names[row]
        tier, got = relative.place(row, tier), got + 1
        if (total := seconds.item(row) if got == 1 else after(pod.signature, got, row)) > UNFIT:
            heappush(heaps.setdefault(tier, []), (-total, row, got))
        else:
            relative.count(tier, -1)


def _sorted_into_tiers(relative: BatchScore, totals: Numbers, most: int) -> _Heaps:
    rows = np.flatnonzero(totals > UNFIT)
    if not len(rows) or (columns := relative.tiers(rows)) is None:
        return {}
    order = np.lexsort((-totals[rows], *columns))
    starts = np.zeros(len(rows) - 1, np.bool_)
    for column in columns:
        starts |= np.diff(column[order]) != 0
    heaps: _Heaps = {}
    for places in np.split(order, np.flatnonzero(starts) + 1) if np.count_nonzero(starts) < _MOST_TIERS else ():
        tier, best = tuple(int(column[places[0]]) for column in columns), rows[places[:most]]
        heaps[tier] = list(zip((-totals[best]).tolist(), best.tolist(), [0] * len(best), strict=True))
        relative.count(tier, len(places))
    return heaps


def _best_tier(relative: BatchScore, heaps: _Heaps) -> Tier:
    tiers = list(heaps)
    totals = [score - heap[0][0] for score, heap in zip(relative.scores(tiers), heaps.values(), strict=True)]
    return tiers[totals.index(max(totals))]
