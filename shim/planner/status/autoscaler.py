"""How many unschedulable pods may ask an autoscaler for nodes.

The reason `Unschedulable` makes autoscalers buy nodes, so only as many pods get it as their quota could still hold.
A pod that no present node suits may have a misspelt selector, and wait for ever. So it is counted only with pods that
want the same nodes.
"""

from collections.abc import Iterable
from weakref import WeakValueDictionary

from shim.cache.application import App
from shim.cache.quota_usage import QuotaUsage
from shim.framework.queued_group import QueuedGroup
from shim.model.placement import Placement
from shim.model.sizing import Amounts
from shim.planner import quota
from shim.queues.tree import Limit

_Account = tuple[str, str, Placement | None]
"""A limit's account and queue and, for pods that no present node could take even if empty, the nodes that they want."""


class _Pool:
    """One key of one `_Account`'s limit."""

    __slots__ = ("__weakref__", "claimed", "key", "limit", "room")

    def __init__(self, limit: Limit, key: str) -> None:
        self.limit, self.key = limit, key
        self.room = self.claimed = 0
        """What the limit leaves beside the usage, and how much of that is claimed."""

    def follow(self, quotas: QuotaUsage) -> None:
        used = quotas.usage_of(self.limit.queue, self.limit.account).used
        self.room = self.limit.max[self.key] - used.get(self.key, 0)


_Need = tuple[_Pool, int]


class _Claim:
    __slots__ = ("costs", "count", "granted", "short", "taken")

    def __init__(self, costs: list[list[_Need]]) -> None:
        self.costs, self.count, self.granted = costs, 0, 0
        self.taken: list[_Need] = []
        self.short: tuple[_Need, int] | None = None
        """The need that kept it from taking all, and what that pool had left."""

    def take(self, count: int) -> None:
        """As much as there is room for."""
        left, short, self.taken = count, None, []
        for needs in self.costs:
            times = left
            for need in needs:
                pool, size = need
                if (room := (pool.room - pool.claimed) // size) < times:
                    times, short = room if room > 0 else 0, need
            for pool, size in needs if times else ():
                pool.claimed += size * times
                self.taken.append((pool, size * times))
            left -= times
        self.count, self.granted = count, count - left
        self.short = (short, short[0].room - short[0].claimed) if short and left else None


class AutoscalerBudget:
    def __init__(self) -> None:
        self._pools: WeakValueDictionary[tuple[_Account, str], _Pool] = WeakValueDictionary()
        self.claims: dict[QueuedGroup, _Claim] = {}

    def claim(
        self,
        owner: QueuedGroup,
        quotas: QuotaUsage,
        app: App,
        costs: Iterable[Amounts],
        count: int,
        nodes: Placement | None,
    ) -> tuple[int, str]:
        """How often the quota could hold one of `costs` beside the other claims, and if less than `count`, why."""
        self.release(owner)

        def needs(cost: Amounts) -> list[_Need]:
            limited = ((limit, key, size) for limit in app.limits for key, size in cost if key in limit.max)
            return [(self._pool(quotas, limit, key, nodes), size) for limit, key, size in limited]

        claim = self.claims[owner] = _Claim([needs(cost) for cost in costs])
        claim.take(count)
        return claim.granted, self.shortage(owner)

    def shortage(self, owner: QueuedGroup) -> str:
        """Why it did not get all that it claims, with the figures of the last time that the quotas were shared out."""
        if not ((claim := self.claims.get(owner)) and claim.short):
            return ""
        (pool, size), left = claim.short
        most = pool.limit.max[pool.key]
        broken = quota.Excess(pool.limit, pool.key, most - left, size, most)
        return f"with the pods ahead that wait for a node, {broken.message}"

    def share_out(self, quotas: QuotaUsage, counts: Iterable[tuple[QueuedGroup, int]]) -> list[QueuedGroup]:
        """Afresh, to all owners in this order. Returns those whose count or share has changed."""
        for pool in self._pools.values():
            pool.follow(quotas)
            pool.claimed = 0
        changed = []
        for owner, count in counts:
            claim = self.claims[owner]
            before = claim.count, claim.granted
            claim.take(count)
            if (count, claim.granted) != before:
                changed.append(owner)
        return changed

    def release(self, owner: QueuedGroup) -> None:
        for pool, size in claim.taken if (claim := self.claims.pop(owner, None)) else ():
            pool.claimed -= size

    def _pool(self, quotas: QuotaUsage, limit: Limit, key: str, nodes: Placement | None) -> _Pool:
        pool = self._pools.setdefault(((limit.account, limit.queue, nodes), key), _Pool(limit, key))
        pool.limit = limit
        pool.follow(quotas)
        return pool
