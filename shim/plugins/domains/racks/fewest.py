"""The exact choice of domains for like members: the fewest of each level from the top, then the tightest fit.

Each domain has a price, such that one more domain of a level outweighs everything below it. A table gives the least
price at which a subtree holds 0, 1, 2... members. A parent's table combines its children's, as in a knapsack.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from shim.framework.node_attributes import Mask, Numbers
from shim.model.grouping import grouped
from shim.plugins.domains.racks.tree import Counts


class _Shape(NamedTuple):
    """Subtrees of one shape share a table."""

    price: float
    room: int
    children: tuple["_Shape", ...]


class _Subtree(NamedTuple):
    shape: _Shape
    leaf: int
    """Its first."""
    children: list["_Subtree"]


class _Table(NamedTuple):
    steps: Counts
    """The numbers of members beyond which the price rises, from 0."""
    prices: Numbers
    """At each step."""
    partial: list[Numbers]
    """For every number of members, the price among the first 0, 1, 2... children."""


def fewest(paths: Counts, room: Counts, members: int, used: Mask | None = None, within: int = -1) -> Counts | None:
    """How many members each leaf gets, or None if they do not fit.

    `paths` has a row for each level and a column for each leaf, in the order of the tree. The domains of `used` leaves
    cost nothing more. All members go to one domain of the level `within`.
    """
    totals = np.array([np.bincount(codes, room)[codes] for codes in paths])
    if used is None or not used.any():  # the narrowest domain that holds them all cannot be beaten
        within = max(within, int(np.count_nonzero(totals.max(axis=1) >= members)) - 1)
    leaves = np.flatnonzero((room > 0) & ((totals[within] if within >= 0 else room.sum()) >= members))
    if not len(leaves):
        return None
    prices, given = _prices(paths, totals, members, used), np.zeros(len(room), np.int64)
    if within == len(paths) - 1:
        given[leaves[prices[:, leaves].sum(axis=0).argmin()]] = members
        return given
    search = _Search(members)
    subtrees = [
        _Subtree(_Shape(price, size, ()), leaf, [])
        for leaf, price, size in zip(leaves.tolist(), prices[-1, leaves].tolist(), room[leaves].tolist(), strict=True)
    ]
    for level in reversed(range(max(within, 0), len(paths) - 1)):
        families = grouped((paths.item(level, each.leaf), each) for each in subtrees).values()
        subtrees = [search.parent(family, prices.item(level, family[0].leaf)) for family in families]
    if within < 0:
        best = search.parent(subtrees, 0)
    else:
        above = prices[:within].sum(axis=0)
        best = min(subtrees, key=lambda each: above[each.leaf] + search.table(each.shape).prices[-1])
    search.share(best, members, given)
    return given


def _prices(paths: Counts, totals: Numbers, members: int, used: Mask | None) -> Numbers:
    """Of each leaf's domain at each level. Should a float be too short for them, only the last tie-breaks are lost."""
    unit = totals[-1].sum() + 1
    prices: Numbers = totals / (2 * len(paths) * unit)  # under a half in all: ties go to the fuller parents
    prices[-1] = totals[-1]
    for level, codes in reversed(list(enumerate(paths))):
        prices[level] += unit if used is None else unit * (np.bincount(codes, used)[codes] == 0)
        unit *= min(members, int(codes[-1]) + 1) + 1
    return prices


class _Search:
    def __init__(self, members: int) -> None:
        self._members = members
        self._tables: dict[_Shape, _Table] = {}

    def parent(self, children: list[_Subtree], price: float) -> _Subtree:
        """Of like children it keeps only as many as could be needed. Those in use are free, so one for each member."""
        kept, room = [], Counter[_Shape]()
        for child in sorted(children, key=lambda each: each.shape):
            if room[child.shape] < self._members:
                room[child.shape] += 1 if child.children and child.shape.price < 1 else child.shape.room
                kept.append(child)
        shape = _Shape(price, sum(each.shape.room for each in kept), tuple(each.shape for each in kept))
        return _Subtree(shape, children[0].leaf, kept)

    def table(self, shape: _Shape) -> _Table:
        if (table := self._tables.get(shape)) is None:
            table = self._tables[shape] = self._tabulate(shape)
        return table

    def _tabulate(self, shape: _Shape) -> _Table:
        most = min(shape.room, self._members)
        if not shape.children:
            return _Table(np.array([0, most]), np.array([0, shape.price]), [])
        partial = [np.concatenate(([0], np.full(most, np.inf)))]
        for child in map(self.table, shape.children):
            padded, least = np.concatenate((np.zeros(most), partial[-1])), partial[-1].copy()
            for step, price in zip(child.steps[1:].tolist(), child.prices[1:].tolist(), strict=True):
                np.minimum(least, padded[most - step : 2 * most + 1 - step] + price, out=least)
            partial.append(least)
        steps = np.append(np.flatnonzero(np.diff(partial[-1]) > 0), most)
        return _Table(steps, partial[-1][steps] + shape.price * (steps > 0), partial)

    def share(self, subtree: _Subtree, members: int, given: Counts) -> None:
        """Hands the members down to the leaves, by the choices that made the table."""
        if not subtree.children:
            given[subtree.leaf] = members
        for child, before in reversed(list(zip(subtree.children, self.table(subtree.shape).partial, strict=False))):
            steps, prices, _ = self.table(child.shape)
            if its := min(members, int(steps[(before[np.maximum(members - steps, 0)] + prices).argmin()])):
                self.share(child, its, given)
                members -= its
