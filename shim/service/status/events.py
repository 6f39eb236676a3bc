"""Kubernetes events. They have slots of their own and a bounded backlog, so they never hold up a bind."""

import logging
import time
from collections.abc import Callable, Hashable
from itertools import count

from cachetools import TTLCache
from msgspec import Struct

from shim.kube.client import MERGE_PATCH
from shim.kube.errors import ApiError, NotLeaderError
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.kube.timestamps import micro_time
from shim.model.memos import forgettable
from shim.model.pod import Pod
from shim.model.resources import EVENTS
from shim.planner.status.dedupe import message_key
from shim.service.metrics import Metrics
from shim.service.slots import Slots
from shim.service.status.outbox import Outbox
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

    @property
    def namespace(self) -> str:
        return self.subject.namespace or "default"


class Recorder:
    def __init__(self, writer: Writer, metrics: Metrics, controller: str, instance: str) -> None:
        self._writer, self._metrics = writer, metrics
        self._reporter = {"reportingController": controller, "reportingInstance": instance[:128]}
        self._backlog: Outbox[_Event] = Outbox(self._deliver, self._writers_for)
        self._slots, self._serial = Slots(_WRITERS), count()
        self._series: TTLCache[Hashable, tuple[str, int]] = forgettable(TTLCache(2048, _SERIES_SECONDS))
        self._last_failure = ""
        self.binds_are_queued: Callable[[str], bool] = lambda _namespace: False
        metrics.events_waiting.set_function(self._unwritten)

    def record(self, subject: Subject, kind: str, reason: str, action: str, note: str) -> None:
        if self._backlog.waiting >= _BACKLOG:
            self._backlog.shed()
            self._metrics.events_dropped.inc()
        event = _Event(subject, kind, reason, action, note, time.time())
        self._backlog.put(event.namespace, next(self._serial), event)

    async def run(self) -> None:
        await self._backlog.run()

    async def flush(self, seconds: float) -> None:
        await until(lambda: not self._unwritten(), seconds)

    def _unwritten(self) -> int:
        return self._backlog.waiting + len(self._backlog.sending)

    def _writers_for(self, namespace: str) -> int:
        """While the API server is the limit, each event delays a bind. So in a burst only one writer continues."""
        return 1 if self.binds_are_queued(namespace) and self._backlog.waiting < _BACKLOG // 2 else _WRITERS

    async def _deliver(self, event: _Event) -> None:
        backoff = Backoff(1, 4)
        for tries in range(1, _TRIES + 1):
            try:
                async with self._slots.of(event.namespace):
                    return await self._write(event)
            except NotLeaderError:
                return None
            except FAILURES as error:
                if isinstance(error, ApiError) and error.status == 409:  # an earlier try did arrive
                    return None
                if not is_transient(error) or tries == _TRIES:
                    self._metrics.events_dropped.inc()
                    if (failure := getattr(error, "reason", "unreachable")) != self._last_failure:
                        self._last_failure = failure
                        log.warning("Cannot write an event: %s", error)
                    return None
                await self._writer.before_retry(event.namespace, backoff, error)
        return None

    async def _write(self, event: _Event) -> None:
        subject, namespace = event.subject, event.namespace
        key = (subject, message_key(event.reason, event.note)) if event.type == WARNING else None
        if known := self._series.get(key):
            name, times = known[0], known[1] + 1
            series = {"series": {"count": times, "lastObservedTime": micro_time(event.at)}}
            try:
                await self._writer.once(namespace, "PATCH", EVENTS.path(namespace, name), series, MERGE_PATCH)
                self._series[key] = name, times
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
        await self._writer.once(namespace, "POST", EVENTS.path(namespace), body)
        if key:
            self._series[key] = name, 1
