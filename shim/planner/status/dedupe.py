"""Tells pending pods why they wait: each once, and again only when its set of reasons changes.

It keeps the words with the latest figures too, for whoever has the time to write them.
"""

import re
from collections.abc import Hashable, Iterable
from heapq import nsmallest
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import confined
from shim.framework.queued_group import QueuedGroup
from shim.model.memos import memo
from shim.planner import quota
from shim.planner.decisions import QUOTA_EXCEEDED, UNSCHEDULABLE, RequeueHint, Wait
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.status.autoscaler import AutoscalerBudget

_NUMBER = re.compile(r"(?<![\w./-])\d[\w./]*")
_RETOLD_FREELY, _PAUSE_PER_GROUP = 200, 200e-6


@memo(maxsize=4096)
def message_key(reason: str, message: str) -> Hashable:
    """A message without its numbers, which change all the time, and without the order that they give."""
    return reason, frozenset(re.split(r"[,:.] |\.$", _NUMBER.sub("#", message)))


class _Told(Struct, gc=False):
    waits: list[Wait]
    """One for each member of a gang; otherwise one for all."""
    hint: RequeueHint
    key: tuple[Any, ...] | None = None
    """Of what was last sent."""
    within_quota: frozenset[str] | None = None
    """The pods that were told `Unschedulable`, if the others were told `QuotaExceeded`."""
    excess: str = ""
    """Why they were."""
    by_uid: dict[str, Wait] | None = None
    """A gang's waits, once one has been asked for."""

    def key_for(self, group: QueuedGroup) -> tuple[Any, ...]:
        waits = [(each.entry.pod.uid, each.entry.node, message_key(each.reason, each.message)) for each in self.waits]
        return (waits, bool(self.excess)) if isinstance(group, QueuedGang) else waits[0][1:]


class StatusDeduper:
    def __init__(self) -> None:
        self._told: dict[QueuedGroup, _Told] = {}
        self._budget = AutoscalerBudget()
        self.revision = 0
        """It changes whenever some group's words may have."""

    def record(
        self, state: State, group: QueuedGroup, waits: list[Wait], hint: RequeueHint, new: list[str]
    ) -> list[Wait]:
        """After an attempt: the waits that are news."""
        last, self.revision = self._told.get(group), self.revision + 1
        self.close(group)
        if not (waits and group.pods):
            return []
        self._told[group] = _Told(waits, hint, last.key, last.within_quota) if last else _Told(waits, hint)
        return self.tell(state, group, new)

    def tell(self, state: State, group: QueuedGroup, newcomers: Iterable[str] = ()) -> list[Wait]:
        told = self._told.get(group)
        if told is None or not group.pods:
            return []
        app, first = state.quotas.apps[state.pods[group.pods.first()].app], told.waits[0]
        count, excess = _count(group), ""
        if first.reason == UNSCHEDULABLE and quota.is_limited(app) and not first.entry.node:
            nodes = None if told.hint.may_starve else confined(state, first.entry.pod).signature.placement
            count, excess = self._budget.claim(group, state.quotas, app, told.hint.costs or [()], count, nodes)
        told.excess = excess
        key = told.key_for(group)
        last, changed, told.key = told.key, key != told.key, key
        if isinstance(group, QueuedGang):  # while thousands of members arrive, the earlier ones are not told each time
            known = set(last[0]) if last and last[1] == key[1] and group.is_large else set()
            news = (each for each, its in zip(told.waits, key[0], strict=True) if its not in known)
            return [_words(told, each, each.entry) for each in news] if changed else []
        ranks, before = group.pods.keys, told.within_quota
        within = told.within_quota = frozenset(nsmallest(count, ranks, key=ranks.__getitem__)) if excess else None
        uids = set(ranks if changed else newcomers)
        if within != before:
            uids |= set(ranks if within is None else within) ^ set(ranks if before is None else before)
        in_order = sorted((uid for uid in uids if uid in ranks), key=ranks.__getitem__)
        return [_words(told, first, state.pods[uid]) for uid in in_order]

    def latest(self, state: State, group: QueuedGroup, uid: str) -> Wait | None:
        """What this pod would be told now."""
        if (told := self._told.get(group)) is None:
            return None
        told.excess = told.excess and (self._budget.shortage(group) or told.excess)
        if not isinstance(group, QueuedGang):
            return _words(told, told.waits[0], state.pods[uid])
        told.by_uid = told.by_uid or {each.entry.pod.uid: each for each in told.waits}
        return _words(told, told.by_uid[uid], state.pods[uid]) if uid in told.by_uid else None

    def restate(self, group: QueuedGroup, waits: list[Wait]) -> bool:
        """Keep these words in place of the last attempt's, and tell nobody. False if the reason is another."""
        if (told := self._told.get(group)) is None:
            return True
        if [each.reason for each in waits] != [each.reason for each in told.waits]:
            return bool(told.excess)  # then they know that the quota has filled up
        told.waits, told.by_uid = waits, None
        told.key = told.key and told.key_for(group)
        return True

    def retell(self, state: State) -> list[Wait]:
        """After usage or the pending pods have changed: share out what the quotas have left afresh, by rank."""
        self.revision += 1
        for group in [each for each in self._budget.claims if not each.pods.keys]:
            self._budget.release(group)
        in_order = sorted(self._budget.claims, key=lambda group: group.rank)
        changed = self._budget.share_out(state.quotas, ((group, _count(group)) for group in in_order))
        return [wait for group in changed for wait in self.tell(state, group)]

    @property
    def retell_pause(self) -> float:
        """How long to wait after a `retell`, so that with a large backlog it stays a small part of the time."""
        return max(len(self._budget.claims) - _RETOLD_FREELY, 0) * _PAUSE_PER_GROUP

    def forget_all(self) -> None:
        for told in self._told.values():
            told.key = None

    def close(self, group: QueuedGroup) -> None:
        self._told.pop(group, None)
        self._budget.release(group)


def _count(group: QueuedGroup) -> int:
    """How often it asks for its cost."""
    return 1 if isinstance(group, QueuedGang) else len(group.pods.keys)


def _words(told: _Told, wait: Wait, entry: PodInfo) -> Wait:
    if told.excess and entry.pod.uid not in (told.within_quota or ()):
        return Wait(entry, QUOTA_EXCEEDED, told.excess)
    return replace(wait, entry=entry)
