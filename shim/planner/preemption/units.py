"""The units in which pods are evicted: one pod, or a whole gang. Each carries what the search needs to weigh it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from shim.cache.guarantees import judged_by
from shim.cache.pod_info import GangKey, PodInfo
from shim.cache.run_times import overruns_at
from shim.framework.gang import Disruption, Gang
from shim.framework.profile import Profile
from shim.model.cached import cached_property
from shim.model.grouping import grouped
from shim.planner.preemption.laws import NO_PRIORITY, Claim, Law, Laws, Obstacle, is_driver
from shim.queues.tree import Queue

Scope = str | tuple[str, str]
"""Where room can be short: a node's name, or a limit's account and queue."""


class Cost(NamedTuple):
    """Of a set of victims. The smallest is the best, and no victim makes it smaller."""

    broken_budgets: int = 0
    opted_out: int = 0
    priority: int = NO_PRIORITY
    """The highest."""
    drivers: int = 0
    in_time: int = 0
    """The pods that have not overrun. The others count only in `broken_budgets` and `pods`."""
    pods: int = 0


@dataclass(frozen=True, slots=True)
class Allowance:
    """Something of which a plan may use only so much: a disruption budget, or a gang's members above its minimum."""

    key: Hashable
    size: int
    obstacle: Obstacle | None = field(compare=False)
    """None if a plan may go past it, at a cost. Its text names a queue, but one budget may cover several."""


class Loss(NamedTuple):
    """What a unit takes from a queue whose guarantee protects it."""

    claim: Claim
    queue: Queue | None
    sizes: dict[str, int]
    """Of the resources that the guarantee names."""
    judged: set[str]
    """Those of them that decide whether the pods are borrowed."""


class Unit:
    __slots__ = ("allowances", "cost", "frees", "losses", "may_cross", "pods", "started")

    def __init__(self, pods: list[PodInfo], cost: Cost, may_cross: bool) -> None:
        self.pods, self.cost = pods, cost
        self.may_cross = may_cross
        """Whether it may go if only a part of it is borrowed."""
        self.started = min(entry.pod.started or float("inf") for entry in pods)
        self.frees: Counter[tuple[Scope, str]] = Counter()
        self.allowances: Counter[Allowance] = Counter()
        self.losses: list[Loss] = []


