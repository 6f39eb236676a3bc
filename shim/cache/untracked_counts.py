"""Counts for the queries that are too large for the cache to keep up to date. The pod that asks pays for them."""

import numpy as np

from shim.cache.affinity_index import AffinityIndex, LabelGroup, Revision
from shim.cache.pod_info import Query
from shim.cache.pods_per_node import NO_PODS, PodCounts


class UntrackedCounts:
    """Follows whichever fork it is shown, by recounting only the label groups that differ."""

    def __init__(self, queries: tuple[Query, ...], index: AffinityIndex, size: int) -> None:
        self._groups, self._revision = index.label_groups, index.revision
        self._counts, self._size = index.count_now(queries, size), size

    def of(self, query: Query, index: AffinityIndex, size: int) -> PodCounts:
        if index.label_groups is not self._groups or size != self._size:
            changed = _changed_between(self._revision, index.revision)
            if changed is None or size != self._size:
                self._counts = index.count_now(list(self._counts), size)
            else:
                self._adjust(changed, index, size)
            self._groups, self._revision, self._size = index.label_groups, index.revision, size
        return self._counts[query]

    def _adjust(self, changed: set[LabelGroup], index: AffinityIndex, size: int) -> None:
        adjusted: dict[tuple[PodCounts, tuple[LabelGroup, ...]], PodCounts] = {}
        for query, counts in self._counts.items():
            if matching := tuple(group for group in changed if group.answers(query)):
                if (counts, matching) not in adjusted:
                    column, gone = counts.column(size), np.zeros(size)
                    for group in matching:
                        index.label_groups.get(group, NO_PODS).add_to(column)
                        self._groups.get(group, NO_PODS).add_to(gone)
                    adjusted[counts, matching] = PodCounts.of(column - gone)
                self._counts[query] = adjusted[counts, matching]


def _changed_between(one: Revision | None, other: Revision | None) -> set[LabelGroup] | None:
    """Since their common ancestor. None if that is no longer known."""
    changed: set[LabelGroup] = set()
    while one and other:
        if one is other:
            return changed
        if one.depth < other.depth:
            one, other = other, one
        changed.add(one.changed)
        one = one.parent
    return None
