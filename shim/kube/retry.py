"""How long to wait before trying again."""

import asyncio
import random

from shim.kube.errors import ApiError


class Backoff:
    """Exponential back-off. Each delay is cut by up to half at random, so that clients do not all retry together."""

    def __init__(self, first: float, longest: float, factor: float = 2) -> None:
        self._first, self._longest, self._factor = first, longest, factor
        self._step = first

    def delay(self, error: Exception | None = None) -> float:
        """The next delay in seconds, or the error's Retry-After if that is longer."""
        step, self._step = self._step, min(self._step * self._factor, self._longest)
        retry_after = error.retry_after if isinstance(error, ApiError) else None
        return max(step * random.uniform(0.5, 1), retry_after or 0)

    async def sleep(self, error: Exception | None = None) -> None:
        await asyncio.sleep(self.delay(error))

    def reset(self) -> None:
        self._step = self._first
