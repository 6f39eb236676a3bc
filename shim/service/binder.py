"""Carrying out placements: volumes first, a last look at the node, then the Binding.

An assumed pod stays charged until the watch shows it bound or gone, or until it is certain that it was not bound.
"""

import asyncio
import logging
import time
from collections.abc import Callable

from shim.cache.entry import ASSUMED, Entry
from shim.kube.errors import ApiError
from shim.model.membership import RECORDED_QUEUE
from shim.model.pod import ALLOCATION_ANNOTATION, decode_pod
from shim.planner.decisions import Bind
from shim.planner.judge import Judge
from shim.planner.recheck import objection
from shim.service.events import NORMAL, Subject
from shim.service.lanes import Lanes, Ticket
from shim.service.office import Office
from shim.service.remarks import remark_on
from shim.service.removals import delete_pod
from shim.service.retreat import Retreat
from shim.service.statuses import Statuses
from shim.service.volumes import VolumeBindingError, bind_volumes
from shim.service.writes import (
    FAILURES,
    Throttle,
    is_passing,
    may_have_applied,
    pause_after,
    pauses,
    pod_path,
    until,
)
from shim.topology.admission import may_be_aligned

log = logging.getLogger(__name__)

CONCURRENCY = 64
BACKLOG = 128
"""Planning further ahead would only let decisions go stale, and keep urgent pods behind them."""

_VACATE_SECONDS = 60.0


class _OvertakenError(Exception):
    """The plan no longer holds. Nothing was sent."""


class _FailedError(Exception):
    """The pod was certainly not bound to its node."""


