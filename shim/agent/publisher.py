"""When to patch: only if the node's annotation differs, at most once a second, and less often after failures."""

from collections.abc import Callable

from shim.agent.node import CallError, NodeEvent

PATCH_INTERVAL_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 30.0


class Publisher:
    """`observe` is called from the watch's thread. It only assigns, and any order of assignments is sound."""

    def __init__(self, patch: Callable[[str], None], clock: Callable[[], float]) -> None:
        self._patch = patch
        self._clock = clock
        self._on_node: str | None = None
        self._last_attempt = float("-inf")
        self._interval = PATCH_INTERVAL_SECONDS

    def observe(self, event: NodeEvent) -> None:
        self._on_node = event.annotation
        if event.added:  # the node, or the API server, is back
            self._interval = PATCH_INTERVAL_SECONDS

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
        # Before the call: set after it, this could overwrite the watch's news that the annotation was removed.
        self._on_node = annotation
        try:
            self._patch(annotation)
        except CallError:
            self._on_node = None  # the outcome is unknown
            self._interval = min(2 * self._interval, MAX_BACKOFF_SECONDS)
            raise
        self._interval = PATCH_INTERVAL_SECONDS
        return True
