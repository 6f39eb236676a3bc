"""What one plan may take: no disruption budget broken, no queue below its guarantee, no gang below its minimum."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from shim.cache.pod_info import PLACED, GangKey, PodInfo
from shim.cache.state import State
from shim.framework.gang import Gang
from shim.framework.profile import Profile
from shim.planner.preemption.filter import VictimFilter, below_common_ancestor
from shim.queues.tree import Queue

BY_BUDGET, BY_GUARANTEE, BY_GANG = "a disruption budget", "their queue's guarantee", "their gang's minimum"


class VictimValidator:
    def __init__(self, profile: Profile, state: State, asker: PodInfo, victim_filter: VictimFilter) -> None:
        self._state, self._asker, self._victim_filter = state, asker, victim_filter
        self._gangs: dict[GangKey, Gang] = {}
        self._profile = profile
        self.protections: set[str] = set()
        """What has stood in the way so far."""

    def complete(self, victims: list[PodInfo], earlier: list[PodInfo]) -> list[PodInfo] | None:
        """The victims, with the rest of any gang that they would break. None if that is too much after `earlier`."""
        if self._victim_filter.awaited:
            return victims
        whole = self._with_gangs(victims, earlier)
        if whole is None:
            self.protections.add(BY_GANG)
            return None
        evicted = [entry for entry in (*earlier, *whole) if not entry.leaving]
        if not self._within_budgets(evicted):
            self.protections.add(BY_BUDGET)
        elif not self._within_guarantees(evicted):
            self.protections.add(BY_GUARANTEE)
        else:
            return whole
        return None

    def _with_gangs(self, victims: list[PodInfo], earlier: list[PodInfo]) -> list[PodInfo] | None:
        whole = list(victims)
        names = sorted({entry.gang for entry in victims if entry.gang and not entry.leaving})
        going = {entry.pod.uid for entry in (*earlier, *victims)} if names else set()
        for name in names:
            gang = self._gangs.get(name) or self._gangs.setdefault(name, self._profile.read_gang(self._state, name))
            staying = [e for e in gang.members if e.status in PLACED and not e.leaving and e.pod.uid not in going]
            if name == self._asker.gang:
                return None
            if gang.shortfall(staying):
                if not all(self._victim_filter.includes(entry, self._state.quotas) for entry in staying):
                    return None
                whole += staying
        return whole

    def _within_budgets(self, evicted: list[PodInfo]) -> bool:
        listers = self._state.listers
        if not listers.budgets:
            return True
        taken = self._promised.copy()
        for entry in evicted:
            budgets = listers.budgets_of(entry.pod) if entry.pod.phase != "Pending" else []
            taken.update(budget.key for budget in budgets)
            # The eviction API refuses a pod that two budgets cover.
            if len(budgets) > 1 or any(taken[budget.key] > budget.allowed for budget in budgets):
                return False
        return True

    @cached_property
    def _promised(self) -> Counter[str]:
        """Evictions of earlier plans that the budgets do not show yet."""
        evicting = (e.pod for e in self._state.leaving.values() if not e.pod.deleting and e.pod.phase != "Pending")
        budgets_of = self._state.listers.budgets_of
        return Counter(budget.key for pod in evicting for budget in budgets_of(pod) if pod.name not in budget.disrupted)

    def _within_guarantees(self, evicted: list[PodInfo]) -> bool:
        if self._victim_filter.by_leaf is None:
            return True
        quotas = self._state.quotas
        for path, taken in self._by_queue(evicted).items():
            queue, used = quotas.queues[path], Counter(quotas.usage_of(path).used)
            used.subtract(self._not_staying.get(path, {}))
            if not _keeps_guarantee(queue, used, taken):
                return False
        return True

    @cached_property
    def _not_staying(self) -> dict[str, Counter[str]]:
        return self._by_queue(e for e in (*self._state.leaving.values(), *self._state.holds.values()) if e.app)

    def _by_queue(self, entries: Iterable[PodInfo]) -> dict[str, Counter[str]]:
        apps = self._state.quotas.apps
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for entry in entries:
            for queue in below_common_ancestor(apps[self._asker.app].lineage, apps[entry.app].lineage)[1]:
                if queue.guaranteed:
                    totals[queue.path].update(dict(entry.pod.signature.requests))
        return totals


def _keeps_guarantee(queue: Queue, used: Counter[str], taken: Counter[str]) -> bool:
    """What was at its guarantee stays there. And something is, or the queue would at once be owed the room back."""
    touched = [resource for resource in queue.guaranteed if taken[resource]]
    met = [resource for resource in touched if used[resource] >= queue.guaranteed[resource]]
    return (bool(met) or not touched) and all(used[each] - taken[each] >= queue.guaranteed[each] for each in met)
