"""Where the members of a gang may go in one try."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shim.cache.pod_info import PodInfo
from shim.framework.node_attributes import Mask


class Domain(NamedTuple):
    nodes: Mapping[str, Mask] = {}
    """By UID. A member that is not listed may go anywhere. Members with the same nodes should share one array."""
    guess: bool = False
    """It lies within another domain of the same source. It gets the greedy pass, and the search is left to that one."""

    def __and__(self, other: "Domain") -> "Domain":
        nodes, shared = {**self.nodes, **other.nodes}, dict[tuple[int, int], Mask]()
        for uid in self.nodes.keys() & other.nodes.keys():
            ours, theirs = self.nodes[uid], other.nodes[uid]
            if (key := (id(ours), id(theirs))) not in shared:
                shared[key] = ours & theirs
            nodes[uid] = shared[key]
        return Domain(nodes, self.guess or other.guess)


ANYWHERE = Domain()


class DomainRequest(NamedTuple):
    needed: Sequence[PodInfo]
    """The members that are to be placed now. Others of their gang may run already."""
    spare: Sequence[PodInfo]
    """Those that can stand in for them."""
    preempting: bool
    """Room that is in use counts too: victims are being chosen, or pods to wait for."""
    within: Domain = ANYWHERE
    """What flavors and earlier sources allow. The planner applies it to each domain, so a source may ignore it."""
