"""A gang with required affinity to itself is tried in each zone or rack that is large enough, the tightest first.

Its first member decides the domain for all the others, and on its own would just pick the emptiest node.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from shim.cache.pod_info import total_requests
from shim.framework.cycle import CycleState
from shim.framework.domains import ANYWHERE, Domain, DomainRequest


def self_affinity_domains(cycle: CycleState, request: DomainRequest) -> Iterator[Domain]:
    yield ANYWHERE
    members = request.needed
    index, pods = cycle.index, [member.pod for member in members]
    terms = {term for pod in pods if (affinity := pod.signature.affinity) for term in affinity.together}
    own = [term for term in terms if any(term.selector.matches(pod.labels) for pod in pods)]
    if not own or len(members) == 1:
        return
    term = max(own, key=lambda each: (len(index.label(each.topology_key).values), each.topology_key, repr(each)))
    confined = [
        member
        for member, pod in zip(members, pods, strict=True)
        if term.selector.matches(pod.labels) or (pod.signature.affinity and term in pod.signature.affinity.together)
    ]
    label = index.label(term.topology_key)
    room = cycle.state.nodes.allocatable if request.preempting else cycle.state.nodes.free
    margins = [label.sums(room[name].clip(0).astype(np.float64)) / size for name, size in total_requests(confined)]
    margin = np.minimum.reduce(margins)
    # Free resources add up across nodes, but a pod cannot be split: count how many of each size the nodes hold.
    for requests, count in Counter(member.pod.signature.requests for member in confined).items():
        margin[label.sums(room.slots(requests, count).astype(np.float64)) < count] = 0
    uids, codes = [member.pod.uid for member in confined], label.codes.copy()
    for code in sorted(np.flatnonzero(margin >= 1).tolist(), key=lambda each: (margin[each], label.values[each])):
        yield Domain(dict.fromkeys(uids, codes == code), guess=True)
