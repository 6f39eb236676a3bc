"""What never changes about a node while its kubelet runs: the hardware and the policies, as bitmasks.

A set of CPUs is an integer with a bit for each CPU id, and a set of NUMA nodes one with a bit for each node id.
Devices of one resource that touch the same NUMA nodes are of one *kind*. The kubelet picks among those at random,
so only their number matters, and machines that differ only in device ids are the same `Machine`.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple
from weakref import WeakValueDictionary

from shim.model.cpulist import ids_of, mask_of, parse_cpulist
from shim.model.grouping import grouped
from shim.model.quantity import amount
from shim.model.report import ACROSS_NUMA, FULL_CORES, UNKNOWN, Device, Report

_LOCAL, _REMOTE = 10, 20  # what Linux assumes where the firmware gives no distances

Supply = tuple[tuple[int, int], ...]
"""Amounts of one resource, each with the NUMA nodes that it counts for."""


class _Group(NamedTuple):
    numa: int
    socket: int
    l3: int
    cores: tuple[int, ...]


class _Spec(NamedTuple):
    policy: str
    scope: str
    options: frozenset[str]
    pins_cpus: bool
    pod_level_managers: bool | None
    reserved: int
    groups: tuple[_Group, ...]
    distances: tuple[tuple[int, tuple[int, ...]], ...]
    memory: tuple[tuple[str, Supply], ...]
    devices: tuple[tuple[str, Supply, bool], ...]


class Pool(NamedTuple):
    """The devices of one resource."""

    place: int
    """In `Occupancy.devices`."""
    kinds: tuple[int, ...]
    capacity: Supply
    has_topology: bool


class Unit(NamedTuple):
    """A socket, a NUMA node or an L3 cache."""

    id: int
    cpus: int
    cores: tuple[int, ...]
    """By their lowest CPU."""


class Machine:
    """Equal machines are one object, so comparing and hashing them is free. Get one from `machine_of`."""

    def __init__(self, spec: _Spec) -> None:
        self.policy = spec.policy
        self.pod_scope = spec.scope == "pod"
        self.options = spec.options
        self.pins_cpus = spec.pins_cpus
        self.pod_level_managers = spec.pod_level_managers

        self.numa_ids = tuple(node for node, _ in spec.distances)
        self.all_numa = mask_of(self.numa_ids)
        self._distances = {node: dict(zip(self.numa_ids, row, strict=False)) for node, row in spec.distances}

        self.numa_units = _units((group.numa, group.cores) for group in spec.groups)
        self.sockets = _units((group.socket, group.cores) for group in spec.groups)
        self.caches = _units((group.l3, group.cores) for group in spec.groups)
        self.cores = tuple(core for socket in self.sockets for core in socket.cores)
        self.online = sum(self.cores)
        self.reserved = spec.reserved & self.online
        self.reserved_cores = sum(core for core in self.cores if core & self.reserved)
        self.numa_cpus = tuple((1 << unit.id, unit.cpus) for unit in self.numa_units)
        self.cpu_capacity: Supply = tuple((node, cpus.bit_count()) for node, cpus in self.numa_cpus)
        self.cpuless_numa = self.all_numa & ~self.numa_of(self.online)
        # The kubelet assumes that all cores, sockets and caches are alike, and rounds down where they are not.
        self.cpus_per_core = self.online.bit_count() // len(self.cores)
        self.cpus_per_socket = self.online.bit_count() // len(self.sockets)
        self.cpus_per_cache = self.online.bit_count() // len(self.caches)
        self.sockets_first = len(self.numa_units) > len(self.sockets)

        self.memory = dict(spec.memory)
        """Allocatable bytes by resource, with an entry for every NUMA node. Empty unless the policy is Static."""
        self.pools = {
            resource: Pool(place, tuple(kind for kind, _ in capacity), capacity, has_topology)
            for place, (resource, capacity, has_topology) in enumerate(spec.devices)
        }
        self.admits_by_totals = self._admits_by_totals()
        """No verdict depends on where the free CPUs and devices are, only on how many there are."""

    def _admits_by_totals(self) -> bool:
        regular = all(core.bit_count() == self.cpus_per_core for core in self.cores)
        regular &= all(socket.cpus.bit_count() == self.cpus_per_socket for socket in self.sockets)
        regular &= FULL_CORES not in self.options or self.reserved_cores == self.reserved
        regular &= ACROSS_NUMA not in self.options
        return self.policy in ("none", "best-effort") and not self.memory and (regular or not self.pins_cpus)

    def cpus_in(self, nodes: int) -> int:
        return sum(cpus for node, cpus in self.numa_cpus if node & nodes)

    def numa_of(self, cpus: int) -> int:
        return sum(node for node, own in self.numa_cpus if own & cpus)

    def mean_distance(self, nodes: int) -> float:
        """Over all ordered pairs of the nodes, each with itself included."""
        ids = ids_of(nodes)
        total = sum(self._distances[a].get(b, _LOCAL if a == b else _REMOTE) for a in ids for b in ids)
        return total / len(ids) ** 2


def _units(groups: Iterable[tuple[int, tuple[int, ...]]]) -> tuple[Unit, ...]:
    members = grouped((unit, core) for unit, cores in groups for core in cores)
    return tuple(
        Unit(unit, sum(cores), tuple(sorted(cores, key=lambda core: core & -core)))
        for unit, cores in sorted(members.items())
    )


def kind_of(device: Device, all_numa: int) -> int:
    return mask_of(node for node in device.numa if node >= 0) & all_numa


_machines: WeakValueDictionary[_Spec, Machine] = WeakValueDictionary()


def machine_of(report: Report) -> Machine:
    spec = _spec_of(report)
    return _machines.get(spec) or _machines.setdefault(spec, Machine(spec))


def _spec_of(report: Report) -> _Spec:
    ids, every_id = report.replayed_numa_ids(), report.numa_ids()
    all_numa = mask_of(ids)
    distances = {node.id: tuple(compress(node.distances, map(ids.__contains__, every_id))) for node in report.numa}
    pinned = {node.id: node.memory for node in report.numa} if report.memory_policy == "Static" else {}
    return _Spec(
        policy=report.topology_policy if report.settings_known() else UNKNOWN,
        scope=report.topology_scope,
        options=report.enabled_options(),
        pins_cpus=report.cpu_policy == "static",
        pod_level_managers=report.pod_level_managers,
        reserved=parse_cpulist(report.reserved_cpus),
        groups=tuple(
            _Group(g.numa, g.socket, g.socket if g.l3 is None else g.l3, tuple(map(parse_cpulist, g.cores)))
            for g in report.cpus
            if g.cores
        ),
        distances=tuple((node, distances.get(node, ())) for node in ids),
        memory=tuple(
            (resource, tuple((1 << node, amount(resource, pinned[node].get(resource, 0))) for node in ids))
            for resource in sorted({resource for sizes in pinned.values() for resource in sizes})
        ),
        devices=tuple(
            (
                resource,
                tuple(sorted(Counter(kind_of(device, all_numa) for device in devices).items())),
                any(device.numa for device in devices),
            )
            for resource, devices in sorted(report.devices.items())
        ),
    )
