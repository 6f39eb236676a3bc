"""Counts of pods by selector and node, for affinity and spread, kept up to date as the ledger changes.

Both directions go through inverted indexes: from a selector to the pods that it matches, and from a pod to the
selectors and affinity terms that match it. So placing a pod costs the same in an empty cluster and in a full one.
"""

from collections.abc import Callable, Iterator

import numpy as np
from immutables import Map
from msgspec import Struct

from shim.cache.entry import EXPECTED, Entry, Query
from shim.cache.forking import Forkable, Index, indexed, new_stamp, stored, unindexed
from shim.cache.selector_index import Mark, SelectorIndex, anchors_of, marks_of
from shim.cache.tally import NO_PODS, Tally
from shim.model.peers import PodTerm
from shim.model.selectors import Labels

REQUIRED_AFFINITY_WEIGHT = 1


class Kin(Struct, frozen=True, gc=False):
    """Pods that no selector can tell apart."""

    namespace: str
    labels: Labels
    presence: int

    def answers(self, query: Query) -> bool:
        if not self.presence & query.presence:
            return False
        return (query.namespaces is None or self.namespace in query.namespaces) and query.selector.matches(self.labels)


class Stance(Struct, frozen=True, cache_hash=True, gc=False):
    """What pods on nodes feel about newcomers."""

    term: PodTerm
    weight: int | None
    """None forbids."""

    @property
    def namespaces(self) -> frozenset[str] | None:
        """Where a newcomer that it concerns can be; None is anywhere."""
        return self.term.namespaces if self.term.namespace_selector is None else None


class Peers(Forkable):
    def __init__(self) -> None:
        self.kin: Map[Kin, Tally] = Map()
        self.tracked: Map[Query, Tally] = Map()
        self.users: Map[Query, int] = Map()
        self.stances: Map[Stance, Tally] = Map()
        self.stamp = 0
        """Of the last change to a count that a rule reads."""
        self._kin_by_mark: Index[Mark, Kin] = Map()
        self._queries: SelectorIndex[Query] = SelectorIndex()
        self._stances: SelectorIndex[Stance] = SelectorIndex()

    def count(self, query: Query, size: int) -> Tally:
        """Tracked counts are at hand. Any other is worked out from the pods that share one of its labels."""
        if tally := self.tracked.get(query):
            return tally
        index = self._kin_by_mark
        marks = min(anchors_of(query.namespaces, query.selector), key=lambda ms: sum(len(index.get(m, ())) for m in ms))
        matching = [kin for mark in marks for kin in index.get(mark, ()) if kin.answers(query)]
        if len(matching) < 2:
            return self.kin[matching[0]] if matching else NO_PODS
        column = np.zeros(size)
        for kin in matching:
            self.kin[kin].add_to(column)
        return Tally.of(column)

    def stances_on(self, namespace: str, labels: Labels, namespace_labels: Labels) -> Iterator[tuple[Stance, Tally]]:
        for stance in self._stances.candidates(namespace, labels):
            if stance.term.covers(namespace, namespace_labels) and stance.term.selector.matches(labels):
                yield stance, self.stances[stance]

    def move(self, old: Entry | None, new: Entry | None, left: int, joined: int, size: int) -> None:
        if not (old and new and left == joined and _alike(old, new)):
            if old and old.node:
                self._count(old, lambda tally: tally.plus(left, -1))
            if new and new.node:
                self._count(new, lambda tally: tally.plus(joined, 1))
        before, after = old.queries if old else (), new.queries if new else ()
        if before != after:
            for query in after:
                self._track(query, size)
            for query in before:
                self._untrack(query)

    def add_alike(self, entry: Entry, rows: list[int]) -> None:
        """Count a pod like this one on each row."""
        self._count(entry, lambda tally: tally.plus_one_each(rows))

    def _count(self, entry: Entry, change: Callable[[Tally], Tally]) -> None:
        pod = entry.pod
        kin = Kin(pod.namespace, pod.labels, entry.presence)
        known = self.kin.get(kin)
        tally = change(known or NO_PODS)
        self.kin = stored(self.kin, kin, tally if tally.total else None)
        if not known or not tally.total:
            refile = unindexed if known else indexed
            for mark in marks_of(pod.namespace, pod.labels):
                self._kin_by_mark = refile(self._kin_by_mark, mark, kin)
        for query in self._queries.candidates(pod.namespace, pod.labels):
            if kin.answers(query):
                self.tracked = self.tracked.set(query, change(self.tracked[query]))
                self.stamp = new_stamp()
        if pod.shape.affinity:
            for stance in stances_of(entry):
                self._count_stance(stance, change)

    def _count_stance(self, stance: Stance, change: Callable[[Tally], Tally]) -> None:
        known = self.stances.get(stance)
        tally = change(known or NO_PODS)
        self.stances, self.stamp = stored(self.stances, stance, tally if tally.total else None), new_stamp()
        if not known or not tally.total:
            refile = self._stances.remove if known else self._stances.add
            self._stances = refile(stance, stance.namespaces, stance.term.selector)

    def _track(self, query: Query, size: int) -> None:
        if query not in self.users:
            self.tracked = self.tracked.set(query, self.count(query, size))
            self._queries = self._queries.add(query, query.namespaces, query.selector)
        self.users = self.users.set(query, self.users.get(query, 0) + 1)

    def _untrack(self, query: Query) -> None:
        self.users = stored(self.users, query, self.users[query] - 1 or None)
        if query not in self.users:
            self.tracked = self.tracked.delete(query)
            self._queries = self._queries.remove(query, query.namespaces, query.selector)


def _alike(old: Entry, new: Entry) -> bool:
    same_terms = old.pod.shape.affinity == new.pod.shape.affinity
    return same_terms and old.presence == new.presence and old.pod.labels == new.pod.labels


def stances_of(entry: Entry) -> Iterator[Stance]:
    if affinity := entry.pod.shape.affinity:
        yield from (Stance(term, None) for term in affinity.apart)
        if entry.presence != EXPECTED:
            yield from (Stance(term, REQUIRED_AFFINITY_WEIGHT) for term in affinity.together)
            yield from (Stance(term, weight) for weight, term in affinity.preferred)
