"""What the dashboard's tabs show: each filters a list of the ClusterSummary, and describes one page of it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Struct

from shim.cache.application import App
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import HELD, PodInfo
from shim.cache.state import State
from shim.framework.gang import Gang, is_placeholder
from shim.framework.profile import profile_of
from shim.model.node import Node
from shim.model.quantity import CPU, MEMORY, PODS
from shim.model.text import printable
from shim.planner.decisions import GATED
from shim.plugins.domains.racks.report import report
from shim.plugins.predicates.dra.report import asked_for, devices_of, with_devices
from shim.plugins.predicates.dra.state import Devices
from shim.queues.properties import NODES_SELECTOR
from shim.service.web.numa_map import numa_map
from shim.service.web.usage_bars import filled, gauge, in_order, in_words, is_notable
from shim.service.web.yunikorn_records import Record
from shim.views.start_notes import note_of, without_note
from shim.views.summary import ACCEPTED, REJECTED, RUNNING, ClusterSummary, QueueSummary

T = TypeVar("T")

PAGE_SIZE = 50
NODES_A_PAGE = 20
NOT_TRIED = "NotTriedYet"
_MOST_CLAIMED = 128


class Filter(Struct, frozen=True):
    """The parameters of a request. Each tab reads those that it has a use for."""

    q: str = ""
    page: int = 1
    queue: str = ""
    app: str = ""
    state: str = ""

    def finds(self, *texts: str) -> bool:
        return not self.q or self.q.lower() in "\n".join(texts).lower()

    def covers(self, app: App) -> bool:
        in_queue = not self.queue or (self.queue in app.queue.lineage and bool(app.charged or not app.rejection))
        return in_queue and (not self.app or self.app == printable(app.id))


def overview(cluster: ClusterSummary) -> Record:
    state = cluster.state
    sizes = {"applications": len(state.quotas.apps), "gangs": len(state.gangs), "waiting": len(state.pending)}
    return {"counts": sizes | {"nodes": state.nodes.count}, "gauges": filled(*cluster.fill)}


def queues(cluster: ClusterSummary, wanted: Filter) -> Record:
    shown = {above for path, each in cluster.queues.items() if wanted.finds(path) for above in each.queue.lineage}
    return _page([each for path, each in cluster.queues.items() if path in shown], wanted, lambda q: _queue(cluster, q))


def applications(cluster: ClusterSummary, wanted: Filter) -> Record:
    def matches(app: App) -> bool:
        return wanted.covers(app) and wanted.finds(app.id, app.queue.path, app.origin.membership.user)

    apps = list(filter(matches, cluster.apps)) if wanted.q or wanted.queue or wanted.app else cluster.apps
    return _page_by_state(apps, cluster.state_of, wanted, lambda app: _application(cluster, app))


def gangs(cluster: ClusterSummary, wanted: Filter) -> Record:
    names = [name for name in cluster.gangs if wanted.finds(str(name))]
    return _page(names, wanted, lambda name: _gang(cluster, profile_of(cluster.state).read_gang(cluster.state, name)))


def waiting(cluster: ClusterSummary, wanted: Filter) -> Record:
    entries, apps = cluster.waiting, cluster.state.quotas.apps
    if wanted.queue or wanted.app:
        covered = {key for key in cluster.waiting_by_app if wanted.covers(apps[key])}
        entries = [entry for entry in entries if entry.app in covered]
    if wanted.q:
        entries = [entry for entry in entries if wanted.finds(entry.pod.key, *_why(entry))]
    return _page_by_state(entries, lambda entry: _why(entry)[0], wanted, lambda e: _waiting_pod(cluster.state, e))


def nodes(cluster: ClusterSummary, wanted: Filter) -> Record:
    def matches(node: Node) -> bool:
        return wanted.finds(node.name, *(f"{key}={value}" for key, value in node.labels.items()))

    found = [each for each in cluster.nodes if matches(each[0])] if wanted.q else cluster.nodes
    return _page(found, wanted, lambda each: _node(cluster.state, *each), NODES_A_PAGE)


def usage(cluster: ClusterSummary, wanted: Filter) -> Record:
    rows = [row for row in cluster.state.history.hours() if wanted.finds(*row[:3])]
    return _page(rows, wanted, lambda row: _usage(cluster, *row))


VIEWS = {view.__name__: view for view in (queues, applications, gangs, waiting, nodes, usage)}


def _page(found: Sequence[T], wanted: Filter, describe: Callable[[T], Record], size: int = PAGE_SIZE) -> Record:
    """A page past the end is the last one, because lists shrink while they are read."""
    pages = max(-(-len(found) // size), 1)
    page = min(max(wanted.page, 1), pages)
    items = [describe(each) for each in found[(page - 1) * size : page * size]]
    return {"total": len(found), "page": page, "pages": pages, "first": (page - 1) * size + 1, "items": items}


def _page_by_state(
    found: Sequence[T], state_of: Callable[[T], str], wanted: Filter, describe: Callable[[T], Record]
) -> Record:
    states = list(map(state_of, found))
    if wanted.state:
        found = [each for each, state in zip(found, states, strict=True) if state == wanted.state]
    return _page(found, wanted, describe) | {"states": sorted(map(list, Counter(states).items()))}


def _queue(cluster: ClusterSummary, summary: QueueSummary) -> Record:
    queue, used, pending = summary.queue, +summary.allocated, summary.pending
    most, ceiling = cluster.max_of(queue), cluster.ceiling_of(queue)
    gauges = [
        gauge(
            name,
            ceiling.get(name, 0),
            used=used[name],
            pending=pending.get(name),
            guaranteed=queue.guaranteed.get(name),
            max=most.get(name),
        )
        for name in in_order([CPU, MEMORY, *queue.guaranteed, *queue.max, *filter(is_notable, used + pending)])
    ]
    tags = {"draining": queue.draining, "dynamic": not queue.configured, "fair": queue.fair and queue.is_leaf}
    return {
        "path": queue.path,
        "tags": [tag for tag, applies in tags.items() if applies],
        "notes": [queue.fault] if queue.fault else [],
        "nodes": queue.properties.get(NODES_SELECTOR, "") if queue.nodes.requirements else "",
        "running": summary.apps[RUNNING],
        "applications": summary.apps[RUNNING] + summary.apps[ACCEPTED],
        "maxApplications": queue.max_applications,
        "waiting": summary.waiting,
        "gauges": gauges,
    }


def _application(cluster: ClusterSummary, app: App) -> Record:
    state, waits = cluster.state_of(app), len(cluster.waiting_by_app.get(app.key, ()))
    return {
        "id": app.id,
        "state": state,
        "queue": "" if state == REJECTED else app.queue.path,
        "user": app.origin.membership.user,
        "placed": app.pods - waits,
        "waiting": waits,
        "uses": in_words(cluster.allocated_to(app)),
        "created": app.origin.created,
        "message": app.rejection,
    }


def _gang(cluster: ClusterSummary, gang: Gang) -> Record:
    running = Counter(gang.group_of(entry) for entry in gang.placed if not is_placeholder(entry))
    kept = Counter(gang.group_of(entry) for entry in gang.placed if is_placeholder(entry))
    pending, app = gang.pending, cluster.state.quotas.apps[gang.members[0].app]
    degraded, waits = gang.degraded, not gang.placed or (pending and gang.shortfall(gang.placed))
    style = "Task groups" if gang.groups else gang.key.source
    if gang.gives_up:
        style = f"{'Hard' if gang.hard else 'Soft'}, timeout {gang.timeout:g} s"
    return {
        "name": str(gang.key),
        "style": style,
        "state": "Degraded" if degraded else "Waiting" if waits else RUNNING,
        "queue": "" if app.rejection else app.queue.path,
        "groups": [
            {"name": name, "minimum": minimum, "running": running[name], "placeholders": kept[name]}
            for name, minimum in gang.minimum.items()
        ],
        "domains": [[each.level, each.summary] for each in report(cluster.evaluator, cluster.state, gang)],
        "waiting": len(pending),
        "message": _why(pending[0])[1] if pending else degraded,
        "created": min(entry.pod.created for entry in gang.members),
    }


def _why(entry: PodInfo) -> tuple[str, str]:
    """From the pod's status, so a standby knows it too."""
    return entry.pod.condition or (GATED if entry.pod.gated else NOT_TRIED, "")


