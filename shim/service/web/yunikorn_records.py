"""Queues, applications, pods and nodes under YuniKorn's field names, with its units."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeVar

from shim.cache.application import App
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import HELD, PLACED, GangKey, PodInfo, requests_of
from shim.framework.gang import is_placeholder
from shim.framework.profile import profile_of
from shim.model.flavor_keys import renamed
from shim.model.node import Node
from shim.model.quantity import CPU, amount
from shim.queues.go_syntax import Regex
from shim.queues.paths import ROOT
from shim.queues.rules import Rule
from shim.queues.spelling import VCORE
from shim.queues.tree import Resources, Template
from shim.views.summary import RUNNING, ClusterSummary, QueueSummary

Record = dict[str, Any]
N = TypeVar("N", int, float)

PARTITION = "default"
_TAG = "kubernetes.io/meta/"


def resources(amounts: Mapping[str, N]) -> dict[str, N]:
    return {renamed(name, {CPU: VCORE}): size for name, size in amounts.items()}


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1000) * 10**6


def record(**fields: object) -> Record:
    """Without the empty fields."""
    return {name: value for name, value in fields.items() if value or isinstance(value, int)}


def partition(cluster: ClusterSummary, cluster_id: str, started: float) -> Record:
    config, root = cluster.state.quotas.config, cluster.queues[ROOT]
    apps = Counter(map(cluster.state_of, cluster.state.quotas.apps.values()))
    return record(
        clusterId=cluster_id,
        name=PARTITION,
        state="Active",
        capacity=record(
            capacity=resources(cluster.capacity),
            usedCapacity=resources(+root.allocated),
            utilization=_percentages(root.allocated, cluster.capacity),
        ),
        nodeSortingPolicy=record(
            type="binpacking" if config.binpacking else "fair", resourceWeights=resources(config.resource_weights)
        ),
        preemptionEnabled=config.preemption_enabled,
        totalNodes=cluster.state.nodes.count,
        totalContainers=sum(app.pods for app in cluster.state.quotas.apps.values()) - len(cluster.state.pending),
        applications={**apps, "total": apps.total()},
        lastStateTransitionTime=nanoseconds(started),
    )


def queue(cluster: ClusterSummary, summary: QueueSummary, subtree: bool) -> Record:
    own, most = summary.queue, cluster.max_of(summary.queue)
    return record(
        queuename=own.path,
        status="Draining" if own.draining else "Active",
        partition=PARTITION,
        parent=own.parent,
        isLeaf=own.is_leaf,
        isManaged=own.configured,
        maxResource=resources(most),
        guaranteedResource=resources(own.guaranteed),
        allocatedResource=resources(+summary.allocated),
        pendingResource=resources(summary.pending),
        preemptingResource=resources(summary.preempting),
        headroom=resources(_headroom(cluster, summary)),
        absUsedCapacity=_percentages(summary.allocated, most),
        maxRunningApps=own.max_applications or None,
        runningApps=summary.apps[RUNNING],
        sortingPolicy="fair" if own.fair or not own.is_leaf else "fifo",
        prioritySorting=own.sort_by_priority,
        isPriorityFence=own.priority_fence,
        priorityOffset=own.priority_offset or None,
        preemptionEnabled=own.preemption_policy != "disabled",
        isPreemptionFence=own.preemption_policy == "fence",
        preemptionDelay=_duration(own.preemption_delay),
        properties=dict(own.properties),
        template=own.template and _template(own.template),
        childNames=[child.queue.path for child in summary.children],
        children=[queue(cluster, child, subtree) for child in summary.children if subtree],
    )


def application(cluster: ClusterSummary, app: App) -> Record:
    entries, waiting = cluster.pods_by_app[app.key], cluster.waiting_by_app.get(app.key, ())
    reservations = sorted({entry.node for entry in entries if entry.status in HELD})
    bound = [entry.pod.scheduled for entry in entries if entry.pod.scheduled and not is_placeholder(entry)]
    return record(
        applicationID=app.id,
        partition=PARTITION,
        queueName=None if app.rejection and not app.charged else app.queue.path,
        user=app.origin.membership.user,
        groups=app.origin.membership.groups,
        applicationState=cluster.state_of(app),
        submissionTime=nanoseconds(min(entry.pod.created for entry in entries)),
        startTime=round(min(bound) * 1000) if bound else None,  # YuniKorn gives this one time in milliseconds
        maxRequestPriority=max((entry.priority for entry in waiting), default=None),
        usedResource=resources(cluster.allocated_to(app)),
        pendingResource=resources(cluster.pending_for(app)),
        rejectedMessage=app.rejection,
        hasReserved=bool(reservations) or None,
        reservations=reservations,
        placeholderData=[row for gang in sorted({e.gang for e in entries if e.gang}) for row in _groups(cluster, gang)],
        allocations=[_allocation(entry) for entry in entries if entry.status in PLACED],
        requests=[_request(entry) for entry in waiting],
    )


def node(own: Node, info: NodeInfo) -> Record:
    placed = [entry for entry in info.entries.values() if entry.status in PLACED]
    ours, foreign = [entry for entry in placed if entry.app], [entry for entry in placed if not entry.app]
    allocated, occupied, capacity = requests_of(ours), requests_of(foreign), dict(own.allocatable)
    return record(
        nodeID=own.name,
        hostName=own.name,
        attributes=dict(own.labels),
        capacity=resources(capacity),
        allocated=resources(allocated),
        occupied=resources(occupied),
        available=resources({name: size - allocated[name] - occupied[name] for name, size in capacity.items()}),
        utilized=_percentages(allocated, capacity),
        allocations=[_allocation(entry) for entry in ours],
        foreignAllocations=[_allocation(entry) for entry in foreign],
        schedulable=not (own.cordoned or own.fault),
        isReserved=len(placed) < len(info.entries),
    )


def placement_rule(rule: Rule) -> Record:
    parameters = {"create": str(rule.create).lower()}
    if rule.value:
        parameters["queue" if rule.name == "fixed" else "tagName"] = rule.value
    who = record(**_names("user", rule.filter.users), **_names("group", rule.filter.groups))
    return record(
        name=rule.name,
        parameters=parameters,
        filter=(who or rule.filter.deny or None) and {"type": "deny" if rule.filter.deny else "allow", **who},
        parentRule=rule.parent and placement_rule(rule.parent),
    )


def _duration(seconds: float) -> str:
    """As Go prints one, to the millisecond."""
    if seconds < 1:
        return f"{seconds * 1000:g}ms"
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else "") + f"{milliseconds / 1000:g}s"


def _names(kind: str, names: frozenset[str] | Regex | None) -> Record:
    return {f"{kind}Exp": names.text} if isinstance(names, Regex) else {f"{kind}List": sorted(names or ())}


def _ask(entry: PodInfo) -> Record:
    pod = entry.pod
    return record(
        allocationKey=pod.uid,
        allocationTags={_TAG + "namespace": pod.namespace, _TAG + "podName": pod.name},
        applicationId=entry.app.partition("/")[2],
        resource=resources(dict(pod.signature.requests)),
        priority=str(entry.priority),
        placeholder=is_placeholder(entry),
        taskGroupName=pod.membership.task_group,
        requestTime=nanoseconds(pod.created),
    )


def _allocation(entry: PodInfo) -> Record:
    return _ask(entry) | record(nodeId=entry.node, allocationTime=nanoseconds(entry.pod.scheduled) or None)


def _request(entry: PodInfo) -> Record:
    condition = entry.pod.condition
    return _ask(entry) | record(allocationLog=condition and [{"message": condition[1] or condition[0]}])


def _groups(cluster: ClusterSummary, name: GangKey) -> list[Record]:
    gang = profile_of(cluster.state).read_gang(cluster.state, name)
    running = Counter(gang.group_of(entry) for entry in gang.placed if not is_placeholder(entry))
    return [
        record(
            taskGroupName=group.name,
            count=group.min_member,
            minResource=resources({name: amount(name, size) for name, size in group.min_resource.items()}),
            replaced=min(running[group.name], group.min_member),
        )
        for group in gang.groups
    ]


def _template(template: Template) -> Record:
    return record(
        maxApplications=template.max_applications or None,
        maxResource=resources(template.max),
        guaranteedResource=resources(template.guaranteed),
        properties=dict(template.properties),
    )


def _headroom(cluster: ClusterSummary, summary: QueueSummary) -> dict[str, int]:
    """The least that is left under any max on the way to root."""
    room: dict[str, int] = {}
    for above in (cluster.queues[path] for path in summary.queue.lineage):
        for name, size in cluster.max_of(above.queue).items():
            room[name] = min(size - above.allocated[name], room.get(name, size))
    return room


def _percentages(used: Counter[str], most: Resources) -> dict[str, int]:
    return resources({name: 100 * used[name] // size for name, size in most.items() if size})
