"""A recount of the state from its pods, to hold against what was kept up to date one event at a time."""

from collections import Counter

from shim.cache.state import State


def discrepancies(state: State) -> list[str]:
    """Empty while all is well."""
    used: dict[str, Counter[str]] = {name: Counter() for name in state.nodes.by_name}
    for entry in state.pods.values():
        if entry.node:
            used[entry.node].update(dict(entry.pod.shape.requests))
    return [f"node {name}" for name, info in state.nodes.by_name.items() if info.used != used[name]]
