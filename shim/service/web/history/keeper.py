"""Feeds the history from the watch, so that a standby has it too, and a new leader loses none of its own."""

import asyncio
import logging
import time
from itertools import takewhile

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.model.change import Change
from shim.model.resources import NODES, PODS
from shim.planner.eviction_record import EvictionRecord
from shim.queues.paths import ROOT
from shim.service.handle import Handle
from shim.service.web.history.event_log import APP_ADDED, APP_REMOVED, EventLog
from shim.service.web.history.timeline import MOST_QUEUES, SAMPLE_SECONDS, Lineage, Timeline
from shim.views.summary import ClusterSummary

log = logging.getLogger(__name__)

_PODS, _NODES = PODS.key, NODES.key


class HistoryKeeper:
    """It is written on the main loop, and read from other threads."""

    def __init__(self) -> None:
        self.events, self.timeline = EventLog(), Timeline()
        self.waits = dict[Lineage, tuple[int, float]]()
        """Of the pods that were bound since the last sample."""
        self.lost_at: float | None = None
        """Since when the watch of pods or nodes has been failing."""
        self._last_eviction: EvictionRecord | None = None

    async def run(self, handle: Handle) -> None:
        informers, due = handle.informers, 0.0
        informers.observers.append(self.notice)
        while True:
            failing = informers.pods.error or informers.by_kind[_NODES].error
            self.lost_at = (self.lost_at or time.time()) if failing else None
            self.note_evictions(handle)
            if time.monotonic() >= due and not failing:  # a gap in a plot is true, and a flat line would not be
                due = time.monotonic() + SAMPLE_SECONDS
                try:
                    await self.take_sample(informers.snapshot(), time.time())
                except Exception:  # a plot is not worth the scheduler's life
                    handle.metrics.internal_errors.inc()
                    log.exception("Cannot sample the history")
            await asyncio.sleep(1)

    async def take_sample(self, state: State, now: float) -> None:
        waits, self.waits = self.waits, {}
        self.timeline = await asyncio.to_thread(self.timeline.extended, ClusterSummary(state), waits, now)

    def note_evictions(self, handle: Handle) -> None:
        fresh = list(takewhile(lambda each: each is not self._last_eviction, reversed(handle.evictions)))
        for record in reversed(fresh):
            self.events.note_eviction(record)
            self._last_eviction = record

    def notice(self, before: State, after: State, changes: list[Change]) -> None:
        """A few lookups for each change, whatever the cluster's size."""
        now, events, apps = time.time(), self.events, dict[str, str]()
        for name in {each.key: None for each in changes if each.kind == _NODES}:
            was, is_now = before.nodes.by_name.get(name), after.nodes.by_name.get(name)
            events.note_node(now, was.node if was else None, is_now.node if is_now else None)
        for uid in {each.uid: None for each in changes if each.kind == _PODS}:
            old, new = before.pods.get(uid), after.pods.get(uid)
            if not ((entry := new or old) and entry.app):
                continue
            if (app := apps.get(entry.app)) is None:
                app = apps[entry.app] = entry.app.partition("/")[2]
                if entry.app not in before.quotas.apps:
                    events.add(now, APP_ADDED, app)
            if not new:
                events.note_end(now, app, entry)
                continue
            events.note_pod(now, app, old, new)
            if new.pod.node and old and not old.pod.node:
                self._count_wait(after, new, now)
        for key, app in apps.items():
            if key not in after.quotas.apps:
                events.add(now, APP_REMOVED, app)

    def _count_wait(self, state: State, bound: PodInfo, now: float) -> None:
        lineage = state.quotas.apps[bound.app].queue.lineage
        if lineage not in self.waits and len(self.waits) >= 4 * MOST_QUEUES:
            lineage = (ROOT,)
        binds, seconds = self.waits.get(lineage, (0, 0.0))
        self.waits[lineage] = binds + 1, seconds + max(now - bound.pod.created, 0)
