"""Kubernetes events. They have slots of their own and a bounded backlog, so they never hold up a bind."""

import logging
import time
from collections.abc import Hashable
from itertools import count

from cachetools import TTLCache
from msgspec import Struct, to_builtins

from shim.kube.client import MERGE_PATCH, metadata_only
from shim.kube.errors import ApiError, NotLeaderError
from shim.kube.protobuf import PROTOBUF, encode
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.kube.timestamps import micro_time
from shim.model.memos import forgettable
from shim.model.pod import Pod
from shim.model.resources import EVENTS
from shim.model.text import printable
from shim.service.metrics import Metrics
from shim.service.slots import Slots
from shim.service.status.outbox import Outbox
from shim.service.writer import Writer, until

log = logging.getLogger(__name__)

NORMAL, WARNING = "Normal", "Warning"

_WRITERS = 8
_WRITERS_BETWEEN_BURSTS = 96
"""The API server and etcd then work in batches, and spend a third less on each event."""
_LULL_SECONDS = 0.1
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


class Event(Struct, frozen=True, gc=False):
    subject: Subject
    type: str
    reason: str
    action: str
    note: str
    at: float

    @property
    def namespace(self) -> str:
        return self.subject.namespace or "default"

    @property
    def name(self) -> str:
        return f"{self.subject.name[:230].rstrip('.-')}.{int(self.at * 1e9):x}"

    def body(self, controller: str, instance: str) -> bytes:
        return encode(
            EVENTS.api_version,
            EVENTS.kind,
            metadata={"name": self.name},
            eventTime={"seconds": int(self.at), "nanos": int(self.at % 1 * 1e9)},
            type=self.type,
            reason=self.reason,
            action=self.action,
            note=printable(self.note[:_NOTE_BYTES]).encode(errors="replace")[:_NOTE_BYTES].decode(errors="ignore"),
            regarding=to_builtins(self.subject),
            reportingController=controller,
            reportingInstance=instance[:128],
        )


class Recorder:
    def __init__(self, writer: Writer, metrics: Metrics, controller: str, instance: str) -> None:
        self._writer, self._metrics = writer, metrics
        self._reporter = controller, instance
        self._backlog: Outbox[Event] = Outbox(self._deliver, self._writers_for)
        self._slots, self._serial = {each: Slots(each) for each in (_WRITERS, _WRITERS_BETWEEN_BURSTS)}, count()
        self._recorded_at = 0.0
        self._series: TTLCache[Hashable, tuple[str, int]] = forgettable(TTLCache(512, _SERIES_SECONDS))
        self._last_failure = ""
        metrics.events_waiting.set_function(self._unwritten)

    def record(self, subject: Subject, kind: str, reason: str, action: str, note: str) -> None:
        if self._backlog.waiting >= _BACKLOG:
            self._backlog.shed()
            self._metrics.events_dropped.inc()
        self._recorded_at = time.monotonic()
        event = Event(subject, kind, reason, action, note, time.time())
        self._backlog.put(event.namespace, next(self._serial), event)

    async def run(self) -> None:
        await self._backlog.run()

    async def flush(self, seconds: float) -> None:
        await until(lambda: not self._unwritten(), seconds)

    def _unwritten(self) -> int:
        return self._backlog.waiting + len(self._backlog.sending)

    def _writers(self) -> int:
        """Each bind and status brings an event. So while none comes, more writers delay nothing."""
        return _WRITERS if time.monotonic() < self._recorded_at + _LULL_SECONDS else _WRITERS_BETWEEN_BURSTS

    def _writers_for(self, namespace: str) -> int:
        """One writer continues beside binds, and more only if events would otherwise be dropped."""
        precedence = self._writer.precedence
        gives_way = precedence.binds_are_queued(namespace) or precedence.others_are_binding(namespace)
        return 1 if gives_way and self._backlog.waiting < _BACKLOG // 2 else self._writers()

    async def _deliver(self, event: Event) -> None:
        backoff = Backoff(1, 4)
        for tries in range(1, _TRIES + 1):
            try:
                async with self._slots[self._writers()].of(event.namespace):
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

    async def _write(self, event: Event) -> None:
        """An event's note cannot be changed, so only the very same warning joins a series."""
        namespace = event.namespace
        key = (event.subject, event.reason, event.note[:_NOTE_BYTES]) if event.type == WARNING else None
        if key and (known := self._series.get(key)):
            name, times = known[0], known[1] + 1
            series = {"series": {"count": times, "lastObservedTime": micro_time(event.at)}}
            try:
                await self._writer.once(namespace, "PATCH", EVENTS.path(namespace, name), series, MERGE_PATCH)
                self._series[key] = name, times
                return
            except ApiError as error:
                if error.status != 404:
                    raise
        body = event.body(*self._reporter)
        await self._writer.once(namespace, "POST", EVENTS.path(namespace), body, PROTOBUF, metadata_only(PROTOBUF))
        if key:
            self._series[key] = event.name, 1
