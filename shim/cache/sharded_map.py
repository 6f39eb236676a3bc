"""A persistent map that is quick to compare with its other versions."""

from collections.abc import Iterator
from itertools import compress
from operator import is_not
from typing import Any, Generic, TypeVar

from msgspec import Struct

S = TypeVar("S")

_SHARDS = 256


class ShardedMap(Struct, Generic[S], frozen=True, gc=False):
    """A persistent map of objects that can tell quickly how it differs from any other version of itself.

    The planner's arrays follow it that way, back and forth between forks, without reading what has not changed.
    """

    shards: tuple[dict[str, S], ...] = ({},) * _SHARDS
    size: int = 0

    def get(self, key: str) -> S | None:
        return self.shards[hash(key) % _SHARDS].get(key)

    def values(self) -> Iterator[S]:
        return (value for shard in self.shards for value in shard.values())

    def stored(self, key: str, value: S | None) -> "ShardedMap[S]":
        """With the key set, or removed if the value is None."""
        shards, number = list(self.shards), hash(key) % _SHARDS
        shard = shards[number] = shards[number].copy()
        size = self.size - (shard.pop(key, None) is not None)
        if value is not None:
            shard[key] = value
        return ShardedMap(tuple(shards), size + (value is not None))

    def missing_from(self, other: "ShardedMap[S]") -> list[S]:
        """The objects that the other lacks, or has another version of."""
        if self is other:
            return []
        pairs = compress(zip(self.shards, other.shards, strict=True), map(is_not, self.shards, other.shards))
        return [value for ours, theirs in pairs for key, value in ours.items() if theirs.get(key) is not value]

    def differences(self, other: "ShardedMap[S]") -> list[S]:
        return self.missing_from(other) + other.missing_from(self)


EMPTY: ShardedMap[Any] = ShardedMap()
