"""Puts a queue configuration in force. No running pod leaves its queue by that."""

from msgspec.structs import replace

from shim.cache.pod_info import ASSUMED
from shim.cache.state import State
from shim.queues.draining import after_edit
from shim.queues.tree import QueueConfig


def configure(state: State, config: QueueConfig) -> None:
    """Before there are pods, the configuration is taken with whatever it has kept of earlier ones."""
    binding = [entry for entry in state.pods.values() if entry.status is ASSUMED and entry.app]
    for entry in binding:  # their Bindings name the old queue, so the edit must take them for bound
        membership = replace(entry.pod.membership, recorded_queue=state.quotas.apps[entry.app].queue.path)
        state.put(replace(entry, pod=replace(entry.pod, node=entry.node, membership=membership)))
    _edit(state, config)
    for entry in binding:
        state.put(replace(state.pods[entry.pod.uid], pod=entry.pod))


def _edit(state: State, config: QueueConfig) -> None:
    quotas, listers = state.quotas, state.listers
    before = quotas.apps
    quotas.reconfigure(after_edit(quotas.config, config, quotas.running(listers)) if before else config, listers)
    quotas.count_under(quotas.config.flavor_keys(), state.nodes.by_name.values())
    moved = {
        key: app.rules_key
        for key, app in before.items()
        if app.generated and (app.key != app.rules_key or quotas.apps[key].queue.path != app.queue.path)
    }
    for entry in [each for each in state.pods.values() if each.app in moved] if moved else ():
        if (key := quotas.key_of(entry.pod, moved[entry.app], listers)) != entry.app:
            state.put(replace(entry, app=key))
