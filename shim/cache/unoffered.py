"""Resources that a pod on a node requests, although no node has ever offered them.

They can decide no placement, yet every later pod would copy them with its node's and its queues' totals. So more than
a few are set aside until some node offers one.
"""

from msgspec.structs import replace

from shim.cache.state import State
from shim.model.pod import Pod
from shim.model.quantity import PODS

_FEW = 8


def with_offered_requests(state: State, pod: Pod) -> Pod:
    signature = pod.signature
    if len(signature.requests) + len(signature.unoffered) <= _FEW:
        return pod
    offered, asked = {PODS, *state.nodes.allocatable.names()}, signature.requests + signature.unoffered
    unoffered = tuple([each for each in asked if each[0] not in offered])
    if len(unoffered) <= _FEW:
        unoffered, offered = (), {name for name, _ in asked}
    if unoffered == signature.unoffered:
        return pod
    requests = tuple(sorted([each for each in asked if each[0] in offered]))
    return replace(pod, signature=replace(signature, requests=requests, unoffered=unoffered))


def charge_newly_offered(state: State) -> None:
    if any(signature.unoffered for signature in state.signatures):
        for entry in [each for each in state.pods.values() if each.pod.signature.unoffered]:
            state.put(replace(entry, pod=with_offered_requests(state, entry.pod)))
