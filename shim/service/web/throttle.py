"""Keeps readers from slowing the scheduler down.

Their work runs in threads, but Python runs one thread at a time, so each second of it may be a second without
scheduling. Every kind of reader therefore has one thread at most, and a fixed share of the time.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar

from aiohttp import hdrs, web

from shim.cache.state import State

T = TypeVar("T")
S = TypeVar("S")
Clock = Callable[[], float]

SHARE = 1 / 20
BURST_SECONDS = 3.0
"""Work that may be done ahead of its share, so that a person who clicks around does not wait."""
WAIT_SECONDS = 10.0

_SLICE_SECONDS, _PAUSE_PER_SLICE = 0.02, 4
"""A long reply is made in slices, so that even while it is made, scheduling has four fifths of the time."""
_HANDLING_SECONDS = 0.001
"""Reading a request and sending its reply, which happen outside the thread."""


class Latest(Generic[T]):
    """One costly answer that all readers share. It is worked out again only once its share of the time allows."""

    def __init__(self, work: Callable[[State], T], clock: Clock = time.monotonic) -> None:
        self._work, self._clock, self._turn = work, clock, asyncio.Lock()
        self._answer: T
        self._fresh_until = float("-inf")

    async def get(self, snapshot: Callable[[], State]) -> T:
        asked = self._clock()
        async with self._turn:
            if asked >= self._fresh_until:
                began = self._clock()
                self._answer = await asyncio.to_thread(self._work, snapshot())
                self._fresh_until = began + (self._clock() - began) / SHARE
            return self._answer


class ReadThrottle(Generic[S]):
    """Serves requests one at a time from a summary of a snapshot, and delays them once they have had their share."""

    def __init__(self, cluster: Callable[[], S], clock: Clock = time.monotonic) -> None:
        self._new_cluster, self._clock, self._turn = cluster, clock, asyncio.Lock()
        self._cluster: S
        self._summarised_at = self._fresh_until = self._paid_until = float("-inf")

    async def serve(self, work: Callable[[S], Iterable[bytes]]) -> bytes:
        """The work gives its reply in pieces, between which it may be paused."""
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS) as timeout, self._turn:
                if (delay := self._delay()) <= WAIT_SECONDS:
                    await asyncio.sleep(delay)
                    timeout.reschedule(None)
                    return await self._run(work)
        await asyncio.sleep(1)  # or a client that retries at once would have the event loop to itself
        raise web.HTTPTooManyRequests(
            text="readers have used up their share of the scheduler's time",
            headers={hdrs.RETRY_AFTER: str(math.ceil(max(self._delay(), 1)))},
        )

    def _delay(self) -> float:
        return max(self._paid_until - BURST_SECONDS / SHARE - self._clock(), 0)

    async def _run(self, work: Callable[[S], Iterable[bytes]]) -> bytes:
        began, cost = self._clock(), 0.0
        if began >= self._fresh_until:
            self._cluster, self._summarised_at = self._new_cluster(), began
        pieces, reply = _lazily(work, self._cluster), list[bytes]()
        try:
            while True:
                resumed = self._clock()
                try:
                    more = await asyncio.to_thread(self._work_one_slice, pieces, reply)
                finally:
                    cost += (spent := self._clock() - resumed)
                if not more:
                    return b"".join(reply)
                await asyncio.sleep(spent * _PAUSE_PER_SLICE)
        finally:
            self._paid_until = max(self._paid_until, began) + (cost + _HANDLING_SECONDS) / SHARE
            # A summary keeps what it has sorted and summed. The longer that took, the longer it is reused.
            self._fresh_until = max(self._fresh_until, self._summarised_at + cost / SHARE)

    def _work_one_slice(self, pieces: Iterator[bytes], reply: list[bytes]) -> bool:
        """Returns whether there is more to do."""
        until = self._clock() + _SLICE_SECONDS
        for piece in pieces:
            reply.append(piece)
            if self._clock() >= until and len(reply) > 1:  # a reply in one piece needs no pause
                return True
        return False


def _lazily(work: Callable[[S], Iterable[bytes]], cluster: S) -> Iterator[bytes]:
    yield from work(cluster)
