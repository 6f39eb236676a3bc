"""A set of victims as the search builds it, with its cost and the laws that concern the whole set."""

from collections import Counter, defaultdict
from typing import TypeVar

from shim.cache.pod_info import HELD
from shim.model.flavor_keys import resource_of
from shim.planner.preemption.laws import NO_PRIORITY, OVER_GUARANTEE, Claim, Law, Laws, Obstacle
from shim.planner.preemption.units import Allowance, Cost, Scope, Unit
from shim.queues.tree import Queue

T = TypeVar("T")

NO_CURE = "the guarantees may add up to more than these nodes have, or what is free is spread over several"


class VictimSet:
    """Adding or removing a unit takes time for that unit alone."""

    def __init__(self, laws: Laws) -> None:
        self._laws = laws
        self.units: dict[Unit, None] = {}
        self.freed: Counter[tuple[Scope, str]] = Counter()
        self._totals = [0] * len(Cost._fields)
        self._priorities: Counter[int] = Counter()
        self._used: Counter[Allowance] = Counter()
        self._overdrawn: dict[Allowance, int] = {}
        self._taken: Counter[tuple[str, str]] = Counter()
        self._crossing: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        """By queue and resource, the sizes of the units that may be partly within the guarantee."""
        self._losses: Counter[tuple[Claim, str, frozenset[str]]] = Counter()
        self._queues: dict[str, Queue] = {}

    def add(self, unit: Unit) -> None:
        self.units[unit] = None
        self._count(unit, 1)

    def remove(self, unit: Unit) -> None:
        del self.units[unit]
        self._count(unit, -1)

    @property
    def cost(self) -> Cost:
        broken = sum(excess for allowance, excess in self._overdrawn.items() if allowance.obstacle is None)
        _, opted_out, _, drivers, in_time, pods = self._totals
        return Cost(broken, opted_out, max(self._priorities, default=NO_PRIORITY), drivers, in_time, pods)

    def obstacle(self, short: frozenset[str]) -> Obstacle | None:
        """The law that the set breaks, given the resources that are short. More victims never mend one."""
        for claim, path, named in self._losses:
            if claim.exceeded & short:
                return OVER_GUARANTEE
            # A queue that is owed nothing that is short must not trade blows with one that is owed something else.
            direct = bool(claim.covered & short)
            judged = named & short if direct or claim.overran else named
            lost = [resource for resource in sorted(judged) if not self._keeps(self._queues[path], resource, direct)]
            if lost and not (direct and self._laws.reclaims_any and len(lost) < len(judged)):
                return self._guarantee(self._queues[path], lost[0], judged, short)
        return next((each.obstacle for each in self._overdrawn if each.obstacle), None)

    def _keeps(self, queue: Queue, resource: str, may_cross: bool) -> bool:
        key = queue.path, resource
        surplus = self._surplus(queue, resource) - self._taken[key]
        return surplus >= 0 or (may_cross and surplus + max(self._crossing[key], default=0) > 0)

    def _surplus(self, queue: Queue, resource: str) -> int:
        return self._laws.state.quotas.lasting(queue.path, resource, without=HELD) - queue.guaranteed[resource]

    def _guarantee(self, queue: Queue, resource: str, judged: frozenset[str], short: frozenset[str]) -> Obstacle:
        text = f"would leave {queue.path} below its guarantee of {resource}"
        own = self._laws.app.queue
        if short.isdisjoint({*queue.guaranteed, *own.guaranteed, "pods"}):
            lacking = " and ".join(sorted(set(map(resource_of, short))))
            return Obstacle(Law.UNGUARANTEED_RESOURCE, f"{text}; a guarantee of {lacking} on {own.path} would evict it")
        if self._laws.reclaims_any or not any(self._surplus(queue, each) > 0 for each in judged):
            return Obstacle(Law.GUARANTEE, f"{text}; {NO_CURE}")
        return Obstacle(
            Law.PARTLY_BORROWED, f"{text}; preemption.reclaim: any on {own.path} would evict it all the same"
        )

    def _count(self, unit: Unit, sign: int) -> None:
        self._totals = [total + sign * each for total, each in zip(self._totals, unit.cost, strict=True)]
        _adjust(self._priorities, unit.cost.priority, sign)
        for key, size in unit.frees.items():
            self.freed[key] += sign * size
        for allowance, size in unit.allowances.items():
            self._used[allowance] += sign * size
            if (excess := self._used[allowance] - allowance.size) > 0:
                self._overdrawn[allowance] = excess
            else:
                self._overdrawn.pop(allowance, None)
        for claim, queue, sizes, judged in unit.losses:
            path = self._queues.setdefault(queue.path, queue).path if queue else ""
            _adjust(self._losses, (claim, path, frozenset(judged)), sign)
            for resource, size in sizes.items():
                self._taken[path, resource] += sign * size
                if unit.may_cross:
                    _adjust(self._crossing[path, resource], size, sign)


def _adjust(counter: Counter[T], key: T, change: int) -> None:
    if count := counter.pop(key, 0) + change:
        counter[key] = count
