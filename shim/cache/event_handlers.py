"""What each event from the API server means for the state."""

from msgspec.structs import replace

from shim.cache.affinity_index import ANY_CHANGE
from shim.cache.affinity_queries import affinity_queries
from shim.cache.application_keys import app_key, misplaced_children
from shim.cache.copy_on_write import new_generation
from shim.cache.edits import configure
from shim.cache.extensions import Affected
from shim.cache.listers import Listers
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import ASSUMED, BOUND, NOMINATED, REPLACED, WAITING, GangKey, PodInfo
from shim.cache.state import State
from shim.cache.unoffered import charge_newly_offered, with_offered_requests
from shim.cache.vacancies import fill_vacancy, open_vacancy, vacancies_of
from shim.model.change import Change
from shim.model.membership import as_service_account
from shim.model.node import Node
from shim.model.node_resource_topology import Zones
from shim.model.pod import DEFAULT_SCHEDULER, Pod
from shim.model.resources import NODE_RESOURCE_TOPOLOGIES, NODES, PODS
from shim.queues.routing import is_bound

_PODS, _NODES, _ZONES = PODS.key, NODES.key, NODE_RESOURCE_TOPOLOGIES.key


def observe(state: State, change: Change) -> None:
    if change.kind == _PODS:
        if pod := change.value_as(Pod):
            observe_pod(state, pod)
        else:
            _end(state, change.uid)
            if part := state.succeeded.by_uid.get(change.uid):
                state.succeeded, state.generation = state.succeeded.without_pod(change.uid), new_generation()
                _close_if_empty(state, part.gang)
            state.foreign_pending = state.foreign_pending.with_pod(change.uid, None)
        return
    if change.kind == _NODES:
        if not _set_node(state, change.key, change.value_as(Node)):
            return  # a heartbeat
    elif change.kind == _ZONES:
        info, zones = state.nodes.by_name.get(change.key), change.value_as(Zones)
        if (info.zones if info else None) != zones:
            state.nodes.set_zones(change.key, zones)
    elif observers := [each for each in state.plugin_states.values() if change.kind in each.kinds]:
        for each in observers:
            _follow(state, each.observe(change) or Affected())
    else:
        _observe_listers(state, change)
    state.generation = new_generation()


def _set_node(state: State, name: str, node: Node | None) -> bool:
    """False if nothing has changed."""
    for each in state.plugin_states.values():
        node = node and each.extend(node)
    info = state.nodes.by_name.get(name)
    if (info.node if info else None) == node:
        return False
    offered = len(state.nodes.allocatable)
    state.nodes.set_node(name, node)
    state.quotas.relabel(state.nodes.by_name.get(name) or NodeInfo(name, -1))
    if len(state.nodes.allocatable) > offered:
        charge_newly_offered(state)
    return True


def _follow(state: State, affected: Affected) -> None:
    nodes = state.nodes.by_name
    for info in nodes.values() if affected.nodes is None else filter(None, map(nodes.get, affected.nodes)):
        _set_node(state, info.name, info.node)
    state.touched.update((uid, None) for uid in affected.pods if uid in state.pending)
    for entry in state.pods.values() if affected.charged is None else map(state.pods.__getitem__, affected.charged):
        if state.priced(entry) is not entry:
            state.put(entry)


def observe_pod(state: State, pod: Pod) -> None:
    old, ours = state.pods.get(pod.uid), pod.scheduler in state.ownership.scheduler_names
    if ours and not state.ownership.trusts_user_info:
        pod = replace(pod, membership=as_service_account(pod.membership, pod.namespace, pod.service_account))
    if ours:
        pod = state.extensions.as_member(state.listers, pod, not state.ownership.gangs)
    if pod.node:
        pod = with_offered_requests(state, pod)
    if old and old.pod == pod:
        return
    if old and old.pod.key == pod.key:  # the indexes keep the first of equal strings, so a second would be wasted
        pod = replace(pod, key=old.pod.key, uid=old.pod.uid)
    if pod.scheduler == DEFAULT_SCHEDULER:
        waits = not (ours or pod.node or pod.gated or pod.deleting or pod.finished)
        state.foreign_pending = state.foreign_pending.with_pod(pod.uid, pod if waits else None)
    assumed = old is not None and old.status is ASSUMED
    # A pod that is being deleted ends as Succeeded too, if it exits cleanly when it is told to stop.
    succeeded = pod.phase == "Succeeded" and not pod.deleting
    if succeeded and ours and not pod.membership.placeholder:
        _count_success(state, old, pod)
    if pod.finished or not (pod.node or assumed or ((ours or pod.nominated) and not pod.deleting)):
        _end(state, pod.uid, replaced=not succeeded)
    else:
        state.put(_with_status(_with_lookups(state, old, pod, ours), old))
        if pod.node and old and not old.pod.node:
            fill_vacancy(state, old)
        if old and pod.uid in state.pending and pod.membership.queue != old.pod.membership.queue:
            _change_queue(state, state.pods[pod.uid])
        for child in misplaced_children(state, state.pods[pod.uid]) if ours and not old else ():
            state.drop(child.uid)
            observe_pod(state, child)


def _count_success(state: State, old: PodInfo | None, pod: Pod) -> None:
    if gang := old.gang if old else _gang_of(state, pod, app_key(state, pod)):
        state.succeeded = state.succeeded.with_pod(pod.uid, state.extensions.part_of(gang, pod), pod.scheduled)
        state.generation = new_generation()


