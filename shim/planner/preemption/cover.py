"""The cheapest lawful set of victims that frees given amounts, by branch and bound.

Each level takes one gap that is still open, and tries in turn every unit that narrows it. The first descent is the
greedy choice; the rest improves on it, or backtracks when an early pick has used up a budget or a surplus.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from shim.planner.preemption.units import Cost, Scope, Unit
from shim.planner.preemption.victim_set import VictimSet

Gap = tuple[Scope, str]

_STEPS = 2000
"""Beyond one for each unit, which the first descent may need."""
_STEPS_A_CHECK = 10


class Cover(NamedTuple):
    cost: Cost
    units: list[Unit]


class InTheWay(NamedTuple):
    units: list[Unit]
    """One of them at least must go too."""
    fewest: int = 1
    """Pods."""


class _Options:
    """The units that narrow one gap, the cheapest first. For each position, what they and those after them free."""

    def __init__(self, gap: Gap, size: int, units: list[Unit]) -> None:
        # Of equal cost, the one that frees the most of the gap and the least beyond it, then the newest.
        self.units = sorted(
            units, key=lambda u: (u.cost, -min(u.frees[gap], size), u.frees[gap], -u.started, u.pods[0].pod.key)
        )
        sizes = [unit.frees[gap] for unit in reversed(self.units)]
        self.total, self.largest = [*accumulate(sizes, initial=0)][::-1], [*accumulate(sizes, max, initial=0)][::-1]
        self.position = 0


class CoverSearch:
    def __init__(
        self,
        victims: VictimSet,
        gaps: Mapping[Gap, int],
        short: frozenset[str],
        units: list[Unit],
        blockers: Callable[[list[Unit]], InTheWay | None],
    ) -> None:
        """`victims` may hold earlier choices, and is left as it was found. `blockers` runs the filters without some
        units: it gives None if they pass, and otherwise the units that could be in their way.
        """
        self._victims, self._short, self._blockers = victims, short, blockers
        self._needed = {gap: size + victims.freed[gap] for gap, size in gaps.items()}
        narrowing: dict[Gap, list[Unit]] = {gap: [] for gap in gaps}
        for unit in units:
            for gap in unit.frees.keys() & gaps.keys():
                narrowing[gap].append(unit)
        self._options = {gap: _Options(gap, gaps[gap], narrowing[gap]) for gap in gaps}
        self._overrunning = sum(unit.cost.pods - unit.cost.in_time for unit in units)
        self._chosen: list[Unit] = []
        self._excluded: set[Unit] = set(victims.units)
        self._steps = _STEPS + len(units)
        self._alike_are_equal = True
        """Until a filter has objected, units that free and cost the same need not all be tried."""
        self._bound: Cost | None = None
        self._best: Cover | None = None

    def best(self, to_beat: Cost | None = None, known: list[Unit] | None = None) -> Cover | None:
        """`known` is a cover to start from."""
        self._bound = to_beat
        if known is not None:
            self._try(known)
        levels = [self._branch()]  # generators in place of recursion, since a set can have thousands of units
        while levels:
            if (deeper := next(levels[-1], None)) is None:
                levels.pop()
            else:
                levels.append(deeper)
        return self._best

    def _try(self, units: list[Unit]) -> None:
        for unit in units:
            self._victims.add(unit)
        if not (self._victims.obstacle(self._short) or self._open_gaps()) and self._blockers(units) is None:
            self._record(units)
        for unit in units:
            self._victims.remove(unit)

    def _branch(self) -> Iterator[Any]:
        victims = self._victims
        if victims.obstacle(self._short) or (self._bound and victims.cost >= self._bound):
            return
        if open_gaps := self._open_gaps():
            fewest = 0
            for gap, size in open_gaps.items():
                options = self._options[gap]
                if options.total[options.position] < size:
                    return
                fewest = max(fewest, -(-size // options.largest[options.position]))
            cost, options = victims.cost, self._options[next(iter(open_gaps))]
            in_time = cost.in_time + max(fewest - self._overrunning, 0)
            if not self._bound or cost._replace(in_time=in_time, pods=cost.pods + fewest) < self._bound:
                yield from self._each(options.units, options)
            return
        self._steps -= _STEPS_A_CHECK
        if (blockers := self._blockers(self._chosen)) is None:
            self._record(self._chosen)
            return
        self._alike_are_equal = False
        units, cost = sorted(blockers.units, key=lambda unit: (unit.cost, -unit.started)), victims.cost
        priority = max(cost.priority, min((unit.cost.priority for unit in units), default=cost.priority))
        in_time = cost.in_time + blockers.fewest * all(unit.cost.in_time == unit.cost.pods for unit in units)
        least = cost._replace(priority=priority, in_time=in_time, pods=cost.pods + blockers.fewest)
        if not self._bound or least < self._bound:
            yield from self._each(units, None)

    def _each(self, units: list[Unit], options: _Options | None) -> Iterator[Any]:
        """With each unit in turn, and without those before it."""
        start, tried, seen = options.position if options else 0, [], set()
        for position in range(start, len(units)):
            if (unit := units[position]) in self._excluded:
                continue
            if self._steps <= 0:
                break
            self._excluded.add(unit)
            tried.append(unit)
            if (likeness := _likeness(unit)) in seen and self._alike_are_equal:
                continue
            seen.add(likeness)
            self._steps -= 1
            if options:
                options.position = position + 1
            self._victims.add(unit)
            self._chosen.append(unit)
            yield self._branch()
            self._victims.remove(self._chosen.pop())
        self._excluded.difference_update(tried)
        if options:
            options.position = start

    def _open_gaps(self) -> dict[Gap, int]:
        freed = self._victims.freed
        return {gap: size - freed[gap] for gap, size in self._needed.items() if size > freed[gap]}

    def _record(self, units: list[Unit]) -> None:
        """Without the units that turn out not to be needed, the dearest spared first."""
        victims, kept, spared = self._victims, dict.fromkeys(units), []
        for unit in sorted(units, key=lambda each: each.cost, reverse=True):
            if all(victims.freed[gap] - size >= self._needed.get(gap, 0) for gap, size in unit.frees.items()):
                victims.remove(unit)
                if (
                    not victims.obstacle(self._short)
                    and self._blockers([each for each in kept if each is not unit]) is None
                ):
                    del kept[unit]
                    spared.append(unit)
                else:
                    victims.add(unit)
        if not self._bound or victims.cost < self._bound:
            self._bound, self._best = victims.cost, Cover(victims.cost, list(kept))
        for unit in spared:
            victims.add(unit)


def _likeness(unit: Unit) -> object:
    return (
        unit.cost,
        unit.may_cross,
        *unit.frees.items(),
        *unit.allowances.items(),
        *((loss.claim, *loss.sizes.items(), frozenset(loss.judged)) for loss in unit.losses),
    )
