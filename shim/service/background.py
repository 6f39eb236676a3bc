"""Long work that takes turns with the event loop, most of it in a thread.

Threads share the interpreter's lock. Beside one that only computes, the loop would wait for that lock after each system
call and each array operation. So the thread stops after each slice, until the loop has run what is ready.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
Pause = Callable[[], bool]
"""To be called every millisecond or so. It says True once nobody waits for the work any more."""

_SHORTEST_SLICE, _LONGEST_SLICE = 0.002, 0.02
"""Within these, a slice is as long as the loop has just taken, so each gets half of the time."""
_PORTION = 128


class _Pacer:
    def __init__(self) -> None:
        self._loop, self._resumed = asyncio.get_running_loop(), threading.Event()
        self._slice_ends, self._cancelled = 0.0, False

    def pause(self) -> bool:
        if (began := time.perf_counter()) >= self._slice_ends:
            self._resumed.clear()
            if not self._cancelled:
                with suppress(RuntimeError):  # the loop has closed just now
                    self._loop.call_soon_threadsafe(self._resumed.set)
                    self._resumed.wait()
            now = time.perf_counter()
            self._slice_ends = now + min(max(now - began, _SHORTEST_SLICE), _LONGEST_SLICE)
        return self._cancelled

    def cancel(self) -> None:
        self._cancelled = True
        self._resumed.set()


async def in_background(work: Callable[[Pause], T]) -> T:
    pacer = _Pacer()
    try:
        return await asyncio.to_thread(work, pacer.pause)
    finally:
        pacer.cancel()


async def in_portions(items: Iterable[T]) -> AsyncIterator[T]:
    """For work that must stay on the loop."""
    for number, item in enumerate(items, 1):
        yield item
        if not number % _PORTION:
            await asyncio.sleep(0)
