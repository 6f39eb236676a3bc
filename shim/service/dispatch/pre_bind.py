"""Carries out the writes that a plugin needs before a pod's Binding, and waits for them to take effect."""

import asyncio
from collections.abc import Callable

from shim.cache.pod_info import ASSUMED, PodInfo
from shim.cache.state import State
from shim.framework.writes import PreBind, PreBindError, Update
from shim.kube.client import MERGE_PATCH
from shim.kube.errors import ApiError
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.service.writer import Writer, field

FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1.0
LAG_SECONDS = 1.0
"""How long the cache may lack a write before the API server is asked whether it still stands."""


async def run_pre_bind(
    writer: Writer, name: str, writes: PreBind, entry: PodInfo, snapshot: Callable[[], State], timeout: float
) -> None:
    run = _Run(writer, writes, entry, snapshot)
    try:
        async with asyncio.timeout(timeout):
            await run.to_the_end()
    except TimeoutError:
        raise PreBindError(f"binding {name}: timed out after {timeout:g} s {run.stage}") from None
    except (PreBindError, ApiError) as error:
        raise PreBindError(f"binding {name}: {error}") from None


class _Run:
    def __init__(self, writer: Writer, writes: PreBind, entry: PodInfo, snapshot: Callable[[], State]) -> None:
        self._writer, self._writes, self._entry, self._snapshot = writer, writes, entry, snapshot
        self.stage = ""

    async def to_the_end(self) -> None:
        for update in self._writes.updates():
            await self._with_retry(update)
        clock, poll = asyncio.get_running_loop().time, Backoff(FIRST_PAUSE, LONGEST_PAUSE / 4, factor=1.2)
        trusted_until = clock() + LAG_SECONDS
        while awaited := self._awaited():
            if clock() >= trusted_until:
                for update in self._writes.checks(self._snapshot()):
                    await self._with_retry(update)
                trusted_until = clock() + LAG_SECONDS
            self.stage = f"waiting for {awaited}"
            await poll.sleep()

    async def _with_retry(self, update: Update) -> None:
        """Each try reads afresh, so it is safe after a conflict, and after a write that may have been applied."""
        backoff, self.stage = Backoff(FIRST_PAUSE, LONGEST_PAUSE), f"updating {update.kind.kind} {update.key}"
        while True:
            self._awaited()
            try:
                return await self._update(update)
            except FAILURES as error:
                if not (is_transient(error) or (isinstance(error, ApiError) and error.status == 409)):
                    raise
                self.stage = f"({error})"
                await self._writer.before_retry(self._entry.pod.namespace, backoff, error)

    async def _update(self, update: Update) -> None:
        path = update.kind.path(*update.key.rpartition("/")[::2])
        raw = await self._writer.client.get(path)
        outcome = update.decide(raw)
        if isinstance(outcome, Update):
            await self._update(outcome)
        elif outcome:
            outcome.setdefault("metadata", {})["resourceVersion"] = field(raw, "metadata", "resourceVersion")
            async with self._writer.slots.of(namespace := self._entry.pod.namespace):
                self._awaited()  # the reads and the slot took time
                await self._writer.once(namespace, "PATCH", path, outcome, MERGE_PATCH)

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
