"""Admission on a node that has no report, by the counts in its NodeResourceTopology.

The counts are turned into a report of a machine with made-up CPUs and devices, so that one replay serves both.
"""

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace
from pydantic import ValidationError

from shim.model.cpulist import format_cpulist
from shim.model.node_resource_topology import Counts, Zone, Zones
from shim.model.quantity import CPU, HUGE_PAGES, MEMORY, is_extended
from shim.model.report import CpuGroup, Device, Report, explain_invalid
from shim.numa.allocation import Allocation
from shim.numa.machine import machine_of
from shim.numa.predictions import Resident, claim_of
from shim.numa.refusal import BAD_ZONES, Refused
from shim.numa.replay import Granted, remembered_replay
from shim.numa.requests import managed
from shim.numa.state import Memory, Occupancy, Tally

_ABSENT = Counts("", 0, 0, 0)


def zone_occupancy(zones: Zones, unreported: Iterable[Resident]) -> Occupancy | Refused:
    """The object's counts, less the pods that they do not reflect yet."""
    if zones.problem:
        return Refused(BAD_ZONES, zones.problem)
    try:
        reported = _reported(zones.policy, zones.scope, zones.zones)
    except ValidationError as error:
        return Refused(BAD_ZONES, explain_invalid(error).detail)
    tally = Tally(reported.machine, reported.cpus, list(map(list, reported.devices)), reported.memory)
    for resident in unreported:
        _charge(tally, resident)
    return replace(tally.freeze(), from_counts=True)


def _charge(tally: Tally, resident: Resident) -> None:
    """Replay the pod within its predicted nodes, or else anywhere. If it fits nowhere, the counts include it."""
    request = managed(tally.machine, resident.demand)
    if not request.containers:
        return
    now = tally.freeze()
    predicted = Allocation.from_annotation(resident.prediction) if resident.prediction else None
    for state in (_confined(now, predicted.nodes), now) if predicted else (now,):
        outcome = remembered_replay(state, request)
        if isinstance(outcome, Granted):
            tally.charge(claim_of(outcome.allocation.grants))
            return


def _confined(occupancy: Occupancy, nodes: int) -> Occupancy:
    """With nothing free outside the nodes."""
    machine = occupancy.machine
    devices = tuple(
        tuple(count if kind & nodes else 0 for kind, count in zip(pool.kinds, counts, strict=True))
        for pool, counts in zip(machine.pools.values(), occupancy.devices, strict=True)
    )
    memory = tuple(
        tuple(size if nodes >> node & 1 else 0 for node, size in zip(machine.numa_ids, sizes, strict=True))
        for sizes in occupancy.memory.free
    )
    cpus = occupancy.cpus & machine.cpus_in(nodes)
    return replace(occupancy, cpus=cpus, devices=devices, memory=Memory(memory, occupancy.memory.groups))


def _counts(zone: Zone, resource: str) -> Counts:
    return next((counts for counts in zone.resources if counts.name == resource), _ABSENT)


@lru_cache(maxsize=8192)
def _reported(policy: str, scope: str, zones: tuple[Zone, ...]) -> Occupancy:
    free = reserved = first = 0
    groups = []
    for zone in zones:
        cpus = _counts(zone, CPU)
        free |= (1 << cpus.available) - 1 << first
        reserved |= (1 << cpus.capacity) - (1 << cpus.allocatable) << first
        groups.append(CpuGroup(numa=zone.id, cores=tuple(map(str, range(first, first + cpus.capacity)))))
        first += cpus.capacity
    # Exporters list CPUs and memory only where the kubelet's managers hand them out.
    names = {counts.name for zone in zones for counts in zone.resources if counts.allocatable}
    pinned = {name for name in names if name == MEMORY or name.startswith(HUGE_PAGES)} if MEMORY in names else set()
    device_names = {counts.name for zone in zones for counts in zone.resources if is_extended(counts.name)}
    report = {
        "version": 1,
        "topologyPolicy": policy,
        "topologyScope": scope,
        "cpuPolicy": "static" if CPU in names else "none",
        "memoryPolicy": "Static" if pinned else "None",
        "podLevelManagers": False,  # the object can never tell, and the gate is off by default
        "reservedCpus": format_cpulist(reserved),
        "cpus": groups if first else [CpuGroup(numa=zones[0].id, cores=("0",))],
        "numa": [
            {"id": z.id, "distances": z.distances, "memory": {name: _counts(z, name).allocatable for name in pinned}}
            for z in zones
        ],
        "devices": {
            name: [Device(id=f"{z.id}-{i}", numa=(z.id,)) for z in zones for i in range(_counts(z, name).capacity)]
            for name in device_names
        },
    }
    machine = machine_of(Report.model_validate(report))
    by_node = {1 << zone.id: zone for zone in zones}
    devices = tuple(
        tuple(_counts(by_node[kind], name).available for kind in pool.kinds) for name, pool in machine.pools.items()
    )
    memory = Memory(tuple(tuple(_counts(zone, name).available for zone in zones) for name in machine.memory))
    return Occupancy(machine, free, devices, (), memory)
