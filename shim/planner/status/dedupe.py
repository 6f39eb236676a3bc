"""Tells pending pods why they wait: each once, and again only when its set of reasons changes.

It keeps the words with the latest figures too, for whoever has the time to write them.
"""

import re
from collections.abc import Hashable, Iterable
from heapq import nsmallest
from typing import Any

from msgspec import Struct

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import confined
from shim.framework.queued_group import QueuedGroup
from shim.model.memos import memo
from shim.model.wire import interner
from shim.planner import quota
from shim.planner.decisions import QUOTA_EXCEEDED, UNSCHEDULABLE, RequeueHint, Wait
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.status.autoscaler import AutoscalerBudget

_NUMBER = re.compile(r"(?<![\w./-])\d[\w./]*")
_shared = interner(256)
_RETOLD_FREELY, _PAUSE_PER_GROUP = 200, 200e-6


@memo(maxsize=4096)
def message_key(reason: str, message: str) -> Hashable:
    """A message without its numbers, which change all the time, and without the order that they give."""
    return reason, frozenset(re.split(r"[,:.] |\.$", _NUMBER.sub("#", message)))


class _Words(Struct, frozen=True, gc=False):
    """A `Wait` without its pod, which is out of date as soon as the words are written on it."""

    node: str
    reason: str
    message: str
    excess: quota.Excess | None

    @classmethod
    def of(cls, wait: Wait) -> "_Words":
        return cls(wait.entry.node, wait.reason, _shared(wait.message), wait.excess)

    @property
    def key(self) -> Hashable:
        return _shared((self.node, message_key(self.reason, self.message)))  # type: ignore[no-any-return]


class _Told(Struct, gc=False):
    words: _Words
    """For all of the group's pods, or for a gang's first."""
    by_uid: dict[str, _Words] | None
    """For each member of a gang."""
    hint: RequeueHint
    key: Any = None
    """Of what was last sent."""
    within_quota: frozenset[str] | None = None
    """The pods that were told `Unschedulable`, if the others were told `QuotaExceeded`."""
    excess: str = ""
    """Why they were."""

    def latest_key(self) -> Any:
        if self.by_uid is None:
            return self.words.key
        return {uid: each.key for uid, each in self.by_uid.items()}, bool(self.excess)

    def wait(self, entry: PodInfo) -> Wait:
        if self.excess and entry.pod.uid not in (self.within_quota or ()):
            return Wait(entry, QUOTA_EXCEEDED, self.excess)
        words = self.by_uid[entry.pod.uid] if self.by_uid else self.words
        return Wait(entry, words.reason, words.message, words.excess)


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
        told = self._told[group] = _Told(*_words(group, waits), hint)
        if last:
            told.key, told.within_quota = last.key, last.within_quota
        return self.tell(state, group, new)

    def tell(self, state: State, group: QueuedGroup, newcomers: Iterable[str] = ()) -> list[Wait]:
        told = self._told.get(group)
        if told is None or not group.pods:
            return []
        first = state.pods[group.pods.first()]
        app, count, excess = state.quotas.apps[first.app], _count(group), ""
        if told.words.reason == UNSCHEDULABLE and quota.is_limited(app) and not told.words.node:
            nodes = None if told.hint.may_starve else confined(state, first.pod).signature.placement
            count, excess = self._budget.claim(group, state.quotas, app, told.hint.costs or [()], count, nodes)
        told.excess = excess
        last, key = told.key, told.latest_key()
        told.key, changed = key, key != last
        if isinstance(group, QueuedGang):  # while thousands of members arrive, the earlier ones are not told each time
            known = last[0] if last and last[1] == key[1] and group.is_large else {}
            news = (uid for uid, its in key[0].items() if known.get(uid) != its and uid in state.pods)
            return [told.wait(state.pods[uid]) for uid in news] if changed else []
        ranks, before = group.pods.keys, told.within_quota
        within = told.within_quota = frozenset(nsmallest(count, ranks, key=ranks.__getitem__)) if excess else None
        uids = set(ranks if changed else newcomers)
        if within != before:
            uids |= set(ranks if within is None else within) ^ set(ranks if before is None else before)
        in_order = sorted((uid for uid in uids if uid in ranks), key=ranks.__getitem__)
        return [told.wait(state.pods[uid]) for uid in in_order]

    def latest(self, state: State, group: QueuedGroup, uid: str) -> Wait | None:
        """What this pod would be told now."""
        if (told := self._told.get(group)) is None:
            return None
        told.excess = told.excess and (self._budget.shortage(group) or told.excess)
        return told.wait(state.pods[uid]) if told.by_uid is None or uid in told.by_uid else None

    def restate(self, group: QueuedGroup, waits: list[Wait]) -> bool:
        """Keep these words in place of the last attempt's, and tell nobody. False if the reason is another."""
        if (told := self._told.get(group)) is None:
            return True
        before = told.by_uid.values() if told.by_uid else [told.words]
        if [each.reason for each in waits] != [each.reason for each in before]:
            return bool(told.excess)  # then they know that the quota has filled up
        told.words, told.by_uid = _words(group, waits)
        told.key = told.key and told.latest_key()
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


def _words(group: QueuedGroup, waits: list[Wait]) -> tuple[_Words, dict[str, _Words] | None]:
    by_uid = {each.entry.pod.uid: _Words.of(each) for each in waits} if isinstance(group, QueuedGang) else None
    return _Words.of(waits[0]), by_uid
