"""Which failed requests may be repeated, and after how long."""

import asyncio
import random

from shim.kube.errors import ApiError, UnreachableError

FIRST_DELAY = 0.05


class Backoff:
    """Exponential back-off. Each delay is cut by up to half at random, so that clients do not all retry together."""

    def __init__(self, first: float | None = None, longest: float = 2, factor: float = 2) -> None:
        self._first, self._longest, self._factor = first or FIRST_DELAY, longest, factor
        self._step = self._first

    def delay(self, error: Exception | None = None) -> float:
        """The next delay in seconds, or the error's Retry-After if that is longer."""
        step, self._step = self._step, min(self._step * self._factor, self._longest)
        retry_after = error.retry_after if isinstance(error, ApiError) else None
        return max(step * random.uniform(0.5, 1), retry_after or 0)

    async def sleep(self, error: Exception | None = None) -> None:
        await asyncio.sleep(self.delay(error))

    def reset(self) -> None:
        self._step = self._first


Failure = ApiError | UnreachableError
FAILURES = (ApiError, UnreachableError)


def may_have_applied(error: Failure) -> bool:
    return isinstance(error, UnreachableError) or error.status >= 500 or error.status == 408


def is_transient(error: Failure) -> bool:
    return may_have_applied(error) or (isinstance(error, ApiError) and error.status in (401, 429))
