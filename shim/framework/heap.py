"""A priority queue whose items can change their keys or leave."""

from collections.abc import Hashable, Iterator
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any, Generic, TypeVar

T = TypeVar("T", bound=Hashable)
Key = tuple[Any, ...]

_serial = count().__next__


class Heap(Generic[T]):
    """The smallest key comes first. Outdated heap entries are skipped when they surface.

    Most hold a single item, which needs no entry.
    """

    __slots__ = ("_heap", "keys")

    def __init__(self) -> None:
        self.keys: dict[T, Key] = {}
        self._heap: list[tuple[Key, int, T]] = []

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[T]:
        return iter(sorted(self.keys, key=self.keys.__getitem__))

    def put(self, item: T, key: Key) -> None:
        if self.keys.get(item) == key:
            return
        self.keys[item] = key = (*key,)  # a copy, so that entries from before a `remove` stay outdated
        if 0 < len(self._heap) < 2 * len(self.keys) + 32:
            heappush(self._heap, (key, _serial(), item))
        elif len(self.keys) == 1:
            self._heap.clear()
        else:
            self._heap = [(its_key, _serial(), each) for each, its_key in self.keys.items()]
            heapify(self._heap)

    def remove(self, item: T) -> None:
        self.keys.pop(item, None)
        if not self.keys:
            self._heap.clear()

    def first(self) -> T:
        if not (heap := self._heap):
            [only] = self.keys
            return only
        while self.keys.get(heap[0][2]) is not heap[0][0]:
            heappop(heap)
        return heap[0][2]

    def leading(self, most: int, before: Key | None = None) -> list[T]:
        """The first few, with keys below `before`."""
        if not self._heap:
            return [item for item, key in self.keys.items() if before is None or key < before][:most]
        popped = []
        for _ in range(min(most, len(self.keys))):
            key = self.keys[self.first()]
            if before is not None and key >= before:
                break
            popped.append(heappop(self._heap))
        for each in reversed(popped):
            heappush(self._heap, each)
        return [item for _, _, item in popped]
