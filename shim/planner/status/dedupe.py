"""Tells pending pods why they wait: each once, and again only when its set of reasons changes."""

import re
from collections.abc import Hashable, Iterable
from heapq import nsmallest

from msgspec import Struct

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
    key: object = None
    """Of what was last sent."""
    within_quota: frozenset[str] | None = None
    """The pods that were told `Unschedulable`, if the others were told `QuotaExceeded`."""


class StatusDeduper:
    def __init__(self) -> None:
        self._told: dict[QueuedGroup, _Told] = {}
        self._budget = AutoscalerBudget()

    def record(
        self, state: State, group: QueuedGroup, waits: list[Wait], hint: RequeueHint, new: list[str]
    ) -> list[Wait]:
        """After an attempt: the waits that are news."""
        last = self._told.get(group)
        self.close(group)
        if not (waits and group.pods):
            return []
        self._told[group] = _Told(waits, hint, last.key, last.within_quota) if last else _Told(waits, hint)
        return self.tell(state, group, new)

    def tell(self, state: State, group: QueuedGroup, newcomers: Iterable[str] = ()) -> list[Wait]:
        told, is_gang = self._told.get(group), isinstance(group, QueuedGang)
        if told is None or not group.pods:
            return []
        app, first = state.quotas.apps[state.pods[group.pods.first()].app], told.waits[0]
        count, excess = _count(group), ""
        if first.reason == UNSCHEDULABLE and quota.is_limited(app) and not first.entry.node:
            nodes = None if told.hint.may_starve else confined(state, first.entry.pod).signature.placement
            count, excess = self._budget.claim(group, state.quotas, app, told.hint.costs or [()], count, nodes)
        waits = [(each.entry.pod.uid, each.entry.node, message_key(each.reason, each.message)) for each in told.waits]
        key = (waits, bool(excess)) if is_gang else waits[0][1:]
        changed, told.key = key != told.key, key
        if is_gang:
            return [Wait(w.entry, QUOTA_EXCEEDED, excess) if excess else w for w in told.waits] if changed else []
        ranks, before = group.pods.keys, told.within_quota
        within = told.within_quota = frozenset(nsmallest(count, ranks, key=ranks.__getitem__)) if excess else None
        uids = set(ranks if changed else newcomers)
        if within != before:
            uids |= set(ranks if within is None else within) ^ set(ranks if before is None else before)
        words = {True: (first.reason, first.message), False: (QUOTA_EXCEEDED, excess)}
        in_order = sorted((uid for uid in uids if uid in ranks), key=ranks.__getitem__)
        return [Wait(state.pods[uid], *words[within is None or uid in within]) for uid in in_order]

    def retell(self, state: State) -> list[Wait]:
        """After usage or the pending pods have changed: share out what the quotas have left afresh, by rank."""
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
