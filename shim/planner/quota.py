"""Whether an application's queues, user and group have room for more."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from shim.cache.pod_info import PodInfo
from shim.cache.quota_usage import QUEUE_ACCOUNT, App, QuotaUsage
from shim.model.quantity import approximate
from shim.model.sizing import Amounts
from shim.queues.tree import Limit

APPLICATIONS = "applications"


class Excess(Struct, frozen=True):
    """One limit that a request would break."""

    limit: Limit
    resource: str
    used: int
    wanted: int
    most: int

    @property
    def message(self) -> str:
        queue = f"queue {self.limit.queue}"
        who = queue if self.limit.account == QUEUE_ACCOUNT else f"{self.limit.account} in {queue}"
        if self.resource == APPLICATIONS:
            return f"{who} already runs {self.used} of at most {self.most} applications"
        used, wanted, most = (approximate(self.resource, size) for size in (self.used, self.wanted, self.most))
        if self.wanted > self.most:
            return f"{who} may use at most {most} {self.resource}, so {wanted} can never fit"
        return f"{who} uses {used} of at most {most} {self.resource}, which leaves no room for {wanted} more"


def is_limited(app: App) -> bool:
    return any(limit.max or limit.max_applications for limit in app.limits)


def excess(quotas: QuotaUsage, app: App, wanted: Amounts) -> Excess | None:
    for limit in app.limits:
        if not (limit.max or limit.max_applications):
            continue
        usage = quotas.usage_of(limit.queue, limit.account)
        for resource, size in wanted:
            most = limit.max.get(resource)
            if most is not None and (used := usage.used.get(resource, 0)) + size > most:
                return Excess(limit, resource, used, size, most)
        if not app.charged and 0 < limit.max_applications <= usage.apps:
            return Excess(limit, APPLICATIONS, usage.apps, 1, limit.max_applications)
    return None


def may_run(quotas: QuotaUsage, app: App) -> bool:
    """Does it count as running already, or may one more application start?"""
    return excess(quotas, app, ()) is None


def beyond_reach(app: App, wanted: Amounts) -> Excess | None:
    """A limit that the request would break even if nothing else ran."""
    for limit in app.limits:
        for resource, size in wanted:
            if size > limit.max.get(resource, size):
                return Excess(limit, resource, 0, size, limit.max[resource])
    return None


def total_of(entries: Iterable[PodInfo]) -> Amounts:
    total: Counter[str] = Counter()
    for entry in entries:
        for resource, size in entry.pod.signature.requests:
            total[resource] += size
    return tuple(total.items())
