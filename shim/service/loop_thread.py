"""Event loops beside the main one, for what must go on while scheduling holds that: the Lease and the probes."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Self, TypeVar

T = TypeVar("T")

STUCK_SECONDS = 60.0


class LoopThread:
    """An async context manager."""

    async def __aenter__(self) -> Self:
        self._loop, self._done = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._done.set)
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._done.wait())

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Cancelling this cancels the work."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    @asynccontextmanager
    async def within(self, manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
        value = await self.run(manager.__aenter__())
        try:
            yield value
        finally:
            await self.run(manager.__aexit__(None, None, None))


class Heartbeat:
    """Tells a busy main loop from one that hangs, which must lose its Lease and fail its probe."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    async def run(self) -> None:
        while True:
            self._last = time.monotonic()
            await asyncio.sleep(1)

    @property
    def silence(self) -> float:
        """Seconds since the last beat."""
        return time.monotonic() - self._last

    @property
    def has_stopped(self) -> bool:
        return self.silence > STUCK_SECONDS

    async def until_stopped(self) -> None:
        while not self.has_stopped:
            await asyncio.sleep(1)
