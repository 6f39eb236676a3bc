"""Which of a node's CPUs and devices are taken: its topology report, plus the pods that the report lacks so far."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import HELD, PodInfo
from shim.model.memos import memo
from shim.model.report import Report, ReportError, parse_report
from shim.model.selectors import Selector
from shim.numa.allocation import Allocation
from shim.numa.occupancy import reconcile
from shim.numa.predictions import Resident
from shim.numa.refusal import Refused
from shim.numa.state import Occupancy
from shim.numa.zones import zone_occupancy

NO_REPORT = "node(s) had no topology report"
UNREADABLE = "node(s) had a topology report that cannot be read"
EARLIER_BOOT = "node(s) had a topology report from an earlier boot"
_STATES = {NO_REPORT: "missing", EARLIER_BOOT: "earlier_boot"}
_NO_AGENT = "no agent has reported yet, so aligned pods wait; if this lasts, see the events of the agent's DaemonSet"

NodeOccupancy = Occupancy | Refused | None
"""Refused where the node's report cannot be trusted, and None where it has none."""


class Prediction(NamedTuple):
    """What the kubelet is expected to give a pod. It is kept in `PodInfo.choices`."""

    allocation: Allocation
    annotation: str


def predicted_allocation(choices: Iterable[object]) -> Allocation:
    return next((each.allocation for each in choices if isinstance(each, Prediction)), Allocation())


def predicted_annotation(entry: PodInfo) -> str:
    if entry.pod.node:
        return entry.pod.prediction
    return next((each.annotation for each in entry.choices if isinstance(each, Prediction)), "")


def read_occupancy(info: NodeInfo, arriving: Sequence[Resident] = ()) -> NodeOccupancy:
    report = trusted_report(info)
    if info.zones and not _tells_policy(report):
        uncounted = residents(entry for uid, entry in info.entries.items() if uid in info.unreported)
        return zone_occupancy(info.zones, [*uncounted, *arriving])
    if isinstance(report, Report):
        return reconcile(report, [*residents(info.entries.values()), *arriving]).occupancy
    return report


def distrust(info: NodeInfo, required: Selector | None) -> tuple[str, str] | None:
    """Why the node lacks a report that can be trusted: a state of `shim_topology_nodes`, and the cause."""
    report = trusted_report(info)
    known = zone_occupancy(info.zones, ()) if info.zones and not _tells_policy(report) else report
    if known is None:
        return ("missing", _NO_AGENT) if required and info.node and required.matches(info.node.labels) else None
    if isinstance(known, Refused):
        return _STATES.get(known.reason, "unreadable"), known.detail
    if isinstance(known, Report) and not known.settings_known():
        return "unknown_settings", known.problem[:1000] or "the kubelet's settings are unknown"
    return None


def _tells_policy(report: Report | Refused | None) -> bool:
    """False where the agent is absent or says that it does not know, so that a NodeResourceTopology knows better."""
    if isinstance(report, Report):
        return report.settings_known()
    return report is not None and report.reason != NO_REPORT


def trusted_report(info: NodeInfo) -> Report | Refused | None:
    if (node := info.node) is None or node.report is None:
        return None
    slot = _slot_of(info.row)
    text, report = slot[0]
    if text != node.report:
        try:
            report = parse_report(node.report)
        except ReportError as error:
            report = Refused(NO_REPORT if error.reason == "withdrawn" else UNREADABLE, str(error))
        slot[0] = node.report, report
    if isinstance(report, Report) and report.boot_id and node.boot_id and report.boot_id != node.boot_id:
        return Refused(EARLIER_BOOT, f"the report is from boot {report.boot_id}, and the node is in {node.boot_id}")
    return report


def residents(entries: Iterable[PodInfo]) -> list[Resident]:
    """The pods that the kubelet has or is about to get, in that order. A relist loses the order, hence the sort."""
    placed = (entry for entry in entries if entry.status not in HELD)
    return [_resident(each) for each in sorted(placed, key=lambda e: e.pod.scheduled if e.pod.node else float("inf"))]


def _resident(entry: PodInfo) -> Resident:
    pod = entry.pod
    return Resident(
        pod.mirror_of or pod.uid, pod.signature.numa_request, predicted_annotation(entry), bool(pod.started)
    )


@memo(maxsize=8192)
def _slot_of(_row: int) -> list[tuple[str | None, Report | Refused | None]]:
    """Holds a row's latest report only. Old reports, and those of nodes that are gone, would fill a memo."""
    return [(None, None)]
