"""Keeps a namespace whose large gangs keep changing from holding up the order.

A gang that has changed is reconciled before any group's turn, and for a large one that is a long turn. So after each,
the order is owed a few slices before that namespace's large gangs have their changes looked at again.
"""

from collections import Counter

from shim.framework.queued_group import QueuedGroup
from shim.planner.queue.queued_gang import QueuedGang

SLICES_OWED = 3


class SyncPacing:
    def __init__(self) -> None:
        self._owed = Counter[str]()
        """By namespace."""

    def note_long_turn(self, group: QueuedGroup) -> None:
        """At its end."""
        if _is_large(group):
            self._owed[group.namespace] += SLICES_OWED

    def note_slice(self) -> None:
        """The order has moved on."""
        if self._owed:
            self._owed -= Counter(self._owed.keys())

    def note_idle(self) -> None:
        """Nobody is ready for a turn."""
        self._owed.clear()

    def puts_off(self, gang: QueuedGang, busy: QueuedGroup | None) -> bool:
        is_held = gang.namespace in self._owed or (busy and _is_large(busy) and busy.namespace == gang.namespace)
        return bool(is_held) and gang.is_large


def _is_large(group: QueuedGroup) -> bool:
    return isinstance(group, QueuedGang) and group.is_large
