"""Finding the selectors that match a pod without trying them all."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from immutables import Map
from msgspec import Struct

from shim.cache.copy_on_write import Index, indexed, unindexed
from shim.model.selectors import Labels, Selector

T = TypeVar("T", bound=Hashable)

Mark = tuple[str, str]
"""Something that a pod carries: a label and its value, its namespace under the key "", or ANY_POD."""

ANY_POD: Mark = ("", "")


def marks_of(namespace: str, labels: Labels) -> tuple[Mark, ...]:
    return (ANY_POD, ("", namespace), *labels.items())


def anchors_of(namespaces: frozenset[str] | None, selector: Selector) -> list[list[Mark]]:
    """Ways to narrow a search. Every matching pod carries exactly one mark of each."""
    by_label = [
        [(each.key, value) for value in set(each.values)] for each in selector.requirements if each.operator == "In"
    ]
    return by_label or [[ANY_POD] if namespaces is None else [("", namespace) for namespace in namespaces]]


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
