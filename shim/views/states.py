"""The state of a gang, of a waiting pod and of a node's topology report, each in a word."""

from shim.cache.nodes import NodeInfo
from shim.cache.numa_occupancy import EARLIER_BOOT, NO_REPORT, trusted_report
from shim.cache.pod_info import BOUND, PodInfo
from shim.framework.gang import Gang, is_placeholder
from shim.model.report import Report
from shim.planner.decisions import GATED

WAITING, RUNNING, DEGRADED = "Waiting", "Running", "Degraded"
NOT_TRIED = "NotTriedYet"


def gang_state(gang: Gang) -> str:
    """Placeholders count towards its minimum, but it runs only once a member does."""
    placed = gang.placed
    members = [entry for entry in placed if not is_placeholder(entry)]
    if members and (not gang.shortfall(placed) or (gang.forerunners and not gang.pending)):
        return RUNNING
    return DEGRADED if any(entry.status is BOUND for entry in members) else WAITING


def why(entry: PodInfo) -> tuple[str, str]:
    """A waiting pod's reason and message. They come from its status, so whoever can read the pod knows them."""
    return entry.pod.condition or (GATED if entry.pod.gated else NOT_TRIED, "")


def report_state(info: NodeInfo) -> str:
    report = trusted_report(info)
    if isinstance(report, Report):
        return "trusted"
    if report is None or report.reason == NO_REPORT:
        return "exporter" if info.zones else "none"
    return "outdated" if report.reason == EARLIER_BOOT else "unreadable"
