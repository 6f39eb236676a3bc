"""Host ports."""

from collections.abc import Iterator

import numpy as np

from shim.model.pod import Pod
from shim.predicates.rule import Refusal, View

TAKEN = "node(s) didn't have free ports for the requested pod ports"


def refusals(view: View, pod: Pod) -> Iterator[Refusal]:
    if not pod.shape.ports:
        return
    nodes = view.state.nodes
    users = np.zeros(nodes.size)
    for wanted in pod.shape.ports:
        for port, tally in nodes.ports.get((wanted.number, wanted.protocol), {}).items():
            if wanted.collides(port):
                tally.add_to(users)
    yield Refusal(users > 0, TAKEN, curable=True)
