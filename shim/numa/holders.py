"""Who holds what on a node, NUMA node by NUMA node, as plain data for people to look at."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from shim.model.cpulist import ids_of, parse_cpulist
from shim.model.report import Device, Report
from shim.numa.allocation import Grant
from shim.numa.machine import Machine, kind_of
from shim.numa.occupancy import reconcile
from shim.numa.predictions import Resident
from shim.numa.reported_allocations import reported_allocations
from shim.numa.state import Occupancy

State = Literal["free", "reserved", "unhealthy", "held"]


class Holder(Struct, frozen=True):
    pod: str
    """The UID."""
    predicted: bool
    """The report does not show this yet. For a device, the kubelet may pick another of the same kind."""


class CpuSlot(Struct, frozen=True):
    id: int
    state: State
    holders: tuple[Holder, ...]
    """Several where an init container's CPU is reused. A reserved CPU with a holder is a fault."""


class Core(Struct, frozen=True):
    socket: int
    cpus: tuple[CpuSlot, ...]


class DeviceSlot(Struct, frozen=True):
    resource: str
    id: str
    numa: tuple[int, ...]
    state: State
    holders: tuple[Holder, ...]


class MemoryUse(Struct, frozen=True):
    resource: str
    allocatable: int
    free: int


class NumaLayout(Struct, frozen=True):
    id: int
    cores: tuple[Core, ...]
    devices: tuple[DeviceSlot, ...]
    """One that touches several nodes is listed under each."""
    memory: tuple[MemoryUse, ...]
    """In bytes; empty unless the memory policy is Static."""


class Layout(Struct, frozen=True):
    numa: tuple[NumaLayout, ...]
    other_devices: tuple[DeviceSlot, ...]
    """Those on no NUMA node."""
    faults: tuple[str, ...]


_Holders = dict[int | tuple[str, str], list[Holder]]
"""By a CPU's id, or by a device's resource and id."""


def layout(report: Report, residents: Iterable[Resident]) -> Layout:
    residents = list(residents)
    occupancy, predicted = reconcile(report, residents)
    machine = occupancy.machine
    holders = _listed(report, {resident.uid for resident in residents} | set(reported_allocations(report).static_pods))
    for uid, grants in predicted:
        _add_predicted(holders, report, machine, uid, grants)
    devices = [
        _device_slot(resource, device, machine, holders)
        for resource in machine.pools
        for device in report.devices[resource]
    ]
    nodes = tuple(
        NumaLayout(
            node,
            _cores(machine, node, holders),
            tuple(device for device in devices if node in device.numa),
            _memory(occupancy, place),
        )
        for place, node in enumerate(machine.numa_ids)
    )
    return Layout(nodes, tuple(device for device in devices if not device.numa), occupancy.faults)


def _listed(report: Report, live: set[str]) -> _Holders:
    holders: _Holders = defaultdict(list)
    for entry in report.allocations:
        if entry.pod in live:
            holder = Holder(entry.pod, predicted=False)
            for cpu in ids_of(parse_cpulist(entry.cpus)):
                holders[cpu].append(holder)
            for resource, ids in entry.devices.items():
                for device in ids:
                    holders[resource, device].append(holder)
    return holders


def _add_predicted(holders: _Holders, report: Report, machine: Machine, uid: str, grants: Sequence[Grant]) -> None:
    holder = Holder(uid, predicted=True)
    for grant in grants:
        for cpu in ids_of(grant.cpus):
            holders[cpu].append(holder)
        for draw in grant.devices:
            suitable = [
                holders[draw.resource, device.id]
                for device in report.devices[draw.resource]
                if device.healthy and kind_of(device, machine.all_numa) in draw.among
            ]
            if draw.reused:
                chosen = sorted((others for others in suitable if others and others[0].pod == uid), key=len)
            else:
                chosen = [others for others in suitable if not others]
            for others in chosen[: draw.count]:
                others.append(holder)


def _device_slot(resource: str, device: Device, machine: Machine, holders: _Holders) -> DeviceSlot:
    held = tuple(holders.get((resource, device.id), ()))
    state: State = "unhealthy" if not device.healthy else "held" if held else "free"
    return DeviceSlot(resource, device.id, tuple(ids_of(kind_of(device, machine.all_numa))), state, held)


def _cores(machine: Machine, node: int, holders: _Holders) -> tuple[Core, ...]:
    def slot(cpu: int) -> CpuSlot:
        held = tuple(holders.get(cpu, ()))
        return CpuSlot(cpu, "reserved" if machine.reserved >> cpu & 1 else "held" if held else "free", held)

    own = machine.cpus_in(1 << node)
    return tuple(
        Core(socket.id, tuple(map(slot, ids_of(core))))
        for socket in machine.sockets
        for core in socket.cores
        if core & own
    )


def _memory(occupancy: Occupancy, place: int) -> tuple[MemoryUse, ...]:
    return tuple(
        MemoryUse(resource, supply[place][1], free[place])
        for (resource, supply), free in zip(occupancy.machine.memory.items(), occupancy.memory.free, strict=True)
    )
