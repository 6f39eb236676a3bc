"""A node's true state, given that its report always lags.

That is the report, less the pods that are gone, plus the pods that it does not list yet or lists only in part.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from shim.model.cpulist import ids_of
from shim.model.numa_request import NumaRequest
from shim.model.quantity import CPU
from shim.model.report import Report
from shim.numa.allocation import Block, Grant
from shim.numa.machine import Machine
from shim.numa.predictions import Resident, charge_rest, charge_unlisted
from shim.numa.reported_allocations import PodAllocation, faults, reported_allocations
from shim.numa.state import Memory, Occupancy, Tally

_UNKNOWN = NumaRequest(())


class Reconciled(NamedTuple):
    occupancy: Occupancy
    predicted: list[tuple[str, Sequence[Grant]]]
    """By pod UID, what is counted beyond the report."""


def reconcile(report: Report, residents: Iterable[Resident]) -> Reconciled:
    """`residents` come in the order in which they reached the node."""
    holdings = reported_allocations(report)
    machine = holdings.machine
    cpus = doubled = devices = 0
    blocks: list[Block] = []
    behind: list[tuple[Resident, PodAllocation | None]] = []
    if holdings.static_pods:
        residents = list(residents)
        mirrored = {resident.uid for resident in residents}
        residents += [Resident(uid, _UNKNOWN) for uid in holdings.static_pods if uid not in mirrored]
    for resident in residents:
        holding = holdings.of(resident.uid, resident.demand)
        if holding is None or holding.unfinished:
            behind.append((resident, holding))
        if holding:
            doubled |= holding.doubled | (cpus & holding.cpus)
            cpus |= holding.cpus
            devices |= holding.devices
            blocks += holding.blocks

    free_devices = [[(healthy & ~devices).bit_count() for healthy in pool] for pool in holdings.healthy]
    tally = Tally(machine, machine.online & ~machine.reserved & ~cpus, free_devices, _empty_memory(machine))
    tally.reserve(sorted(blocks, key=lambda block: block.nodes.bit_count()))

    # A pod in mid-admission is ahead of every pod that the kubelet has not begun with.
    predicted = [(r.uid, charge_rest(tally, r, h.unfinished, h.grants)) for r, h in behind if h and h.unfinished]
    predicted += [(resident.uid, charge_unlisted(tally, resident)) for resident, holding in behind if not holding]
    return Reconciled(tally.freeze(faults(machine, cpus, doubled)), predicted)


@lru_cache(maxsize=1024)
def _empty_memory(machine: Machine) -> Memory:
    return Memory(tuple(tuple(size for _, size in supply) for supply in machine.memory.values()))


def free_by_numa(occupancy: Occupancy) -> dict[int, dict[str, int]]:
    """For each NUMA node, the free whole CPUs (`cpu`) and the free devices of each resource.

    A device that touches several nodes counts for each. One that an unreported pod may have drawn counts as taken
    from the first node where it could be.
    """
    machine = occupancy.machine
    free = {
        node: {CPU: (machine.cpus_in(1 << node) & occupancy.cpus).bit_count(), **dict.fromkeys(machine.pools, 0)}
        for node in machine.numa_ids
    }
    for resource, pool in machine.pools.items():
        by_kind = dict(zip(pool.kinds, occupancy.devices[pool.place], strict=True))
        for draw in occupancy.open_draws:
            owed = draw.count if draw.resource == resource else 0
            for kind in draw.among if owed else ():
                taken = min(owed, by_kind[kind])
                by_kind[kind] -= taken
                owed -= taken
        for kind, count in by_kind.items():
            for node in ids_of(kind):
                free[node][resource] += count
    return free
