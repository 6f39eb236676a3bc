"""The table of jobs, and a job's page."""

from collections import Counter

from shim.cache.pod_info import PLACED
from shim.service.web.pages.fields import age_field, amount_fields
from shim.service.web.pages.gangs import describe_gang
from shim.service.web.pages.pods import explanation, pod_table
from shim.service.web.pages.summary import DashboardSummary, job_id
from shim.service.web.pages.table import Among, Given, GoneError, Number, Table, Text
from shim.service.web.yunikorn_records import Record
from shim.views.amounts import in_words
from shim.views.jobs import Job

_MOST_GANGS = 4


def jobs(cluster: DashboardSummary, given: Given) -> Record:
    return job_table(cluster).view(cluster.jobs, given)


def job(cluster: DashboardSummary, given: Given) -> Record:
    found = next(iter(cluster.jobs_named(given.get("id", ""))), None)
    if not found:
        raise GoneError("There is no such job. A job is forgotten with its last pod.")
    details = {
        "gangs": [describe_gang(cluster, each, whole=True) for each in found.gangs[:_MOST_GANGS]],
        "moreGangs": len(found.gangs[_MOST_GANGS:]),
        "nodes": len({entry.node for entry in found.entries if entry.status in PLACED}),
        "application": found.first.app.partition("/")[2],
        "priority": found.first.priority,
    }
    return pod_table(cluster).by_name().view(found.entries, given) | {"job": _describe(cluster, found) | details}


def job_table(cluster: DashboardSummary) -> Table[Job]:
    fields: dict[str, Text[Job] | Number[Job] | Among[Job]] = {
        "name": Text(lambda job: job.name.name, searched=False),
        "kind": Text(lambda job: job.name.kind, searched=False),
        "namespace": Text(lambda job: job.namespace, searched=False),
        "state": Text(lambda job: job.state, searched=False),
        "queue": Text(lambda job: cluster.queue_of(job.first), below="."),
        "user": Text(lambda job: cluster.user_of(job.first)),
        "application": Text(lambda job: job.first.pod.membership.app_id),
        "node": Among(lambda name: lambda job: any(entry.node == name for entry in job.pods.placed)),
        "placed": Number(lambda job: len(job.pods.placed)),
        "waiting": Number(lambda job: len(job.pods.waiting)),
        "priority": Number(lambda job: job.first.priority),
        **amount_fields(lambda job: _used(cluster, job)),
        "age": age_field(cluster.now, lambda job: job.created),
    }
    return Table(
        fields,
        name=lambda job: f"{job.namespace}/{job.name}",
        describe=lambda job: _describe(cluster, job),
        order=lambda job: (not job.pods.waiting, job.created * (1 if job.pods.waiting else -1)),
        labels=lambda job: job.first.pod.labels,
        facet="state",
    )


def _used(cluster: DashboardSummary, job: Job) -> Counter[str]:
    return cluster.state.quotas.total_cost(entry for entry in job.entries if entry.status in PLACED)


def _describe(cluster: DashboardSummary, job: Job) -> Record:
    return {
        "id": job_id(job.namespace, job.name),
        "namespace": job.namespace,
        "name": str(job.name),
        "state": job.state,
        "queue": cluster.queue_of(job.first),
        "user": cluster.user_of(job.first),
        "placed": len(job.pods.placed),
        "waiting": len(job.pods.waiting),
        "placeholders": len(job.pods.placeholders),
        "missing": job.absent,
        "uses": in_words(_used(cluster, job)),
        "asks": in_words(job.requests(job.pods.waiting)),
        "why": explanation(tried) if (tried := job.first_tried) else None,
        "created": job.created,
    }
