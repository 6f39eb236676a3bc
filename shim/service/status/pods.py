"""The `PodScheduled` condition and `nominatedNodeName` of waiting pods, and their `FailedScheduling` events."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable

from cachetools import TTLCache

from shim.cache.pod_info import NOMINATED
from shim.cache.state import State
from shim.kube.client import STRATEGIC_PATCH
from shim.kube.errors import ApiError
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.kube.timestamps import rfc3339
from shim.model.pod import Pod
from shim.planner.decisions import Wait
from shim.planner.status.dedupe import message_key
from shim.service.status.events import WARNING, Recorder, Subject
from shim.service.writer import Writer, pod_path

log = logging.getLogger(__name__)

_WRITERS = 8
_LAG_SECONDS = 60
_GONE = (404, 409, 422)
"""The pod is gone, or its name belongs to another UID."""


class PodStatuses:
    """Only a pod's latest reason is written, and only if it differs from what the pod shows."""

    def __init__(self, writer: Writer, recorder: Recorder, snapshot: Callable[[], State]) -> None:
        self._writer, self._recorder, self._snapshot = writer, recorder, snapshot
        self._due: OrderedDict[str, Wait] = OrderedDict()
        self._filled = asyncio.Event()
        self._in_flight: dict[str, asyncio.Event] = {}
        self._written: TTLCache[str, Hashable] = TTLCache(65536, _LAG_SECONDS)
        """What the cache may not show yet."""

    def report(self, wait: Wait) -> None:
        self._due[wait.entry.pod.uid] = wait
        if wait.entry.status is NOMINATED:
            self._due.move_to_end(wait.entry.pod.uid, last=False)
        self._filled.set()

    async def cancel_pending(self, uid: str) -> None:
        """For a bind: a status write that arrived after it would say that a bound pod is not scheduled."""
        self._due.pop(uid, None)
        if written := self._in_flight.get(uid):
            await written.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(_WRITERS):
                workers.create_task(self._work())

    async def _work(self) -> None:
        while True:
            uid = next((uid for uid in self._due if uid not in self._in_flight), None)
            if uid is None:
                self._filled.clear()
                await self._filled.wait()
                continue
            wait, state = self._due.pop(uid), self._snapshot()
            try:
                if uid in state.pending:
                    await self._write(state.pods[uid].pod, wait)
            except FAILURES as error:
                if is_transient(error):
                    self._due.setdefault(uid, wait)
                    await Backoff(1, 1).sleep(error)
                elif isinstance(error, ApiError) and error.status not in _GONE:
                    log.warning("Cannot write the status of pod %s: %s", wait.entry.pod.key, error)

    async def _write(self, pod: Pod, wait: Wait) -> None:
        nominated = wait.entry.node if wait.entry.status is NOMINATED else ""
        shown = self._written.get(pod.uid) or (message_key(*pod.condition) if pod.condition else None, pod.nominated)
        if shown == (wanted := (message_key(wait.reason, wait.message), nominated)):
            return
        condition = {"type": "PodScheduled", "status": "False", "reason": wait.reason, "message": wait.message}
        if pod.condition is None:
            condition["lastTransitionTime"] = rfc3339(time.time())
        status = {"conditions": [condition], "nominatedNodeName": nominated or None}
        self._written[pod.uid], self._in_flight[pod.uid] = "unknown", asyncio.Event()
        try:
            patch = {"metadata": {"uid": pod.uid}, "status": status}
            await self._writer.once("PATCH", pod_path(pod, "status"), patch, STRATEGIC_PATCH)
        finally:
            self._in_flight.pop(pod.uid).set()
        self._written[pod.uid] = wanted
        self._recorder.record(Subject.of(pod), WARNING, "FailedScheduling", "Scheduling", wait.message)
