"""Counts of pods by selector and node, for affinity and spread, kept up to date as pods change.

Both directions go through inverted indexes: from a selector to the pods that it matches, and from a pod to the
selectors and affinity terms that match it. So placing a pod costs the same in an empty cluster and in a full one.
"""

from collections.abc import Callable, Iterator

import numpy as np
from immutables import Map
from msgspec import Struct

from shim.cache.copy_on_write import Forkable, Index, counted, indexed, new_generation, stored, unindexed
from shim.cache.pod_info import EXPECTED, PodInfo, Query
from shim.cache.pods_per_node import NO_PODS, PodCounts
from shim.cache.selector_index import Mark, SelectorIndex, anchors_of, marks_of
from shim.model.affinity import PodTerm
from shim.model.selectors import Labels

REQUIRED_AFFINITY_WEIGHT = 1


class LabelGroup(Struct, frozen=True, gc=False):
    """Pods that no selector can tell apart."""

    namespace: str
    labels: Labels
    presence: int

    def answers(self, query: Query) -> bool:
        if not self.presence & query.presence:
            return False
        return (query.namespaces is None or self.namespace in query.namespaces) and query.selector.matches(self.labels)


class ExistingPodTerm(Struct, frozen=True, cache_hash=True, gc=False):
    """An affinity term of pods that are on nodes. It applies to each new pod that it selects."""

    term: PodTerm
    weight: int | None
    """None for required anti-affinity."""

    @property
    def namespaces(self) -> frozenset[str] | None:
        """The namespaces of the pods that it can select; None is all of them."""
        return self.term.namespaces if self.term.namespace_selector is None else None


class AffinityIndex(Forkable):
    def __init__(self) -> None:
        self.label_groups: Map[LabelGroup, PodCounts] = Map()
        self.tracked: Map[Query, PodCounts] = Map()
        self.users: Map[Query, int] = Map()
        self.existing_terms: Map[ExistingPodTerm, PodCounts] = Map()
        self.generation = 0
        """Of the last change to a count that a rule reads."""
        self._groups_by_mark: Index[Mark, LabelGroup] = Map()
        self._queries: SelectorIndex[Query] = SelectorIndex()
        self._existing_terms: SelectorIndex[ExistingPodTerm] = SelectorIndex()

    def count(self, query: Query, size: int) -> PodCounts:
        """The query of a known pod is kept up to date. Any other is counted now, through the label index."""
        if counts := self.tracked.get(query):
            return counts
        index = self._groups_by_mark
        marks = min(anchors_of(query.namespaces, query.selector), key=lambda ms: sum(len(index.get(m, ())) for m in ms))
        matching = [label_group for mark in marks for label_group in index.get(mark, ()) if label_group.answers(query)]
        if len(matching) < 2:
            return self.label_groups[matching[0]] if matching else NO_PODS
        column = np.zeros(size)
        for label_group in matching:
            self.label_groups[label_group].add_to(column)
        return PodCounts.of(column)

    def terms_matching(
        self, namespace: str, labels: Labels, namespace_labels: Labels
    ) -> Iterator[tuple[ExistingPodTerm, PodCounts]]:
        for existing in self._existing_terms.candidates(namespace, labels):
            if existing.term.covers(namespace, namespace_labels) and existing.term.selector.matches(labels):
                yield existing, self.existing_terms[existing]

    def move(self, old: PodInfo | None, new: PodInfo | None, left: int, joined: int, size: int) -> None:
        if not (old and new and left == joined and _alike(old, new)):
            if old and old.node:
                self._count(old, lambda counts: counts.plus(left, -1))
            if new and new.node:
                self._count(new, lambda counts: counts.plus(joined, 1))
        before, after = old.queries if old else (), new.queries if new else ()
        if before != after:
            for query in after:
                self._track(query, size)
            for query in before:
                self._untrack(query)

    def add_batch(self, entry: PodInfo, rows: list[int]) -> None:
        """Count a pod like this one on each row."""
        self._count(entry, lambda counts: counts.plus_one_each(rows))

    def _count(self, entry: PodInfo, change: Callable[[PodCounts], PodCounts]) -> None:
        pod = entry.pod
        label_group = LabelGroup(pod.namespace, pod.labels, entry.presence)
        known = self.label_groups.get(label_group)
        counts = change(known or NO_PODS)
        self.label_groups = stored(self.label_groups, label_group, counts if counts.total else None)
        if not known or not counts.total:
            refile = unindexed if known else indexed
            for mark in marks_of(pod.namespace, pod.labels):
                self._groups_by_mark = refile(self._groups_by_mark, mark, label_group)
        for query in self._queries.candidates(pod.namespace, pod.labels):
            if label_group.answers(query):
                self.tracked = self.tracked.set(query, change(self.tracked[query]))
                self.generation = new_generation()
        if pod.signature.affinity:
            for existing in terms_of(entry):
                self._count_existing(existing, change)

    def _count_existing(self, existing: ExistingPodTerm, change: Callable[[PodCounts], PodCounts]) -> None:
        known = self.existing_terms.get(existing)
        counts = change(known or NO_PODS)
        self.existing_terms = stored(self.existing_terms, existing, counts if counts.total else None)
        self.generation = new_generation()
        if not known or not counts.total:
            refile = self._existing_terms.remove if known else self._existing_terms.add
            self._existing_terms = refile(existing, existing.namespaces, existing.term.selector)

    def _track(self, query: Query, size: int) -> None:
        if query not in self.users:
            self.tracked = self.tracked.set(query, self.count(query, size))
            self._queries = self._queries.add(query, query.namespaces, query.selector)
        self.users = counted(self.users, query, 1)

    def _untrack(self, query: Query) -> None:
        self.users = counted(self.users, query, -1)
        if query not in self.users:
            self.tracked = self.tracked.delete(query)
            self._queries = self._queries.remove(query, query.namespaces, query.selector)


def _alike(old: PodInfo, new: PodInfo) -> bool:
    same_terms = old.pod.signature.affinity == new.pod.signature.affinity
    return same_terms and old.presence == new.presence and old.pod.labels == new.pod.labels


def terms_of(entry: PodInfo) -> Iterator[ExistingPodTerm]:
    if affinity := entry.pod.signature.affinity:
        yield from (ExistingPodTerm(term, None) for term in affinity.apart)
        if entry.presence != EXPECTED:
            yield from (ExistingPodTerm(term, REQUIRED_AFFINITY_WEIGHT) for term in affinity.together)
            yield from (ExistingPodTerm(term, weight) for weight, term in affinity.preferred)
