"""The kubelet's memory manager under the Static policy, for the span of one pod's admission."""

from collections.abc import Sequence

from msgspec.structs import replace

from shim.model.cpulist import ids_of
from shim.model.grouping import grouped
from shim.model.numa_request import ContainerRequest
from shim.numa.allocation import Block
from shim.numa.hints import Affinity, Hints, Need, least_width, narrowest
from shim.numa.refusal import NO_MEMORY, RejectionError, counted, listed, what_is_free
from shim.numa.state import MemoryBank, Occupancy

Sizes = tuple[tuple[str, int], ...]


class MemoryManager:
    def __init__(self, occupancy: Occupancy) -> None:
        self._machine = occupancy.machine
        self._bank = MemoryBank(occupancy.machine, occupancy.memory)
        self._reusable: dict[tuple[str, int], int] = {}
        """Init containers' bytes, by resource and exact set of nodes."""

    def hints(self, sizes: Sizes, held: Sequence[Block]) -> Hints | None:
        """With no mask to offer, the manager has no opinion: the merge passes, and the allocation fails."""
        all_numa = self._machine.all_numa
        if held:
            nodes = held[0].nodes
            needs = tuple(Need(resource, 0, ()) for resource, _ in sizes)
            return Hints(needs, nodes.bit_count(), all_numa ^ nodes, _each(nodes))
        hints = self._own_hints(sizes)
        groups = self._bank.groups
        widest = (all_numa & ~sum(groups), *groups.values())
        return hints if any(mask and hints.offers(mask) for mask in widest) else None

    def allocate(self, container: ContainerRequest, held: Sequence[Block], affinity: Affinity) -> Sequence[Block]:
        blocks = held or self._reserve(container.memory, self._nodes_for(container.memory, affinity))
        for block in blocks:
            key = block.resource, block.nodes
            reusable = self._reusable.get(key, 0)
            if held:  # a report shows init containers' blocks less what has been reused
                self._reusable[key] = reusable + block.size * (container.role == "init")
            elif container.role == "init":
                self._reusable[key] = max(reusable, block.size)
            else:
                self._reusable[key] = reusable - block.reused
        return blocks

    def _reserve(self, sizes: Sizes, nodes: int) -> list[Block]:
        blocks = []
        for resource, size in sizes:
            reused = min(size, self._reusable.get((resource, nodes), 0))
            self._bank.reserve(resource, nodes, size - reused)
            blocks.append(Block(resource, nodes, size, reused))
        return blocks

    def _nodes_for(self, sizes: Sizes, affinity: Affinity) -> int:
        nodes = affinity.nodes
        if not nodes or any(self._bank.free_in(resource, nodes) < size for resource, size in sizes):
            hints = self._own_hints(sizes)
            widened = replace(hints, ties=_each(nodes))
            if not (nodes and widened.offers(nodes)):
                nodes = narrowest(widened, self._machine.all_numa)
            if not nodes or (affinity.preferred and nodes.bit_count() != hints.width):
                raise self._rejection(sizes, affinity)
        if self._bank.crosses_group(nodes):
            raise self._rejection(sizes, affinity)
        return nodes

    def _own_hints(self, sizes: Sizes) -> Hints:
        capacity = tuple([Need(resource, size, self._machine.memory.get(resource, ())) for resource, size in sizes])
        reusable = grouped((resource, (nodes, size)) for (resource, nodes), size in self._reusable.items())
        needs = [Need(name, size, self._bank.supply(name), tuple(reusable.get(name, ()))) for name, size in sizes]
        return Hints(tuple(needs), least_width(self._machine.all_numa, capacity), groups=(*self._bank.groups.items(),))

    def _rejection(self, sizes: Sizes, affinity: Affinity) -> RejectionError:
        wanted = f"needs {listed(counted(resource, size) for resource, size in sizes)}"
        if affinity.nodes not in (0, self._machine.all_numa):
            wanted += f" on NUMA node {listed(ids_of(affinity.nodes))}"
        return RejectionError(NO_MEMORY, "; ".join([wanted, *what_is_free(self._machine, [self._own_hints(sizes)])]))


def _each(nodes: int) -> tuple[int, ...]:
    return tuple(1 << node for node in ids_of(nodes))
