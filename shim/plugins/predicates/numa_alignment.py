"""Replays the kubelet's admission for pods that may get exclusive CPUs, pinned memory or devices."""

from collections.abc import Mapping

from msgspec.structs import replace

from shim.cache.columns import Rows
from shim.cache.nodes import NodeInfo
from shim.cache.numa_occupancy import (
    EARLIER_BOOT,
    NO_REPORT,
    UNREADABLE,
    Prediction,
    predicted_annotation,
    read_occupancy,
)
from shim.cache.pod_info import HELD, PodInfo
from shim.framework.cycle import Confirmed, CycleState, Rejected, Scores
from shim.framework.interface import NodePlugin
from shim.framework.numa_columns import needs_of, numa_columns, occupancy_of
from shim.model.node_resource_topology import ZONES_DECODER
from shim.model.numa_request import NumaRequest
from shim.model.pod import ALLOCATION_ANNOTATION, Pod
from shim.model.resources import NODE_RESOURCE_TOPOLOGIES
from shim.model.selectors import Selector
from shim.model.signature import PodSignature
from shim.numa.admission import Admitted, admit, aligned, may_be_aligned
from shim.numa.predictions import Resident
from shim.numa.refusal import AWAITING_REPORT, BAD_ZONES, EMPTY_POOL, UNKNOWN_SETTINGS, Refused
from shim.numa.state import Occupancy

BACKED_OFF = "node(s) had a kubelet that turned an aligned pod away"
HELD_FOR_ANOTHER = "node(s) were keeping the NUMA node for a waiting pod"
_UNRESOLVABLE = (
    UNREADABLE,
    EARLIER_BOOT,
    NO_REPORT,
    BACKED_OFF,
    AWAITING_REPORT,
    BAD_ZONES,
    UNKNOWN_SETTINGS,
    EMPTY_POOL,
)


class NumaAlignment(NodePlugin):
    name = "NUMA alignment"
    kinds = {NODE_RESOURCE_TOPOLOGIES: ZONES_DECODER}
    node_local = True

    def __init__(self, require_topology: Selector | None) -> None:
        self._required = require_topology

    def node_scores(self, cycle: CycleState, signature: PodSignature, rows: Rows) -> dict[str, Scores]:
        needs = needs_of(signature.numa_request)
        return {self.name: numa_columns(cycle).scores(needs, rows)} if needs else {}

    def additive(self, cycle: CycleState, pod: Pod) -> bool:
        return not self.active(cycle, pod)

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        return may_be_aligned(pod.signature.numa_request)

    def confirm(self, cycle: CycleState, pod: Pod, node: NodeInfo) -> Confirmed | Rejected | None:
        verdict = self._admission(cycle, node, pod.signature.numa_request)
        if isinstance(verdict, Refused):
            return Rejected(
                verdict.reason, verdict.detail, verdict.reason not in _UNRESOLVABLE, node_local=True, unseen=self.name
            )
        if verdict is None:
            return None
        split = verdict.allocation.nodes.bit_count() > 1
        return Confirmed((Prediction(verdict.allocation, _annotation(verdict)),), verdict.score if split else None)

    def recheck(self, cycle: CycleState, entry: PodInfo, node: NodeInfo) -> str:
        verdict = self._admission(cycle, node, entry.pod.signature.numa_request)
        if isinstance(verdict, Refused):
            return verdict.detail or verdict.reason
        same = _annotation(verdict) == predicted_annotation(entry)
        return "" if same else "the kubelet would now pick other CPUs or devices"

    def binding_annotations(self, entry: PodInfo) -> Mapping[str, str]:
        """Even an empty one, to overwrite what a manifest brought along."""
        wanted = may_be_aligned(entry.pod.signature.numa_request)
        return {ALLOCATION_ANNOTATION: predicted_annotation(entry)} if wanted else {}

    def _admission(self, cycle: CycleState, node: NodeInfo, request: NumaRequest) -> Admitted | Refused | None:
        """None where the kubelet aligns nothing of the pod, so that the node's totals decide."""
        known = occupancy_of(cycle, node)
        if isinstance(known, Refused):
            return known
        if known is not None and not aligned(request, known):
            return None
        if node.refusal:
            return Refused(BACKED_OFF, f"{node.refusal}; aligned pods keep off until the node's report changes")
        if known is not None:
            outcome = admit(known, request)
            if isinstance(outcome, Admitted) and cycle.state.holds and _takes_held_room(node, request, outcome):
                return Refused(
                    HELD_FOR_ANOTHER, "the kubelet would give it CPUs or devices that a waiting pod is promised"
                )
            return outcome
        if request.single_numa or (self._required and node.node and self._required.matches(node.node.labels)):
            return Refused(NO_REPORT, "the node has no report yet: is the agent running there?")
        return None


def _annotation(admitted: Admitted | None) -> str:
    return admitted.allocation.to_annotation() if admitted and admitted.allocation.grants else ""


def _takes_held_room(node: NodeInfo, request: NumaRequest, admitted: Admitted) -> bool:
    """The kubelet knows nothing of nominated or reserving pods. So ask whether it would admit them after this one."""
    requests = (entry.pod.signature.numa_request for entry in node.entries.values() if entry.status in HELD)
    held = list(filter(may_be_aligned, requests))
    if not held:
        return False
    later = replace(node, entries={uid: entry for uid, entry in node.entries.items() if not entry.leaving})
    newcomer = Resident("", request, admitted.allocation.to_annotation())
    return _count_admitted(later, [newcomer], held) < _count_admitted(later, [], held)


def _count_admitted(node: NodeInfo, earlier: list[Resident], requests: list[NumaRequest]) -> int:
    arrived = list(earlier)
    for request in requests:
        known = read_occupancy(node, arrived)
        if isinstance(known, Occupancy) and isinstance(outcome := admit(known, request), Admitted):
            arrived.append(Resident("", request, outcome.allocation.to_annotation()))
    return len(arrived) - len(earlier)
