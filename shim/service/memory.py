"""Gives freed memory back to the system. Left alone, the allocators would keep what a tenant's largest pods took."""

import asyncio
import ctypes
import gc
import sys

_INTERVAL_SECONDS = 1.0
_FALL = 0.05


async def return_freed_memory() -> None:
    """Each time that the number of objects has fallen from its peak, and has stopped falling."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it
    peak = last = 0
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        blocks = sys.getallocatedblocks()
        if last * (1 - _FALL / 10) <= blocks < peak * (1 - _FALL):
            gc.collect()  # it also empties Python's free lists, whose objects each keep an arena
            if trim:
                await asyncio.to_thread(trim, 0)
            peak = blocks = sys.getallocatedblocks()
        peak, last = max(peak, blocks), blocks
