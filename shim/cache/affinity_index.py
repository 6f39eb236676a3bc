"""Counts of pods by selector and node, for affinity and spread, kept up to date as pods change.

Both directions go through inverted indexes: from a selector to the pods that it matches, and from a pod to the
selectors and affinity terms that match it. So placing a pod costs the same in an empty cluster and in a full one.
"""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from immutables import Map
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from shim.cache.copy_on_write import Forkable, Index, counted, indexed, new_generation, stored, unindexed
from shim.cache.existing_terms import ExistingTerm, ManyTerms, terms_of
from shim.cache.pod_info import PodInfo, Query
from shim.cache.pods_per_node import NO_PODS, PodCounts, flattened
from shim.cache.selector_index import Mark, SelectorIndex, anchors_of, marks_of, signed_parts
from shim.model.affinity import Effect
from shim.model.label_tables import INDEXED_SIZE, LabelTable, keys_of
from shim.model.selectors import NOTHING, Labels

ANY_CHANGE = Query(frozenset(), NOTHING, 0)
"""Tracked in place of queries that are too large to keep up to date. It counts no pod, and any pod may change them."""
MANY_LABELS: Mark = ("", "/")
"""The one mark of the groups whose labels are too many to index. Every search looks at those."""
_REVISIONS = 512


class LabelGroup(Struct, frozen=True, cache_hash=True, gc=False):
    """Pods that no selector can tell apart."""

    namespace: str
    labels: Labels
    presence: int

    def answers(self, query: Query) -> bool:
        if not self.presence & query.presence:
            return False
        return (query.namespaces is None or self.namespace in query.namespaces) and query.selector.matches(self.labels)

    @property
    def marks(self) -> tuple[Mark, ...]:
        return marks_of(self.namespace, self.labels) if len(self.labels) <= INDEXED_SIZE else (MANY_LABELS,)


class Revision(Struct, frozen=True, eq=False):
    """One change to the label groups, and the changes before it."""

    changed: LabelGroup
    parent: "Revision | None"
    depth: int


def parts_of(query: Query) -> list[tuple[int, Query]]:
    return [(sign, replace(query, selector=part)) for sign, part in signed_parts(query.selector)]


