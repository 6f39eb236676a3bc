"""Whether the queues that are written are those in force."""

import asyncio

from shim.doctor.cluster import Cluster
from shim.doctor.findings import Finding, Status, UncheckedError
from shim.doctor.installations import Installation, holder
from shim.model.errors import UserError
from shim.model.resources import CONFIG_MAPS
from shim.offline.display.page import count
from shim.queues import last_good
from shim.queues.unproven import unproven_names
from shim.runtime.startup_queues import read_configuration


async def check_queues(cluster: Cluster, installation: Installation) -> Finding:
    record, kept_in = installation.record, last_good.last_good_name(installation.name)
    if record.queues_from_file:
        raise UncheckedError("the scheduler reads its queues from a file", "Run shim check on that file.")
    home = CONFIG_MAPS.within(record.namespace)
    kept, *written = await asyncio.gather(*(cluster.find(home, name) for name in (kept_in, *record.config_maps)))
    names = [name for name, body in zip(record.config_maps, written, strict=True) if body]
    place = f"the ConfigMap {record.namespace}/{' and '.join(names) or record.config_maps[-1]}"
    mend = f"Mend {place}. shim check lists the mistakes in a file, with their lines."
    try:
        last, damage = last_good.decode(kept), ""
    except UserError as error:
        last, damage = None, str(error)
    try:
        found = read_configuration(
            written, None, record.scheduler_names, last_queues=last, last_unreadable=bool(damage)
        )
    except UserError as error:
        return Finding(Status.FAILED, "the queues are refused, and no replica can start", mend, (str(error),))
    if found.refusal:
        return Finding(Status.FAILED, "the last good queues stay in force, not those written", mend, (found.refusal,))
    if found.slips:
        return Finding(Status.FAILED, "a limit or a protection is not read as it was meant", mend, found.slips)
    has_leader = holder(installation.name_lease, cluster.now)
    if not found.queues.built_in and (last.text if last else None) != found.queues.text and (has_leader or last):
        reloads = found.settings.hot_refresh
        return Finding(
            Status.WARNING,
            f"no leader has recorded the queues of {place} as in force",
            f"That takes a second. If it lasts, see kubectl -n {record.namespace} get events"
            if reloads
            else "Restart the scheduler, since service.enableConfigHotRefresh is false.",
            (damage,) if damage else (),
        )
    believed = record.trust_user_info or found.settings.bypass_auth
    warnings = tuple(filter(None, (*found.warnings, "" if believed else unproven_names(found.queues))))
    if found.queues.built_in:
        summary = f"none are written in {place}, so no team has a guarantee"
    else:
        state = "are in force" if last else "can be read"
        summary = f"the {count(len(found.queues.queues), 'queue')} of {place} {state}"
    return Finding(Status.WARNING, summary, mend, warnings) if warnings else Finding(Status.OK, summary)
