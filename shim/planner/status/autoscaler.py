"""How many unschedulable pods may ask an autoscaler for nodes.

The reason `Unschedulable` makes autoscalers buy nodes, so only as many pods get it as their quota could still hold.
A pod that no present node suits may have a misspelt selector, and wait for ever. So it is counted only with pods that
want the same nodes.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from shim.cache.application import App
from shim.cache.quota_usage import QuotaUsage
from shim.model.placement import Placement
from shim.model.sizing import Amounts
from shim.planner import quota

_Account = tuple[str, str, Placement | None]
"""A limit's account and queue and, for pods that no present node could take even if empty, the nodes that they want."""


class AutoscalerBudget:
    def __init__(self) -> None:
        self._totals: dict[_Account, Counter[str]] = defaultdict(Counter)
        self._claims: dict[Hashable, tuple[list[_Account], dict[str, int]]] = {}

    def claim(
        self,
        owner: Hashable,
        quotas: QuotaUsage,
        app: App,
        costs: Iterable[Amounts],
        count: int,
        nodes: Placement | None,
    ) -> tuple[int, str]:
        """How often the quota could hold one of `costs` beside the earlier claims, and if less than `count`, why."""
        self.release(owner)
        limits, left, excess = [limit for limit in app.limits if limit.max], count, ""
        accounts, amounts = [(limit.account, limit.queue, nodes) for limit in limits], Counter[str]()
        for cost in costs:
            times = left
            for limit, account in zip(limits, accounts, strict=True):
                used, claimed = quotas.usage_of(limit.queue, limit.account).used, self._totals.get(account, Counter())
                for key, size in cost:
                    if (most := limit.max.get(key)) is None:
                        continue
                    taken = used.get(key, 0) + claimed[key] + amounts[key]
                    if (room := max((most - taken) // size, 0)) < times:
                        broken = quota.Excess(limit, key, taken + room * size, size, most)
                        times, excess = room, f"with the pods ahead that wait for a node, {broken.message}"
            amounts.update({key: size * times for key, size in cost})
            left -= times
        self._claims[owner] = accounts, amounts
        for account in accounts:
            self._totals[account].update(amounts)
        return count - left, excess if left else ""

    def release(self, owner: Hashable) -> None:
        accounts, amounts = self._claims.pop(owner, ([], {}))
        for account in accounts:
            self._totals[account].subtract(amounts)
            if not any(self._totals[account].values()):
                del self._totals[account]