class AffinityIndex(Forkable):
    def __init__(self) -> None:
        self.label_groups: Map[LabelGroup, PodCounts] = Map()
        self.tracked: Map[Query, PodCounts] = Map()
        self.users: Map[Query, int] = Map()
        self.existing_terms: Map[ExistingTerm | ManyTerms, PodCounts] = Map()
        self.generation = 0
        """Of the last change to a count that a rule reads."""
        self.revision: Revision | None = None
        """Kept only while some pod's queries are untracked."""
        self._groups_by_mark: Index[Mark, LabelGroup] = Map()
        self._queries: SelectorIndex[Query] = SelectorIndex()
        self._existing_terms: SelectorIndex[ExistingTerm | ManyTerms] = SelectorIndex()

    def count(self, query: Query, size: int) -> NDArray[np.float64]:
        """The matching pods on each node. The query of a known pod is kept up to date; any other is counted now."""
        if counts := self.tracked.get(query):
            return counts.column(size)
        parts = parts_of(query)
        if not all(part in self.tracked for _, part in parts):
            return self.count_now([query], size)[query].column(size)
        return sum((sign * self.tracked[part].column(size) for sign, part in parts), np.zeros(size))

    def count_now(self, queries: Sequence[Query], size: int) -> dict[Query, PodCounts]:
        """In one pass over the label groups that any of them could match."""
        index, marks = self._groups_by_mark, {MANY_LABELS}
        for query in queries:
            ways = anchors_of(query.namespaces, query.selector)
            marks.update(min(ways, key=lambda way: sum(len(index.get(mark, ())) for mark in way)))
        groups = list({group for mark in marks for group in index.get(mark, ())})
        if not groups:
            return dict.fromkeys(queries, NO_PODS)
        table = LabelTable([group.labels for group in groups], keys_of(query.selector for query in queries))
        namespaces: dict[str, int] = {}
        homes = np.array([namespaces.setdefault(group.namespace, len(namespaces)) for group in groups])
        presence = np.array([group.presence for group in groups])
        owners, rows, pods = flattened([self.label_groups[group] for group in groups])
        found, by_matches = {}, dict[bytes, PodCounts]()
        for query in queries:
            matches = table.matching(query.selector) & (presence & query.presence > 0)
            if query.namespaces is not None:
                matches &= np.fromiter(map(query.namespaces.__contains__, namespaces), np.bool_).take(homes)
            if (key := matches.tobytes()) not in by_matches:
                by_matches[key] = PodCounts.of(np.bincount(rows, pods * matches.take(owners), size).astype(np.float64))
            found[query] = by_matches[key]
        return found

    def effects_on(
        self, namespace: str, labels: Labels, namespace_labels: Labels, keys: Collection[str]
    ) -> Iterator[tuple[Effect, PodCounts]]:
        """What the terms of the pods on nodes mean for such a pod, under those topology keys. Only the sums count."""
        for existing in self._existing_terms.candidates(namespace, labels):
            if isinstance(existing, ManyTerms):
                for effect in existing.effects(namespace, labels, namespace_labels, keys):
                    yield effect, self.existing_terms[existing]
                continue
            term = existing.term
            if term.topology_key in keys and term.covers(namespace, namespace_labels) and term.selector.matches(labels):
                yield (term.topology_key, existing.apart, existing.weight), self.existing_terms[existing]

    def is_read(self, entry: PodInfo) -> bool:
        """Whether a rule may count the pod, or it has terms of its own."""
        pod = entry.pod
        if ANY_CHANGE in self.users or (pod.signature.affinity and any(terms_of(entry))):
            return True
        label_group = LabelGroup(pod.namespace, pod.labels, entry.presence)
        return any(map(label_group.answers, self._queries.candidates(pod.namespace, pod.labels)))

    def move(self, old: PodInfo | None, new: PodInfo | None, left: int, joined: int, size: int) -> None:
        if not (old and new and left == joined and _alike(old, new)):
            if old and old.node:
                self._count(old, lambda counts: counts.plus(left, -1))
            if new and new.node:
                self._count(new, lambda counts: counts.plus(joined, 1))
        before, after = old.queries if old else (), new.queries if new else ()
        if before != after:
            self._track(after, size)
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
            for mark in label_group.marks:
                self._groups_by_mark = refile(self._groups_by_mark, mark, label_group)
        for query in self._queries.candidates(pod.namespace, pod.labels):
            if label_group.answers(query):
                self.tracked = self.tracked.set(query, change(self.tracked[query]))
                self.generation = new_generation()
        if self.users and ANY_CHANGE in self.users:
            parent = self.revision if self.revision and self.revision.depth < _REVISIONS else None
            self.revision = Revision(label_group, parent, parent.depth + 1 if parent else 0)
            self.generation = new_generation()
        if pod.signature.affinity:
            for existing in terms_of(entry):
                self._count_existing(existing, change)

    def _count_existing(self, existing: ExistingTerm | ManyTerms, change: Callable[[PodCounts], PodCounts]) -> None:
        known = self.existing_terms.get(existing)
        counts = change(known or NO_PODS)
        self.existing_terms = stored(self.existing_terms, existing, counts if counts.total else None)
        self.generation = new_generation()
        if not known or not counts.total:
            refile = self._existing_terms.remove if known else self._existing_terms.add
            self._existing_terms = refile(existing, existing.namespaces, existing.selector)

    def _track(self, queries: tuple[Query, ...], size: int) -> None:
        if new := [query for query in queries if query not in self.users]:
            self.tracked = self.tracked.update(self.count_now(new, size))
            if ANY_CHANGE in new:
                self.revision = Revision(LabelGroup("", Labels(), 0), None, 0)
            for query in new:
                self._queries = self._queries.add(query, query.namespaces, query.selector)
        for query in queries:
            self.users = counted(self.users, query, 1)

    def _untrack(self, query: Query) -> None:
        self.users = counted(self.users, query, -1)
        if query not in self.users:
            self.tracked = self.tracked.delete(query)
            self._queries = self._queries.remove(query, query.namespaces, query.selector)
            if query == ANY_CHANGE:
                self.revision = None


def _alike(old: PodInfo, new: PodInfo) -> bool:
    same_terms = old.pod.signature.affinity == new.pod.signature.affinity
    return same_terms and old.presence == new.presence and old.pod.labels == new.pod.labels
