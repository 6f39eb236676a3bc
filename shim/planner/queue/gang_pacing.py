"""Keeps large gangs that change all the time from holding up the order.

A gang whose members have changed is reconciled before any group's turn, and a large one's turn is long. So after
such a turn, the gang's next changes wait until the order has moved on.
"""

from shim.framework.queued_group import QueuedGroup
from shim.planner.queue.queued_gang import QueuedGang

SLICES_OWED = 3


class GangPacing:
    def __init__(self) -> None:
        self.owed: dict[QueuedGroup, int] = {}
        """For how many more slices each gang's changes wait."""
        self._failed: set[QueuedGroup] = set()
        """Their last long turn in order placed nothing."""

    def note_full_slice(self) -> None:
        self.owed = {gang: left - 1 for gang, left in self.owed.items() if left > 1}

    def note_long_turn(self, group: QueuedGroup, in_order: bool, placed: bool) -> None:
        """One in order counts as all the slices."""
        if placed:
            self._failed.discard(group)
        if in_order:
            self.owed = {} if placed else {gang: left for gang, left in self.owed.items() if self._stays(gang, group)}
            if not placed:
                self._failed.add(group)
        if isinstance(group, QueuedGang) and group.is_large:
            self.owed[group] = SLICES_OWED

    def _stays(self, gang: QueuedGroup, failing: QueuedGroup) -> bool:
        """Gangs that fit nowhere must not free each other, or they would take all the turns between them."""
        return gang.namespace == failing.namespace or (gang in self._failed and failing in self._failed)

    def close(self, group: QueuedGroup) -> None:
        self.owed.pop(group, None)
        self._failed.discard(group)
