"""Shrinks aiohttp's connection pool after a burst of reads.

aiohttp takes its idle connections in turn, so a trickle of requests keeps all of them open, at 256 KiB each.
"""

import time

KEPT = 4
CALM_SECONDS = 2.0
"""After so long, a pool keeps only KEPT connections. That of writes does too."""


class PoolSize:
    def __init__(self) -> None:
        self._in_flight = self._open = 0
        """`_open` is an upper bound: the most requests at once, less those that closed their connection."""
        self._busy_at = time.monotonic()

    def begin(self) -> bool:
        """Whether this request's connection is to stay open."""
        self._in_flight += 1
        self._open = max(self._open, self._in_flight)
        if self._in_flight > KEPT:
            self._busy_at = time.monotonic()
        elif self._open > KEPT and time.monotonic() >= self._busy_at + CALM_SECONDS:
            self._open -= 1
            return False
        return True

    def end(self) -> None:
        self._in_flight -= 1
