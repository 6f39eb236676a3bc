"""The queues and settings that `shim run` would load, from the inventory's ConfigMaps or from `--queues`."""

from dataclasses import dataclass

from shim.model.errors import UserError
from shim.model.text import printable
from shim.offline.inventory import Inventory
from shim.offline.manifests.workload import enumerate_some
from shim.offline.question import Question
from shim.queues.configmaps import Settings, merge_config_maps
from shim.queues.loading import Loaded, load_queues
from shim.queues.tree import QueueConfig
from shim.runtime.queue_file import describe, load_file


@dataclass(frozen=True)
class Configuration:
    queues: QueueConfig
    settings: Settings
    origin: str
    """Where the queues come from; empty if none are configured."""


def load_configuration(inventory: Inventory, question: Question) -> Configuration:
    file, namespace = question.queue_file, question.config_namespace or _home(inventory, question)
    maps = [body for name in question.config_maps if (body := inventory.get("ConfigMap", name, namespace))]
    if question.config_namespace and not maps:
        inventory.warn(f"namespace {namespace} has no ConfigMap {' or '.join(question.config_maps)}")
    settings = merge_config_maps(*maps, with_queues=not file)
    loaded = load_file(file) if file else load_queues(settings.queues_text)
    held_in = ", ".join(f"{namespace}/{body['metadata']['name']}" for body in maps)
    name = file or f"ConfigMap {held_in}: {settings.queues_key}"
    if loaded.config is None:
        first, *others = describe(name, Loaded(None, loaded.faults))
        raise UserError(first + (f" (and {len(others)} more; see `shim check`)" if others else ""))
    for warning in (*settings.warnings, *describe(name, loaded)):
        inventory.warn(warning.replace(": warning: ", ": ", 1))
    origin = printable(str(file or f"ConfigMap {held_in}")) if loaded.config.custom else ""
    return Configuration(loaded.config, settings, origin)


def _home(inventory: Inventory, question: Question) -> str:
    """`shim run` looks in the namespace of its credentials, but a person's are seldom the scheduler's."""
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
