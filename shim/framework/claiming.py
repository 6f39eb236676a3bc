"""What a filter that hands out devices tells the planner. A pod's requests say nothing of those."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import ClaimCharge, PodInfo
from shim.cache.state import State
from shim.framework.coupling import CoupledPlugin
from shim.framework.cycle import CycleState
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask, Numbers
from shim.model.pod import Pod

_ANY_NUMBER = 1024


class Shortage(NamedTuple):
    resources: frozenset[str]
    """As queues name them."""
    holders: Mapping[str, int]
    """By UID, the pods of which one at least must leave, and how many devices each could free at most."""
    lacking: int
    """So many at least must come free."""


class ClaimingPlugin(CoupledPlugin):
    def shortage(self, cycle: CycleState, pods: Sequence[Pod], node: NodeInfo) -> Shortage | None:
        """None if the node has devices for all of the pods."""
        raise NotImplementedError

    def lacking(self, cycle: CycleState, pod: Pod) -> Numbers:
        """By row, how many devices at least the pods on that node must free for it."""
        raise NotImplementedError

    def hopeless(self, cycle: CycleState, pod: Pod) -> Mask:
        """The nodes that would lack its devices whichever pods left. Those held for pending pods stay so."""
        raise NotImplementedError

    def prices(self, cycle: CycleState, pod: Pod) -> list[tuple[ClaimCharge, ...]]:
        """What its claims could cost on nodes whose devices are all free, if that depends on the node."""
        raise NotImplementedError

    def anticipate(self, future: State) -> bool:
        """On a fork, frees the devices of pods that are departing or have just gone. False if there are none."""
        raise NotImplementedError


def claiming_plugins(evaluator: NodeEvaluator, state: State, entries: Iterable[PodInfo]) -> list[ClaimingPlugin]:
    """Those that are active for any of the pods."""
    cycle, pods = evaluator.cycle(state), [entry.pod for entry in entries]
    plugins = (plugin for plugin in evaluator.profile.nonlocal_filters if isinstance(plugin, ClaimingPlugin))
    return [plugin for plugin in plugins if any(plugin.active(cycle, pod) for pod in pods)]


def lacking_devices(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> Numbers:
    """`lacking`, of all plugins together."""
    lacking = (each.lacking(evaluator.cycle(state), entry.pod) for each in claiming_plugins(evaluator, state, [entry]))
    return sum(lacking, np.zeros(state.nodes.size))


def devices_to_free(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> Numbers:
    """The same, but infinite where no number would do."""
    lacking = lacking_devices(evaluator, state, entry)
    for plugin in claiming_plugins(evaluator, state, [entry]):
        lacking[plugin.hopeless(evaluator.cycle(state), entry.pod)] = np.inf
    return lacking


def with_free_devices(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> Mask:
    """The nodes that could give the pod its devices now."""
    cycle, nodes = evaluator.cycle(state), np.ones(state.nodes.size, np.bool_)
    for plugin in claiming_plugins(evaluator, state, [entry]):
        for result in plugin.filter(cycle, entry.pod):
            nodes &= ~result.nodes
    return nodes


def most_devices(state: State, entry: PodInfo) -> int:
    """How many a pod's leaving could free. The claims of another scheduler's pod are not priced."""
    node = state.nodes.by_name[entry.node].node
    served = sum(map(entry.pod.signature.request, node.from_devices)) if node and node.from_devices else 0
    if not entry.pod.claims:
        return served
    return served + sum(size for each in entry.claims for _, size in each.amounts) if entry.app else _ANY_NUMBER


def anticipated(evaluator: NodeEvaluator, state: State, entries: Iterable[PodInfo]) -> State:
    """The state itself, or a fork with the devices that these pods need only wait for."""
    for plugin in claiming_plugins(evaluator, state, entries):
        if plugin.anticipate(future := state.fork()):
            state = future
    return state
