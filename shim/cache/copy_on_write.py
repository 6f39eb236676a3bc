"""Helpers for copy-on-write state.

Every part of the state holds only immutable values and persistent maps, and changes by replacing them. So a fork is a
shallow copy of a few attributes, and nothing done to it shows in the original.
"""

from collections.abc import Hashable
from itertools import count
from typing import Self, TypeVar

from immutables import Map

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

Index = Map[K, Map[V, None]]
"""A persistent set for each key."""

new_generation = count(1).__next__
"""Unique across all forks, so equal generations mean equal contents whichever fork they are read from."""


class Forkable:
    def fork(self) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__)
        return copy


def indexed(index: Index[K, V], key: K, value: V) -> Index[K, V]:
    return index.set(key, (index.get(key) or Map()).set(value, None))


def unindexed(index: Index[K, V], key: K, value: V) -> Index[K, V]:
    values = index.get(key)
    if values is None or value not in values:
        return index
    return index.set(key, values.delete(value)) if len(values) > 1 else index.delete(key)


def counted(counts: Map[K, int], key: K, change: int) -> Map[K, int]:
    """A count that reaches zero is removed."""
    count = counts.get(key, 0) + change
    return counts.set(key, count) if count else counts.delete(key)


def stored(values: Map[K, V], key: K, value: V | None) -> Map[K, V]:
    """With the key set, or removed if the value is None."""
    if value is not None:
        return values.set(key, value)
    return values.delete(key) if key in values else values
