"""Room that kube-scheduler wants too. It cannot see our plans and nominations, so we look out for its pods."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from shim.cache.affinity_queries import affinity_queries
from shim.cache.foreign_pending import BySignature
from shim.cache.pod_info import BOUND, PodInfo, requests_of
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.model.numa_request import NumaRequest
from shim.model.pod import Pod

_SIZED, _FILTERED = 256, 16
"""How many signatures are looked at, so that a backlog of its pods cannot slow ours."""


def contender(evaluator: NodeEvaluator, state: State, node: str, among: Iterable[BySignature]) -> Pod | None:
    """One of those pods, if they could go to the node and leave too little for our unbound pods on it."""
    info, waiting = state.nodes.by_name.get(node), state.foreign_pending.pods
    if info is None or info.node is None:
        return None
    ours = [entry for entry in info.entries.values() if entry.app and entry.status is not BOUND]
    wanted, left = requests_of(ours), Counter(info.node.allocatable)
    left.subtract(info.used)

    def overfill(groups: list[tuple[Pod, int]]) -> bool:
        return any(sum(pod.signature.request(each) * count for pod, count in groups) > left[each] for each in wanted)

    groups = [
        (waiting[next(iter(uids))], len(uids))
        for pods in among
        for signature, uids in islice(pods.items(), _SIZED)
        if all(size <= left[resource] + wanted[resource] for resource, size in signature.requests)
    ]
    if not (groups and overfill(groups)):
        return None
    its_view = state.fork()
    its_view.unassign(ours)
    fitting = []
    for pod, count in groups[:_FILTERED]:
        if not _is_outsized(state, pod) and evaluator.fits(its_view, _unaligned(pod), node):
            fitting.append((pod, count))
            if overfill(fitting):
                return pod
    return None


def _is_outsized(state: State, pod: Pod) -> bool:
    """Its rules are slow to judge, and the time would be taken from another tenant's pod."""
    return pod.signature.bulky or bool(affinity_queries(pod, state.listers).untracked)


def _unaligned(pod: Pod) -> PodInfo:
    """kube-scheduler does not ask whether the kubelet can align a pod."""
    return PodInfo(replace(pod, signature=replace(pod.signature, numa_request=NumaRequest(()))))
