"""Unschedulable groups that differ only in size, in the order of their turns.

What cannot help a group cannot help a larger one. So a few tests find the first that a change could help, however many
wait, and only that one is put back in the order. The next is looked for when it has had its turn.
"""

from array import array
from bisect import bisect_left, insort
from collections.abc import Callable, Container, Hashable, Iterator
from itertools import compress

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from shim.cache.columns import LARGEST
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.heap import Key
from shim.framework.queued_group import QueuedGroup
from shim.model.sizing import Amounts
from shim.planner.decisions import ClusterEvent, PlanningError, RequeueHint
from shim.planner.quota import Account, full_limits

Reason = Callable[[State, RequeueHint], bool]
"""Whether a change could still help, in that state."""

_MOST_REASONS = 8
"""Each keeps two states alive."""
_RANK_AND_UID = 4
"""The three fields of `PodInfo.rank`, and one."""
_QUOTA = frozenset({ClusterEvent.QUOTA})
_CREATED, _WORKLOAD, _SIZES = 0, 1, slice(2, None)
"""The columns of a member's row. Its sizes begin with its first pod's requests."""


class Member:
    __slots__ = ("cohort", "group", "hint", "place")

    def __init__(self, cohort: "Cohort", group: QueuedGroup, hint: RequeueHint, place: Key) -> None:
        self.cohort, self.group, self.hint, self.place = cohort, group, hint, place

    @property
    def rank(self) -> Key:
        """Its first pod's, and that pod's UID. Its place ends with those."""
        return self.place[-_RANK_AND_UID:]


