"""Telling waiting pods why they wait: each once, and again only when its set of reasons changes."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from heapq import nsmallest

from msgspec import Struct

from shim.cache.quota_usage import App
from shim.cache.state import State
from shim.model.placement import Placement
from shim.planner import quota
from shim.planner.decisions import QUOTA_EXCEEDED, UNSCHEDULABLE, RequeueHint, Wait
from shim.planner.queue.groups import QueuedGroup

_NUMBER = re.compile(r"(?<![\w./-])\d[\w./]*")


@lru_cache(maxsize=4096)
def message_key(reason: str, message: str) -> Hashable:
    """A message without its numbers, which change all the time, and without the order that they give."""
    return reason, frozenset(re.split(r"[,:.] |\.$", _NUMBER.sub("#", message)))


_Pot = tuple[str, str, Placement | None]
"""An account, a queue and, for pods that no present node could take even if it were empty, the nodes that they want."""


class _Told(Struct, gc=False):
    waits: list[Wait]
    """One for each member of a gang; otherwise one for all."""
    hint: RequeueHint
    signature: object = None
    pots: tuple[_Pot, ...] = ()
    promised: int = 0
    """How many of its pods, or whether its gang, autoscalers have been asked to find room for."""
    cued: frozenset[str] | None = None
    """Which pods those are, if not all."""


class StatusDeduper:
    """`Unschedulable` makes autoscalers buy nodes, so only as many pods get it as their quota could still hold.

    A pod that wants a kind of node that the cluster lacks may have a misspelt selector, and wait for ever. So it is
    counted only with pods that want the same nodes.
    """

    def __init__(self) -> None:
        self._told: dict[QueuedGroup, _Told] = {}
        self._promised: dict[_Pot, Counter[str]] = defaultdict(Counter)
        self._limited: dict[QueuedGroup, None] = {}

    def record(
        self, state: State, group: QueuedGroup, waits: list[Wait], hint: RequeueHint, new: list[str]
    ) -> list[Wait]:
        """After an attempt: the waits that are news."""
        last = self._told.get(group)
        self.close(group)
        if not (waits and group.pods):
            return []
        self._told[group] = _Told(waits, hint, last.signature, cued=last.cued) if last else _Told(waits, hint)
        return self.tell(state, group, new)

    def tell(self, state: State, group: QueuedGroup, newcomers: Iterable[str] = ()) -> list[Wait]:
        told = self._told.get(group)
        if told is None or not group.pods:
            return []
        app, first = state.quotas.apps[state.pods[group.pods.first()].app], told.waits[0]
        count = 1 if group.gang else len(group.pods)
        within, excess = count, ""
        if first.reason == UNSCHEDULABLE and quota.is_limited(app) and not first.entry.node:
            self._limited[group] = None
            within, excess = self._promise(state, app, told, count)
        waits = [(each.entry.pod.uid, each.entry.node, message_key(each.reason, each.message)) for each in told.waits]
        signature = (waits, bool(excess)) if group.gang else waits[0][1:]
        all_over = signature != told.signature
        told.signature = signature
        if group.gang:
            return [Wait(w.entry, QUOTA_EXCEEDED, excess) if excess else w for w in told.waits] if all_over else []
        ranks, was_cued = group.pods.keys, told.cued
        cued = told.cued = frozenset(nsmallest(within, ranks, key=ranks.__getitem__)) if excess else None
        uids = set(ranks if all_over else newcomers)
        if cued != was_cued:
            uids |= set(ranks if cued is None else cued) ^ set(ranks if was_cued is None else was_cued)
        words = {True: (first.reason, first.message), False: (QUOTA_EXCEEDED, excess)}
        in_order = sorted((uid for uid in uids if uid in ranks), key=ranks.__getitem__)
        return [Wait(state.pods[uid], *words[cued is None or uid in cued]) for uid in in_order]

    def retell(self, state: State) -> list[Wait]:
        """After usage or the waiting pods have changed: share out what the quotas have left afresh, by rank."""
        for group in self._limited:
            self._set_promise(self._told[group], (), 0)
        in_order = sorted((group for group in self._limited if group.pods), key=lambda group: group.rank)
        return [wait for group in in_order for wait in self.tell(state, group)]

    def forget_all(self) -> None:
        for told in self._told.values():
            told.signature = None

    def close(self, group: QueuedGroup) -> None:
        self._limited.pop(group, None)
        if told := self._told.pop(group, None):
            self._set_promise(told, (), 0)

    def _promise(self, state: State, app: App, told: _Told, count: int) -> tuple[int, str]:
        """How many of them the quota could hold beside those already promised, and if not all, why."""
        self._set_promise(told, (), 0)
        within, excess = count, ""
        limits = [limit for limit in app.limits if limit.max]
        nodes = None if told.hint.may_starve else told.waits[0].entry.pod.signature.placement
        pots = tuple((limit.account, limit.queue, nodes) for limit in limits)
        for limit, pot in zip(limits, pots, strict=True):
            used = state.quotas.usage_of(limit.queue, limit.account).used
            promised = self._promised.get(pot, Counter())
            for resource, size in told.hint.wanted:
                if (most := limit.max.get(resource)) is None:
                    continue
                taken = used.get(resource, 0) + promised[resource]
                if (room := max((most - taken) // size, 0)) < within:
                    broken = quota.Excess(limit, resource, taken + room * size, size, most)
                    within, excess = room, f"with the pods ahead that wait for a node, {broken.message}"
        self._set_promise(told, pots, within)
        return within, excess

    def _set_promise(self, told: _Told, pots: tuple[_Pot, ...], count: int) -> None:
        for changed, times in ((told.pots, -told.promised), (pots, count)):
            for pot in changed:
                self._promised[pot].update({resource: size * times for resource, size in told.hint.wanted})
                if not any(self._promised[pot].values()):
                    del self._promised[pot]
        told.pots, told.promised = pots, count
