"""Pending pods that are tried as one: a gang, or pods that no filter can tell apart.

When the first pod of a group does not fit, none does. So ten thousand pending replicas cost one attempt.
"""

from collections.abc import Hashable

from shim.framework.heap import Heap, Key


class QueuedGroup:
    __slots__ = ("has_failed", "key", "namespace", "pods")

    def __init__(self, key: Hashable, namespace: str) -> None:
        self.key, self.namespace = key, namespace
        self.pods: Heap[str] = Heap()
        """UIDs, by rank."""
        self.has_failed = False
        """It has been unschedulable. Most groups never are, and leave nothing to clear up."""

    @property
    def rank(self) -> Key:
        return self.pods.keys[self.pods.first()]
