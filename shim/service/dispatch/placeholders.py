"""Carrying out what is decided about gangs: creating and deleting placeholders, and failing a Hard gang."""

import asyncio
import logging
from collections import deque

from shim.cache.pod_info import PodInfo
from shim.framework.gang import is_placeholder
from shim.kube.client import STRATEGIC_PATCH
from shim.kube.errors import ApiError
from shim.model.pod import Pod
from shim.model.resources import PODS
from shim.planner.decisions import CreatePlaceholders, DeletePlaceholders, FailGang
from shim.service.dispatch.removals import delete_pod, evict_pod
from shim.service.handle import Handle
from shim.service.status.events import NORMAL, WARNING, Subject
from shim.service.tenant_log import TenantLog
from shim.service.writer import UnwantedError, pod_path

log = logging.getLogger(__name__)

TIMED_OUT = "ResourceReservationTimeout"

_AT_ONCE = 16
_RETRY_SECONDS = 10.0


class PlaceholderController:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._log = TenantLog(log)
        self._to_create: dict[str, deque[object]] = {}
        """By the UID of their owner."""

    async def create(self, decision: CreatePlaceholders) -> None:
        """The planner asks again for any that stay missing, and its latest list replaces what is left of this one."""
        declarer, manifests = decision.declarer, deque[object](decision.manifests)
        if declarer.pod.uid in self._to_create:
            self._to_create[declarer.pod.uid].clear()
        self._to_create[declarer.pod.uid] = manifests
        # One goes ahead, so that a refusal costs one request. No worker is cancelled in the middle of a request.
        refusals = [await self._create_one(declarer.pod, manifests)]
        async with asyncio.TaskGroup() as tasks:
            workers = [tasks.create_task(self._create_some(declarer.pod, manifests)) for _ in range(_AT_ONCE)]
        if self._to_create.get(declarer.pod.uid) is not manifests:
            return
        del self._to_create[declarer.pod.uid]
        if cause := next(filter(None, [*refusals, *(each.result() for each in workers)]), ""):
            self.tell(declarer, WARNING, f"cannot create placeholders: {cause}")
        elif declarer.pod.uid in self._handle.informers.snapshot().pods:
            self.tell(declarer, NORMAL, f"created {len(decision.manifests)} placeholders")

    async def _create_some(self, owner: Pod, manifests: deque[object]) -> str:
        refusal = ""
        while manifests:
            refusal = await self._create_one(owner, manifests)
        return refusal

    async def _create_one(self, owner: Pod, manifests: deque[object]) -> str:
        """Returns why it was refused, if it was. Then no more are tried."""

        def wanted() -> bool:
            return self._to_create.get(owner.uid) is manifests and owner.uid in self._handle.informers.snapshot().pods

        try:
            path = PODS.path(owner.namespace)
            await self._handle.writer.with_retry(owner.namespace, "POST", path, manifests.popleft(), wanted=wanted)
        except UnwantedError:
            manifests.clear()
        except ApiError as error:
            if error.status != 409:  # an earlier try, or an earlier leader, has created it
                manifests.clear()
                return error.message or str(error)
        return ""

    async def release(self, decision: DeletePlaceholders | FailGang) -> None:
        if isinstance(decision, FailGang):
            entries = decision.members
        else:
            entries = decision.placeholders
            log.info("Deleting %d placeholders of %s: %s", len(entries), entries[0].gang, decision.why)
        async with asyncio.TaskGroup() as workers:
            for entry in entries:
                workers.create_task(self._remove(entry, decision.why))

    async def _remove(self, entry: PodInfo, why: str) -> None:
        writer, pod = self._handle.writer, entry.pod
        try:
            if is_placeholder(entry):
                await delete_pod(writer, pod)
                return
            if entry.node:
                await evict_pod(writer, pod)
            else:
                status = {"phase": "Failed", "reason": TIMED_OUT, "message": why}
                patch = {"metadata": {"uid": pod.uid}, "status": status}
                await writer.with_retry(pod.namespace, "PATCH", pod_path(pod, "status"), patch, STRATEGIC_PATCH)
            self.tell(entry, WARNING, why)
        except ApiError as error:
            if error.status != 404:
                self._log.warning(pod.namespace, "Cannot remove %s: %s", pod.key, error)
            await asyncio.sleep(_RETRY_SECONDS)
            await writer.retries.spend(pod.namespace, lambda: pod.uid in self._handle.informers.snapshot().pods)
            self._handle.informers.forget([pod.uid])

    def tell(self, entry: PodInfo, kind: str, note: str) -> None:
        self._handle.recorder.record(Subject.of(entry.pod), kind, "GangScheduling", "Scheduling", note)
