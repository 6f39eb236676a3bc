"""The state of a gang, a waiting pod, a queue, a node and its topology report, each in a word."""

from collections import Counter
from collections.abc import Sequence

from shim.cache.nodes import NodeInfo
from shim.cache.numa_occupancy import EARLIER_BOOT, NO_REPORT, trusted_report
from shim.cache.pod_info import BOUND, PodInfo
from shim.framework.gang import Gang, is_placeholder
from shim.model.node import Node
from shim.model.report import Report
from shim.model.selectors import Selector
from shim.planner.decisions import GATED
from shim.queues.tree import Queue

WAITING, RUNNING, DEGRADED = "Waiting", "Running", "Degraded"
NOT_TRIED = "NotTriedYet"
_DOWN = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"


def gang_state(gang: Gang) -> str:
    """Placeholders count towards its minimum, but it runs only once a member does."""
    placed = gang.placed
    members = [entry for entry in placed if not is_placeholder(entry)]
    if members and (not gang.shortfall(placed) or (gang.forerunners and not gang.pending)):
        return RUNNING
    return DEGRADED if any(entry.status is BOUND for entry in members) else WAITING


def absent_members(gang: Gang) -> Counter[str]:
    """Those that it needs and that do not exist, whether or not a placeholder keeps their room."""
    return gang.shortfall(entry for entry in gang.members if not (entry.leaving or is_placeholder(entry)))


def why(entry: PodInfo) -> tuple[str, str]:
    """A waiting pod's reason and message. They come from its status, so whoever can read the pod knows them."""
    return entry.pod.condition or (GATED if entry.pod.gated else NOT_TRIED, "")


def queue_state(lineage: Sequence[Queue]) -> str:
    """`lineage` has the queue itself first. A state binds all below it, but a queue that was removed is not paused."""
    if any(queue.fault for queue in lineage):
        return "Faulty"
    if any(queue.state == "paused" and not queue.draining for queue in lineage):
        return "Paused"
    return "Draining" if lineage[0].draining or any(queue.state == "draining" for queue in lineage) else "Open"


def is_down(node: Node) -> bool:
    return any(taint.key in _DOWN for taint in node.taints)


def closed_state(node: Node, pool: Selector) -> str:
    """Why it takes none of our pods. Empty if it does."""
    if node.fault or is_down(node):
        return "NotReady"
    return "Cordoned" if node.cordoned else "" if pool.matches(node.labels) else "Excluded"


def report_state(info: NodeInfo) -> str:
    report = trusted_report(info)
    if isinstance(report, Report):
        return "trusted"
    if report is None or report.reason == NO_REPORT:
        return "exporter" if info.zones else "none"
    return "outdated" if report.reason == EARLIER_BOOT else "unreadable"
