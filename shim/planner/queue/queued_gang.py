"""A gang's place in the scheduling queue. It follows the placed members too, and lasts while there is any."""

from collections.abc import Hashable

from shim.cache.pod_info import GangKey
from shim.framework.queued_group import QueuedGroup


class QueuedGang(QueuedGroup):
    __slots__ = ("extra_members", "gang", "members", "placeholders")

    def __init__(self, gang: GangKey) -> None:
        super().__init__(gang, gang.namespace)
        self.gang = gang
        self.members: dict[str, Hashable] = {}
        """By UID, what the gang's next step depends on."""
        self.placeholders: set[str] = set()
        self.extra_members: set[str] = set()
        """Pending members that the gang does not need. They are queued like any other pod."""
