"""The queues and settings that `shim run` would load, from the inventory's ConfigMaps or from `--queues`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from shim.cache import usage_record
from shim.cache.usage_history import UsageHistory
from shim.model.errors import UserError
from shim.model.leader_record import Record
from shim.model.text import printable
from shim.offline.cluster_objects import Gap, Inventory
from shim.offline.manifests.workload import enumerate_some
from shim.offline.question import Question
from shim.offline.reading.shapes import Json
from shim.queues import last_good
from shim.queues.configmaps import Settings, is_setting
from shim.queues.tree import QueueConfig
from shim.queues.unproven import unproven_names
from shim.runtime.startup_queues import read_configuration


@dataclass(frozen=True)
class Configuration:
    queues: QueueConfig
    settings: Settings
    origin: str
    """Where the queues come from; empty if none are configured."""
    earlier: tuple[QueueConfig, ...]
    """What the running pods have lived under, the oldest first."""
    proposed: bool
    """Whether `queues` is an edit that the question makes."""
    history: UsageHistory


def load_configuration(
    inventory: Inventory, question: Question, release: Record | None, live_maps: Sequence[Json]
) -> Configuration:
    """`live_maps` are the cluster's ConfigMaps, as they were before `-f`."""
    file, names = question.queue_file, question.scheduler_names
    namespace = question.config_namespace or (release.namespace if release else _home(inventory, question))
    maps = [body for name in question.config_maps if (body := inventory.get("ConfigMap", name, namespace))]
    live = {body["metadata"]["name"]: body for body in live_maps if body["metadata"]["namespace"] == namespace}
    before = [live[name] for name in question.config_maps if name in live]
    scheduler_name = (release.scheduler_names if release else names)[0]
    kept_in = last_good.last_good_name(scheduler_name)
    last, unreadable = _last_good(inventory, live.get(kept_in))
    if question.config_namespace and not maps:
        inventory.warn(f"namespace {namespace} has no ConfigMap {' or '.join(question.config_maps)}")
    from_file = bool(release and release.queues_from_file and not question.config_namespace)
    if from_file and not (file or last):
        gap = Gap("QueueFile", "the release reads its queues from a file", "they are not judged; give it with --queues")
        inventory.missing.append(gap)
        inventory.warn(f"{gap.cause}, so {gap.consequence}")
    if from_file:
        maps, before = list(map(_without_queues, maps)), list(map(_without_queues, before))
    held_in = "ConfigMap " + ", ".join(f"{namespace}/{body['metadata']['name']}" for body in maps)
    earlier, proposed = [last] if last else [], bool(file) or maps != before
    if proposed:
        with suppress(UserError):  # the edit may be what mends it
            earlier.append(read_configuration(before, None, names, last_queues=last).queues)
    prefix = f"{held_in}: " if maps else ""
    found = read_configuration(
        maps, file, names, prefix, last_queues=None if file else last, last_unreadable=unreadable
    )
    if file or (proposed and found.refusal and not from_file):
        found.refuse_as_edit()
    if found.refusal and not from_file:
        inventory.warn(printable(f"the last good queues stay in force: {found.refusal}"))
    queues = last if last and not (file or found.settings.hot_refresh) else found.queues
    believed = release is None or release.trust_user_info or found.settings.bypass_auth
    for finding in filter(None, (*found.slips, *found.warnings, "" if believed else unproven_names(queues))):
        inventory.warn(finding.replace(": warning: ", ": ", 1))
    origin = f"ConfigMap {namespace}/{kept_in}" if queues is last else str(file or held_in)
    origin = "" if queues.built_in else printable(origin)
    history = _history(inventory, live.get(usage_record.usage_name(scheduler_name)))
    return Configuration(queues, found.settings, origin, (*earlier,), proposed, history)


def _history(inventory: Inventory, config_map: Json | None) -> UsageHistory:
    try:
        return usage_record.decode(config_map)
    except UserError as error:
        inventory.warn(printable(f"past usage is left out: {error}"))
        return UsageHistory()


def _last_good(inventory: Inventory, config_map: Json | None) -> tuple[QueueConfig | None, bool]:
    """The queues that it keeps, and whether it is unreadable."""
    try:
        return last_good.decode(config_map), False
    except UserError as error:
        inventory.warn(printable(str(error)))
        return None, True


def _without_queues(body: Json) -> Json:
    sections = body.keys() & {"data", "binaryData"}
    return body | {section: {k: v for k, v in body[section].items() if is_setting(k)} for section in sections}


def _home(inventory: Inventory, question: Question) -> str:
    """With no release, as when YuniKorn still runs. A person's namespace is seldom the scheduler's."""
    names = {*question.config_maps, last_good.last_good_name(question.scheduler_names[0])}
    holders = {
        body["metadata"]["namespace"] for body in inventory.objects("ConfigMap") if body["metadata"]["name"] in names
    }
    if not holders or inventory.namespace in holders:
        return inventory.namespace
    if len(holders) > 1:
        named = printable(enumerate_some(sorted(holders)))
        raise UserError(f"several namespaces hold queue ConfigMaps ({named}): choose one with --config-namespace")
    return str(holders.pop())
