"""The pick under `distribute-cpus-across-numa`: equal shares from the fewest nodes, leaving the nodes most even."""

import math
from collections.abc import Iterator, Sequence

from shim.model.quantity import CPU
from shim.model.report import FULL_CORES
from shim.numa.cpu_packing import nodes_in_order, pack
from shim.numa.machine import Machine
from shim.numa.refusal import NO_CPUS, UNPREDICTABLE, RejectionError, counted

_MAX_TRIALS = 5000
"""Any request on 8 NUMA nodes takes fewer."""


def spread(machine: Machine, candidates: int, count: int) -> int:
    """`count` CPUs, given at least as many candidates."""
    step = machine.cpus_per_core if FULL_CORES in machine.options else 1
    if count % step == 0:
        nodes = [unit.cpus for unit in nodes_in_order(machine, candidates)]
        search = _Search([(cpus & candidates).bit_count() for cpus in nodes], count, step)
        steps_per_node = math.ceil(math.ceil(machine.online.bit_count() / step) / len(machine.numa_units))
        for width in range(math.ceil(count // step / steps_per_node), min(count // step, len(nodes)) + 1):
            if portions := search.portions(width):
                return _take(machine, candidates, [(nodes[node], size) for node, size in portions])
    return pack(machine, candidates, count)


def _take(machine: Machine, candidates: int, portions: list[tuple[int, int]]) -> int:
    taken = 0
    for cpus, size in portions:
        left = candidates & cpus & ~taken
        if left.bit_count() < size:
            raise _uneven(sum(size for _, size in portions))
        taken |= pack(machine, left, size)
    return taken


def _uneven(count: int) -> RejectionError:
    return RejectionError(NO_CPUS, f"needs {counted(CPU, count)}, which the kubelet fails to share out over NUMA nodes")


class _Search:
    """Nodes are positions in `free`, which is in the kubelet's order."""

    def __init__(self, free: list[int], count: int, step: int) -> None:
        self.free = free
        self.count = count
        self.step = step
        self.trials = 0

    def portions(self, width: int) -> list[tuple[int, int]]:
        """Nodes and sizes in the order in which they are picked, or none if no `width` nodes will do."""
        share = self.count // width // self.step * self.step
        rest = self.count - share * width
        best: tuple[float, _Slice, _Slice] | None = None
        for chosen in _combinations(range(len(self.free)), width):
            if best and best[0] == 0:
                break
            self._count_trial()
            sizes = [self.free[node] for node in chosen]
            if min(sizes) < share or sum(size // self.step for size in sizes) * self.step < self.count:
                continue
            for unevenness, donors in self._ways(chosen, share, rest):
                if best is None or unevenness < best[0]:
                    best = unevenness, chosen, donors
        if best is None:
            return []
        _, chosen, donors = best
        extra = self._take_in_turn(self._after(chosen, share), donors, rest)
        return [(node, share) for node in chosen] + [(node, self.step) for node in extra]

    def _ways(self, chosen: "_Slice", share: int, rest: int) -> Iterator[tuple[float, "_Slice"]]:
        """Each set of nodes that could give the rest, with how uneven that leaves the machine."""
        after = self._after(chosen, share)
        if not rest:
            yield _deviation(after), _Slice([], 0)
            return
        able = [node for node in chosen if after[node] >= self.step]
        for width in range(len(able), 0, -1):
            for donors in _combinations(able, width):
                self._count_trial()
                if sum(after[node] for node in donors) >= rest:
                    left = after.copy()
                    self._take_in_turn(left, donors, rest)
                    yield _deviation(left), donors

    def _after(self, chosen: "_Slice", share: int) -> list[int]:
        after = self.free.copy()
        for node in chosen:
            after[node] -= share
        return after

    def _take_in_turn(self, left: list[int], donors: "_Slice", rest: int) -> list[int]:
        """Take the rest out of `left`, a step from each donor in turn."""
        turns: list[int] = []
        while rest:
            able = [node for node in donors if left[node] >= self.step][: rest // self.step]
            if not able:  # the kubelet would go round for ever
                raise _uneven(self.count)
            for node in able:
                left[node] -= self.step
            rest -= self.step * len(able)
            turns += able
        return turns

    def _count_trial(self) -> None:
        self.trials += 1
        if self.trials > _MAX_TRIALS:
            raise RejectionError(UNPREDICTABLE, f"needs {self.count} CPUs, spread in too many possible ways to replay")


def _deviation(sizes: list[int]) -> float:
    mean = _round(sum(sizes) / len(sizes))
    return _round(math.sqrt(sum((size - mean) ** 2 for size in sizes) / len(sizes)))


def _round(number: float) -> float:
    return math.floor(number * 1000 + 0.5) / 1000


class _Slice:
    """A Go slice: `append` writes in place while the array has room, and copies to one twice as long otherwise.

    The kubelet keeps its best combination without copying it. So from four nodes on, later combinations overwrite
    its last members, and the CPUs come from other nodes than it chose.
    """

    def __init__(self, array: list[int], length: int) -> None:
        self._array = array
        self._length = length

    def __iter__(self) -> Iterator[int]:
        return iter(self._array[: self._length])

    def append(self, member: int) -> "_Slice":
        array = self._array if self._length < len(self._array) else self._array + [0] * max(1, self._length)
        array[self._length] = member
        return _Slice(array, self._length + 1)


def _combinations(members: Sequence[int], width: int, prefix: _Slice | None = None) -> Iterator[_Slice]:
    prefix = prefix or _Slice([], 0)
    if not width:
        yield prefix
        return
    for place in range(len(members) - width + 1):
        yield from _combinations(members[place + 1 :], width - 1, prefix.append(members[place]))
