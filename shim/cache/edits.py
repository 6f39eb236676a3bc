"""Puts a queue configuration in force. No running pod leaves its queue by that."""

from msgspec.structs import replace

from shim.cache.state import State
from shim.queues.draining import after_edit
from shim.queues.tree import QueueConfig


def configure(state: State, config: QueueConfig) -> None:
    """Before there are pods, the configuration is taken with whatever it has kept of earlier ones."""
    quotas, listers = state.quotas, state.listers
    before = quotas.apps
    quotas.reconfigure(after_edit(quotas.config, config, quotas.running(listers)) if before else config, listers)
    moved = {
        key: app.rules_key
        for key, app in before.items()
        if app.generated and (app.key != app.rules_key or quotas.apps[key].queue.path != app.queue.path)
    }
    for entry in [each for each in state.pods.values() if each.app in moved] if moved else ():
        if (key := quotas.key_of(entry.pod, moved[entry.app], listers)) != entry.app:
            state.put(replace(entry, app=key))
