"""Waiting pods that take their turn together: a gang, or pods that no rule can tell apart.

When the first of a cohort does not fit, none does. So ten thousand waiting replicas cost one attempt.
"""

from collections.abc import Hashable

from shim.cache.pod_info import PodInfo
from shim.framework.heap import Heap, Key
from shim.planner.decisions import RequeueHint

_LARGE = 64


class QueuedGroup:
    __slots__ = ("gang", "hint", "key", "pods")

    def __init__(self, key: Hashable, gang: str = "") -> None:
        self.key, self.gang = key, gang
        self.pods: Heap[str] = Heap()
        """The UIDs of those that wait."""
        self.hint: RequeueHint | None = None
        """From its last attempt, if that failed."""

    @property
    def rank(self) -> Key:
        return self.pods.keys[self.pods.first()]

    @property
    def is_large(self) -> bool:
        """One attempt may take long."""
        return bool(self.gang) and len(self.pods) > _LARGE


class QueuedGang(QueuedGroup):
    """A gang's cohort. It follows the members that are placed too, and lasts while there is any."""

    __slots__ = ("extra_members", "members", "placeholders")

    def __init__(self, gang: str) -> None:
        super().__init__(gang, gang)
        self.members: dict[str, Hashable] = {}
        """By UID, what the gang's next step depends on."""
        self.placeholders: set[str] = set()
        self.extra_members: set[str] = set()
        """Waiting members that the gang does not need, and which are filed like any other pod."""


def group_key(entry: PodInfo) -> Hashable:
    pod, mounts = entry.pod, entry.pod.signature.mounts
    alone = entry.node or (mounts and any(mount.ephemeral for mount in mounts.claims))
    own = (pod.uid, entry.node) if alone else None
    who = pod.membership, pod.preempts, pod.owner, pod.mirror_of
    return pod.signature, pod.namespace, pod.labels, entry.priority, entry.app, who, own