class Binder:
    def __init__(
        self, office: Office, tasks: asyncio.TaskGroup, statuses: Statuses, retreat: Retreat, judge: Judge
    ) -> None:
        self._office, self._tasks, self._statuses, self._retreat, self._judge = office, tasks, statuses, retreat, judge
        self._snapshot = office.feed.snapshot
        self._throttle, self._lanes = Throttle(CONCURRENCY), Lanes(office.feed.snapshot)
        self._sending = 0
        """Binds that are ready to go, or on their way."""
        self.on_room: Callable[[], None] = lambda: None
        office.metrics.bind_limit.set_function(lambda: int(self._throttle.limit))

    @property
    def room(self) -> int:
        return BACKLOG - self._throttle.waiting

    def submit(self, binds: list[Bind]) -> None:
        """One pod, or the members of a gang."""
        ready = not any(bind.replaces or bind.entry.volumes for bind in binds)
        self._sending += ready
        tickets = [self._lanes.join(bind.entry) for bind in binds] if ready else None
        self._tasks.create_task(self._see_through(binds, tickets, time.monotonic()))

    async def drain(self, seconds: float) -> None:
        await until(lambda: not self._sending, seconds)

    async def _see_through(self, binds: list[Bind], tickets: list[Ticket | None] | None, began: float) -> None:
        entries = [bind.entry for bind in binds]
        if tickets is None:
            if not await self._prepare(binds):
                return
            self._sending += 1
            tickets = [self._lanes.join(entry) for entry in entries]
        try:
            if len(entries) == 1:
                await self._bind(entries[0], tickets[0], began)
            elif await self._all_can_begin(entries, tickets):
                await asyncio.gather(
                    *(self._spawn(entry, its, began) for entry, its in zip(entries, tickets, strict=True))
                )
        finally:
            self._sending -= 1

    def _spawn(self, entry: Entry, ticket: Ticket | None, began: float) -> asyncio.Task[None]:
        return self._tasks.create_task(self._bind(entry, ticket, began))

    async def _prepare(self, binds: list[Bind]) -> bool:
        problems = await asyncio.gather(*(self._tasks.create_task(self._clear_the_way(bind)) for bind in binds))
        if problem := next(filter(None, problems), ""):
            placeholders = [bind.replaces for bind in binds if bind.replaces]
            await self._retreat.after_failure([bind.entry for bind in binds], problem, also=placeholders)
        return not problem

    async def _clear_the_way(self, bind: Bind) -> str:
        """What went wrong, if anything. The placeholder keeps the room for as long as the volumes take."""
        office, placeholder = self._office, bind.replaces
        try:
            if bind.entry.volumes:
                await bind_volumes(office.writer.client, bind.entry, self._snapshot, office.volume_seconds)
            if placeholder:
                await delete_pod(office.writer, placeholder.pod)
                if not await until(lambda: placeholder.pod.uid not in self._snapshot().pods, _VACATE_SECONDS):
                    return f"placeholder {placeholder.pod.name} has not left its node"
        except (VolumeBindingError, ApiError) as error:
            return str(error)
        return ""

    async def _all_can_begin(self, entries: list[Entry], tickets: list[Ticket | None]) -> bool:
        try:
            async with self._throttle:  # so that this is the last thing before the first bind
                for entry in entries:
                    self._check(entry)
        except _OvertakenError:
            self._retreat.at_once(entries)
            for ticket in filter(None, tickets):
                self._lanes.leave(ticket)
            return False
        return True

    async def _bind(self, entry: Entry, ticket: Ticket | None, began: float) -> None:
        try:
            try:
                if ticket:
                    await self._lanes.await_turn(ticket)
                await self._statuses.make_way(entry.pod.uid)
                await self._post(entry)
            finally:
                if ticket:
                    self._lanes.leave(ticket)
        except _OvertakenError as why:
            log.debug("Planning %s again: %s", entry.pod.key, why)
            self._retreat.at_once([entry])
        except _FailedError as why:
            self._tasks.create_task(self._retreat.after_failure([entry], str(why)))
        else:
            self._announce(entry, began)

    async def _post(self, entry: Entry) -> None:
        in_doubt, binding = False, None
        for pause in pauses():
            try:
                async with self._throttle:
                    self.on_room()
                    if not in_doubt:
                        self._check(entry)
                        binding = self._binding(entry)
                    await self._office.writer.once("POST", pod_path(entry.pod, "binding"), binding)
                return
            except FAILURES as error:
                in_doubt = in_doubt or may_have_applied(error)
                if isinstance(error, ApiError) and not is_passing(error):
                    if await self._is_bound(entry, error, in_doubt):
                        return
                    in_doubt = False
                await pause_after(error, pause)
                if (known := self._snapshot().pods.get(entry.pod.uid)) and known.pod.node == entry.node:
                    return

    async def _is_bound(self, entry: Entry, error: ApiError, in_doubt: bool) -> bool:
        """After a refusal. False if the same binding is worth another try."""
        if error.status == 409 or in_doubt:
            try:
                raw = await self._office.writer.read(entry.pod)
            except ApiError:
                return False
            pod = decode_pod(raw) if raw else None
            if pod and pod.node == entry.node:
                return True
            if pod is None or pod.node or pod.deleting:
                raise _FailedError("")
            if error.status == 409:
                return False
        raise _FailedError("" if error.status == 404 else f"binding rejected: {error.message or error}")

    def _check(self, entry: Entry) -> None:
        state = self._snapshot()
        now = state.pods.get(entry.pod.uid)
        if now is None or now.status is not ASSUMED or now.pod.deleting:
            raise _OvertakenError("it is gone, or bound already")
        if why := objection(self._judge, state, now):
            raise _OvertakenError(why)

    def _binding(self, entry: Entry) -> object:
        state, pod = self._snapshot(), entry.pod
        notes = {RECORDED_QUEUE: state.accounts.apps[state.pods[pod.uid].app].queue.path}
        if entry.prediction or may_be_aligned(pod.shape.demand):
            notes[ALLOCATION_ANNOTATION] = entry.prediction  # even if empty, to overwrite what a manifest brought along
        metadata = {"name": pod.name, "uid": pod.uid, "annotations": notes}
        return {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": entry.node}}

    def _announce(self, entry: Entry, began: float) -> None:
        metrics, recorder, pod = self._office.metrics, self._office.recorder, entry.pod
        log.debug("Bound %s to %s", pod.key, entry.node)
        metrics.scheduled.inc()
        metrics.attempt_seconds.observe(time.monotonic() - began)
        metrics.wait_seconds.observe(max(time.time() - pod.created, 0))
        note = f"Successfully assigned {pod.key} to {entry.node}"
        recorder.record(Subject.of(pod), NORMAL, "Scheduled", "Binding", note)
        remark_on(recorder, pod)
