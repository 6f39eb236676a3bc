"""The static CPU policy's usual pick: whole sockets and NUMA nodes, whole caches, whole cores, then single CPUs.

The kubelet calls a socket or a core whole when it has the *average* number of candidates, and then takes all of
its CPUs. On an irregular machine it so takes CPUs that were never candidates (Kubernetes issue 124066). This
module does the same, so that the caller can see it coming.
"""

from collections.abc import Iterable, Iterator, Sequence

from shim.model.cpulist import ids_of
from shim.model.report import ACROSS_CORES
from shim.numa.machine import Machine, Unit


def pack(machine: Machine, candidates: int, count: int, by_cache: bool = False) -> int:
    """`count` CPUs, given at least as many candidates."""
    pick = _Pick(machine, candidates, count)
    stages = [pick.whole_sockets, pick.whole_nodes] if machine.sockets_first else [pick.whole_nodes, pick.whole_sockets]
    if by_cache:
        stages.append(pick.caches)
    stages += [pick.across_cores] if ACROSS_CORES in machine.options else [pick.whole_cores, pick.single_cpus]
    for stage in stages:
        if pick.needed:
            stage()
    return pick.taken


def nodes_in_order(machine: Machine, candidates: int) -> list[Unit]:
    if machine.sockets_first:
        return _within(_fullest_first(machine.sockets, candidates), machine.numa_units, candidates)
    return _fullest_first(machine.numa_units, candidates)


def _sockets_in_order(machine: Machine, candidates: int) -> list[Unit]:
    if machine.sockets_first:
        return _fullest_first(machine.sockets, candidates)
    return _within(_fullest_first(machine.numa_units, candidates), machine.sockets, candidates)


def _fullest_first(units: Sequence[Unit], candidates: int) -> list[Unit]:
    """The units that have candidates: the fewest first, then by id."""
    open_units = [unit for unit in units if unit.cpus & candidates]
    if len(open_units) > 1:
        open_units.sort(key=lambda unit: (unit.cpus & candidates).bit_count())
    return open_units


def _within(outer: Sequence[Unit], inner: Sequence[Unit], candidates: int) -> list[Unit]:
    ranked = _fullest_first(inner, candidates)
    if len(outer) == 1:
        return ranked
    return list({unit.id: unit for around in outer for unit in ranked if unit.cpus & around.cpus & candidates}.values())


class _Pick:
    """Each stage fixes its order when it begins."""

    def __init__(self, machine: Machine, candidates: int, needed: int) -> None:
        self.machine = machine
        self.left = candidates
        self.needed = needed
        self.taken = 0

    def whole_nodes(self) -> None:
        if any(self._is_whole(unit) for unit in self.machine.numa_units):
            self._take_each([unit.cpus for unit in nodes_in_order(self.machine, self.left) if self._is_whole(unit)])

    def whole_sockets(self) -> None:
        average = self.machine.cpus_per_socket
        if self.needed >= average:
            sockets = _sockets_in_order(self.machine, self.left)
            self._take_each([unit.cpus for unit in sockets if (unit.cpus & self.left).bit_count() == average])

    def caches(self) -> None:
        for cache in self._caches_in_order():
            if self.needed >= self.machine.cpus_per_cache:
                self._take_each([unit.cpus for unit in self._caches_in_order() if self._is_whole(unit)])
            if self.needed:
                self._rest_from(cache)
            if not self.needed:
                return

    def whole_cores(self) -> None:
        average, left = self.machine.cpus_per_core, self.left
        if self.needed >= average:
            cores = (core for unit in self._inner_units() for core in unit.cores)
            self._take_each((core for core in cores if (core & left).bit_count() == average), smallest=average)

    def single_cpus(self) -> None:
        self._take_singly(self._cores_in_order())

    def across_cores(self) -> None:
        self._take_singly([socket.cpus for socket in _sockets_in_order(self.machine, self.left)])

    def _is_whole(self, unit: Unit) -> bool:
        return unit.cpus & self.left == unit.cpus and unit.cpus.bit_count() <= self.needed

    def _inner_units(self) -> list[Unit]:
        return (nodes_in_order if self.machine.sockets_first else _sockets_in_order)(self.machine, self.left)

    def _caches_in_order(self) -> list[Unit]:
        return _within(nodes_in_order(self.machine, self.left), self.machine.caches, self.left)

    def _cores_in_order(self) -> Iterator[int]:
        left = self.left
        for unit in self._inner_units():
            yield from sorted([core & left for core in unit.cores if core & left], key=int.bit_count)

    def _rest_from(self, cache: Unit) -> None:
        """Finish on the cache's lowest cores, if their candidates come out at exactly the need."""
        threads = self.machine.cpus_per_core
        cpus = sum([core & self.left for core in cache.cores if core & self.left][: -(-self.needed // threads)])
        if self.needed % 2 and threads > 1 and cpus.bit_count() > self.needed:
            cpus ^= 1 << cpus.bit_length() - 1
        if cpus.bit_count() == self.needed:
            self._take_each([cpus])

    def _take_each(self, sets: Iterable[int], smallest: int = 1) -> None:
        """Take each set whole, passing over those that are too big."""
        needed, taken = self.needed, self.taken
        for cpus in sets:
            if (size := cpus.bit_count()) <= needed:
                taken |= cpus
                needed -= size
                if needed < smallest:
                    break
        self.needed, self.taken, self.left = needed, taken, self.left & ~taken

    def _take_singly(self, sets: Iterable[int]) -> None:
        self._take_each(1 << cpu for cpus in sets for cpu in ids_of(cpus & self.left))
