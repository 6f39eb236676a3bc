"""The volume rules, in kube-scheduler's order and words."""

from collections.abc import Hashable, Iterator

from shim.cache.nodes import NodeInfo
from shim.model.pod import Pod
from shim.predicates.rule import Refusal, View
from shim.predicates.volumes import binding, claims, limits, restrictions, zones


def obstacle(view: View, pod: Pod) -> str:
    """Why no node can take the pod, whatever the node."""
    return claims.obstacle(view.state.storage, pod) if pod.shape.mounts else ""


def refusals(view: View, pod: Pod) -> Iterator[Refusal]:
    """Asked only for a pod without an obstacle."""
    if mounts := pod.shape.mounts:
        mounted = claims.mounted_by(view.state.storage, pod)
        yield from restrictions.refusals(view, mounts, mounted)
        yield from limits.refusals(view, pod)
        yield from binding.refusals(view, mounted)
        yield from zones.refusals(view, mounted)


def choose(view: View, pod: Pod, info: NodeInfo) -> tuple[Hashable, ...]:
    """What the pod's unbound claims will get on a node that passed."""
    return binding.choose(view, claims.mounted_by(view.state.storage, pod), info.row) if pod.shape.mounts else ()
