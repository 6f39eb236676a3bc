"""The release that a question is about, from the records that leaders publish."""

from collections.abc import Iterable, Sequence

from shim.model.errors import UserError
from shim.model.leader_record import Record, find_record, is_name_lease
from shim.model.text import printable
from shim.offline.manifests.workload import enumerate_some
from shim.offline.question import DEFAULT_NAME
from shim.offline.reading.shapes import Json
from shim.queues.configmaps import CONFIG_MAPS


def releases(leases: Iterable[Json]) -> list[Record]:
    records = (
        find_record([lease], lease["metadata"]["name"].partition(".")[2]) for lease in leases if is_name_lease(lease)
    )
    return list(dict.fromkeys(filter(None, records)))


def config_maps_of(leases: Iterable[Json]) -> tuple[str, ...]:
    """The default names of the queues' ConfigMaps, and those that any release reads."""
    return tuple(dict.fromkeys((*CONFIG_MAPS, *(name for release in releases(leases) for name in release.config_maps))))


def find_release(leases: Sequence[Json], names: Sequence[str]) -> Record | None:
    """That of the names; with none, that of the default name, or else the only one."""
    for name in names or [DEFAULT_NAME]:
        if record := find_record(leases, name):
            return record
    others = [] if names else releases(leases)
    if len(others) > 1:
        named = printable(enumerate_some(sorted(record.scheduler_names[0] for record in others)))
        raise UserError(f"several releases run here ({named}): choose one with --scheduler-name")
    return others[0] if others else None
