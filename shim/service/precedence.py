"""Binds go ahead of statuses and events. Every write in flight delays a bind, in this process and in the API server."""

import time
from collections.abc import Callable

LULL_SECONDS = 0.25


class Precedence:
    def __init__(self) -> None:
        self.binds_are_queued: Callable[[str], bool] = lambda _namespace: False
        self._namespace = ""
        """That of the latest bind."""
        self._latest = self._latest_elsewhere = float("-inf")

    def note_bind(self, namespace: str) -> None:
        if namespace != self._namespace:
            self._namespace, self._latest_elsewhere = namespace, self._latest
        self._latest = time.monotonic()

    def others_are_binding(self, namespace: str) -> bool:
        latest = self._latest_elsewhere if namespace == self._namespace else self._latest
        return time.monotonic() < latest + LULL_SECONDS
