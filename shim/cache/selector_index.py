"""Finding the selectors that match a pod without trying them all."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from immutables import Map
from msgspec import Struct

from shim.cache.copy_on_write import Index, indexed, unindexed
from shim.model.label_tables import INDEXED_SIZE
from shim.model.selectors import Labels, Requirement, Selector

T = TypeVar("T", bound=Hashable)

Mark = tuple[str, str]
"""Something that a pod carries: a label and its value, its namespace under the key "", or ANY_POD."""

ANY_POD: Mark = ("", "")

_OPPOSITES = {"NotIn": "In", "DoesNotExist": "Exists"}


def marks_of(namespace: str, labels: Labels) -> tuple[Mark, ...]:
    return (ANY_POD, ("", namespace), *labels.items())


def anchors_of(namespaces: frozenset[str] | None, selector: Selector) -> list[list[Mark]]:
    """Ways to narrow a search. Every matching pod carries exactly one mark of each."""
    by_label = [
        [(each.key, value) for value in set(each.values)] for each in selector.requirements if each.operator == "In"
    ]
    anywhere = namespaces is None or len(namespaces) > INDEXED_SIZE
    return by_label or [[ANY_POD] if anywhere else [("", namespace) for namespace in namespaces or ()]]


def signed_parts(selector: Selector) -> list[tuple[int, Selector]]:
    """Selectors whose matches, added or subtracted, are this one's: what it demands, less what it forbids.

    `job, job notin (a)` matches nearly every pod, and each job has its own. Its parts are `job`, which all jobs
    share, and `job in (a)`, which few pods match.
    """
    forbidding = [each for each in selector.requirements if each.accepts(None)]
    if not forbidding:
        return [(1, selector)]
    met = [each for each in selector.requirements if each not in forbidding]
    parts = [(1, Selector.of(met))]
    for each in forbidding:
        parts.append((-1, Selector.of([*met, Requirement(each.key, _OPPOSITES[each.operator], each.values)])))
        met.append(each)
    return parts


class SelectorIndex(Struct, Generic[T], frozen=True):
    """Immutable. Each item is filed under the least crowded of its selector's anchors."""

    items: Index[Mark, T] = Map()

    def add(self, item: T, namespaces: frozenset[str] | None, selector: Selector) -> "SelectorIndex[T]":
        items = self.items
        for mark in min(anchors_of(namespaces, selector), key=lambda marks: sum(len(items.get(m, ())) for m in marks)):
            items = indexed(items, mark, item)
        return SelectorIndex(items)

    def remove(self, item: T, namespaces: frozenset[str] | None, selector: Selector) -> "SelectorIndex[T]":
        items = self.items
        for marks in anchors_of(namespaces, selector):
            for mark in marks:
                items = unindexed(items, mark, item)
        return SelectorIndex(items)

    def candidates(self, namespace: str, labels: Labels) -> Iterator[T]:
        """Once each, every item that may match. The caller checks that it does."""
        if self.items:
            for mark in marks_of(namespace, labels):
                yield from self.items.get(mark, ())
