"""The `PodScheduled` condition and `nominatedNodeName` of waiting pods, and their `FailedScheduling` events."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cachetools import TTLCache

from shim.cache.pod_info import ASSUMED, NOMINATED, PodInfo
from shim.cache.state import State
from shim.kube.errors import ApiError
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.kube.timestamps import rfc3339
from shim.model.pod import Pod
from shim.model.text import printable
from shim.model.wire import interner
from shim.planner.decisions import Wait
from shim.planner.status.dedupe import message_key
from shim.planner.status.remarks import remarks_on
from shim.service.slots import Slots
from shim.service.status.events import WARNING, Recorder, Subject
from shim.service.status.outbox import Outbox
from shim.service.tenant_log import TenantLog
from shim.service.writer import Writer
from shim.views.start_notes import StartNote, note_of, with_note, without_note

log = logging.getLogger(__name__)

_WRITERS, _WRITERS_BESIDE_BINDS = 8, 2
_LAG_SECONDS = 60
_GONE = (404, 409, 422)
"""The pod is gone, or its name belongs to another UID."""


class _Estimated(NamedTuple):
    pod: Pod
    note: StartNote | None


class _Refreshed(NamedTuple):
    pod: Pod
    wait: Wait


class _Shown(NamedTuple):
    reason: str
    cause: str
    """The message without its start estimate."""
    nominated: str

    @classmethod
    def on(cls, pod: Pod) -> "_Shown":
        reason, message = pod.condition or ("", "")
        return cls(reason, without_note(message).rstrip("."), pod.nominated)

    @classmethod
    def of(cls, wait: Wait) -> "_Shown":
        nominated = wait.entry.node if wait.entry.status is NOMINATED else ""
        return cls(wait.reason, printable(wait.message).rstrip("."), nominated)

    @property
    def without_figures(self) -> object:
        return message_key(self.reason, self.cause), self.nominated


_UNKNOWN = _Shown("unknown", "", "")
_shared = interner(256)
_Due = Wait | PodInfo | _Estimated | _Refreshed


class PodStatuses:
    """Only a pod's latest reason is written, and only if it differs from what the pod shows."""

    def __init__(self, writer: Writer, recorder: Recorder, snapshot: Callable[[], State]) -> None:
        self._writer, self._recorder, self._snapshot = writer, recorder, snapshot
        self._due: Outbox[_Due] = Outbox(self._deliver, self._writers_for)
        self._slots, self._log = Slots(_WRITERS), TenantLog(log)
        self._in_flight: dict[str, asyncio.Event] = {}
        self._written: TTLCache[str, _Shown] = TTLCache(65536, _LAG_SECONDS)
        """What the cache may not show yet."""

    def notice(self, _before: State, state: State, changed: Iterable[str]) -> None:
        for uid in changed if self._written else ():
            if (entry := state.pods.get(uid)) is None or entry.pod.node:
                self._written.pop(uid, None)

    def report(self, wait: Wait) -> None:
        """New figures alone are left to `refresh`, or a new leader would rewrite all messages at once."""
        self._due.put(wait.entry.pod.namespace, wait.entry.pod.uid, wait, urgent=wait.entry.status is NOMINATED)

    def refresh(self, wait: Wait) -> bool:
        """Whether the pod shows other words, and so is written. For a pod that nothing `is_writing`."""
        pod = wait.entry.pod
        if outdated := self._shown(pod) != _Shown.of(wait):
            self._due.put(pod.namespace, pod.uid, _Refreshed(pod, wait))
        return outdated

    def is_writing(self, pod: Pod) -> bool:
        return self._due.has(pod.namespace, pod.uid) or pod.uid in self._due.sending

    def nominate(self, entry: PodInfo) -> None:
        """For an assumed pod whose bind must wait: autoscalers and other schedulers then count it on its node."""
        self._due.put(entry.pod.namespace, entry.pod.uid, entry, urgent=True)

    def note_start(self, pod: Pod, note: StartNote | None) -> None:
        """Change only the start estimate in its message. It gives way to any other write."""
        if not self._due.has(pod.namespace, pod.uid):
            self._due.put(pod.namespace, pod.uid, _Estimated(pod, note))

    async def cancel_pending(self, pod: Pod) -> None:
        """For a bind: a status write that arrived after it would say that a bound pod is not scheduled."""
        self._due.discard(pod.namespace, pod.uid)
        if written := self._in_flight.get(pod.uid):
            await written.wait()

    async def run(self) -> None:
        await self._due.run()

    def _writers_for(self, namespace: str) -> int:
        return _WRITERS_BESIDE_BINDS if self._writer.precedence.others_are_binding(namespace) else _WRITERS

    async def _deliver(self, due: _Due) -> None:
        pod = due.entry.pod if isinstance(due, Wait) else due.pod
        try:
            async with self._slots.of(pod.namespace):
                state = self._snapshot()
                if isinstance(due, PodInfo):
                    if (now := state.pods.get(pod.uid)) and now.status is ASSUMED:
                        await self._write_nomination(now.pod, now.node)
                elif pod.uid in state.pending:
                    await self._write_message(state, state.pods[pod.uid], due)
        except FAILURES as error:
            if is_transient(error):
                if not self._due.has(pod.namespace, pod.uid):
                    self._due.put(pod.namespace, pod.uid, due)
                await self._writer.before_retry(pod.namespace, Backoff(1, 1), error)
            elif isinstance(error, ApiError) and error.status not in _GONE:
                self._log.warning(pod.namespace, "Cannot write the status of pod %s: %s", pod.key, error)

    def _shown(self, pod: Pod) -> _Shown:
        return self._written.get(pod.uid) or _Shown.on(pod)

    async def _write_nomination(self, pod: Pod, node: str) -> None:
        if (shown := self._shown(pod)).nominated != node:
            await self._patch(pod, {"nominatedNodeName": node}, shown._replace(nominated=node))

    async def _write_message(self, state: State, entry: PodInfo, due: Wait | _Estimated | _Refreshed) -> None:
        pod, shown = entry.pod, self._shown(entry.pod)
        if isinstance(due, _Refreshed):
            await self._write(pod, due.wait)
        elif isinstance(due, _Estimated):
            if pod.condition and _Shown.on(pod)[:2] == shown[:2]:  # or the cache lags, and its message is an old one
                reason, message = pod.condition
                await self._patch(pod, {"conditions": [_condition(reason, with_note(message, due.note))]}, shown)
        elif shown.without_figures != _Shown.of(due).without_figures:
            await self._write(pod, due)
            for reason, remark in () if shown.reason else remarks_on(state, entry):
                self._recorder.record(Subject.of(pod), WARNING, reason, "Scheduling", remark)

    async def _write(self, pod: Pod, wait: Wait) -> None:
        wanted, message = _Shown.of(wait), printable(wait.message)
        still_holds = pod.condition and (pod.condition[0], pod.nominated) == (wait.reason, wanted.nominated)
        condition = _condition(wait.reason, with_note(message, note_of(pod) if still_holds else None))
        if pod.condition is None:
            condition["lastTransitionTime"] = rfc3339(time.time())
        await self._patch(pod, {"conditions": [condition], "nominatedNodeName": wanted.nominated or None}, wanted)
        self._recorder.record(Subject.of(pod), WARNING, "FailedScheduling", "Scheduling", message)

    async def _patch(self, pod: Pod, status: object, wanted: _Shown) -> None:
        self._written[pod.uid], self._in_flight[pod.uid] = _UNKNOWN, asyncio.Event()
        try:
            await self._writer.patch_status(pod, status)
        finally:
            self._in_flight.pop(pod.uid).set()
        self._written[pod.uid] = _shared(wanted)


def _condition(reason: str, message: str) -> dict[str, str]:
    return {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
