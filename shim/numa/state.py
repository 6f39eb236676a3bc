"""What is free on a machine: the value that admission reads, and the tally that builds it."""

from collections.abc import Iterable

from msgspec import Struct

from shim.numa.allocation import Block, Draw, Grant
from shim.numa.machine import Machine


class Memory(Struct, frozen=True, gc=False):
    free: tuple[tuple[int, ...], ...] = ()
    """Bytes, in the order of `Machine.memory`."""
    groups: tuple[tuple[int, int], ...] = ()
    """Each NUMA node that holds a block, with that block's nodes: no other set may use it until it is empty again."""


class Occupancy(Struct, frozen=True, cache_hash=True):
    """Equal by value and free of names, so that like machines in a like state share their verdicts."""

    machine: Machine
    cpus: int
    """Online, unreserved and unassigned."""
    devices: tuple[tuple[int, ...], ...]
    """Healthy and unassigned, for each pool and kind. The `open_draws` are yet to come out of these."""
    open_draws: tuple[Draw, ...]
    """Devices of unreported pods whose kind only the next report can tell."""
    memory: Memory
    unsettled: bool = False
    """An unreported pod holds CPUs or memory, and nobody can tell which."""
    faults: tuple[str, ...] = ()
    """What the report shows of the kubelet's CPU bug, for people to read."""
    from_counts: bool = False
    """It comes from a NodeResourceTopology, so its CPU ids were made up to stand for the counts."""


class MemoryBank:
    """A mutable `Memory`."""

    def __init__(self, machine: Machine, memory: Memory) -> None:
        self._nodes = [1 << node for node in machine.numa_ids]
        self._free = {resource: list(sizes) for resource, sizes in zip(machine.memory, memory.free, strict=True)}
        self.groups = dict(memory.groups)

    def supply(self, resource: str) -> tuple[tuple[int, int], ...]:
        return tuple(zip(self._nodes, self._free.get(resource, ()), strict=False))

    def free_in(self, resource: str, nodes: int) -> int:
        return sum(size for node, size in self.supply(resource) if node & nodes)

    def crosses_group(self, nodes: int) -> bool:
        """The kubelet checks this only for a block on several nodes."""
        return nodes.bit_count() > 1 and any(node & nodes and group != nodes for node, group in self.groups.items())

    def reserve(self, resource: str, nodes: int, size: int) -> None:
        """Fill the nodes in ascending order."""
        free = self._free.get(resource)
        for place, node in enumerate(self._nodes):
            if node & nodes:
                # Where a node has blocks of both sorts, its own came last: the other order is refused.
                self.groups[node] = node if self.groups.get(node) == node else nodes
                if free:
                    taken = min(size, free[place])
                    free[place] -= taken
                    size -= taken

    def freeze(self) -> Memory:
        return Memory(tuple(map(tuple, self._free.values())), tuple(sorted(self.groups.items())))


class Tally:
    """A mutable `Occupancy`, while pods are subtracted from it."""

    def __init__(self, machine: Machine, cpus: int, devices: list[list[int]], memory: Memory) -> None:
        self.machine = machine
        self.cpus = cpus
        self.devices = devices
        self.open_draws: dict[tuple[str, tuple[int, ...]], int] = {}
        self.bank = MemoryBank(machine, memory)
        self.unsettled = False

    def has_room(self, claim: Grant) -> bool:
        if claim.cpus & ~self.cpus:
            return False
        for draw in claim.devices:
            if self._devices_left(draw.resource, draw.among) < draw.count:
                return False
        for block in claim.memory:
            if self.bank.free_in(block.resource, block.nodes) < block.size or self.bank.crosses_group(block.nodes):
                return False
        return True

    def _devices_left(self, resource: str, among: tuple[int, ...]) -> int:
        pool = self.machine.pools[resource]
        free = self.devices[pool.place]
        left = sum(free[pool.kinds.index(kind)] for kind in among)
        for (drawn, kinds), count in self.open_draws.items():
            if drawn == resource and all(kind in among for kind in kinds):
                left -= count
        return left

    def charge(self, claim: Grant) -> None:
        """The claim is all that one pod takes, with nothing in it twice."""
        self.cpus &= ~claim.cpus
        for draw in claim.devices:
            if len(draw.among) == 1:
                pool = self.machine.pools[draw.resource]
                free, kind = self.devices[pool.place], pool.kinds.index(draw.among[0])
                free[kind] = max(0, free[kind] - draw.count)
            else:
                key = draw.resource, draw.among
                self.open_draws[key] = self.open_draws.get(key, 0) + draw.count
        self.reserve(claim.memory)

    def reserve(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self.bank.reserve(block.resource, block.nodes, block.size)

    def freeze(self, faults: tuple[str, ...] = ()) -> Occupancy:
        draws = tuple(Draw(resource, among, count) for (resource, among), count in sorted(self.open_draws.items()))
        devices = tuple(map(tuple, self.devices))
        return Occupancy(self.machine, self.cpus, devices, draws, self.bank.freeze(), self.unsettled, faults)
