"""A report's allocations, read once: what the kubelet says that each pod holds."""

import re
import weakref
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from shim.model.cpulist import format_cpulist, mask_of, parse_cpulist
from shim.model.grouping import grouped
from shim.model.numa_request import ContainerRequest, NumaRequest
from shim.model.quantity import amount
from shim.model.report import ContainerAllocation, Report
from shim.numa.allocation import Block, Draw, Grant
from shim.numa.machine import Machine, kind_of, machine_of
from shim.numa.replay import span
from shim.numa.requests import managed

_CONFIG_HASH = re.compile("[0-9a-f]{32}")
"""What the kubelet takes for a static pod's UID. The API server's UIDs have hyphens."""


class PodAllocation(NamedTuple):
    """One listed pod."""

    grants: tuple[Grant, ...]
    cpus: int
    devices: int
    """A bit for each device, by its position in the report."""
    blocks: tuple[Block, ...]
    doubled: int
    """CPUs that two of its running containers share."""
    unfinished: NumaRequest | None
    """The demand to replay, if the kubelet had not given the pod everything when the report was made."""


class ReportedAllocations:
    def __init__(self, report: Report) -> None:
        self.machine: Machine = machine_of(report)
        self._listed = grouped((entry.pod, entry) for entry in report.allocations)
        self.static_pods = tuple(filter(_CONFIG_HASH.fullmatch, self._listed))
        """These run whether or not the API server has their mirror pods."""
        self._read: dict[str, tuple[NumaRequest, PodAllocation]] = {}
        self._devices: dict[tuple[str, str], tuple[int, int]] = {}
        self.healthy: list[list[int]] = []
        """For each pool and kind, the bits of its healthy devices."""
        for resource, pool in self.machine.pools.items():
            healthy = dict.fromkeys(pool.kinds, 0)
            for device in report.devices[resource]:
                bit, kind = 1 << len(self._devices), kind_of(device, self.machine.all_numa)
                self._devices[resource, device.id] = bit, kind
                healthy[kind] |= bit * device.healthy
            self.healthy.append(list(healthy.values()))

    def of(self, uid: str, demand: NumaRequest) -> PodAllocation | None:
        if uid not in self._listed:
            return None
        known = self._read.get(uid)
        if known is None or known[0] is not demand:
            known = self._read[uid] = demand, self._holding(self._listed[uid], demand)
        return known[1]

    def _holding(self, entries: list[ContainerAllocation], demand: NumaRequest) -> PodAllocation:
        grants = tuple(map(self._grant, entries))
        lasting = {container.name for container in demand.containers if container.role != "init"}
        cpus = running = doubled = devices = 0
        for grant in grants:
            cpus |= grant.cpus
            if grant.container in lasting:
                doubled |= running & grant.cpus
                running |= grant.cpus
        for entry in entries:
            for resource, ids in entry.devices.items():
                for device in ids:
                    devices |= self._devices.get((resource, device), (0, 0))[0]
        blocks = tuple(block for grant in grants for block in grant.memory)
        return PodAllocation(grants, cpus, devices, blocks, doubled, _unfinished(managed(self.machine, demand), grants))

    def _grant(self, entry: ContainerAllocation) -> Grant:
        machine = self.machine
        cpus = parse_cpulist(entry.cpus) if machine.pins_cpus else 0
        kinds = Counter(
            (resource, self._devices.get((resource, device), ())[1:])  # no kind, if its plugin has dropped it
            for resource, ids in entry.devices.items()
            for device in ids
        )
        draws = tuple(Draw(resource, among, count) for (resource, among), count in kinds.items())
        blocks = tuple(
            Block(block.resource, mask_of(block.numa), amount(block.resource, block.size))
            for block in (entry.memory if machine.memory else ())
        )
        return Grant(entry.container, span(machine.numa_of(cpus), draws, blocks, 0), cpus, draws, blocks)


def _unfinished(demand: NumaRequest, grants: tuple[Grant, ...]) -> NumaRequest | None:
    """Each manager serves the containers in order, so one that it has passed gets nothing more from it."""
    held = {grant.container: grant for grant in grants}
    passed_cpus = passed_memory = lacking = False
    passed_devices: set[str] = set()
    containers: list[ContainerRequest] = []
    for wanted in reversed(demand.containers):
        grant = held.get(wanted.name) or Grant(wanted.name)
        devices = grant.device_counts()
        if wanted.role == "init":  # it may have ended and given its share back
            wanted = replace(
                wanted,
                cpus=0 if passed_cpus and not grant.cpus else wanted.cpus,
                memory=() if passed_memory and not grant.memory else wanted.memory,
                devices=tuple(e for e in wanted.devices if e[0] in devices or e[0] not in passed_devices),
            )
        lacking |= bool((wanted.cpus and not grant.cpus) or (wanted.memory and not grant.memory))
        lacking |= any(count and resource not in devices for resource, count in wanted.devices)
        passed_cpus |= bool(grant.cpus)
        passed_memory |= bool(grant.memory)
        passed_devices.update(devices)
        containers.append(wanted)
    return replace(demand, containers=tuple(reversed(containers))) if lacking else None


def faults(machine: Machine, held: int, doubled: int) -> tuple[str, ...]:
    found = []
    if reserved := held & machine.reserved:
        found.append(f"the kubelet has given reserved CPU {format_cpulist(reserved)} to a container")
    if doubled:
        found.append(f"the kubelet has given CPU {format_cpulist(doubled)} to two containers")
    return tuple(found)


_by_report: dict[int, ReportedAllocations] = {}


def reported_allocations(report: Report) -> ReportedAllocations:
    """Kept for as long as the report lives. Hashing a report would cost more than all the rest."""
    holdings = _by_report.get(id(report))
    if holdings is None:
        holdings = _by_report[id(report)] = ReportedAllocations(report)
        weakref.finalize(report, _by_report.pop, id(report), None)
    return holdings
