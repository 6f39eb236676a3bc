"""Takes back what plugins' writes have given to pods that were then not bound, by this leader or an earlier one."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from shim.cache.pod_info import PodInfo
from shim.kube.errors import ApiError
from shim.service.dispatch.updates import Updater
from shim.service.handle import Handle
from shim.service.tenant_log import TenantLog
from shim.service.writer import UnwantedError

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1.0
_PATIENCE_SECONDS = 10.0
"""After that, a later sweep does it."""


class Releaser:
    def __init__(self, handle: Handle, tasks: asyncio.TaskGroup) -> None:
        self._handle, self._tasks, self._snapshot = handle, tasks, handle.informers.snapshot
        self._plugins, self._log = handle.profile.implementing("release"), TenantLog(log)
        self._updater = Updater(handle.writer, handle.writer.slots)
        self._under_way: set[str] = set()

    async def run(self) -> None:
        """A pod gets from one sweep to the next to be placed with what it holds, as after a restart."""
        before: dict[str, PodInfo] = {}
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            state = self._snapshot()
            now = {entry.pod.uid: entry for plugin in self._plugins for entry in plugin.holders(state)}
            for uid in (now.keys() & before.keys()) - self._under_way:
                self._under_way.add(uid)
                self._tasks.create_task(self._sweep(now[uid]))
            before = now

    async def roll_back(self, entries: Sequence[PodInfo]) -> None:
        """For pods that are still assumed, and whose Bindings will not be sent."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS), asyncio.TaskGroup() as members:
                for entry in entries:
                    members.create_task(self._release(entry))

    async def _sweep(self, entry: PodInfo) -> None:
        try:
            await self._release(entry)
        finally:
            self._under_way.remove(entry.pod.uid)

    async def _release(self, entry: PodInfo) -> None:
        pod, writer = entry.pod, self._handle.writer

        def check() -> None:
            now = self._snapshot().pods.get(pod.uid)
            if now is None or (now.status, now.choices) != (entry.status, entry.choices):
                raise UnwantedError

        updates = [update for plugin in self._plugins for update in plugin.release(self._snapshot(), entry)]
        if not updates:
            return
        try:
            async with writer.slots.of(pod.namespace):
                raw = await writer.read(pod)
            if raw and not self._handle.profile.decode_pod(raw).node:  # the cache may lag behind a Binding
                for update in updates:
                    try:
                        await self._updater.run(pod.namespace, update, check)
                    except ApiError as error:
                        if error.status != 404:
                            raise
        except UnwantedError:
            pass
        except ApiError as error:
            self._log.warning(pod.namespace, "Cannot take back what pod %s was given: %s", pod.key, error)
            await writer.retries.spend(pod.namespace, lambda: pod.uid in self._snapshot().pods)
