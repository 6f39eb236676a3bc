"""The max that applies to a queue: the lowest on the way to root, and never more than the cluster has."""

from collections.abc import Iterable
from typing import NamedTuple

from shim.queues.tree import Queue, Resources


class Ceiling(NamedTuple):
    size: int
    queue: str
    """The nearest queue that sets it. Empty for the cluster's capacity."""


def ceilings(lineage: Iterable[Queue], capacity: Resources) -> dict[str, Ceiling]:
    """`lineage` has the queue itself first."""
    lowest = {name: Ceiling(size, "") for name, size in capacity.items()}
    for queue in reversed(list(lineage)):
        for name, size in queue.max.items():
            if name not in lowest or size <= lowest[name].size:
                lowest[name] = Ceiling(size, queue.path)
    return lowest
