"""The kubelet's device manager, for the span of one pod's admission.

It takes devices at random from all that suit the hint. Where those are of several kinds, the draw stays open until
a later container or pod asks for the same resource; the replay then runs once for each way it could have gone.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from shim.numa.allocation import Draw
from shim.numa.hints import Hints, Need, least_width
from shim.numa.machine import Pool
from shim.numa.refusal import NO_DEVICES, RejectionError, counted
from shim.numa.state import Occupancy

MAX_OUTCOMES = 64


class ImpossibleDrawError(Exception):
    """These choices leave too few devices for a pod that is known to have got them."""


class ChoiceEnumerator:
    """Enumerates every sequence of choices, depth first, with one run of the replay for each."""

    def __init__(self) -> None:
        self._positions: list[list[int]] = []  # the position and the size of each
        self._depth = 0

    def choose(self, options: int) -> int:
        if self._depth == len(self._positions):
            self._positions.append([0, options])
        self._depth += 1
        return self._positions[self._depth - 1][0]

    def advance(self) -> bool:
        """Set up the next run, if there is one."""
        self._depth = 0
        while self._positions:
            self._positions[-1][0] += 1
            if self._positions[-1][0] < self._positions[-1][1]:
                return True
            self._positions.pop()
        return False


class DeviceManager:
    """For one resource. Counts are kept by kind."""

    def __init__(self, occupancy: Occupancy, resource: str, choices: ChoiceEnumerator) -> None:
        self._resource = resource
        self._all_numa = occupancy.machine.all_numa
        self._pool: Pool = occupancy.machine.pools[resource]
        # Without a policy, no verdict depends on which kind a draw took.
        self._choices = None if occupancy.machine.policy == "none" else choices
        self._free = dict(zip(self._pool.kinds, occupancy.devices[self._pool.place], strict=True))
        self._reusable: dict[int, int] = {}
        self._open = [(draw, False) for draw in occupancy.open_draws if draw.resource == resource]
        """Draws not yet taken out of the counts, each with whether it is an init container's."""
        self._free_kinds = tuple(kind for kind, count in self._free.items() if count)

    def hints(self, count: int, held: Sequence[Draw]) -> Hints | None:
        """Devices that are reusable, or `held` already, tie the hints to their nodes."""
        if not self._pool.has_topology:
            return None
        self._settle()
        own = [(draw.among[0], draw.count) for draw in held if draw.among]
        if held and sum(draw.count for draw in held) >= count:
            supply = own
        else:
            own += [(kind, number) for kind, number in self._reusable.items() if number]
            supply = [*own, *self._free.items()]
        width = least_width(self._all_numa, (Need(self._resource, count, self._pool.capacity),))
        return Hints((Need(self._resource, count, tuple(supply)),), width, ties=tuple(kind for kind, _ in own if kind))

    def allocate(self, count: int, is_init: bool, held: Sequence[Draw], nodes: int) -> Sequence[Draw]:
        self._settle()
        if held:
            self._keep(held, is_init)
            return held
        usable = sum(self._free.values()) + sum(self._reusable.values())
        if usable < count:
            raise RejectionError(NO_DEVICES, f"needs {counted(self._resource, count)}; free and healthy: {usable}")
        draws = []
        for pile, kinds in self._tiers(nodes):
            among = tuple([kind for kind in kinds if pile[kind]])
            if number := min(count, sum([pile[kind] for kind in among])):
                reused = pile is self._reusable
                draws.append(Draw(self._resource, among, number, reused))
                count -= number
            if not count:
                break
        self._open = [(draw, is_init) for draw in draws]
        if self._choices:
            return draws
        return [Draw(self._resource, self._free_kinds or draw.among, draw.count, draw.reused) for draw in draws]

    def _tiers(self, nodes: int) -> Iterator[tuple[dict[int, int], Sequence[int]]]:
        """Reusable devices, then those on the hint's nodes, those on other nodes, and those on none."""
        if self._reusable:
            yield self._reusable, sorted(self._reusable)
        kinds = self._pool.kinds
        if nodes:
            yield self._free, [kind for kind in kinds if kind & nodes]
            yield self._free, [kind for kind in kinds if kind and not kind & nodes]
            yield self._free, [kind for kind in kinds if not kind]
        else:
            yield self._free, kinds

    def _keep(self, held: Sequence[Draw], is_init: bool) -> None:
        for draw in held:
            for kind in draw.among:
                reusable = self._reusable.get(kind, 0)
                self._reusable[kind] = max(reusable, draw.count) if is_init else max(0, reusable - draw.count)

    def _settle(self) -> None:
        """Decide the open draws."""
        for draw, is_init in self._open:
            if draw.reused and is_init:
                continue
            pile = self._reusable if draw.reused else self._free
            among = draw.among if self._choices else sorted(pile)
            ways = list(islice(_splits(draw.count, [pile[kind] for kind in among]), MAX_OUTCOMES + 1))
            if not ways:
                raise ImpossibleDrawError
            way = ways[self._choices.choose(len(ways)) if self._choices else 0]
            for kind, number in zip(among, way, strict=True):
                pile[kind] -= number
                if is_init:
                    self._reusable[kind] = self._reusable.get(kind, 0) + number
        self._open = []


def _splits(count: int, piles: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Every way to take `count` from the piles."""
    if not piles:
        if not count:
            yield ()
        return
    for first in range(min(count, piles[0]), max(0, count - sum(piles[1:])) - 1, -1):
        for rest in _splits(count - first, piles[1:]):
            yield (first, *rest)
