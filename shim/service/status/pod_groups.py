"""Keeps the status of the objects that declare gangs up to date, as their plugins word it."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterable
from urllib.parse import urlencode

import msgspec

from shim.cache.pod_info import GangKey, PodInfo
from shim.cache.state import State
from shim.framework.writes import Progress, StatusPatch
from shim.kube.client import MERGE_PATCH
from shim.kube.errors import ApiError
from shim.model.resources import PODS
from shim.model.wire import Named, Wire
from shim.service.handle import Handle
from shim.service.status.outbox import Outbox
from shim.service.tenant_log import TenantLog
from shim.service.writer import field

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 1.0
_FINISHED = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"


class _Status(Wire):
    phase: str = ""


class _Pod(Wire):
    metadata: Named
    status: _Status


class _Pods(Wire):
    items: list[_Pod] | None = None


class PodGroupStatuses:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._profile = handle, handle.profile
        self._changed = set(handle.informers.snapshot().gangs)
        self._evicted: set[GangKey] = set()
        """A victim may be gone before its gang's status is due."""
        self._whole: set[GangKey] = set()
        """Those that had no finished pod when last listed, and have lost no member since."""
        self._due: Outbox[GangKey] = Outbox(self._deliver, lambda _: 1)
        self._log = TenantLog(log)

    def notice(self, before: State, after: State, uids: Iterable[str]) -> None:
        if self._profile.gang_generation(before) != self._profile.gang_generation(after):
            self._changed.update(key for key in after.gangs if self._patch(before, key) != self._patch(after, key))
        for uid in uids if before.gangs or after.gangs else ():
            old, entry = before.pods.get(uid), after.pods.get(uid)
            if (member := entry or old) and member.gang and _standing(old) != _standing(entry):
                self._changed.add(member.gang)
                if entry is None:
                    self._whole.discard(member.gang)
                if member.evicting:
                    self._evicted.add(member.gang)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._due.run())
            seen, asked = None, dict[GangKey, object]()
            while True:
                await asyncio.sleep(_INTERVAL_SECONDS)
                state = self._handle.informers.snapshot()
                if seen != (generation := self._profile.gang_generation(state)):
                    awaiting = self._awaiting_admission(state)
                    self._changed.update(key for key, group in awaiting.items() if asked.get(key) != group)
                    seen, asked = generation, awaiting
                changed, self._changed = self._changed, set()
                for key in sorted(changed):
                    self._due.put(key.namespace, key, key)

    def _awaiting_admission(self, state: State) -> dict[GangKey, object]:
        listers, sources = state.listers, self._profile.gang_sources.values()
        return {key: each.declaration(listers, key) for each in sources for key in each.awaiting_admission(listers)}

    async def _deliver(self, key: GangKey) -> None:
        evicted = key in self._evicted
        self._evicted.discard(key)
        try:
            if patch := self._patch(self._handle.informers.snapshot(), key):
                await self._update(key, patch, evicted)
        except ApiError as error:
            if error.status != 404:
                self._log.warning(key.namespace, "%s %s: %s", key.source, key, error)
            # No pod will come to ask again for a group that has not been admitted.
            if error.status == 409 or (error.status != 404 and key not in self._handle.informers.snapshot().gangs):
                self._changed.add(key)
                self._evicted.update([key] if evicted else ())

    def _patch(self, state: State, key: GangKey) -> StatusPatch | None:
        return self._profile.gang_sources[key.source].status_patch(state, key)

    async def _update(self, key: GangKey, patch: StatusPatch, evicted: bool) -> None:
        writer, served = self._handle.writer, self._handle.informers.by_kind[patch.kind.key].resource
        current = field(await writer.get(served.path(key.namespace, key.name)))
        phases = self._phases(key)  # one that finishes just after the list is in neither that nor a later snapshot
        finished = await self._finished_pods(key, patch.selector) if patch.selector else {}
        gang, old = self._profile.read_gang(self._handle.informers.snapshot(), key), current.get("status") or {}
        counts = Counter((phases | self._phases(key) | finished).values())
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        status = patch.status(patch.owner, Progress(gang, counts, evicted, old, served.api_version, now))
        if old | status != old:
            # A list of conditions is replaced whole, so nobody else may have written meanwhile.
            body = {"metadata": {"resourceVersion": current["metadata"]["resourceVersion"]}, "status": status}
            path = served.path(key.namespace, key.name, patch.subresource)
            await writer.with_retry(key.namespace, "PATCH", path, body, MERGE_PATCH)

    def _phases(self, key: GangKey) -> dict[str, str]:
        return {each.pod.uid: each.pod.phase for each in self._handle.informers.snapshot().members_of(key)}

    async def _finished_pods(self, key: GangKey, selector: str) -> dict[str, str]:
        """Their phases, by UID. To find them, the API server may read all pods of the namespace."""
        if key in self._whole:
            return {}
        members = self._handle.informers.snapshot().gangs.get(key, ())
        query = urlencode({"labelSelector": selector, "fieldSelector": _FINISHED})
        listed = msgspec.json.decode(await self._handle.writer.get(f"{PODS.path(key.namespace)}?{query}"), type=_Pods)
        pods = self._handle.informers.snapshot().pods
        if members and not listed.items and all(uid in pods for uid in members):
            self._whole.add(key)
        return {pod.metadata.uid: pod.status.phase for pod in listed.items or ()}


def _standing(entry: PodInfo | None) -> object:
    return entry and (entry.pod.phase, entry.pod.node, entry.pod.condition, entry.evicting)
