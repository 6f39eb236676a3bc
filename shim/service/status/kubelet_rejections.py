"""Noticing that a kubelet has turned one of our pods away, and keeping the next one off that node."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from shim.cache.pod_info import PLACED, PodInfo
from shim.cache.state import State
from shim.kube.errors import ApiError
from shim.numa.admission import may_be_aligned
from shim.service.handle import Handle
from shim.service.status.events import WARNING, Subject
from shim.service.writer import field

log = logging.getLogger(__name__)

MISALIGNED = ("TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError")
UNREPORTED_SECONDS = 600.0
"""How long the back-off lasts on a node that has no report whose change would end it."""

_OUT_OF_ROOM = "OutOf"
_BACKLOG = 1000


class KubeletRejections:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        for reason in (*MISALIGNED, "OutOfResource"):  # a series that began at 1 would show no increase
            handle.metrics.kubelet_refusals.labels(reason)
        self._suspects: asyncio.Queue[PodInfo] = asyncio.Queue(_BACKLOG)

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
                if reason in MISALIGNED or reason.startswith(_OUT_OF_ROOM):
                    self._refused(entry, reason)

    def _refused(self, entry: PodInfo, reason: str) -> None:
        """A lack of room means that another scheduler took it at the same moment, which says nothing of the node."""
        self._handle.metrics.kubelet_refusals.labels(reason if reason in MISALIGNED else "OutOfResource").inc()
        if reason in MISALIGNED and may_be_aligned(entry.pod.signature.numa_request):
            self._back_off(entry, reason)
        else:
            log.warning("The kubelet of %s turned %s away: %s", entry.node, entry.pod.key, reason)

    def _back_off(self, entry: PodInfo, reason: str) -> None:
        handle, refusal = self._handle, f"its kubelet turned {entry.pod.key} away with {reason}"
        info = handle.informers.snapshot().nodes.by_name.get(entry.node)
        log.warning("Keeping aligned pods off %s: %s", entry.node, refusal)
        if info is None or info.node is None:
            return
        handle.informers.note_refusal(entry.node, refusal)
        node = Subject("v1", "Node", entry.node, info.node.uid)
        handle.recorder.record(node, WARNING, "AlignedPodsBackedOff", "Scheduling", refusal)
        if info.node.report is None and info.zones is None:
            asyncio.get_running_loop().call_later(UNREPORTED_SECONDS, handle.informers.note_refusal, entry.node, "")
