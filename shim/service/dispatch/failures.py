"""Giving up a decision that could not be carried out, so that its pods are planned again after a pause."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence

from cachetools import TTLCache

from shim.cache.pod_info import PodInfo
from shim.model.pod import Pod
from shim.planner.decisions import Wait
from shim.service.handle import Handle
from shim.service.status.pods import PodStatuses
from shim.service.tenant_log import TenantLog

log = logging.getLogger(__name__)

SCHEDULER_ERROR = "SchedulerError"

_FIRST_DELAY, _LONGEST_DELAY = 1.0, 10.0
_PROMPT_REPLANS = 10


class FailureHandler:
    def __init__(self, handle: Handle, statuses: PodStatuses, back_off: Callable[[str, float], None]) -> None:
        self._handle, self._informers, self._statuses, self._back_off = handle, handle.informers, statuses, back_off
        self._log = TenantLog(log)
        self._delays: TTLCache[str, float] = TTLCache(65536, 6 * _LONGEST_DELAY)
        self._replans: TTLCache[str, int] = TTLCache(65536, 2 * _LONGEST_DELAY)

    def at_once(self, entries: Sequence[PodInfo]) -> None:
        self._informers.forget(entry.pod.uid for entry in entries)

    async def replan(self, entries: Sequence[PodInfo], why: str) -> None:
        """The cluster changed under the plan, so plan again at once. If that keeps happening, back off."""
        first = entries[0].pod
        self._replans[first.uid] = replans = self._replans.get(first.uid, 0) + 1
        if replans > _PROMPT_REPLANS:
            await self.after_failure(entries, f"its placement keeps being overtaken: {why}")
        else:
            log.debug("Planning %s again: %s", first.key, why)
            self.at_once(entries)

    async def after_failure(self, entries: Sequence[PodInfo], message: str, also: Sequence[PodInfo] = ()) -> None:
        """An empty message means that the pod was deleted, which the watch has yet to show."""
        first = entries[0].pod
        delay = self._delays.get(first.uid, _FIRST_DELAY)
        self._delays[first.uid] = min(2 * delay, _LONGEST_DELAY)
        if message:
            self._log.warning(first.namespace, "Pod %s waits %g s: %s", first.key, delay, message)
            self._handle.metrics.failed.inc(len(entries))
        if entries[0].gang:
            await self._pause(first, delay)  # with its room kept, or others would take it and leave the gang partial
            self._give_up(entries, message, also)
        else:
            self._back_off(first.uid, math.inf)
            self._give_up(entries, message, also)
            await self._pause(first, delay)
            self._back_off(first.uid, 0)
            self._informers.changed.set()

    async def _pause(self, pod: Pod, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await self._handle.writer.retries.spend(pod.namespace, lambda: pod.uid in self._informers.snapshot().pods)

    def _give_up(self, entries: Sequence[PodInfo], message: str, also: Sequence[PodInfo]) -> None:
        self.at_once([*entries, *also])
        for entry in entries if message else ():
            self._statuses.report(Wait(entry.unassigned(), SCHEDULER_ERROR, message))
