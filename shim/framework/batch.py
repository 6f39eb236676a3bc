"""The nodes for many replicas at once. They are the ones that `NodeEvaluator.select` would pick one by one.

`select` costs dozens of array operations a pod. Here the nodes are sorted once, into tiers that the plugins' rules
cannot tell apart, and each step compares only the best node of each tier. That is about ten times quicker for a
Deployment's replicas. A test checks that both ways pick the same nodes.
"""

from collections.abc import Iterator
from functools import partial
from heapq import heappop, heappush

import numpy as np

from shim.cache.columns import ALL_ROWS
from shim.cache.state import State
from shim.framework.batch_rule import BatchRule, Tier
from shim.framework.cycle import CycleState
from shim.framework.evaluator import NodeEvaluator, confined
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Numbers
from shim.framework.score_cache import UNFIT
from shim.model.pod import Pod

_MOST_TIERS = 48
"""With more, comparing them in Python costs as much as the arrays do."""


class _Nodes:
    """Those that have room, and are in the same tier of each rule."""

    def __init__(self, best: list[tuple[float, int, int]], size: int) -> None:
        self.best, self.size = best, size
        """`best` is a heap of negated total, row, and the number of replicas that the row has got."""


_Tiers = dict[tuple[Tier, ...], _Nodes]


def batch_nodes(evaluator: NodeEvaluator, state: State, pod: Pod, most: int) -> Iterator[str]:
    """Up to `most` nodes. It stops short, perhaps at none, where the pods must be placed one by one."""
    cycle, profile, pod = evaluator.cycle(state), evaluator.profile, confined(state, pod)
    if not state.nodes.count or pod.signature.unsupported:
        return
    if (rules := _rules(cycle, pod, profile.active(cycle, pod))) is None:
        return
    totals = evaluator.score_cache.of(cycle, pod.signature).totals
    if not all(each.additive(cycle, pod) for each in profile.scorers):
        return
    tiers, after = _sorted_into_tiers(rules, totals, most), partial(evaluator.score_cache.after_replicas, cycle)
    seconds = after(pod.signature, 1, ALL_ROWS)  # many nodes get one replica, or a few get many
    for _ in range(most):
        if len(tiers) > _MOST_TIERS or (key := _best(rules, tiers)) is None:
            return
        _, row, got = heappop((nodes := tiers[key]).best)
        nodes.size -= 1
        if not nodes.best:
            del tiers[key]
        yield state.nodes.names[row]
        key, got = tuple([rule.place(row, tier) for rule, tier in zip(rules, key, strict=True)]), got + 1
        if (total := seconds.item(row) if got == 1 else after(pod.signature, got, row)) > UNFIT:
            nodes = tiers.get(key) or tiers.setdefault(key, _Nodes([], 0))
            heappush(nodes.best, (-total, row, got))
            nodes.size += 1


def _rules(cycle: CycleState, pod: Pod, plugins: list[NodePlugin]) -> list[BatchRule] | None:
    rules = []
    for plugin in plugins:
        if (its_rules := plugin.batch(cycle, pod)) is None:
            return None
        rules += its_rules
    return rules


def _sorted_into_tiers(rules: list[BatchRule], totals: Numbers, most: int) -> _Tiers:
    possible = totals > UNFIT
    for rule in rules:
        if rule.excluded is not None:
            possible &= ~rule.excluded
    rows = np.flatnonzero(possible)
    by_rule = [columns for rule in rules if (columns := rule.tiers(rows)) is not None]
    if not len(rows) or len(by_rule) < len(rules):
        return {}
    columns = [column for each in by_rule for column in each]
    order = np.lexsort((-totals[rows], *columns))
    starts = np.zeros(len(rows) - 1, np.bool_)
    for column in columns:
        starts |= np.diff(column[order]) != 0
    tiers: _Tiers = {}
    for places in np.split(order, np.flatnonzero(starts) + 1) if np.count_nonzero(starts) < _MOST_TIERS else ():
        key = tuple(tuple(column.item(places[0]) for column in each) for each in by_rule)
        best = rows[places[:most]]
        tiers[key] = _Nodes(
            list(zip((-totals[best]).tolist(), best.tolist(), [0] * len(best), strict=True)), len(places)
        )
    return tiers


def _best(rules: list[BatchRule], tiers: _Tiers) -> tuple[Tier, ...] | None:
    keys = list(tiers)
    for place, rule in enumerate(rules):
        keys = [key for key in keys if rule.allows(key[place])]
    if len(keys) < 2:
        return keys[0] if keys else None
    totals, sizes = [-tiers[key].best[0][0] for key in keys], [tiers[key].size for key in keys]
    for place, rule in enumerate(rules):
        for number, score in enumerate(rule.scores([key[place] for key in keys], sizes)):
            totals[number] += score
    return keys[totals.index(max(totals))]
