"""Keeps the status of the objects that declare gangs up to date, as their plugins word it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable
from urllib.parse import urlencode

from cachetools import LRUCache

from shim.cache.pod_info import GangKey
from shim.cache.state import State
from shim.framework.writes import Patch, StatusPatch
from shim.kube.client import MERGE_PATCH
from shim.kube.errors import ApiError
from shim.model.resources import PODS
from shim.service.handle import Handle
from shim.service.status.outbox import Outbox
from shim.service.tenant_log import TenantLog
from shim.service.writer import field

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 1.0


class PodGroupStatuses:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._profile = handle, handle.profile
        self._changed = set(handle.informers.snapshot().gangs)
        self._written: LRUCache[str, Patch] = LRUCache(4096)
        self._due: Outbox[GangKey] = Outbox(self._deliver, lambda _: 1)
        self._log = TenantLog(log)

    def notice(self, before: State, after: State, uids: Iterable[str]) -> None:
        if self._profile.gang_generation(before) != self._profile.gang_generation(after):
            self._changed.update(key for key in after.gangs if self._patch(before, key) != self._patch(after, key))
        for uid in uids if before.gangs or after.gangs else ():
            old, entry = before.pods.get(uid), after.pods.get(uid)
            same_phase = old and entry and old.pod.phase == entry.pod.phase
            if (member := entry or old) and member.gang and not same_phase:
                self._changed.add(member.gang)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._due.run())
            while True:
                await asyncio.sleep(_INTERVAL_SECONDS)
                changed, self._changed = self._changed, set()
                for key in sorted(changed):
                    self._due.put(key.namespace, key, key)

    async def _deliver(self, key: GangKey) -> None:
        try:
            if patch := self._patch(self._handle.informers.snapshot(), key):
                await self._update(key, patch)
        except ApiError as error:
            if error.status != 404:
                self._log.warning(key.namespace, "%s %s: %s", key.source, key, error)

    def _patch(self, state: State, key: GangKey) -> StatusPatch | None:
        return self._profile.gang_sources[key.source].status_patch(state, key)

    async def _update(self, key: GangKey, patch: StatusPatch) -> None:
        writer, query = self._handle.writer, urlencode({"labelSelector": patch.selector})
        pods = field(await writer.get(f"{PODS.path(key.namespace)}?{query}"), "items") or ()
        status = patch.status(patch.owner, Counter(pod["status"].get("phase") for pod in pods))
        if self._written.get(patch.owner.uid) != status:
            served = self._handle.informers.by_kind[patch.kind.key].resource
            path = served.path(key.namespace, key.name, "status")
            await writer.with_retry(key.namespace, "PATCH", path, {"status": status}, MERGE_PATCH)
            self._written[patch.owner.uid] = status
