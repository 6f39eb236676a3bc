"""A gang's place in the scheduling queue. It follows the placed members too, and lasts while there is any."""

from collections.abc import Hashable

from shim.cache.pod_info import GangKey
from shim.framework.queued_group import QueuedGroup

_MANY_PENDING, _MANY_MEMBERS = 64, 512


class QueuedGang(QueuedGroup):
    __slots__ = (
        "extra_members",
        "gang",
        "lacking",
        "members",
        "needed_vacancies",
        "next_sync",
        "placeholders",
        "was_incomplete",
    )

    def __init__(self, gang: GangKey) -> None:
        super().__init__(gang, gang.namespace)
        self.gang = gang
        self.members: dict[str, Hashable] = {}
        """By UID, what the gang's next step depends on."""
        self.placeholders: set[str] = set()
        self.extra_members: set[str] = set()
        """Pending members that the gang does not need. They are queued like any other pod."""
        self.lacking = 0
        """How many must be placed together, as of its last step."""
        self.was_incomplete = False
        """Fewer than those were waiting then."""
        self.needed_vacancies: frozenset[str] = frozenset()
        """Those that its last step kept."""
        self.next_sync = 0.0
        """Its changes wait until then, because its last long turn has held up the order."""

    @property
    def has_become_complete(self) -> bool:
        return self.was_incomplete and len(self.pods) >= self.lacking

    @property
    def is_large(self) -> bool:
        """Its turn would take too long for the event loop."""
        return len(self.pods) > _MANY_PENDING or len(self.members) > _MANY_MEMBERS
