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
    if not _may_start(state, entry):
        return None
    assumed = evaluator.fits(state, entry, entry.node) if entry.node and within is None else None
    if assumed := assumed or evaluator.select(state, entry, within, binpack):
        state.put(assumed)
    return assumed


def allocate_on(evaluator: NodeEvaluator, state: State, entry: PodInfo, node: str) -> PodInfo | None:
    if entry.node:
        state.unassign([entry])
    if assumed := evaluator.fits(state, entry, node) if _may_start(state, entry) else None:
        state.put(assumed)
    return assumed


def allocate_batch(evaluator: NodeEvaluator, state: State, replicas: list[PodInfo]) -> list[PodInfo]:
    """The same as `allocate` for each, for as many as can be placed quickly."""
    first = replicas[0]
    if (
        suspension(state, first)
        or quota.rejection(state.quotas, first)
        or quota.is_limited(state.quotas.apps[first.app])
    ):
        return []
    nodes = list(batch_nodes(evaluator, state, first.pod, len(replicas)))
    if assumed := [entry.at(node, ASSUMED) for entry, node in zip(replicas, nodes, strict=False)]:
        state.put_batch(assumed)
    return assumed


def _may_start(state: State, entry: PodInfo) -> bool:
    return quota.admits(state.quotas, entry) and not suspension(state, entry)
