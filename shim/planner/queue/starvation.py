"""Notices the pod or gang that keeps losing freed room to smaller ones, and keeps its reservation's timers."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import takewhile

from shim.cache.fair_share import Standing, standing
from shim.cache.pod_info import RESERVED, PodInfo
from shim.cache.state import State
from shim.framework.heap import Key
from shim.framework.queued_group import QueuedGroup
from shim.planner import quota
from shim.planner.queue.cohort import Cohort
from shim.planner.queue.cohorts import Cohorts
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.reservations import ReservationState

_TURNOVER_SECONDS = 60.0
"""Where no pod has left for this long, a reservation would only keep room idle."""
_RESERVED_SHARE = 0.1
"""No further reservation is made while this share of the nodes has one."""

_Overtakers = dict[quota.Account | None, dict[Standing, Key]]
"""By limit. None stands for the nodes, which all pods compete for."""


class Starvation:
    def __init__(self) -> None:
        self.reservations: dict[Hashable, ReservationState] = {}
        """By a pod's UID, or by a gang's key."""
        self._last_placed: _Overtakers = {}
        self._last_departure = float("-inf")

    def reservation_of(self, group: QueuedGroup) -> ReservationState:
        return self.reservations.setdefault(_key(group), self.read(group))

    def read(self, group: QueuedGroup) -> ReservationState:
        """The same, for a caller that changes nothing."""
        return self.reservations.get(_key(group)) or ReservationState(since=group.rank[1])

    def drop_if_unused(self, group: QueuedGroup) -> None:
        """Most waiting pods never have a timer running."""
        if group.pods and self.reservations.get(uid := group.pods.first()) == ReservationState(since=group.rank[1]):
            del self.reservations[uid]

    def note_changes(self, state: State, uids: Iterable[str], queued: Mapping[str, object], now: float) -> None:
        for uid in uids:
            if uid not in state.pending:
                self.reservations.pop(uid, None)
                if uid not in state.pods and uid not in queued:
                    self._last_departure = now

    def note_placement(self, state: State, entry: PodInfo) -> None:
        its, rank = standing(state, app := state.quotas.apps.get(entry.app)), entry.rank
        limits = [(each.account, each.queue) for each in app.limits if each.max] if app else []
        for account in (None, *limits):
            last = self._last_placed.setdefault(account, {})
            last[its] = max(rank, last.get(its, ()))

    def next_starved(self, state: State, cohorts: Cohorts, now: float) -> QueuedGroup | None:
        """The first in rank of those that were overtaken since the last call, and have waited long enough."""
        overtakers, self._last_placed = self._last_placed, {}
        if not overtakers or now - self._last_departure > _TURNOVER_SECONDS:
            return None
        reserved = {hold.node for hold in state.holds.values() if hold.status is RESERVED}
        if len(reserved) > _RESERVED_SHARE * state.nodes.count:
            return None
        overtaken = cohorts.concerned(overtakers.__contains__)
        starved = filter(None, (self._first_starved(state, each, overtakers, now) for each in overtaken))
        _, first = min(starved, key=lambda each: each[0], default=((), None))
        if first:
            self.reservation_of(first).starving = True
        return first

    def _first_starved(
        self, state: State, cohort: Cohort, placed: _Overtakers, now: float
    ) -> tuple[Key, QueuedGroup] | None:
        oldest = cohort.by_rank[0]
        if not (oldest.hint.may_starve and oldest.group.pods):
            return None
        its = standing(state, app := state.quotas.apps.get(oldest.hint.app))
        # What is placed outside a limit that keeps a pod waiting takes nothing from that pod.
        full = quota.full_limits(state.quotas, app, oldest.hint.wanted) if app else []
        if not all(account in placed for account in full):
            return None
        overtakers = placed.get(full[0] if full else None, {})
        groups = (member.group for member in cohort.by_rank)
        for group in takewhile(lambda each: _is_overtaken(its, each.rank, overtakers), groups):
            if self.read(group).may_reserve(now):
                return (group.rank[0], its, group.rank), group
        return None


def _key(group: QueuedGroup) -> Hashable:
    return group.gang if isinstance(group, QueuedGang) else group.pods.first()


def _is_overtaken(own: Standing, rank: Key, overtakers: Mapping[Standing, Key]) -> bool:
    """Past shares count after priority and before age, where both are ordered by the same history."""
    for its, its_rank in overtakers.items():
        by_share = its.scope == own.scope and its.shares != own.shares and its_rank[0] == rank[0]
        if own.shares < its.shares if by_share else rank < its_rank:
            return True
    return False
