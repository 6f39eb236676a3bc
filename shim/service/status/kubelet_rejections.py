"""Noticing that a kubelet has turned one of our pods away, and keeping the next one off that node."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import msgspec

from shim.cache.pod_info import PLACED, PodInfo
from shim.cache.state import State
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.listing import list_all
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.pod import Pod, decode_pod
from shim.model.resources import NODES, PODS
from shim.numa.admission import may_be_aligned
from shim.service.handle import Handle
from shim.service.status.events import WARNING, Subject
from shim.service.writer import field

log = logging.getLogger(__name__)

MISALIGNED = ("TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError")
UNREPORTED_SECONDS = 600.0
"""How long the back-off lasts on a node that has no report whose change would end it."""

_COUNTED = (*MISALIGNED, "PodFeatureUnsupported", "VolumeAttachmentLimitExceeded")
_OUT_OF_ROOM = "OutOf"
_BACKLOG = 1000
_RECALL_SECONDS = 3.0


class KubeletRejections:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        for reason in (*_COUNTED, "OutOfResource"):  # a series that began at 1 would show no increase
            handle.metrics.kubelet_refusals.labels(reason)
        self._suspects: asyncio.Queue[PodInfo] = asyncio.Queue(_BACKLOG)

    async def recall(self) -> None:
        """Take up the back-offs of earlier leaders: the refusals that are newer than their node's report."""
        nodes = self._handle.informers.snapshot().nodes
        if not any(node.report for node, _ in nodes.existing()):
            return
        try:
            async with asyncio.timeout(_RECALL_SECONDS):
                for name, (time, pod, reason) in (await self._last_refusals()).items():
                    if await self._report_predates(name, time):
                        self._back_off(name, pod, reason)
        except (ApiError, UnreachableError, TimeoutError) as error:
            log.warning("Cannot look up which kubelets have turned pods away: %r", error)

    async def _last_refusals(self) -> dict[str, tuple[str, Pod, str]]:
        handle, last = self._handle, dict[str, tuple[str, Pod, str]]()
        for name in handle.informers.snapshot().ownership.scheduler_names:
            failed = replace(PODS, field_selector=f"status.phase=Failed,spec.schedulerName={name}")
            for raw in map(bytes, await list_all(handle.writer.client, failed)):
                with suppress(msgspec.DecodeError, ValueError):
                    if (reason := field(raw, "status", "reason")) in MISALIGNED:
                        pod, time = decode_pod(raw), _written(raw, "status", "reason")
                        if may_be_aligned(pod.signature.numa_request) and time > last.get(pod.node, ("",))[0]:
                            last[pod.node] = time, pod, reason
        return last

    async def _report_predates(self, name: str, time: str) -> bool:
        handle, path = self._handle, ("metadata", "annotations", TOPOLOGY_ANNOTATION)
        listed = await list_all(handle.writer.client, replace(NODES, field_selector=f"metadata.name={name}"))
        info = handle.informers.snapshot().nodes.by_name.get(name)
        if not (listed and info and info.node):
            return False
        raw = bytes(listed[0])
        return field(raw, *path) == info.node.report and "" < _written(raw, *path) < time

    def notice(self, before: State, after: State, uids: Iterable[str]) -> None:
        """A failed pod leaves the watch with its previous content, so only a read can tell why it went."""
        for uid in uids:
            entry = None if uid in after.pods else before.pods.get(uid)
            if entry and entry.app and entry.status in PLACED and entry.pod.phase == "Pending" and not entry.leaving:
                with suppress(asyncio.QueueFull):
                    self._suspects.put_nowait(entry)

    async def run(self) -> None:
        while True:
            entry = await self._suspects.get()
            with suppress(ApiError):
                raw = await self._handle.writer.read(entry.pod)
                reason = (field(raw, "status", "reason") or "") if raw else ""
                if reason in _COUNTED or reason.startswith(_OUT_OF_ROOM):
                    self._refused(entry, reason)

    def _refused(self, entry: PodInfo, reason: str) -> None:
        """A lack of room means that another scheduler took it at the same moment, which says nothing of the node."""
        self._handle.metrics.kubelet_refusals.labels(reason if reason in _COUNTED else "OutOfResource").inc()
        if reason in MISALIGNED and may_be_aligned(entry.pod.signature.numa_request):
            self._back_off(entry.node, entry.pod, reason)
        else:
            log.warning("The kubelet of %s turned %s away: %s", entry.node, entry.pod.key, reason)

    def _back_off(self, name: str, pod: Pod, reason: str) -> None:
        handle, refusal = self._handle, f"its kubelet turned {pod.key} away with {reason}"
        info = handle.informers.snapshot().nodes.by_name.get(name)
        log.warning("Keeping aligned pods off %s: %s", name, refusal)
        if info is None or info.node is None:
            return
        handle.informers.note_refusal(name, refusal)
        node = Subject("v1", "Node", name, info.node.uid)
        handle.recorder.record(node, WARNING, "AlignedPodsBackedOff", "Scheduling", refusal)
        if info.node.report is None and info.zones is None:
            asyncio.get_running_loop().call_later(UNREPORTED_SECONDS, handle.informers.note_refusal, name, "")


def _written(raw: bytes, *path: str) -> str:
    """When a field's manager last wrote, by the API server's clock, or "". These times sort as text."""
    times = [""]
    for entry in field(raw, "metadata", "managedFields") or ():
        owned = entry.get("fieldsV1")
        for key in path:
            owned = (owned or {}).get(f"f:{key}")
        if owned is not None:
            times.append(entry.get("time", ""))
    return max(times)
