"""The overview, the table of queues, a queue's page and the GPU-hours."""

from collections import Counter

from shim.model.quantity import CPU, MEMORY, approximate
from shim.model.text import natural_key, natural_path_key
from shim.queues.paths import ROOT
from shim.queues.properties import NODES_SELECTOR
from shim.service.web.history.timeline import LONGEST_WAIT, PLACED
from shim.service.web.pages.fields import amount_fields
from shim.service.web.pages.jobs import job_table
from shim.service.web.pages.plots import plots
from shim.service.web.pages.summary import DashboardSummary
from shim.service.web.pages.table import Given, GoneError, Number, Table, Term, Text, terms_of
from shim.service.web.pages.usage_bars import filled, gauge
from shim.service.web.yunikorn_records import Record
from shim.views.amounts import in_order, is_notable, worth_showing
from shim.views.jobs import jobs_of
from shim.views.states import queue_state, why
from shim.views.summary import ACCEPTED, RUNNING, QueueSummary

_MOST_GAUGES, _MOST_CHILDREN = 24, 40
_Hours = tuple[str, str, str, float]


def overview(cluster: DashboardSummary, given: Given) -> Record:
    state, present = cluster.state, cluster.present[ROOT]
    return {
        "gauges": filled(*cluster.fill),
        "placed": present[PLACED],
        "longestWait": present[LONGEST_WAIT],
        "recentEvictions": sum(each.at > cluster.now - 3600 for each in cluster.evictions),
        "cordoned": sum(node.cordoned for node, _ in state.nodes.existing()),
        "reasons": list(map(list, Counter(why(state.pods[uid])[0] for uid in state.pending).most_common(8))),
        "plots": plots(cluster, cluster.queues[ROOT], given),
    }


def queues(cluster: DashboardSummary, given: Given) -> Record:
    """A tree, in which a queue that matches brings its ancestors. Sorted, it is a list of the matches alone."""
    fields: dict[str, Text[QueueSummary] | Number[QueueSummary]] = {
        "queue": Text(lambda each: each.queue.path, below="."),
        "state": Text(lambda each: _state(cluster, each)),
        **amount_fields(lambda each: each.allocated),
        "applications": Number(lambda each: each.apps[RUNNING] + each.apps[ACCEPTED]),
        "waiting": Number(lambda each: each.waiting),
    }
    table = Table[QueueSummary](
        fields,
        name=lambda each: each.queue.path,
        describe=lambda each: _describe(cluster, each),
        order=lambda each: natural_path_key(each.queue.path),
    )
    found = table.matching(cluster.queues.values(), terms_of(given))
    if not given.get("sort"):
        found = [cluster.queues[path] for path in {above for each in found for above in each.queue.lineage}]
    return table.page(found, given)


def queue(cluster: DashboardSummary, given: Given) -> Record:
    if not (summary := cluster.queues.get(path := given.get("id", "").lower())):
        raise GoneError("There is no such queue. One that a rule has made is forgotten with its last pod.")
    namespaces = {app.origin.namespace for app in cluster.state.quotas.apps.values() if path in app.queue.lineage}
    jobs = jobs_of(cluster.state, (entry for entry in cluster.pods if entry.pod.namespace in namespaces))
    children = sorted((child.queue.path for child in summary.children), key=natural_key)
    details = {
        "children": children[:_MOST_CHILDREN],
        "moreChildren": len(children[_MOST_CHILDREN:]),
        "properties": sorted(map(list, summary.queue.properties.items())),
    }
    page = {"queue": _describe(cluster, summary) | details, "plots": plots(cluster, summary, given)}
    table = job_table(cluster)
    return table.view(table.matching(jobs, [Term("queue", "=", path)]), given) | page


def usage(cluster: DashboardSummary, given: Given) -> Record:
    def average(row: _Hours) -> float | None:
        found = cluster.state.history.average(row[:2]).get(row[2])
        return found and round(found, 2)

    def describe(row: _Hours) -> Record:
        names = dict(zip(("queue", "user", "resource"), row[:3], strict=True))
        return {"id": " ".join(row[:3]), **names, "hours": round(row[3], 2), "average": average(row)}

    fields: dict[str, Text[_Hours] | Number[_Hours]] = {
        "queue": Text(lambda row: row[0], below="."),
        "user": Text(lambda row: row[1]),
        "device": Text(lambda row: row[2]),
        "held": Number(lambda row: row[3]),
        "average": Number(average),
    }
    table = Table[_Hours](fields, name=lambda row: " ".join(row[:3]), describe=describe)
    return table.view(cluster.state.history.hours(), given)


def _state(cluster: DashboardSummary, summary: QueueSummary) -> str:
    return queue_state([cluster.queues[path].queue for path in summary.queue.lineage]).lower()


def _describe(cluster: DashboardSummary, summary: QueueSummary) -> Record:
    queue, used, pending, state = summary.queue, +summary.allocated, summary.pending, _state(cluster, summary)
    limits = cluster.ceilings_of(queue)
    capped = (name for name, limit in limits.items() if limit.queue)

    def bar(name: str) -> Record:
        most, source = limits.get(name, (None, queue.path))
        own, amounts = queue.max.get(name), {"pending": pending.get(name), "guaranteed": queue.guaranteed.get(name)}
        return gauge(name, used=used[name], max=most, **amounts) | {
            "maxOf": "" if source == queue.path or not queue.parent else source or "the cluster",
            "ownMax": "" if own in (None, most) else approximate(name, own or 0),
        }

    asked = worth_showing(filter(is_notable, used + pending), {*limits, *used})
    names = in_order([CPU, MEMORY, *queue.guaranteed, *capped, *queue.max, *asked])
    tags = {state: state != "open", "dynamic": not queue.configured, "fair": queue.fair and queue.is_leaf}
    return {
        "id": queue.path,
        "tags": [tag for tag, applies in tags.items() if applies],
        "notes": [queue.fault] if queue.fault else [],
        "nodes": queue.properties.get(NODES_SELECTOR, "") if queue.nodes.requirements else "",
        "running": summary.apps[RUNNING],
        "applications": summary.apps[RUNNING] + summary.apps[ACCEPTED],
        "maxApplications": queue.max_applications,
        "waiting": summary.waiting,
        "gauges": list(map(bar, names[:_MOST_GAUGES])),
    }
