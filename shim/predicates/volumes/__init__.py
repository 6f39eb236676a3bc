"""The volume rules, in kube-scheduler's order and words."""

from collections.abc import Hashable, Iterator

from shim.cache.nodes import NodeInfo
from shim.model.pod import Pod
from shim.predicates.rule import CycleState, FilterResult
from shim.predicates.volumes import binding, claims, limits, restrictions, zones


def obstacle(cycle: CycleState, pod: Pod) -> str:
    """Why no node can take the pod, whatever the node."""
    return claims.obstacle(cycle.state.storage, pod) if pod.signature.mounts else ""


def refusals(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    """Asked only for a pod without an obstacle."""
    if mounts := pod.signature.mounts:
        mounted = claims.mounted_by(cycle.state.storage, pod)
        yield from restrictions.refusals(cycle, mounts, mounted)
        yield from limits.refusals(cycle, pod)
        yield from binding.refusals(cycle, mounted)
        yield from zones.refusals(cycle, mounted)


def choose(cycle: CycleState, pod: Pod, info: NodeInfo) -> tuple[Hashable, ...]:
    """What the pod's unbound claims will get on a node that passed."""
    return binding.choose(cycle, claims.mounted_by(cycle.state.storage, pod), info.row) if pod.signature.mounts else ()