class Units:
    """Makes each unit once, for one search."""

    def __init__(self, profile: Profile, laws: Laws) -> None:
        self._profile, self._laws, self._state = profile, laws, laws.state
        self._by_pod: dict[str, list[Unit]] = {}
        self._gangs: dict[GangKey, tuple[Gang, Counter[str], Unit | None]] = {}
        self._limits = {(limit.account, limit.queue) for limit in laws.app.limits if limit.max}

    @property
    def met_gangs(self) -> bool:
        return bool(self._gangs)

    def holding(self, entries: Iterable[PodInfo]) -> list[Unit]:
        """Every unit that has one of these pods, and that no law protects pod by pod."""
        found: dict[Unit, None] = {}
        for entry in entries:
            if (units := self._by_pod.get(entry.pod.uid)) is None:
                units = self._by_pod[entry.pod.uid] = [] if self._laws.obstacle(entry) else self._units_of(entry)
            found.update(dict.fromkeys(units))
        return list(found)

    def _units_of(self, entry: PodInfo) -> list[Unit]:
        key = entry.gang or self._foreign_gang(entry)
        if key is None or entry.leaving or self._laws.awaits:
            return [self._unit([entry])]
        gang, placed, whole = self._gangs.get(key) or self._gangs.setdefault(key, self._read(key))
        if gang.disruption is Disruption.SINGLE:
            return [self._unit([entry])]
        units, group = [whole] if whole else [], gang.group_of(entry)
        # A gang that is below its minimum already, or whose minimum is unknown, has no member to spare.
        spare = placed[group] - gang.minimum.get(group, 0)
        if spare > 0 and not (gang.fault or gang.disruption is Disruption.ALL or Counter(gang.minimum) - placed):
            units.append(single := self._unit([entry]))
            single.allowances[Allowance((gang.key, group), spare, _needed_by(gang))] = 1
            single.allowances[Allowance(gang.key, placed.total(), _needed_by(gang))] = 1
        return units

    def _foreign_gang(self, entry: PodInfo) -> GangKey | None:
        """The cache files only our own pods under gangs, but Kubernetes' PodGroups bind every scheduler."""
        return None if entry.app else self._profile.gang_of(entry.pod, "", native_only=True)

    @cached_property
    def _foreign_members(self) -> Mapping[GangKey | None, list[PodInfo]]:
        entries = self._state.pods.values()
        return grouped((self._foreign_gang(each), each) for each in entries if each.pod.scheduling_group)

    def _read(self, key: GangKey) -> tuple[Gang, Counter[str], Unit | None]:
        gang = self._profile.read_gang(self._state, key)
        if not gang.members:
            gang = replace(gang, members=tuple(self._foreign_members[key]))
        placed, whole = gang.placed, None
        if (gang.minimum or gang.fault or gang.disruption is Disruption.ALL) and not any(
            map(self._laws.obstacle, placed)
        ):
            whole = self._unit(placed, is_gang=True)
            whole.allowances[Allowance(key, len(placed), _needed_by(gang))] = len(placed)  # so no member goes twice
        return gang, Counter(map(gang.group_of, placed)), whole

    def _unit(self, pods: list[PodInfo], is_gang: bool = False) -> Unit:
        laws, state = self._laws, self._state
        if laws.awaits:  # waiting for a job is better than waiting for a service
            cost = Cost(priority=int(not pods[0].pod.runs_to_completion), in_time=1, pods=1)
        else:
            in_time = [entry for entry in pods if overruns_at(state.quotas, entry, laws.now) > laws.now]
            opted_out = sum(not state.listers.allows_preemption(entry.pod) for entry in in_time)
            drivers = sum(is_driver(state, entry) for entry in in_time)
            priority = max((entry.priority for entry in in_time), default=NO_PRIORITY)
            cost = Cost(0, opted_out, priority, drivers, len(in_time), len(pods))
        unit, losses = Unit(pods, cost, is_gang or laws.reclaims_any), dict[tuple[Claim, str], Loss]()
        for entry in pods:
            app, requests = state.quotas.apps.get(entry.app), state.quotas.cost(entry)
            limits = [(limit.account, limit.queue) for limit in app.limits] if app and self._limits else ()
            scopes: list[Scope] = [entry.node, *self._limits.intersection(limits)]
            for scope in scopes:
                for resource, size in requests:
                    unit.frees[scope, resource] += size
            if (claim := laws.claim_on_pod(entry)).reclaims:
                for queue in claim.guarded or (None,):
                    path = queue.path if queue else ""
                    *_, sizes, judged = losses.setdefault((claim, path), Loss(claim, queue, {}, set()))
                    if queue:
                        sizes.update({r: sizes.get(r, 0) + size for r, size in requests if r in queue.guaranteed})
                        judged.update(key for key, _ in judged_by(queue, requests))
            if not laws.awaits and state.listers.budgets:
                unit.allowances.update(self._budgets(entry, app.queue if app else None))
        unit.losses = list(losses.values())
        return unit

    def _budgets(self, entry: PodInfo, queue: Queue | None) -> list[Allowance]:
        budgets, allowances = self._state.listers.budgets_counting(entry.pod), []
        if budgets:
            names = " and ".join(sorted(budget.key for budget in budgets))
            size = 0 if budgets[1:] else self.allowed(budgets[0].key)
            allowances.append(Allowance((names, "broken"), size, None))
            if not (queue and queue.breaks_budgets):
                cure = (
                    f"; preemption.budgets: best-effort on {queue.path} would break it"
                    if queue and queue.configured
                    else ""
                )
                allowances.append(
                    Allowance(names, size, Obstacle(Law.BUDGET, f"is protected by the disruption budget {names}{cure}"))
                )
        return allowances

    def budget_obstacle(self, entry: PodInfo) -> Obstacle | None:
        """The budget that would protect the pod even as the only victim."""
        app = self._state.quotas.apps.get(entry.app)
        allowances = self._budgets(entry, app.queue if app else None)
        return next((each.obstacle for each in allowances if each.obstacle and not each.size), None)

    def allowed(self, budget: str) -> int:
        return max(self._state.listers.budgets[budget].allowed - self._planned[budget], 0)

    @cached_property
    def _planned(self) -> Counter[str]:
        """The evictions of earlier plans that each budget does not show yet."""
        counting = self._state.listers.budgets_counting
        pods = (entry.pod for entry in self._state.leaving.values() if not entry.pod.deleting)
        return Counter(budget.key for pod in pods for budget in counting(pod) if pod.name not in budget.disrupted)


def _needed_by(gang: Gang) -> Obstacle:
    return Obstacle(Law.GANG, f"is needed by its gang {gang.key}")
