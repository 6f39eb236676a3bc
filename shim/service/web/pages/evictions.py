"""The table of evictions: who was evicted for whom."""

from msgspec.structs import asdict

from shim.planner.eviction_record import EvictionRecord
from shim.service.web.pages.fields import age_field
from shim.service.web.pages.pods import job_of
from shim.service.web.pages.summary import DashboardSummary
from shim.service.web.pages.table import Given, Number, Table, Text
from shim.service.web.yunikorn_records import Record


def evictions(cluster: DashboardSummary, given: Given) -> Record:
    def describe(record: EvictionRecord) -> Record:
        winner = cluster.state.pods.get(record.preemptor.uid)
        return {
            "id": f"{record.victim.uid} {record.at}",
            "at": record.at,
            "victim": asdict(record.victim),
            "preemptor": asdict(record.preemptor) | {"job": job_of(winner) if winner else ""},
            "node": record.node,
            "reason": record.law,
            "because": record.because,
        }

    fields: dict[str, Text[EvictionRecord] | Number[EvictionRecord]] = {
        "name": Text(lambda each: each.victim.name, searched=False),
        "namespace": Text(lambda each: each.victim.namespace, searched=False),
        "queue": Text(lambda each: each.victim.queue, below="."),
        "user": Text(lambda each: each.victim.user),
        "for": Text(lambda each: each.preemptor.name),
        "for-namespace": Text(lambda each: each.preemptor.namespace),
        "for-queue": Text(lambda each: each.preemptor.queue, below="."),
        "for-user": Text(lambda each: each.preemptor.user),
        "node": Text(lambda each: each.node),
        "reason": Text(lambda each: each.law),
        "age": age_field(cluster.now, lambda each: each.at),
    }
    table = Table[EvictionRecord](
        fields,
        name=lambda each: f"{each.victim.namespace}/{each.victim.name}",
        describe=describe,
        order=lambda each: -each.at,
        facet="reason",
    )
    return table.view(cluster.evictions, given)
