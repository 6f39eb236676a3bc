"""Giving up a decision that could not be carried out, so that its pods are planned again after a pause."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from cachetools import TTLCache

from shim.cache.pod_info import PodInfo
from shim.planner.decisions import Wait
from shim.service.informers import Informers
from shim.service.metrics import Metrics
from shim.service.status.pods import PodStatuses

log = logging.getLogger(__name__)

SCHEDULER_ERROR = "SchedulerError"

_FIRST_REST, _LONGEST_REST = 1.0, 10.0
_PROMPT_REPLANS = 10


class FailureHandler:
    def __init__(
        self, informers: Informers, statuses: PodStatuses, metrics: Metrics, rest: Callable[[str, float], None]
    ) -> None:
        self._feed, self._statuses, self._metrics, self._rest = informers, statuses, metrics, rest
        self._rests: TTLCache[str, float] = TTLCache(65536, 6 * _LONGEST_REST)
        self._replans: TTLCache[str, int] = TTLCache(65536, 2 * _LONGEST_REST)

    def at_once(self, entries: Sequence[PodInfo]) -> None:
        self._feed.forget(entry.pod.uid for entry in entries)

    async def overtaken(self, entries: Sequence[PodInfo], why: str) -> None:
        """Events have overtaken a plan, so the next one should differ. If it never does, that must not spin."""
        first = entries[0].pod
        self._replans[first.uid] = replans = self._replans.get(first.uid, 0) + 1
        if replans > _PROMPT_REPLANS:
            await self.after_failure(entries, f"its placement keeps being overtaken: {why}")
        else:
            log.debug("Planning %s again: %s", first.key, why)
            self.at_once(entries)

    async def after_failure(self, entries: Sequence[PodInfo], message: str, also: Sequence[PodInfo] = ()) -> None:
        """With no message the pod is as good as gone, and only the watch has yet to show it."""
        first = entries[0]
        rest = self._rests.get(first.pod.uid, _FIRST_REST)
        self._rests[first.pod.uid] = min(2 * rest, _LONGEST_REST)
        if message:
            log.warning("Pod %s waits %g s: %s", first.pod.key, rest, message)
            self._metrics.failed.inc(len(entries))
        if first.gang:
            await asyncio.sleep(rest)  # with its room kept, or others would take it and leave the gang partial
        else:
            self._rest(first.pod.uid, time.time() + rest)
        self.at_once([*entries, *also])
        for entry in entries if message else ():
            self._statuses.report(Wait(entry.unassigned(), SCHEDULER_ERROR, message))
