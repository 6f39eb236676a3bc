"""Long work that takes turns with the event loop, most of it in a thread.

Threads share the interpreter's lock, and give it up at each system call and each array operation. Side by side, both
would mostly wait for it. So the thread stops after each slice, until the loop has run what is ready. For urgent
work, the loop then stops for as long as it has just worked.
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
"""Within these, urgent work gets as long as the loop has just worked. Other work gets the shortest."""
_PORTION = 128


class _Pacer:
    def __init__(self, urgent: bool) -> None:
        self._loop, self._resumed, self._ended = asyncio.get_running_loop(), threading.Event(), threading.Event()
        self._slice_ends, self._cancelled = 0.0, False
        self._urgent, self._loop_cpu = urgent, time.thread_time()

    def run(self, work: Callable[[Pause], T]) -> T:
        try:
            return work(self._pause)
        finally:
            self._ended.set()

    def cancel(self) -> None:
        self._cancelled = True
        self._resumed.set()

    def _pause(self) -> bool:
        if time.perf_counter() >= self._slice_ends:
            self._resumed.clear()
            if not self._cancelled:
                with suppress(RuntimeError):  # the loop has closed just now
                    self._loop.call_soon_threadsafe(self._resume)
                    self._resumed.wait()
        return self._cancelled

    def _resume(self) -> None:
        before, self._loop_cpu = self._loop_cpu, time.thread_time()
        worked = min(self._loop_cpu - before, _LONGEST_SLICE) if self._urgent else 0
        self._slice_ends = time.perf_counter() + max(worked, _SHORTEST_SLICE)
        self._resumed.set()
        self._ended.wait(worked)


async def in_background(work: Callable[[Pause], T], urgent: bool = False) -> T:
    """Work is urgent if pods wait for it."""
    pacer = _Pacer(urgent)
    try:
        return await asyncio.to_thread(pacer.run, work)
    finally:
        pacer.cancel()


async def in_portions(items: Iterable[T]) -> AsyncIterator[T]:
    """For work that must stay on the loop."""
    for number, item in enumerate(items, 1):
        yield item
        if not number % _PORTION:
            await asyncio.sleep(0)
