"""Noticing the pod or gang that keeps losing freed room to smaller ones behind it."""

from collections.abc import Callable, Mapping

from shim.cache.entry import RESERVED
from shim.cache.state import State
from shim.planner.cohort import Cohort
from shim.planner.decisions import Alarm
from shim.planner.holds import Patience
from shim.planner.ranking import Key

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

    def hungriest(
        self, state: State, parked: Mapping[Cohort, Alarm], patience_of: Callable[[Cohort], Patience], now: float
    ) -> Cohort | None:
        """The first in rank of those that were overtaken since the last call, and have waited long enough."""
        overtaker, self._last_placed = self._last_placed, None
        if overtaker is None or now - self._last_departure > _TURNOVER_SECONDS:
            return None
        reserved = {hold.node for hold in state.holds.values() if hold.status is RESERVED}
        if len(reserved) > _RESERVED_SHARE * state.nodes.count:
            return None
        overtaken = (each for each, alarm in parked.items() if alarm.may_starve and each.pods and each.rank < overtaker)
        hungry = (cohort for cohort in overtaken if patience_of(cohort).may_reserve(now))
        return min(hungry, key=lambda cohort: cohort.rank, default=None)
