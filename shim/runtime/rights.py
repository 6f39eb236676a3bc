"""The rights that `shim run` needs. Tests hold the chart to exactly these, and to what the scheduler really asks."""

from shim.cache.usage_record import usage_name
from shim.framework.profile import Profile
from shim.model.leader_record import NAMES_NAMESPACE, Record, lease_name
from shim.model.resources import CONFIG_MAPS, EVENTS, LEASES, PODS
from shim.model.rights import Right, rights_to
from shim.queues.last_good import last_good_name


def scheduler_rights(profile: Profile, record: Record, own_lease: str) -> list[Right]:
    config_maps, first = CONFIG_MAPS.within(record.namespace), record.scheduler_names[0]
    leases = [(record.namespace, own_lease), *((NAMES_NAMESPACE, lease_name(name)) for name in record.scheduler_names)]
    groups = (
        *(rights_to("list watch", kind) for kind in profile.kinds),
        *(plugin.rights() for plugin in (*profile.node_plugins, *profile.gang_sources.values())),
        rights_to("get create delete", PODS),
        rights_to("create", PODS, "binding"),
        rights_to("create", PODS, "eviction"),
        rights_to("patch", PODS, "status"),
        rights_to("create patch", EVENTS),
        *(rights_to("list watch", config_maps, name=name) for name in record.config_maps),
        *(rights_to("get patch", config_maps, name=name) for name in (last_good_name(first), usage_name(first))),
        *(rights_to("create", LEASES.within(namespace)) for namespace, _ in leases),
        *(rights_to("get update", LEASES.within(namespace), name=name) for namespace, name in leases),
    )
    return list(dict.fromkeys(right for group in groups for right in group))
