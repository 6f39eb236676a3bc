"""The kubelet's CPU manager under the static policy, for the span of one pod's admission."""

from functools import lru_cache

from shim.model.cpulist import ids_of
from shim.model.numa_request import ContainerRequest
from shim.model.quantity import CPU
from shim.model.report import ACROSS_NUMA, BY_L3, BY_SOCKET, FULL_CORES
from shim.numa.cpu_packing import pack
from shim.numa.cpu_spreading import spread
from shim.numa.hints import Hints, Need, least_width, subsets
from shim.numa.machine import Machine
from shim.numa.refusal import NO_CPUS, NO_WHOLE_CORES, RejectionError, counted


class CpuManager:
    def __init__(self, machine: Machine, free: int) -> None:
        self._machine = machine
        self._free = free
        self._reusable = 0
        self.stolen = 0
        """Picked though reserved or in use."""

    def hints(self, count: int, held: int) -> Hints:
        """CPUs that are reusable, or `held` already, tie the hints to their nodes."""
        machine = self._machine
        if held.bit_count() >= count:
            own = usable = held
        else:
            own = self._reusable | held
            usable = own | self._free
        supply = tuple([(node, (cpus & usable).bit_count()) for node, cpus in machine.numa_cpus])
        width, also_preferred = _preference(machine, count)
        ties = tuple(1 << node for node in ids_of(machine.numa_of(own))) if own else ()
        return Hints((Need(CPU, count, supply),), width, machine.cpuless_numa, ties, also_preferred=also_preferred)

    def allocate(self, container: ContainerRequest, held: int, nodes: int) -> int:
        cpus = held or self._pick(container.cpus, nodes)
        self._free &= ~cpus
        self._reusable = self._reusable | cpus if container.role == "init" else self._reusable & ~cpus
        return cpus

    def _pick(self, count: int, nodes: int) -> int:
        machine = self._machine
        if FULL_CORES in machine.options:
            self._check_whole_cores(count)
        usable = self._free | self._reusable
        if usable.bit_count() < count:
            raise RejectionError(NO_CPUS, f"needs {counted(CPU, count)}; free: {usable.bit_count()}")
        near = machine.cpus_in(nodes)
        if BY_SOCKET in machine.options:
            near = sum(socket.cpus for socket in machine.sockets if socket.cpus & near)
        near &= usable
        cpus = self._take(near, min(count, near.bit_count()))
        cpus |= self._take(usable & ~cpus, count - cpus.bit_count())
        self.stolen |= cpus & ~usable
        return cpus

    def _check_whole_cores(self, count: int) -> None:
        threads = self._machine.cpus_per_core
        if count % threads:
            detail = f"needs {counted(CPU, count)}, but {FULL_CORES} gives only multiples of {threads}"
            raise RejectionError(NO_WHOLE_CORES, detail)
        free = (self._free & ~self._machine.reserved_cores).bit_count()
        if count > free:
            detail = f"needs {counted(CPU, count)}; free on cores without a reserved CPU: {free}"
            raise RejectionError(NO_WHOLE_CORES, detail)

    def _take(self, candidates: int, count: int) -> int:
        if not count:
            return 0
        if ACROSS_NUMA in self._machine.options:
            return spread(self._machine, candidates, count)
        return pack(self._machine, candidates, count, by_cache=BY_L3 in self._machine.options)


@lru_cache(maxsize=4096)
def _preference(machine: Machine, count: int) -> tuple[int, frozenset[int]]:
    """The preferred width and, under `align-by-socket`, the masks that span no more sockets than it must."""
    nodes = machine.all_numa & ~machine.cpuless_numa
    width = least_width(nodes, (Need(CPU, count, machine.cpu_capacity),))
    nodes_per_socket = len(machine.numa_units) // len(machine.sockets)
    if BY_SOCKET not in machine.options or not nodes_per_socket:
        return width, frozenset()
    masks = subsets(nodes)
    spanned = sum(masks & machine.numa_of(socket.cpus) != 0 for socket in machine.sockets)
    return width, frozenset(masks[spanned == -(-width // nodes_per_socket)].tolist())
