"""Whether each node that needs a topology report has one that can be trusted."""

import asyncio

import msgspec

from shim.cache.nodes import NodeInfo
from shim.cache.numa_occupancy import distrust
from shim.doctor.cluster import Cluster
from shim.doctor.findings import Finding, Status, UncheckedError
from shim.doctor.installations import Installation
from shim.model.node import decode_node
from shim.model.node_resource_topology import decode_zones
from shim.model.resources import NODE_RESOURCE_TOPOLOGIES, NODES
from shim.model.selectors import parse_selector
from shim.offline.display.page import count
from shim.views.states import is_down

_ADVICE = {
    "missing": "See whether the agent's pods run, and read their logs. Where Pod Security is enforced, give their "
    "namespace the label pod-security.kubernetes.io/enforce=privileged.",
    "unknown_settings": "Before Kubernetes 1.33, name the kubelet's file in the chart's agent.kubelet.config.",
    "unreadable": "Upgrade the scheduler before the agents, and mend or remove a report that no agent wrote.",
    "earlier_boot": "The agent has not run since the node started: see its pod there.",
}


async def check_reports(cluster: Cluster, installation: Installation) -> Finding:
    record = installation.record
    raw_nodes, raw_zones = await asyncio.gather(cluster.raw(NODES), cluster.raw(NODE_RESOURCE_TOPOLOGIES))
    try:
        pool = parse_selector(record.node_selector)
        required = None if record.require_topology is None else parse_selector(record.require_topology)
        zones = {each.key: each for each in map(decode_zones, raw_zones)}
        nodes = [node for node in map(decode_node, raw_nodes) if pool.matches(node.labels) and not is_down(node)]
    except (ValueError, msgspec.DecodeError) as error:
        raise UncheckedError(f"cannot tell which nodes need a report: {error}") from None
    if not nodes:
        pooled = f" and matches {record.node_selector}" if record.node_selector else ""
        return Finding(Status.WARNING, f"no node is ready{pooled}", "Add nodes, or mend scheduler.nodePool.")
    trusted, problems = 0, {}
    for node in nodes:
        info = NodeInfo(node.name, 0, node, zones=zones.get(node.name))
        if problem := distrust(info, required):
            problems[node.name] = problem
        elif node.report is not None or info.zones:
            trusted += 1
    if not problems:
        others = f"; NUMA is not judged on {count(len(nodes) - trusted, 'node')} without one" * (trusted < len(nodes))
        return Finding(Status.OK, f"a topology report is trusted on {count(trusted, 'node')}{others}")
    states = {state for state, _ in problems.values()}
    return Finding(
        Status.WARNING if trusted else Status.FAILED,
        f"aligned pods keep off {len(problems):,} of {count(len(nodes), 'node')}, for lack of a trusted report",
        " ".join(advice for state, advice in _ADVICE.items() if state in states),
        tuple(f"{name}: {cause}" for name, (_, cause) in sorted(problems.items())),
    )
