"""Pods that keep a pod off a node from another node, as anti-affinity by zone does."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice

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
    """Each with all the nodes that it keeps the pod off. It stops at the first that is one too many."""
    if info := state.nodes.by_name.get(node):
        cycle, plugins = evaluator.cycle(state), blocking_plugins(evaluator, state, entry)
        found = (each for plugin in plugins for each in plugin.blockers(cycle, entry.pod, info))
        yield from islice(found, MOST_BLOCKERS + 1)


def all_blockers(evaluator: NodeEvaluator, state: State, placement: Iterable[tuple[PodInfo, str]]) -> list[PodInfo]:
    found = (each for entry, node in placement for each, _ in blockers_of(evaluator, state, entry, node))
    return list({each.pod.uid: each for each in found}.values())
