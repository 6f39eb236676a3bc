"""The tables of pods: all of them, those that wait, and those of a job, a gang or a node."""

from collections.abc import Callable
from dataclasses import replace

from shim.cache.pod_info import ASSUMED, HELD, PENDING, REPLACED, PodInfo
from shim.framework.gang import is_placeholder
from shim.plugins.predicates.dra.report import asked_for
from shim.plugins.predicates.dra.state import Devices
from shim.service.web.pages.fields import age_field, amount_fields
from shim.service.web.pages.summary import DashboardSummary, gang_id, job_id
from shim.service.web.pages.table import Among, Given, Number, Table, Text
from shim.service.web.yunikorn_records import Record
from shim.views.amounts import in_words
from shim.views.job_names import POD, Name, groups_of, owner_of
from shim.views.start_notes import note_of, without_note
from shim.views.states import why


def pods(cluster: DashboardSummary, given: Given) -> Record:
    return pod_table(cluster).view(cluster.pods, given)


def waiting(cluster: DashboardSummary, given: Given) -> Record:
    table, state = pod_table(cluster), cluster.state
    fields = {**table.fields, "reason": Text(_reason), "message": Text(lambda entry: why(entry)[1])}
    table = replace(table, fields=fields, facet="reason", order=lambda entry: (-entry.priority, entry.pod.created))
    return table.view(map(state.pods.__getitem__, state.pending), given)


def pod_table(cluster: DashboardSummary) -> Table[PodInfo]:
    def in_job(name: str) -> Callable[[PodInfo], bool]:
        uids = {entry.pod.uid for job in cluster.jobs_named(name) for entry in job.entries}
        return lambda entry: entry.pod.uid in uids

    def in_gang(name: str) -> Callable[[PodInfo], bool]:
        keys = {key for key in cluster.state.gangs if name in (gang_id(key), str(key), key.name)}
        return lambda entry: entry.gang in keys

    fields: dict[str, Text[PodInfo] | Number[PodInfo] | Among[PodInfo]] = {
        "name": Text(lambda entry: entry.pod.name, searched=False),
        "namespace": Text(lambda entry: entry.pod.namespace, searched=False),
        "state": Text(pod_state, searched=False),
        "reason": Text(_reason, searched=False),
        "queue": Text(cluster.queue_of, below="."),
        "node": Text(lambda entry: "" if entry.status in PENDING else entry.node),
        "user": Text(cluster.user_of, searched=False),
        "application": Text(lambda entry: entry.pod.membership.app_id),
        "scheduler": Text(lambda entry: entry.pod.scheduler, searched=False),
        "job": Among(in_job),
        "gang": Among(in_gang),
        "priority": Number(lambda entry: entry.priority),
        **amount_fields(lambda entry: dict(entry.demand)),
        "age": age_field(cluster.now, lambda entry: entry.pod.created),
    }
    return Table(
        fields,
        name=lambda entry: entry.pod.key,
        describe=lambda entry: _describe(cluster, entry),
        order=lambda entry: -entry.pod.created,
        labels=lambda entry: entry.pod.labels,
        facet="state",
    )


def pod_state(entry: PodInfo) -> str:
    if entry.leaving or entry.status is REPLACED:
        return "Terminating"
    if entry.pod.membership.placeholder:
        return "Placeholder"
    if entry.status in PENDING:
        return "Waiting"
    return "Binding" if entry.status is ASSUMED else "Starting" if entry.pod.phase == "Pending" else "Running"


def job_of(entry: PodInfo) -> str:
    """The nearest name that finds its job. Only grouping all pods would tell the job's own."""
    pod = entry.pod
    name = (None if is_placeholder(entry) else owner_of(pod)) or next(iter(groups_of(pod)), Name(POD, pod.name))
    return job_id(pod.namespace, name) if entry.app else ""


def explanation(entry: PodInfo) -> Record:
    reason, message = why(entry)
    note = note_of(entry.pod)
    kept_on = entry.node if entry.status in HELD else ""
    return {"reason": reason, "message": without_note(message), "start": note.text if note else "", "keptOn": kept_on}


def _reason(entry: PodInfo) -> str:
    return why(entry)[0] if entry.status in PENDING else ""


def _describe(cluster: DashboardSummary, entry: PodInfo) -> Record:
    pod, waits = entry.pod, entry.status in PENDING
    return {
        "id": pod.key,
        "namespace": pod.namespace,
        "name": pod.name,
        "state": pod_state(entry),
        "node": "" if waits else entry.node,
        "queue": cluster.queue_of(entry),
        "job": job_of(entry),
        "scheduler": "" if entry.app else pod.scheduler,
        "priority": entry.priority,
        "asks": in_words(dict(pod.signature.requests)) + asked_for(cluster.state.of(Devices), pod),
        "why": explanation(entry) if waits else None,
        "created": pod.created,
    }
