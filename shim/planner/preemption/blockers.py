"""Pods that keep a pod off a node from another node, as anti-affinity by zone does."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.coupling import CoupledPlugin
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask
from shim.framework.profile import Profile

MOST_BLOCKERS = 128
"""For one pod. The search for victims takes the square of their number, and a zone may hold thousands."""


def blocking_plugins(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> list[CoupledPlugin]:
    return [plugin for plugin in _with_blockers(evaluator.profile) if plugin.active(evaluator.cycle(state), entry.pod)]


@lru_cache(maxsize=1)
def _with_blockers(profile: Profile) -> list[CoupledPlugin]:
    coupled = (plugin for plugin in profile.node_plugins if isinstance(plugin, CoupledPlugin))
    return [plugin for plugin in coupled if type(plugin).blockers is not CoupledPlugin.blockers]


def blockers_of(evaluator: NodeEvaluator, state: State, entry: PodInfo, node: str) -> Iterator[tuple[PodInfo, Mask]]:
    """Each with all the nodes that it keeps the pod off."""
    if info := state.nodes.by_name.get(node):
        for plugin in blocking_plugins(evaluator, state, entry):
            yield from plugin.blockers(evaluator.cycle(state), entry.pod, info)


def too_many_blockers(evaluator: NodeEvaluator, state: State, entry: PodInfo, node: str) -> list[tuple[PodInfo, Mask]]:
    """Just enough to pass the limit, of those that are not leaving anyway. Empty if they are within it."""
    found = {}
    for blocker, domain in blockers_of(evaluator, state, entry, node):
        if not blocker.departing:
            found[blocker.pod.uid] = blocker, domain
            if len(found) > MOST_BLOCKERS:
                return list(found.values())
    return []


def all_blockers(evaluator: NodeEvaluator, state: State, placement: Iterable[tuple[PodInfo, str]]) -> list[PodInfo]:
    found = (each for entry, node in placement for each, _ in blockers_of(evaluator, state, entry, node))
    return list({each.pod.uid: each for each in found}.values())
