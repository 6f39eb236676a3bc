"""How good a predicted allocation is, from 0 to 100.

The number of NUMA nodes divides the score, so one node always beats two. Within that, near nodes beat far ones,
and a pod that joins a node in use, or fills one, beats a pod that breaks into an untouched one.
"""

from functools import reduce
from operator import or_

from shim.model.cpulist import ids_of
from shim.model.memos import memo
from shim.numa.allocation import Allocation
from shim.numa.machine import Machine
from shim.numa.state import Occupancy

_NEARNESS, _KEEPS_WHOLE = 70, 30


def score(occupancy: Occupancy, allocation: Allocation) -> int:
    nodes = allocation.nodes
    if not nodes:
        return 100
    cpus = reduce(or_, [grant.cpus for grant in allocation.grants])
    width = nodes.bit_count()
    broken = sum(_breaks_into(occupancy, 1 << node, cpus) for node in ids_of(nodes))
    return round((_NEARNESS * _nearness(occupancy.machine, nodes) + _KEEPS_WHOLE * (1 - broken / width)) / width)


@memo(maxsize=4096)
def _nearness(machine: Machine, nodes: int) -> float:
    """1 for a single node, and less the farther apart they are."""
    local, mean = machine.mean_distance(nodes & -nodes), machine.mean_distance(nodes)
    return local / mean if mean > local else 1.0


def _breaks_into(occupancy: Occupancy, node: int, taken: int) -> bool:
    machine = occupancy.machine
    cpus = machine.cpus_in(node) & ~machine.reserved
    if cpus & ~occupancy.cpus or (cpus and not cpus & ~taken):
        return False
    if any(used == node for used, _ in occupancy.memory.groups):
        return False
    return all(
        free == size
        for pool in machine.pools.values()
        for (kind, size), free in zip(pool.capacity, occupancy.devices[pool.place], strict=True)
        if kind == node
    )
