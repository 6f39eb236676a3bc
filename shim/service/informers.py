"""The informers, the Context that they feed, and a signal for whoever waits for it to change."""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Iterable, Mapping

from shim.cache.context import Context
from shim.cache.state import State
from shim.kube.client import Client
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.informer import Informer
from shim.model.change import Change
from shim.model.errors import UserError
from shim.model.resources import PODS, Resource
from shim.model.wire import Decoder
from shim.queues.tree import QueueConfig

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3.0
_COLLECT_EVERY = 20_000
"""New objects. At Python's own 700, the collector takes a tenth of a burst's CPU time and finds next to nothing."""


class Informers:
    def __init__(self, client: Client, context: Context, kinds: Mapping[Resource, Decoder]) -> None:
        self.context, self.snapshot = context, context.snapshot
        self.changed = asyncio.Event()
        self.observers: list[Callable[[State, State, list[Change]], None]] = []
        """Each is told of every batch of changes, with the states before and after it."""
        self.by_kind = {kind.key: Informer(client, kind, each.decode, self._apply) for kind, each in kinds.items()}
        self.pods = self.by_kind[PODS.key]

    async def follow_the_rest(self, tasks: asyncio.TaskGroup) -> None:
        """All kinds but pods. They come first, because a pod's queue and priority depend on them."""
        await start(tasks, [each for each in self.by_kind.values() if each is not self.pods])

    async def follow_pods(self, tasks: asyncio.TaskGroup) -> None:
        gc.disable()  # a first list makes no garbage, and would be scanned again and again as it grows
        try:
            await start(tasks, [self.pods])
        finally:
            gc.freeze()
            gc.set_threshold(_COLLECT_EVERY)
            gc.enable()

    def forget(self, uids: Iterable[str]) -> None:
        self.context.forget(uids)
        self.changed.set()

    def configure(self, queues: QueueConfig) -> None:
        self.context.configure(queues)
        self.changed.set()

    def note_refusal(self, node: str, refusal: str) -> None:
        self.context.note_refusal(node, refusal)
        self.changed.set()

    def _apply(self, changes: list[Change]) -> None:
        before = self.snapshot()
        self.context.apply(changes)
        self.changed.set()
        for observer in self.observers:
            observer(before, self.snapshot(), changes)


async def start(tasks: asyncio.TaskGroup, informers: list[Informer], first_contact: bool = False) -> None:
    """Run them, and wait for their first lists. A required kind's refusal is fatal, as is an unreached server."""
    for informer in informers:
        tasks.create_task(informer.run())
    patience, logged = time.monotonic() + _PATIENCE_SECONDS, set[Informer]()
    while behind := [informer for informer in informers if not informer.synced.is_set()]:
        for informer in behind:
            error = informer.error
            if isinstance(error, ApiError) and error.status in (401, 403, 404):
                raise UserError(f"cannot list {informer.resource.plural}: {error}")
            if error is None or time.monotonic() < patience:
                continue
            if first_contact and isinstance(error, UnreachableError):
                raise UserError(str(error))
            if informer not in logged:
                logged.add(informer)
                log.warning("Still trying to list %s: %s", informer.resource.plural, error)
        await asyncio.sleep(0.02)
