"""Carrying out what is decided about gangs: creating and deleting placeholders, and failing a Hard gang."""

import asyncio
import logging
from collections.abc import Iterator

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
from shim.service.writer import pod_path

log = logging.getLogger(__name__)

TIMED_OUT = "ResourceReservationTimeout"

_AT_ONCE = 16
_RETRY_SECONDS = 10.0


class PlaceholderController:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def create(self, decision: CreatePlaceholders) -> None:
        """The planner asks again for any that stay missing."""
        declarer, manifests = decision.declarer, iter(decision.manifests)
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(_AT_ONCE, len(decision.manifests))):
                    workers.create_task(self._create_some(declarer.pod, manifests))
        except* ApiError as refusals:
            cause = next(each.message for each in refusals.exceptions if isinstance(each, ApiError))
            self.tell(declarer, WARNING, f"cannot create placeholders: {cause}")
        else:
            if declarer.pod.uid in self._handle.informers.snapshot().pods:
                self.tell(declarer, NORMAL, f"created {len(decision.manifests)} placeholders")

    async def _create_some(self, owner: Pod, manifests: Iterator[object]) -> None:
        for manifest in manifests:
            try:
                async with self._turns:
                    if owner.uid not in self._handle.informers.snapshot().pods:
                        return
                    await self._handle.writer.with_retry("POST", PODS.path(owner.namespace), manifest)
            except ApiError as error:
                if error.status != 409:  # an earlier try, or an earlier leader, has created it
                    raise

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
            async with self._turns:
                if is_placeholder(entry):
                    await delete_pod(writer, pod)
                    return
                if entry.node:
                    await evict_pod(writer, pod)
                else:
                    status = {"phase": "Failed", "reason": TIMED_OUT, "message": why}
                    patch = {"metadata": {"uid": pod.uid}, "status": status}
                    await writer.with_retry("PATCH", pod_path(pod, "status"), patch, STRATEGIC_PATCH)
            self.tell(entry, WARNING, why)
        except ApiError as error:
            if error.status != 404:
                log.warning("Cannot remove %s: %s", pod.key, error)
            await asyncio.sleep(_RETRY_SECONDS)
            self._handle.informers.forget([pod.uid])

    def tell(self, entry: PodInfo, kind: str, note: str) -> None:
        self._handle.recorder.record(Subject.of(entry.pod), kind, "GangScheduling", "Scheduling", note)
