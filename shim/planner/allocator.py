"""Charges a pod to a node that has free room, if its queues have room too."""

from shim.cache.pod_info import ASSUMED, PodInfo
from shim.cache.state import State
from shim.framework.batch import batch_nodes
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask
from shim.planner import quota
from shim.planner.suspension import suspension


def allocate(
    evaluator: NodeEvaluator, state: State, entry: PodInfo, within: Mask | None = None, binpack: bool = False
) -> PodInfo | None:
    """To the node that it held room on, if it fits there, and otherwise to the best."""
    held = state.nodes.by_name.get(entry.node) if entry.node else None
    assumed = _fits(evaluator, state, entry, entry.node) if held and (within is None or within[held.row]) else None
    if not assumed and _may_start(state, entry.unassigned() if entry.node else entry):
        assumed = select_with_room(evaluator, state, entry, within, binpack)
        if assumed and assumed.claims and not quota.admits(state.quotas, assumed):  # only now is their cost known
            return None
    if assumed:
        state.put(assumed)
    return assumed


def select_with_room(
    evaluator: NodeEvaluator, state: State, entry: PodInfo, within: Mask | None = None, binpack: bool = False
) -> PodInfo | None:
    """The pod as assumed on the best of the nodes that its limits by node label leave it."""
    if not (flavors := quota.flavors(evaluator, state, entry)):
        return evaluator.select(state, entry, within, binpack)
    for nodes in quota.nodes_with_room(state.quotas, state.quotas.apps[entry.app], flavors):
        if assumed := evaluator.select(state, entry, nodes if within is None else nodes & within, binpack):
            return assumed
    return None


def allocate_on(evaluator: NodeEvaluator, state: State, entry: PodInfo, node: str) -> PodInfo | None:
    if entry.node:
        state.unassign([entry])
    if assumed := _fits(evaluator, state, entry, node):
        state.put(assumed)
    return assumed


def allocate_batch(evaluator: NodeEvaluator, state: State, replicas: list[PodInfo]) -> list[PodInfo]:
    """The same as `allocate` for each, for as many as can be placed quickly."""
    first = replicas[0]
    if (
        suspension(state, first)
        or quota.rejection(state.quotas, first)
        or quota.is_limited(state.quotas.apps[first.app])
        or quota.flavors(evaluator, state, first)
    ):
        return []
    nodes = list(batch_nodes(evaluator, state, first.pod, len(replicas)))
    if assumed := [entry.at(node, ASSUMED) for entry, node in zip(replicas, nodes, strict=False)]:
        state.put_batch(assumed)
    return assumed


def _fits(evaluator: NodeEvaluator, state: State, entry: PodInfo, node: str) -> PodInfo | None:
    assumed = evaluator.fits(state, entry, node)
    return assumed if assumed and _may_start(state, assumed) else None


def _may_start(state: State, entry: PodInfo) -> bool:
    return quota.admits(state.quotas, entry) and not suspension(state, entry)