def _waiting_pod(state: State, entry: PodInfo) -> Record:
    (reason, message), app = _why(entry), state.quotas.apps[entry.app]
    return {
        "pod": entry.pod.key,
        "app": app.id,
        "queue": "" if app.rejection else app.queue.path,
        "priority": entry.priority,
        "asks": in_words(dict(entry.pod.signature.requests)) + asked_for(state.of(Devices), entry.pod),
        "reason": reason,
        "message": without_note(message),
        "start": note.text if (note := note_of(entry.pod)) else "",
        "heldOn": entry.node if entry.status in HELD else "",
        "created": entry.pod.created,
    }


def _usage(cluster: ClusterSummary, queue: str, user: str, resource: str, hours: float) -> Record:
    average = cluster.state.history.average((queue, user)).get(resource)
    return {
        "id": f"{queue} {user} {resource}",
        "queue": queue,
        "user": user,
        "resource": resource,
        "hours": round(hours, 2),
        "average": average and round(average, 2),
    }


def _node(state: State, node: Node, info: NodeInfo) -> Record:
    used, allocatable = with_devices(state, [(node, info)], info.used, dict(node.allocatable))
    claimed = [each for each in devices_of(state, node) if each.holders]
    taints = [f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}" for taint in node.taints]
    return {
        "name": node.name,
        "tags": ["cordoned"] * node.cordoned + taints,
        "notes": [note for note in (node.fault, info.refusal) if note],
        "gauges": filled(used, allocatable, also=[CPU, MEMORY, PODS]),
        "numa": numa_map(info),
        "claimed": [[each.name, each.holders] for each in claimed[:_MOST_CLAIMED]],
        "claimedCount": len(claimed),
    }
