"""When to patch: only if the node's annotation differs, at most once a second, and less often after failures."""

from collections.abc import Callable

from shim.agent.node import CallError, NodeEvent
from shim.kube.retry import Backoff

PATCH_INTERVAL_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 30.0


class Publisher:
    """`observe` is called from the watch's thread. It only assigns fields, so it needs no lock."""

    def __init__(self, patch: Callable[[str], None], clock: Callable[[], float]) -> None:
        self._patch = patch
        self._clock = clock
        self._on_node: str | None = None
        self._last_attempt = float("-inf")
        self._backoff = Backoff(2 * PATCH_INTERVAL_SECONDS, MAX_BACKOFF_SECONDS)
        self._interval = PATCH_INTERVAL_SECONDS

    def observe(self, event: NodeEvent) -> None:
        self._on_node = event.annotation
        if event.added:  # the node, or the API server, is back
            self._reset_backoff()

    def wait_seconds(self) -> float:
        """How long until a patch is allowed."""
        return max(0.0, self._last_attempt + self._interval - self._clock())

    def publish(self, annotation: str) -> bool:
        """Whether the node now has this annotation. Raises `CallError`."""
        if annotation == self._on_node:
            return True
        if self.wait_seconds():
            return False
        self._last_attempt = self._clock()
        # Set before the call. Set after it, this could overwrite a watch event that the annotation was removed.
        self._on_node = annotation
        try:
            self._patch(annotation)
        except CallError:
            self._on_node = None  # the outcome is unknown
            self._interval = self._backoff.delay()
            raise
        self._reset_backoff()
        return True

    def _reset_backoff(self) -> None:
        self._backoff.reset()
        self._interval = PATCH_INTERVAL_SECONDS
