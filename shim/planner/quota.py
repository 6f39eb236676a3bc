"""Whether an application's queues, user and group have room for more."""

from collections.abc import Iterator

from msgspec import Struct

from shim.cache.application import QUEUE_ACCOUNT, App
from shim.cache.application_keys import may_join
from shim.cache.guarantees import is_owed
from shim.cache.pod_info import HELD, PodInfo
from shim.cache.quota_usage import QuotaUsage
from shim.cache.state import State
from shim.framework.cycle import FilterResult
from shim.framework.evaluator import NodeEvaluator
from shim.framework.flavors import PodFlavor, pod_flavors
from shim.framework.node_attributes import Mask
from shim.model.durations import approximate_duration
from shim.model.quantity import approximate
from shim.model.sizing import Amounts
from shim.queues.tree import Limit

APPLICATIONS = "applications"

Account = tuple[str, str]
"""A limit's account and queue, by which its usage is kept."""


class Excess(Struct, frozen=True):
    """One limit that a request would break."""

    limit: Limit
    resource: str
    used: int
    wanted: int
    most: int

    @property
    def whose(self) -> str:
        queue = f"queue {self.limit.queue}"
        return queue if self.limit.account == QUEUE_ACCOUNT else f"{self.limit.account} in {queue}"

    @property
    def message(self) -> str:
        who = self.whose
        if self.resource == APPLICATIONS:
            return f"{who} already runs {self.used} of at most {self.most} applications"
        used, wanted, most = (approximate(self.resource, size) for size in (self.used, self.wanted, self.most))
        if self.wanted > self.most:
            return f"{who} may use at most {most} {self.resource}, so {wanted} can never fit"
        return f"{who} uses {used} of at most {most} {self.resource}, which leaves no room for {wanted} more"


def is_limited(app: App) -> bool:
    return any(limit.max or limit.max_applications for limit in app.limits)


def share_a_limit(quotas: QuotaUsage, app: App, entry: PodInfo) -> bool:
    """Whether what the pod is charged counts against one of the application's limits."""
    other = quotas.apps.get(entry.app)
    return other is not None and any(
        (each.max or each.max_applications) and each in other.limits for each in app.limits
    )


def excess(quotas: QuotaUsage, app: App, wanted: Amounts, lasting: bool = False, starts: bool = True) -> Excess | None:
    """With `lasting`, once the departing pods have gone. Without `starts`, the number of applications is left aside."""
    for limit in app.limits:
        if not (limit.max or limit.max_applications):
            continue
        usage = quotas.usage_of(limit.queue, limit.account)
        for resource, size in wanted:
            if (most := limit.max.get(resource)) is None:
                continue
            used = quotas.lasting(limit.queue, resource, limit.account) if lasting else usage.used.get(resource, 0)
            if used + size > most:
                return Excess(limit, resource, used, size, most)
        if starts and not app.charged and 0 < limit.max_applications <= (taken := quotas.places_taken(limit, app)):
            return Excess(limit, APPLICATIONS, taken, 1, limit.max_applications)
    return None


def full_limits(quotas: QuotaUsage, app: App, wanted: Amounts, lasting: bool = False) -> list[Account]:
    """Those without room for this. With `lasting`, even without the pods that are departing or only hold room."""

    def used(limit: Limit, key: str) -> int:
        if lasting:
            return quotas.lasting(limit.queue, key, limit.account, without=HELD)
        return quotas.usage_of(limit.queue, limit.account).used.get(key, 0)

    return [
        (limit.account, limit.queue)
        for limit in app.limits
        if any(key in limit.max and used(limit, key) + size > limit.max[key] for key, size in wanted)
    ]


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


def rejection(quotas: QuotaUsage, entry: PodInfo) -> str:
    """Why no queue starts the pod, whatever its size."""
    app = quotas.apps[entry.app]
    if app.queue.fault:
        return f"queue {app.queue.path} starts no pod: {app.queue.fault}"
    if 0 < (longest := app.queue.longest_run_time) < entry.pod.run_time:
        asked, most = approximate_duration(entry.pod.run_time), approximate_duration(longest)
        return f"its run time of {asked} is over the runtime.max of queue {app.queue.path}, which is {most}"
    user, owner = entry.pod.membership.user, app.origin.membership.user
    # It could when it came, but an edit or an older pod may have changed the application since.
    if app.rejection or user == owner or may_join(quotas, app, entry.pod):
        return app.rejection
    return f"application {app.id} is {owner}'s, and {user} needs an id of their own"


def admits(quotas: QuotaUsage, entry: PodInfo) -> bool:
    """On its node, which it is not charged to yet. Without a node, only the limits that hold on all nodes count."""
    return not (rejection(quotas, entry) or excess(quotas, quotas.apps[entry.app], quotas.cost(entry)))


def flavors(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> list[PodFlavor]:
    return pod_flavors(evaluator.cycle(state).index, state, entry) if state.quotas.apps[entry.app].flavor_keys else []


def nodes_with_room(quotas: QuotaUsage, app: App, options: list[PodFlavor]) -> list[Mask]:
    """Where the limits by node label have room for a pod. First where it is guaranteed, and so safe from eviction."""
    tiers: dict[bool, Mask] = {}
    for cost, nodes in options:
        if not excess(quotas, app, _by_label(cost), starts=False):
            borrows = not is_owed(quotas, app.lineage, cost)
            tiers[borrows] = nodes | tiers.get(borrows, False)
    return [tiers[borrows] for borrows in sorted(tiers)]


def full_flavors(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> Iterator[FilterResult]:
    """The nodes that `nodes_with_room` leaves out, with the reasons."""
    app = state.quotas.apps[entry.app]
    for cost, nodes in flavors(evaluator, state, entry):
        if full := excess(state.quotas, app, _by_label(cost), starts=False):
            reason = f"node(s) would take {full.whose} past its limit of {full.resource}"
            yield FilterResult(nodes, reason, resolvable=not beyond_reach(app, cost))


def _by_label(cost: Amounts) -> Amounts:
    return tuple(each for each in cost if "@" in each[0])
