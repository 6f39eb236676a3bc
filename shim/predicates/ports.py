"""Host ports."""

from collections.abc import Iterator

import numpy as np

from shim.model.pod import Pod
from shim.predicates.rule import CycleState, FilterResult

TAKEN = "node(s) didn't have free ports for the requested pod ports"


def refusals(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    if not pod.signature.ports:
        return
    nodes = cycle.state.nodes
    users = np.zeros(nodes.size)
    for wanted in pod.signature.ports:
        for port, tally in nodes.ports.get((wanted.number, wanted.protocol), {}).items():
            if wanted.collides(port):
                tally.add_to(users)
    yield FilterResult(users > 0, TAKEN, resolvable=True)
