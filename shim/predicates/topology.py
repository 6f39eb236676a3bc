"""Would a node's kubelet admit the pod? Too costly to ask of every node, so the planner asks of the best ones first."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import HELD, PodInfo
from shim.model.numa_request import NumaRequest
from shim.model.report import Report, ReportError, parse_report
from shim.numa.admission import Admitted, Refused, admit, aligned, may_be_aligned
from shim.numa.occupancy import Occupancy, Resident, ZoneOccupancy, occupancy, zone_occupancy
from shim.numa.refusal import AWAITING_REPORT, BAD_ZONES
from shim.predicates.rule import CycleState

UNREADABLE = "node(s) had a topology report that cannot be read"
EARLIER_BOOT = "node(s) had a topology report from an earlier boot"
NO_REPORT = "node(s) had no topology report"
BACKED_OFF = "node(s) had a kubelet that turned an aligned pod away"
HELD_FOR_ANOTHER = "node(s) were keeping the NUMA node for a waiting pod"
INCURABLE = (UNREADABLE, EARLIER_BOOT, NO_REPORT, BACKED_OFF, AWAITING_REPORT, BAD_ZONES)
"""No eviction would lift these."""

Knowledge = Occupancy | ZoneOccupancy | Refused | None
"""What is known of a node's CPUs and devices. Refused: a report that cannot be trusted. None: nothing."""


def verdict(cycle: CycleState, info: NodeInfo, demand: NumaRequest) -> Admitted | Refused | None:
    """None where totals are all that matters."""
    if not may_be_aligned(demand):
        return None
    known = knowledge(cycle, info)
    if isinstance(known, Refused):
        return known
    if known is not None and not aligned(demand, known):
        return None
    if info.refusal:
        return Refused(BACKED_OFF, f"{info.refusal}; aligned pods keep off until the node's report changes")
    if known is not None:
        outcome = admit(known, demand)
        if isinstance(outcome, Admitted) and cycle.state.holds and _takes_held_room(info, demand, outcome):
            return Refused(HELD_FOR_ANOTHER, "the kubelet would give it CPUs or devices that a waiting pod is promised")
        return outcome
    required = cycle.policy.require_topology
    if demand.single_numa or (required and info.node and required.matches(info.node.labels)):
        return Refused(NO_REPORT, "the node has no report yet: is the agent running there?")
    return None


def knowledge(cycle: CycleState, info: NodeInfo) -> Knowledge:
    if info.node is None or (info.node.report is None and info.zones is None):
        return None
    by_row: dict[int, tuple[NodeInfo, Knowledge]] = cycle.memos.setdefault(__name__, {})
    kept = by_row.get(info.row)
    if kept is None or kept[0] is not info:
        kept = by_row[info.row] = info, read_knowledge(info)
    return kept[1]


def read_knowledge(info: NodeInfo, arriving: Sequence[Resident] = ()) -> Knowledge:
    report = trusted_report(info)
    if isinstance(report, Report):
        return occupancy(report, [*residents(info.entries.values()), *arriving])
    if report is None and info.zones:
        uncounted = residents(entry for uid, entry in info.entries.items() if uid in info.unreported)
        return zone_occupancy(info.zones, [*uncounted, *arriving])
    return report


def _takes_held_room(info: NodeInfo, demand: NumaRequest, admitted: Admitted) -> bool:
    """The kubelet knows nothing of holds. So ask whether they would still be admitted after this pod."""
    held = [
        e.pod.signature.numa_request
        for e in info.entries.values()
        if e.status in HELD and may_be_aligned(e.pod.signature.numa_request)
    ]
    if not held:
        return False
    later = replace(info, entries={uid: entry for uid, entry in info.entries.items() if not entry.leaving})
    newcomer = Resident("", demand, admitted.allocation.to_annotation())
    return _count_admitted(later, [newcomer], held) < _count_admitted(later, [], held)


def _count_admitted(info: NodeInfo, earlier: list[Resident], demands: list[NumaRequest]) -> int:
    arrived = list(earlier)
    for demand in demands:
        known = read_knowledge(info, arrived)
        if isinstance(known, Occupancy | ZoneOccupancy) and isinstance(outcome := admit(known, demand), Admitted):
            arrived.append(Resident("", demand, outcome.allocation.to_annotation()))
    return len(arrived) - len(earlier)


def trusted_report(info: NodeInfo) -> Report | Refused | None:
    if (node := info.node) is None or node.report is None:
        return None
    slot = _slot_of(info.row)
    text, report = slot[0]
    if text != node.report:
        text, report = slot[0] = node.report, _parsed(node.report)
    if isinstance(report, Report) and report.boot_id and node.boot_id and report.boot_id != node.boot_id:
        return Refused(EARLIER_BOOT, f"the report is from boot {report.boot_id}, and the node is in {node.boot_id}")
    return report


def residents(entries: Iterable[PodInfo]) -> list[Resident]:
    """Those that the kubelet has or is about to get, in that order. After a restart the ledger has them by name."""
    placed = (entry for entry in entries if entry.status not in HELD)
    in_order = sorted(placed, key=lambda entry: entry.pod.scheduled if entry.pod.node else float("inf"))
    return [
        Resident(e.pod.mirror_of or e.pod.uid, e.pod.signature.numa_request, e.prediction, bool(e.pod.started))
        for e in in_order
    ]


@lru_cache(maxsize=8192)
def _slot_of(_row: int) -> list[tuple[str | None, Report | Refused | None]]:
    """Holds a row's latest report only. Old reports, and those of nodes that are gone, would fill a memo."""
    return [(None, None)]


@lru_cache(maxsize=32)
def _parsed(text: str) -> Report | Refused:
    try:
        return parse_report(text)
    except ReportError as error:
        return Refused(UNREADABLE, str(error))
