"""Waiting pods that take their turn together: a gang, or pods that no rule can tell apart.

When the first of a cohort does not fit, none does. So ten thousand waiting replicas cost one attempt.
"""

from collections.abc import Hashable

from shim.cache.entry import Entry
from shim.planner.decisions import Alarm
from shim.planner.ranking import Key, Ranking

_LARGE = 64


class Cohort:
    __slots__ = ("alarm", "gang", "key", "pods")

    def __init__(self, key: Hashable, gang: str = "") -> None:
        self.key, self.gang = key, gang
        self.pods: Ranking[str] = Ranking()
        """The UIDs of those that wait."""
        self.alarm: Alarm | None = None
        """From its last attempt, if that failed."""

    @property
    def rank(self) -> Key:
        return self.pods.keys[self.pods.first()]

    @property
    def is_large(self) -> bool:
        """One attempt may take long."""
        return bool(self.gang) and len(self.pods) > _LARGE


class Crew(Cohort):
    """A gang's cohort. It follows the members that are placed too, and lasts while there is any."""

    __slots__ = ("loose", "members", "placeholders")

    def __init__(self, gang: str) -> None:
        super().__init__(gang, gang)
        self.members: dict[str, Hashable] = {}
        """By UID, what the gang's next step depends on."""
        self.placeholders: set[str] = set()
        self.loose: set[str] = set()
        """Waiting members that the gang does not need, and which are filed like any other pod."""


def cohort_key(entry: Entry) -> Hashable:
    pod, mounts = entry.pod, entry.pod.shape.mounts
    alone = entry.node or (mounts and any(mount.ephemeral for mount in mounts.claims))
    own = (pod.uid, entry.node) if alone else None
    who = pod.membership, pod.preempts, pod.owner, pod.mirror_of
    return pod.shape, pod.namespace, pod.labels, entry.priority, entry.app, who, own
