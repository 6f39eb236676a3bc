"""Whose room a waiting pod may claim: by priority, by YuniKorn's laws between queues, or by waiting for it."""

from collections.abc import Iterator

from immutables import Map
from msgspec import Struct

from shim.cache.pod_info import BOUND, PLACED, GangKey, PodInfo
from shim.cache.quota_usage import App, QuotaUsage
from shim.cache.state import State
from shim.model.sizing import Amounts
from shim.queues.tree import Queue

ANY_PRIORITY = 2**31


class VictimFilter(Struct, frozen=True, cache_hash=True):
    """The pods that may be asked to make room. Budgets, guarantees and gangs are weighed later, plan by plan."""

    ceiling: int
    """The highest priority among them."""
    by_leaf: Map[str, int] | None = None
    """Where queues decide: the leaves that give victims, each with its own ceiling."""
    foreign: bool = False
    spared_app: str = ""
    spared_gang: GangKey | None = None
    awaited: bool = False
    """Nobody is evicted: the room is reserved until they leave by themselves."""

    def includes(self, entry: PodInfo, quotas: QuotaUsage) -> bool:
        if entry.pod.belongs_to_node or entry.priority > self.ceiling:
            return False
        if self.awaited:
            if entry.gang and entry.gang == self.spared_gang:
                return False
            return entry.status in PLACED and (bool(entry.app) or entry.pod.runs_to_completion or entry.leaving)
        if entry.status is not BOUND or not entry.app:
            return entry.status is BOUND and self.foreign
        if self.by_leaf is None:
            return True
        app = quotas.apps[entry.app]
        ceiling = None if app.unconfirmed else self.by_leaf.get(app.queue.path)
        return ceiling is not None and entry.priority <= ceiling and entry.app != self.spared_app

    def worth(self, entry: PodInfo) -> int:
        """The least worth goes first. Waiting for a job is better than waiting for a service."""
        return int(not entry.pod.runs_to_completion) if self.awaited else entry.priority


def awaited_pods(asker: PodInfo) -> VictimFilter:
    """But for its own gang, whose members must run at the same time."""
    return VictimFilter(ANY_PRIORITY, spared_gang=asker.gang, awaited=True)


def victim_filter_of(
    state: State, asker: PodInfo, wanted: Amounts, waited: float, foreign: bool
) -> VictimFilter | None:
    quotas = state.quotas
    if not asker.pod.preempts or not quotas.config.preemption_enabled:
        return None
    if not quotas.config.custom or asker.pod.belongs_to_node:
        return VictimFilter(asker.priority - 1, foreign=foreign)
    app, by_leaf = quotas.apps[asker.app], dict[str, int]()
    if waited >= app.queue.preemption_delay and has_guarantee(app):
        by_leaf.update(_reclaimable_queues(quotas, app, asker.priority, wanted))
    inside = app.queue.preempts_inside and app.queue.preemption_policy != "disabled"
    if inside:
        by_leaf[app.queue.path] = asker.priority - 1
    spared = app.key if inside and not app.generated else ""
    return VictimFilter(max(by_leaf.values()), Map(by_leaf), spared_app=spared) if by_leaf else None


def has_guarantee(app: App) -> bool:
    return any(queue.guaranteed for queue in app.lineage)


def is_owed(quotas: QuotaUsage, lineage: tuple[Queue, ...], wanted: Amounts) -> bool:
    """Is there a guarantee on these queues that covers the request, and none that it would exceed?"""
    covered = [
        quotas.usage_of(queue.path).used.get(resource, 0) + size <= queue.guaranteed[resource]
        for queue in lineage
        for resource, size in wanted
        if resource in queue.guaranteed
    ]
    return bool(covered) and all(covered)


def below_common_ancestor(
    asker: tuple[Queue, ...], other: tuple[Queue, ...]
) -> tuple[tuple[Queue, ...], tuple[Queue, ...]]:
    """Both lineages without the ancestors that they share, whose usage a preemption between them leaves as it is."""
    shared = len({queue.path for queue in asker} & {queue.path for queue in other})
    return asker[:-shared], other[:-shared]


def _reclaimable_queues(quotas: QuotaUsage, app: App, priority: int, wanted: Amounts) -> Iterator[tuple[str, int]]:
    fence = _fence(quotas, app, wanted)
    owed = [is_owed(quotas, app.lineage[:depth], wanted) for depth in range(len(app.lineage) + 1)]
    for leaf in quotas.queues.values() if any(owed) else ():
        if not leaf.is_leaf or leaf.preemption_policy == "disabled" or fence not in leaf.lineage:
            continue
        mine, theirs = below_common_ancestor(app.lineage, tuple(quotas.queues[path] for path in leaf.lineage))
        in_debt = owed[len(mine)] and theirs and all(_has_surplus(quotas, queue) for queue in theirs)
        if in_debt and (ceiling := _ceiling(priority, mine, theirs)) is not None:
            yield leaf.path, ceiling


def _fence(quotas: QuotaUsage, app: App, wanted: Amounts) -> str:
    for queue in app.lineage:
        used = quotas.usage_of(queue.path).used
        full = any(used.get(name, 0) + size > queue.max[name] for name, size in wanted if name in queue.max)
        if full or queue.preemption_policy == "fence":
            return queue.path
    return app.lineage[-1].path


def _has_surplus(quotas: QuotaUsage, queue: Queue) -> bool:
    used = quotas.usage_of(queue.path).used
    return bool(used) and (not queue.guaranteed or any(used.get(r, 0) > owed for r, owed in queue.guaranteed.items()))


def _ceiling(priority: int, mine: tuple[Queue, ...], theirs: tuple[Queue, ...]) -> int | None:
    """The asker's priority as the other leaf sees it: up through our offsets and fences, then down through theirs."""
    for queue in mine:
        priority = queue.priority_offset + (0 if queue.priority_fence else priority)
    for queue in reversed(theirs):
        if queue.priority_fence:
            return ANY_PRIORITY if queue.priority_offset <= priority else None
        priority -= queue.priority_offset
    return priority
