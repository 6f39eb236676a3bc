"""A replica's life: standing by, catching up with the watch, leading, and standing by again."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from shim.kube.client import MERGE_PATCH
from shim.kube.election import REFUSALS, Elector
from shim.kube.errors import ApiError, NotLeaderError
from shim.kube.retry import FAILURES
from shim.model.errors import UserError
from shim.model.resources import PODS
from shim.service.handle import Handle
from shim.service.loop_thread import Heartbeat
from shim.service.session import serve_session
from shim.service.writer import field, until

log = logging.getLogger(__name__)

MARKER = "shim-scheduler/term"
_MARKER_SECONDS = 5.0
_PAUSE_AFTER_FAULT = 1.0


class Leadership:
    def __init__(
        self,
        handle: Handle,
        elector: Elector | None,
        stop: asyncio.Event,
        heartbeat: Heartbeat,
        on_lease_loop: Callable[[Coroutine[Any, Any, Any]], Awaitable[object]],
    ) -> None:
        self._heartbeat, self._on_lease_loop = heartbeat, on_lease_loop
        self._handle, self._elector, self._stop = handle, elector, stop
        self._leading = asyncio.Event()
        self._sessions = 0
        self._listed_in = -1
        """The session during which the pods were first listed. It needs no catching up."""
        self._lost = asyncio.Event()
        self._settled = True
        """Whether every binding that we sent has had its answer."""
        if elector:
            handle.writer.client.guard = elector.is_leader
        handle.metrics.leader.set_function(elector.is_leader if elector else lambda: True)

    async def campaign(self) -> None:
        """Runs from the start, so that a lone scheduler has its Lease by the time that it lists the pods."""
        while elector := self._elector:
            await self._on_lease_loop(self._one_term(elector, asyncio.get_running_loop()))
            log.warning("No longer leading: a Lease was not renewed in time, or another scheduler has it")
            self._leading.clear()
            self._lost.set()
        self._leading.set()

    async def _one_term(self, elector: Elector, main_loop: asyncio.AbstractEventLoop) -> None:
        """On the Lease's loop. No term begins before the main loop has seen the last one end."""
        await elector.acquire()
        main_loop.call_soon_threadsafe(self._begin_term, elector.identity)
        await first_of(elector.hold(), self._heartbeat.until_stopped())
        elector.step_down()

    def _begin_term(self, identity: str) -> None:
        log.info("Leading, as %s", identity)
        self._sessions += 1
        self._lost = asyncio.Event()
        self._leading.set()

    async def before_first_list(self) -> None:
        await (self._on_lease_loop(self._elector.tried.wait()) if self._elector else self._leading.wait())
        self._listed_in = self._sessions if self._leading.is_set() else -1
        if self._elector and isinstance(error := self._elector.error, ApiError) and error.status in REFUSALS:
            raise UserError(f"cannot use the Lease: {error}")

    async def serve(self) -> None:
        """Returns once told to stop."""
        while not self._stop.is_set():
            await first_of(self._stand_by(), self._stop.wait())
            if not self._stop.is_set():
                await first_of(self._lead(), self._lost.wait())

    async def resign(self) -> None:
        """While a binding may still arrive, a successor could give its room away. So then the Lease must run out."""
        if self._elector and self._elector.is_leader():
            if self._settled:
                await self._on_lease_loop(self._elector.release())
            else:
                log.warning("Leaving the Lease to run out, because some binds have had no answer")

    async def _stand_by(self) -> None:
        while not self._leading.is_set():
            self._handle.informers.context.take_changes()  # nobody plans, so they would only pile up
            await first_of(self._leading.wait(), asyncio.sleep(1))

    async def _lead(self) -> None:
        listed_in, self._listed_in = self._listed_in, -1
        try:
            if listed_in != self._sessions:
                await first_of(self._catch_up(), self._stop.wait())
            if not self._stop.is_set():
                self._settled = False
                self._settled = await serve_session(self._handle, self._stop)
        except* NotLeaderError:
            await asyncio.sleep(_PAUSE_AFTER_FAULT)
        except* Exception as faults:
            self._handle.metrics.internal_errors.inc()
            log.error("Scheduling starts afresh after a fault", exc_info=faults)
            await asyncio.sleep(_PAUSE_AFTER_FAULT)

    async def _catch_up(self) -> None:
        """The watch may lag, and not show the last leader's binds yet."""
        if not (self._handle.options.own_pod and await self._sees_own_marker()):
            await self._handle.informers.pods.relist()

    async def _sees_own_marker(self) -> bool:
        """The watch brings changes in order: once it shows this one, it has shown all that came before."""
        handle, marker = self._handle, uuid.uuid4().hex
        path = PODS.path(handle.options.namespace, handle.options.own_pod, "status")
        patch = {"metadata": {"labels": {MARKER: marker}}}
        try:
            reply = await handle.writer.once(handle.options.namespace, "PATCH", path, patch, MERGE_PATCH)
        except FAILURES as error:
            log.warning("Listing all pods again, because the marker cannot be written: %s", error)
            return False
        uid = field(reply, "metadata", "uid")

        def shown() -> bool:
            entry = handle.informers.snapshot().pods.get(uid)
            # A list comes in the order of names, and large pods come late, so it proves nothing until all are there.
            return entry is not None and entry.pod.labels.get(MARKER) == marker and not handle.informers.pods.is_behind

        return await until(shown, _MARKER_SECONDS)


async def first_of(*work: Coroutine[Any, Any, object]) -> None:
    """Run until one ends, then cancel the others and wait for them."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
