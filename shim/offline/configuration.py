"""The queues and settings that `shim run` would load, from the inventory's ConfigMaps or from `--queues`."""

from dataclasses import dataclass

from shim.model.errors import UserError
from shim.model.record import Record
from shim.model.text import printable
from shim.offline.inventory import Gap, Inventory
from shim.offline.manifests.workload import enumerate_some
from shim.offline.question import Question
from shim.offline.reading.shapes import Json
from shim.queues.configmaps import Settings, is_setting
from shim.queues.tree import QueueConfig
from shim.queues.unproven import unproven_names
from shim.runtime.configuration import read_configuration


@dataclass(frozen=True)
class Configuration:
    queues: QueueConfig
    settings: Settings
    origin: str
    """Where the queues come from; empty if none are configured."""


def load_configuration(inventory: Inventory, question: Question, release: Record | None) -> Configuration:
    file = question.queue_file
    namespace = question.config_namespace or (release.namespace if release else _home(inventory, question))
    maps = [body for name in question.config_maps if (body := inventory.get("ConfigMap", name, namespace))]
    if question.config_namespace and not maps:
        inventory.warn(f"namespace {namespace} has no ConfigMap {' or '.join(question.config_maps)}")
    if release and release.queues_from_file and not (file or question.config_namespace):
        gap = Gap("QueueFile", "the release reads its queues from a file", "they are not judged; give it with --queues")
        inventory.missing.append(gap)
        inventory.warn(f"{gap.cause}, so {gap.consequence}")
        maps = list(map(_without_queues, maps))
    held_in = ", ".join(f"{namespace}/{body['metadata']['name']}" for body in maps)
    found = read_configuration(maps, file, question.scheduler_names, f"ConfigMap {held_in}: ")
    if file:
        found.refuse_as_edit()
    believed = release is None or release.trust_user_info or found.settings.bypass_auth
    for finding in filter(None, (*found.slips, *found.warnings, "" if believed else unproven_names(found.queues))):
        inventory.warn(finding.replace(": warning: ", ": ", 1))
    origin = printable(str(file or f"ConfigMap {held_in}")) if found.written else ""
    return Configuration(found.queues, found.settings, origin)


def _without_queues(body: Json) -> Json:
    sections = body.keys() & {"data", "binaryData"}
    return body | {section: {k: v for k, v in body[section].items() if is_setting(k)} for section in sections}


def _home(inventory: Inventory, question: Question) -> str:
    """With no release, as when YuniKorn still runs. A person's namespace is seldom the scheduler's."""
    holders = {
        body["metadata"]["namespace"]
        for body in inventory.objects("ConfigMap")
        if body["metadata"]["name"] in question.config_maps
    }
    if not holders or inventory.namespace in holders:
        return inventory.namespace
    if len(holders) > 1:
        named = printable(enumerate_some(sorted(holders)))
        raise UserError(f"several namespaces hold queue ConfigMaps ({named}): choose one with --config-namespace")
    return str(holders.pop())
