"""Kubernetes events. They have connections of their own and a bounded backlog, so they never hold up a bind."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress

from cachetools import TTLCache
from msgspec import Struct

from shim.kube.client import MERGE_PATCH
from shim.kube.errors import ApiError, NotLeaderError
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.kube.timestamps import micro_time
from shim.model.pod import Pod
from shim.model.resources import EVENTS
from shim.planner.status.dedupe import message_key
from shim.service.metrics import Metrics
from shim.service.writer import Writer, until

log = logging.getLogger(__name__)

NORMAL, WARNING = "Normal", "Warning"

_WRITERS = 8
_BACKLOG = 50_000
_TRIES = 3
_NOTE_BYTES = 1024
_SERIES_SECONDS = 1800


class Subject(Struct, rename="camel", frozen=True, omit_defaults=True, gc=False):
    api_version: str
    kind: str
    name: str
    uid: str = ""
    namespace: str = ""

    @classmethod
    def of(cls, pod: Pod) -> "Subject":
        return cls("v1", "Pod", pod.name, pod.uid, pod.namespace)


class _Event(Struct, frozen=True, gc=False):
    subject: Subject
    type: str
    reason: str
    action: str
    note: str
    at: float


class Recorder:
    def __init__(self, writer: Writer, metrics: Metrics, controller: str, instance: str) -> None:
        self._writer, self._metrics = writer, metrics
        self._reporter = {"reportingController": controller, "reportingInstance": instance[:128]}
        self._backlog: deque[_Event] = deque()
        self._filled = asyncio.Event()
        self._writing = 0
        self._series: TTLCache[Hashable, tuple[str, int]] = TTLCache(2048, _SERIES_SECONDS)
        self._last_failure = ""
        self.binds_are_queued: Callable[[], bool] = lambda: False
        metrics.events_waiting.set_function(lambda: len(self._backlog) + self._writing)

    def record(self, subject: Subject, kind: str, reason: str, action: str, note: str) -> None:
        if len(self._backlog) >= _BACKLOG:
            self._backlog.popleft()
            self._metrics.events_dropped.inc()
        self._backlog.append(_Event(subject, kind, reason, action, note, time.time()))
        self._filled.set()

    async def run(self) -> None:
        await asyncio.gather(*(self._work(gives_way=number > 0) for number in range(_WRITERS)))

    async def flush(self, seconds: float) -> None:
        await until(lambda: not (self._backlog or self._writing), seconds)

    async def _work(self, gives_way: bool) -> None:
        """While the API server is the limit, each event delays a bind. So in a burst only one writer continues."""
        while True:
            while not self._backlog:
                self._filled.clear()
                await self._filled.wait()
            if gives_way and self.binds_are_queued() and len(self._backlog) < _BACKLOG // 2:
                await asyncio.sleep(0.1)
                continue
            self._writing += 1
            with suppress(NotLeaderError):
                await self._deliver(self._backlog.popleft())
            self._writing -= 1

    async def _deliver(self, event: _Event) -> None:
        backoff = Backoff(1, 4)
        for tries in range(1, _TRIES + 1):
            try:
                return await self._write(event)
            except FAILURES as error:
                if isinstance(error, ApiError) and error.status == 409:  # an earlier try did arrive
                    return None
                if not is_transient(error) or tries == _TRIES:
                    self._metrics.events_dropped.inc()
                    if (failure := getattr(error, "reason", "unreachable")) != self._last_failure:
                        self._last_failure = failure
                        log.warning("Cannot write an event: %s", error)
                    return None
                await backoff.sleep(error)
        return None

    async def _write(self, event: _Event) -> None:
        subject, namespace = event.subject, event.subject.namespace or "default"
        key = (subject, message_key(event.reason, event.note)) if event.type == WARNING else None
        if known := self._series.get(key):
            name, count = known[0], known[1] + 1
            series = {"series": {"count": count, "lastObservedTime": micro_time(event.at)}}
            try:
                await self._writer.once("PATCH", EVENTS.path(namespace, name), series, MERGE_PATCH)
                self._series[key] = name, count
                return
            except ApiError as error:
                if error.status != 404:
                    raise
        name = f"{subject.name[:230].rstrip('.-')}.{int(event.at * 1e9):x}"
        body = {
            "metadata": {"name": name},
            "eventTime": micro_time(event.at),
            "type": event.type,
            "reason": event.reason,
            "action": event.action,
            "note": event.note.encode(errors="replace")[:_NOTE_BYTES].decode(errors="ignore"),
            "regarding": subject,
            **self._reporter,
        }
        await self._writer.once("POST", EVENTS.path(namespace), body)
        if key:
            self._series[key] = name, 1
