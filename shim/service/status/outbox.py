"""Writes that nobody waits for. Each namespace has its own line and its own workers."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Outbox(Generic[T]):
    """A newer item replaces one that waits under the same key, and never overtakes one that is being sent."""

    def __init__(self, send: Callable[[T], Awaitable[None]], workers: Callable[[str], int]) -> None:
        self.waiting = 0
        self.sending: set[Hashable] = set()
        self._send, self._most_workers = send, workers
        self._lines: dict[str, OrderedDict[Hashable, T]] = {}
        self._workers: Counter[str] = Counter()
        self._short_of_workers: asyncio.Queue[str] = asyncio.Queue()

    def put(self, namespace: str, key: Hashable, item: T, urgent: bool = False) -> None:
        line = self._lines.setdefault(namespace, OrderedDict())
        self.waiting += key not in line
        line[key] = item
        if urgent:
            line.move_to_end(key, last=False)
        self._add_worker(namespace)

    def has(self, namespace: str, key: Hashable) -> bool:
        return key in self._lines.get(namespace, ())

    def discard(self, namespace: str, key: Hashable) -> None:
        if self.has(namespace, key):
            self._take(namespace, key)

    def shed(self) -> None:
        """Drop the oldest item of the namespace that has the most."""
        namespace = max(self._lines, key=lambda each: len(self._lines[each]))
        self._take(namespace, next(iter(self._lines[namespace])))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            while True:
                workers.create_task(self._work(await self._short_of_workers.get()))

    def _add_worker(self, namespace: str) -> None:
        if namespace in self._lines and self._workers[namespace] < self._most_workers(namespace):
            self._workers[namespace] += 1
            self._short_of_workers.put_nowait(namespace)

    async def _work(self, namespace: str) -> None:
        while self._workers[namespace] <= self._most_workers(namespace):
            key = next((key for key in self._lines.get(namespace, ()) if key not in self.sending), None)
            if key is None:
                break
            item = self._take(namespace, key)
            self.sending.add(key)
            self._add_worker(namespace)
            await self._send(item)
            self.sending.remove(key)
        self._workers[namespace] -= 1
        if not self._workers[namespace]:
            del self._workers[namespace]

    def _take(self, namespace: str, key: Hashable) -> T:
        item = self._lines[namespace].pop(key)
        self.waiting -= 1
        if not self._lines[namespace]:
            del self._lines[namespace]
        return item
