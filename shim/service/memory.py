"""Gives freed memory back to the system. Left alone, the allocator would keep what a tenant's pods once took.

The image sets PYTHONMALLOC=malloc, so that this reaches small objects too. Python's own allocator returns only whole
arenas of 1 MiB, and a single live object keeps one. MALLOC_ARENA_MAX=1 puts all threads' memory where a trim finds it.
"""

import asyncio
import ctypes
import gc
import time
from collections.abc import Callable

from shim.model import memos

_INTERVAL_SECONDS = 1.0
_SHARE = 0.02
"""Of the loop's time."""
_FALL = 0.1
_TRIMS = 3
"""For each fall. The connections and the events of a burst outlast its pods by a few seconds."""


class Falls:
    """Notices when many pods, or a bulky one, have gone."""

    def __init__(self) -> None:
        self._peak = self._last = 0
        self._generation = memos.generation

    def has_ended(self, pods: int) -> bool:
        """True once for each fall, at the first call that finds it over."""
        fallen = self._peak - pods >= max(memos.MANY_PODS, _FALL * self._peak) or self._generation != memos.generation
        ended = fallen and pods >= self._last * (1 - _FALL / 10)
        if ended:
            self._peak, self._generation = pods, memos.generation
        self._peak, self._last = max(self._peak, pods), pods
        return ended


async def return_freed_memory(count_pods: Callable[[], int]) -> None:
    """It holds the event loop, and any tenant can delete pods at any rate. So each time is paid for with a pause."""
    trim, falls = getattr(ctypes.CDLL(None), "malloc_trim", None), Falls()  # only glibc has it
    trims_left, spent = 0, 0.0
    while True:
        await asyncio.sleep(max(_INTERVAL_SECONDS, spent / _SHARE))
        began = time.thread_time()
        if falls.has_ended(count_pods()):
            gc.collect()  # it also empties Python's free lists, whose objects each keep a page
            trims_left = _TRIMS
        if trim and trims_left:
            trims_left -= 1
            trim(0)
        spent = time.thread_time() - began