class Cohort:
    __slots__ = ("_floor", "_floor_hint", "_rows", "_woken", "by_rank", "key", "limit", "members", "reasons")

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.members: list[Member] = []
        self.by_rank: list[Member] = []
        self.reasons: tuple[Reason, ...] = ()
        """Why some are woken."""
        self.limit: Account | None = None
        """Set while nothing can help a member but a change to the usage under this limit."""
        self._woken, self._rows = bytearray(), array("q")
        self._floor: list[int] = []
        """No member is smaller in any size."""
        self._floor_hint: RequeueHint | None = None

    def add(self, member: Member, entry: PodInfo | None, woken_by: tuple[Reason, ...]) -> None:
        """`entry` is its first pod. A member that will stay alone needs none."""
        at, row = bisect_left(self.members, member.place, key=_place), _row(entry, member.hint) if entry else []
        self._floor = list(map(min, self._floor, row[_SIZES])) if self.members else row[_SIZES]
        self.members.insert(at, member)
        insort(self.by_rank, member, key=_rank)
        self._woken.insert(at, bool(woken_by))
        self._rows[at * len(row) : at * len(row)] = array("q", row)
        self.reasons, self._floor_hint = joined(self.reasons, *woken_by), None

    def remove(self, member: Member) -> tuple[Reason, ...]:
        """Returns why it was woken, if it was."""
        at, width = bisect_left(self.members, member.place, key=_place), len(self._rows) // len(self.members)
        del self.members[at], self._rows[at * width : (at + 1) * width]
        del self.by_rank[bisect_left(self.by_rank, member.rank, key=_rank)]
        self._floor_hint = None
        return self.reasons if self._woken.pop(at) else ()

    def wake(self, state: State, reason: Reason) -> bool:
        if woken := self._holds(state, (reason,), self.members[0], self._smallest()):
            self._woken, self.reasons = bytearray([True]) * len(self.members), joined(self.reasons, reason)
        return woken

    def full_limit(self, state: State) -> Account | None:
        """One without room for any member, if they wait for nothing else. Of several, the narrowest."""
        hint = self._smallest()
        app = state.quotas.apps.get(hint.app)
        only_quota = hint.events == _QUOTA and not (hint.signatures or hint.nodes or hint.nominated)
        if not (app and only_quota and hint.ceiling is None and hint.over_limit == (hint.wanted,)):
            return None
        full = full_limits(state.quotas, app, hint.wanted, lasting=True)
        return max(full, key=lambda account: (bool(account[0]), len(account[1])), default=None)

    def woken(self, state: State) -> Iterator[QueuedGroup]:
        """Those that may yet get a turn."""
        return (each.group for each in compress(self.members, self._woken if self._may_help(state) else ()))

    def first_helped(self, state: State) -> QueuedGroup | None:
        """Of the woken members. Those ahead of it sleep again."""
        at = self._woken.find(True) if self._may_help(state) else -1
        if at >= 0 and len(self.members) > 1 and not self._helps(state, at):
            at = self._search(state)
        if at < 0:
            self._woken, self.reasons = bytearray(len(self.members)), ()
            return None
        self._woken[:at] = bytes(at)
        return self.members[at].group

    def rule_out(self, state: State, hint: RequeueHint, entry: PodInfo, ample: set[str], same_shortages: bool) -> None:
        """Those sleep again that are no smaller and no older than one that has just failed, `ample` resources aside.

        With `same_shortages`, only if no node lacks a resource for them that it has for that one.
        """
        table, row = self._table(), _row(entry, hint, ample)
        beaten = (table[:, _SIZES] >= row[_SIZES]).all(axis=1) & (table[:, _CREATED] >= row[_CREATED])
        if state.vacancies:  # kept room is for its own workload alone
            beaten &= ~np.isin(table[:, _WORKLOAD], [hash(each) for each in state.vacancies])
        for column, (resource, size) in enumerate(entry.pod.signature.requests if same_shortages else ()):
            free = state.nodes.free[resource]
            beaten &= table[:, _SIZES][:, column] <= free[free >= size].min(initial=LARGEST)
        self._woken = bytearray((np.array(self._woken, np.bool_) & ~beaten).tobytes())

    def _search(self, state: State) -> int:
        """A test that passes excludes all behind the member, and one that fails all that are no smaller."""
        sizes, left, first = self._table()[:, _SIZES], np.flatnonzero(self._woken), -1
        self._floor, self._floor_hint = sizes.min(axis=0).tolist(), None
        while len(left):
            if self._helps(state, at := int(left[len(left) // 2])):
                first, left = at, left[left < at]
            else:
                left = left[(sizes[left] < sizes[at]).any(axis=1)]
        return first

    def _table(self) -> NDArray[np.int64]:
        return np.array(self._rows).reshape(len(self.members), -1)

    def _may_help(self, state: State) -> bool:
        return bool(self.members) and self._holds(state, self.reasons, self.members[0], self._smallest())

    def _helps(self, state: State, at: int) -> bool:
        return self._holds(state, self.reasons, self.members[at], self.members[at].hint)

    def _holds(self, state: State, reasons: tuple[Reason, ...], member: Member, hint: RequeueHint) -> bool:
        try:
            return any(reason(state, hint) for reason in reasons)
        except Exception as error:
            raise PlanningError(member.group.pods.keys) from error

    def _smallest(self) -> RequeueHint:
        """The hint that a member of the floor's size would have."""
        if len(self.members) == 1:
            return self.members[0].hint
        if self._floor_hint is None:
            self._floor_hint = _resized(self.members[0].hint, self._floor)
        return self._floor_hint


def joined(reasons: tuple[Reason, ...], *more: Reason) -> tuple[Reason, ...]:
    reasons = tuple(dict.fromkeys((*reasons, *more)))
    return reasons if len(reasons) <= _MOST_REASONS else (_always,)


def amounts_of(hint: RequeueHint) -> tuple[Amounts, ...]:
    return *[each.requests for each in hint.signatures], hint.wanted, *hint.costs, *hint.over_limit


def _always(state: State, hint: RequeueHint) -> bool:
    return True


def _row(entry: PodInfo, hint: RequeueHint, without: Container[str] = ()) -> list[int]:
    amounts = entry.pod.signature.requests, *amounts_of(hint)
    sizes = [0 if name in without else min(size, LARGEST) for each in amounts for name, size in each]
    return [int(entry.pod.created), hash(entry.workload), *sizes, hint.replicas]


def _resized(hint: RequeueHint, sizes: list[int]) -> RequeueHint:
    rest = iter(sizes[-1 - sum(map(len, amounts_of(hint))) :])

    def resized(amounts: Amounts) -> Amounts:
        return tuple([(name, next(rest)) for name, _ in amounts])

    return replace(
        hint,
        signatures=tuple([replace(each, requests=resized(each.requests)) for each in hint.signatures]),
        wanted=resized(hint.wanted),
        costs=tuple(map(resized, hint.costs)),
        over_limit=tuple(map(resized, hint.over_limit)),
        replicas=next(rest),
    )


def _place(member: Member) -> Key:
    return member.place


def _rank(member: Member) -> Key:
    return member.rank