def _gang_of(state: State, pod: Pod, app: str) -> GangKey | None:
    return state.extensions.gang_of(pod, app.partition("/")[2], not state.ownership.gangs)


def _end(state: State, uid: str, replaced: bool = True) -> None:
    if (entry := state.pods.get(uid)) and entry.status is BOUND and not entry.evicting:
        state.quotas.begin_grace(entry)
        if replaced:
            open_vacancy(state, entry)
    state.drop(uid)
    if entry and entry.gang:
        _close_if_empty(state, entry.gang)


def _close_if_empty(state: State, gang: GangKey) -> None:
    if gang not in state.gangs:
        state.succeeded = state.succeeded.without_gang(gang)
        for vacancy in vacancies_of(state, gang):
            state.drop(vacancy.pod.uid)


def _change_queue(state: State, entry: PodInfo) -> None:
    """An application that has not started follows its first pod, as it would after a restart."""
    app = state.quotas.apps[entry.app]
    leads = app.origin.uid == entry.pod.uid or app.origin.uid not in state.pods
    if app.generated or (leads and not app.placed):
        holds = [] if app.generated else [e for e in state.holds.values() if e.app == app.key and not e.vacancy]
        state.unassign([entry, *holds])  # room that it won in one queue is not the other's
        if not app.generated:  # else its key has changed with its queue
            state.quotas.resubmit(app.key, entry.pod, state.listers)


def _with_lookups(state: State, old: PodInfo | None, pod: Pod, ours: bool) -> PodInfo:
    priority = state.listers.priority_of(pod)
    of_node = pod.belongs_to_node and _believes_daemon_sets(state, state.listers, pod.namespace, ours)
    # A placed pod stays in its application, whatever becomes of its labels.
    if old and (old.pod.node or (old.status is ASSUMED and not pod.node)):
        return replace(old, pod=pod, priority=priority, belongs_to_node=of_node)
    app = app_key(state, pod) if ours else ""
    gang = _gang_of(state, pod, app) if ours else None
    app = app and state.quotas.key_of(pod, app, state.listers)
    # Kept after the bind, until the pod is gone, so that its next replica finds the counts ready.
    kept = old.queries if old and ANY_CHANGE not in old.queries else ()
    queries = affinity_queries(pod, state.listers).queries if ours and not pod.node else kept
    return replace(
        old or PodInfo(pod), pod=pod, priority=priority, app=app, gang=gang, queries=queries, belongs_to_node=of_node
    )


def _believes_daemon_sets(state: State, listers: Listers, namespace: str, ours: bool) -> bool:
    """Another scheduler's are mostly the cluster's own, and so are doubted only in a tenant's namespace."""
    if listers.trusts_daemon_sets(namespace):
        return True
    return not ours and not is_bound(state.quotas.config, namespace, listers.namespace_labels(namespace) or None)


def _with_status(entry: PodInfo, old: PodInfo | None) -> PodInfo:
    pod = entry.pod
    if pod.node:
        return entry if entry.status is REPLACED else entry.at(pod.node, BOUND)
    if entry.status is ASSUMED or (old and old.pod.nominated == pod.nominated and not old.pod.node):
        return entry
    if entry.status is NOMINATED and entry.node == pod.nominated:  # our own write, which must not drop its choices
        return entry
    return entry.at(pod.nominated, NOMINATED if pod.nominated else WAITING)


def _observe_listers(state: State, change: Change) -> None:
    before = state.listers.fork()
    known = state.listers
    known.observe(change)
    if known.namespace_labels(change.key) != before.namespace_labels(change.key):
        has_pods = any(app.origin.namespace == change.key for app in state.quotas.apps.values())
        if has_pods and state.quotas.config.selects_namespaces:
            configure(state, state.quotas.config)  # as after an edit, running pods stay in their queues
    if known.namespace_annotations(change.key) != before.namespace_annotations(change.key):
        state.quotas.reconfigure(state.quotas.config, known, namespace=change.key)
    if known.namespaces is not before.namespaces and any(
        _believes_daemon_sets(state, known, change.key, ours) != _believes_daemon_sets(state, before, change.key, ours)
        for ours in (True, False)
    ):
        refresh_daemon_pods(state)
    for gang in state.extensions.gangs_declared_by(change):
        for entry in sorted(state.members_of(gang), key=lambda member: member.rank):
            if entry.pod.uid in state.pending:
                observe_pod(state, entry.pod)
    if known.priority_classes is not before.priority_classes:
        refresh_pods(state, [uid for uid in state.pending if state.pods[uid].pod.priority is None])
    if known.namespaces is not before.namespaces:
        refresh_pods(state, [uid for uid in state.pending if state.pods[uid].pod.signature.affinity])


def refresh_daemon_pods(state: State) -> None:
    refresh_pods(state, [uid for uid, entry in state.pods.items() if entry.pod.belongs_to_node])


def refresh_pods(state: State, uids: list[str]) -> None:
    """Look up again what other objects say about these pods."""
    for entry in (state.pods[uid] for uid in uids):
        if (refreshed := _with_lookups(state, entry, entry.pod, bool(entry.app))) != entry:
            state.put(refreshed)
