"""Carries out the writes that a plugin needs before a pod's Binding, and waits for them to take effect."""

import asyncio
import time
from collections.abc import Callable

from shim.cache.pod_info import ASSUMED, PodInfo
from shim.cache.state import State
from shim.framework.writes import PreBind, PreBindError, Update
from shim.kube.errors import ApiError
from shim.kube.retry import Backoff
from shim.kube.timestamps import rfc3339
from shim.service.dispatch.updates import Updater

FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1.0
LAG_SECONDS = 1.0
"""How long the cache may lack a write before the API server is asked whether it still stands."""


async def run_pre_bind(
    updater: Updater, name: str, writes: PreBind, entry: PodInfo, snapshot: Callable[[], State], timeout: float
) -> None:
    run = _Run(updater, writes, entry, snapshot)
    try:
        async with asyncio.timeout(timeout):
            await run.to_the_end()
    except TimeoutError:
        raise PreBindError(f"binding {name}: timed out after {timeout:g} s {run.stage}") from None
    except (PreBindError, ApiError) as error:
        raise PreBindError(f"binding {name}: {error}") from None


class _Run:
    def __init__(self, updater: Updater, writes: PreBind, entry: PodInfo, snapshot: Callable[[], State]) -> None:
        self._updater, self._writes, self._entry, self._snapshot = updater, writes, entry, snapshot
        self.stage = ""

    async def to_the_end(self) -> None:
        self._awaited()
        for update in self._writes.updates(self._snapshot(), rfc3339(time.time())):
            await self._update(update)
        clock, poll = asyncio.get_running_loop().time, Backoff(FIRST_PAUSE, LONGEST_PAUSE / 4, factor=1.2)
        trusted_until = clock() + LAG_SECONDS
        while awaited := self._awaited():
            if clock() >= trusted_until:
                for update in self._writes.checks(self._snapshot()):
                    await self._update(update)
                trusted_until = clock() + LAG_SECONDS
            self.stage = f"waiting for {awaited}"
            await poll.sleep()

    async def _update(self, update: Update) -> None:
        def note(error: Exception) -> None:
            self.stage = f"({error})"

        self.stage = f"updating {update.kind.kind} {update.key}"
        await self._updater.run(self._entry.pod.namespace, update, self._awaited, note)

    def _awaited(self) -> str:
        """Raises if waiting is of no use."""
        state, entry = self._snapshot(), self._entry
        now, info = state.pods.get(entry.pod.uid), state.nodes.by_name.get(entry.node)
        if now is None or now.pod.deleting:
            raise PreBindError("pod does not exist any more")
        if (now.status, now.node, now.choices) != (ASSUMED, entry.node, entry.choices):
            raise PreBindError(f'pod is no longer assumed on node "{entry.node}"')
        if info is None or info.node is None:
            raise PreBindError(f'node "{entry.node}" not found')
        return self._writes.awaited(state)
