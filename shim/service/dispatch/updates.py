"""Carries out a plugin's `Update`: reads, writes on condition, and starts again after a conflict."""

import asyncio
from collections.abc import Callable
from weakref import WeakValueDictionary

from shim.framework.writes import Update, Write
from shim.kube.client import JSON, MERGE_PATCH
from shim.kube.errors import ApiError
from shim.kube.retry import FAILURES, Backoff, is_transient
from shim.service.slots import Slots
from shim.service.writer import Writer, field

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


class Updater:
    def __init__(self, writer: Writer, slots: Slots) -> None:
        self._writer, self._slots = writer, slots
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        """Pods that share an object take turns, or each write would make all the others conflict."""

    async def run(
        self,
        namespace: str,
        update: Update,
        check: Callable[[], object],
        note: Callable[[Exception], None] = lambda _: None,
    ) -> None:
        """Each further try reads afresh, so it is safe after a conflict, and after a write that may have been applied.

        `check` comes before each try and each write, and raises if it is no longer wanted.
        """
        backoff = Backoff(_FIRST_PAUSE, _LONGEST_PAUSE)
        while True:
            try:
                async with self._locks.setdefault((update.kind.key, update.key), asyncio.Lock()):
                    return await self._try(namespace, update, check)
            except FAILURES as error:
                if not (is_transient(error) or (isinstance(error, ApiError) and error.status == 409)):
                    raise
                note(error)
                await self._writer.before_retry(namespace, backoff, error)
                check()
                if not (update.first and update.first.method == "POST" and is_transient(error)):
                    update = update._replace(first=None)

    async def _try(self, namespace: str, update: Update, check: Callable[[], object]) -> None:
        home, _, name = update.key.rpartition("/")
        write = update.first
        if write is None:
            async with self._slots.of(namespace):  # so that a backlog holds planning back
                check()
                raw = await self._writer.client.get(update.kind.path(home, name))
            outcome = update.decide(raw)
            if isinstance(outcome, Update):
                return await self._try(namespace, outcome, check)
            if isinstance(outcome, dict):
                outcome.setdefault("metadata", {})["resourceVersion"] = field(raw, "metadata", "resourceVersion")
            write = Write("PATCH", outcome) if isinstance(outcome, dict) else outcome
        while write:
            path = update.kind.path(home, "" if write.method == "POST" else name, write.subresource)
            async with self._slots.of(namespace):
                check()  # the reads and the slot took time
                content_type = MERGE_PATCH if write.method == "PATCH" else JSON
                raw = await self._writer.once(namespace, write.method, path, write.body, content_type)
            write = write.then(raw) if write.then else None
        return None
