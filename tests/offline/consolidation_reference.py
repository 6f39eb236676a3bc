"""The fewest moves by brute force, on plain numbers: every assignment of pods to nodes is tried."""

from collections import Counter
from itertools import product
from typing import NamedTuple


class Pod(NamedTuple):
    name: str
    cpu: int
    gpus: int
    node: str = ""
    recreated: bool = True
    guarded: bool = False
    """The one disruption budget covers it."""
    port: bool = False
    """It takes the one host port."""
    only_on: str = ""


def is_valid(nodes, pods, where, allowed):
    """`nodes` gives each one's CPUs and GPUs, and `where` each pod's node."""
    used = Counter()
    for pod in pods:
        node = where[pod.name]
        used.update({(node, 0): pod.cpu, (node, 1): pod.gpus, (node, 2): pod.port})
    moved = [pod for pod in pods if pod.node and where[pod.name] != pod.node]
    return (
        all(size <= (*nodes[node], 1)[resource] for (node, resource), size in used.items())
        and all(pod.only_on in ("", where[pod.name]) for pod in pods)
        and all(pod.recreated for pod in moved)
        and sum(pod.guarded for pod in moved) <= allowed
    )


def fewest_moves(nodes, pods, allowed):
    """None if the waiting pods cannot all get a node."""
    counts = []
    for choice in product(nodes, repeat=len(pods)):
        where = {pod.name: node for pod, node in zip(pods, choice, strict=True)}
        if is_valid(nodes, pods, where, allowed):
            counts.append(sum(pod.node not in ("", where[pod.name]) for pod in pods))
    return min(counts, default=None)
