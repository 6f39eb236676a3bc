"""Noticing the pod or gang that keeps losing freed room to smaller ones behind it."""

from collections.abc import Callable, Mapping

from shim.cache.pod_info import RESERVED
from shim.cache.state import State
from shim.framework.heap import Key
from shim.planner.decisions import RequeueHint
from shim.planner.queue.groups import QueuedGroup
from shim.planner.reservations import ReservationState

_TURNOVER_SECONDS = 60.0
"""Where no pod has left for this long, a reservation would only keep room idle."""
_RESERVED_SHARE = 0.1
"""No further reservation is made while this share of the nodes has one."""


class Starvation:
    def __init__(self) -> None:
        self._last_placed: Key | None = None
        self._last_departure = float("-inf")

    def note_placement(self, rank: Key) -> None:
        if self._last_placed is None or rank > self._last_placed:
            self._last_placed = rank

    def note_departure(self, now: float) -> None:
        self._last_departure = now

    def next_starved(
        self,
        state: State,
        unschedulable: Mapping[QueuedGroup, RequeueHint],
        reservation_of: Callable[[QueuedGroup], ReservationState],
        now: float,
    ) -> QueuedGroup | None:
        """The first in rank of those that were overtaken since the last call, and have waited long enough."""
        overtaker, self._last_placed = self._last_placed, None
        if overtaker is None or now - self._last_departure > _TURNOVER_SECONDS:
            return None
        reserved = {hold.node for hold in state.holds.values() if hold.status is RESERVED}
        if len(reserved) > _RESERVED_SHARE * state.nodes.count:
            return None
        overtaken = (
            each for each, hint in unschedulable.items() if hint.may_starve and each.pods and each.rank < overtaker
        )
        hungry = (group for group in overtaken if reservation_of(group).may_reserve(now))
        return min(hungry, key=lambda group: group.rank, default=None)
