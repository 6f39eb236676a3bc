"""Warnings about nodes whose topology report is missing, cannot be trusted, or shows a CPU that was given out twice."""

import asyncio
import logging
from collections import Counter

import numpy as np

from shim.cache.nodes import GAINED, NodeInfo
from shim.cache.numa_occupancy import distrust, read_occupancy
from shim.model.selectors import Selector
from shim.numa.state import Occupancy
from shim.service.handle import Handle
from shim.service.status.events import WARNING, Subject

log = logging.getLogger(__name__)

TRUSTED = "trusted"
_EVENT_REASONS = {
    "missing": "TopologyReportMissing",
    "unknown_settings": "KubeletSettingsUnknown",
    "unreadable": "TopologyReportUnreadable",
    "earlier_boot": "TopologyReportOutdated",
    "cpu_conflict": "KubeletCPUConflict",
}
_INTERVAL_SECONDS = 2.0
_NODES_AT_ONCE = 20


def condition_of(info: NodeInfo, required: Selector | None) -> tuple[str, str] | None:
    """The state of the node's report, and what is wrong with it. None if it has none and needs none."""
    if problem := distrust(info, required):
        return problem
    if not isinstance(known := read_occupancy(info), Occupancy):
        return None
    return ("cpu_conflict", "; ".join(known.faults)) if known.faults else (TRUSTED, "")


async def watch_reports(handle: Handle) -> None:
    seen = np.zeros(0, np.int64)
    required = handle.options.planner.require_topology
    conditions: dict[int, tuple[str, str]] = {}
    while True:
        nodes = handle.informers.snapshot().nodes
        generations = nodes.generations[GAINED]
        rows = np.flatnonzero(generations != np.pad(seen, (0, len(generations) - len(seen))))
        seen, read = generations, 0
        for row in rows.tolist():
            info, known = nodes.at(row) if row in nodes.names else None, conditions.pop(row, None)
            if not (info and info.node and (condition := condition_of(info, required))):
                continue
            conditions[row] = condition
            if condition != known and condition[0] != TRUSTED:
                log.warning("Node %s: %s", info.name, condition[1])
                node = Subject("v1", "Node", info.name, info.node.uid)
                handle.recorder.record(node, WARNING, _EVENT_REASONS[condition[0]], "Scheduling", condition[1])
            if (read := read + 1) % _NODES_AT_ONCE == 0:
                await asyncio.sleep(0)
        counts = Counter(state for state, _ in conditions.values())
        for state in (TRUSTED, *_EVENT_REASONS):
            handle.metrics.topology_nodes.labels(state).set(counts[state])
        await asyncio.sleep(_INTERVAL_SECONDS)
