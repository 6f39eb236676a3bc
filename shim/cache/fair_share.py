"""Fair share over time: charging the history, and whom it puts first."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from shim.cache.application import App, Transient
from shim.cache.pod_info import HELD, PodInfo
from shim.cache.state import State
from shim.cache.usage_history import MOST_ACCOUNTS, WHOLE_QUEUE, Account, Owner, UsageHistory
from shim.model.grouping import grouped
from shim.queues.properties import HALFLIFE
from shim.queues.tree import Queue, QueueConfig


class Standing(NamedTuple):
    scope: str = ""
    """The highest queue that orders by history on an application's path. Empty if none does."""
    shares: tuple[float, ...] = ()
    """The past shares of the queues below that one, and of the user. The smallest go first."""


_NO_STANDING, _NEW_ACCOUNT = Standing(), Account()


def has_halflife(config: QueueConfig) -> bool:
    queues = (*config.queues.values(), *config.kept.values())
    return any(queue.halflife or (queue.template and HALFLIFE in queue.template.properties) for queue in queues)


def capacity_of(state: State) -> dict[str, float]:
    allocatable = state.nodes.allocatable
    return {name: float(allocatable[name].sum(dtype=float)) for name in allocatable.names()}


def without_holds(used: Mapping[str, int], transient: Mapping[Transient, int]) -> Mapping[str, int]:
    """Room that is only kept for a pod is not its usage."""
    if not transient:
        return used
    placed = ((r, size - sum(transient.get((status, r), 0) for status in HELD)) for r, size in used.items())
    return {resource: size for resource, size in placed if size}


def advanced(state: State, now: float) -> UsageHistory:
    """The state's history, charged with what is held now for the time since it was last advanced."""
    history, quotas = state.history, state.quotas
    held: dict[Owner, Counter[str]] = defaultdict(Counter)
    for app in quotas.apps.values() if 0 < history.at < now else ():
        if app.charged:
            held[app.queue.path, app.origin.membership.user].update(without_holds(app.used, app.transient))
    for (leaf, _), amounts in list(held.items()):
        for path in quotas.queues[leaf].lineage:
            held[path, WHOLE_QUEUE].update(amounts)
    with history.accounts.mutate() as accounts:
        for owner, amounts in held.items():
            halflife = quotas.queues[owner[0]].halflife
            account = accounts.get(owner, _NEW_ACCOUNT).charged(amounts, history.at, now, halflife)
            if account.average or account.hours:
                accounts[owner] = account
        history = replace(history, accounts=accounts.finish(), at=now, capacity=capacity_of(state))
    children = grouped((queue.parent, queue) for queue in {**quotas.queues, **quotas.config.queues}.values())
    uniform = (path for path, queues in children.items() if path and _all_have_halflife(queues))
    return replace(history.trimmed(MOST_ACCOUNTS), uniform_parents=frozenset(uniform))


def _all_have_halflife(queues: list[Queue]) -> bool:
    return all(queue.halflife for queue in [each for each in queues if each.configured] or queues)


def orders_by_history(state: State, queue: Queue) -> bool:
    """Its children, or a leaf's users."""
    return bool(queue.halflife) or queue.path in state.history.uniform_parents


def dominant_share(amounts: Mapping[str, float], lineage: tuple[Queue, ...], capacity: Mapping[str, float]) -> float:
    """The largest part of any resource: of the first queue's guarantee, or else of the nearest max or the cluster."""

    def whole(resource: str) -> float:
        if guaranteed := lineage[0].guaranteed.get(resource):
            return guaranteed
        for queue in lineage:
            if most := queue.max.get(resource):
                return most
        return capacity.get(resource) or float("inf")

    return max((size / whole(resource) for resource, size in amounts.items()), default=0.0)


def standing(state: State, app: App | None) -> Standing:
    """By history alone. With present usage in it, a queue would win back each part of the room that it had drained."""
    if not (app and app.queue.halflife):
        return _NO_STANDING
    history, lineage = state.history, app.lineage
    top = max(depth for depth, queue in enumerate(lineage) if orders_by_history(state, queue))
    levels = [((lineage[depth].path, WHOLE_QUEUE), lineage[depth:]) for depth in reversed(range(top))]
    levels.append(((app.queue.path, app.origin.membership.user), lineage))
    shares = (dominant_share(history.average(owner), queues, history.capacity) for owner, queues in levels)
    return Standing(lineage[top].path, tuple(filter(None, shares)))


def goes_before(state: State, one: PodInfo, other: PodInfo) -> bool:
    """Between reservations: by priority, then by past share, then by age.

    Where only one of two pods is ordered by history, or each under another queue, neither goes first. By age, three
    reservations could take the room from each other in a circle.
    """
    if one.priority != other.priority:
        return one.priority > other.priority
    ours, theirs = (standing(state, state.quotas.apps.get(each.app)) for each in (one, other))
    return ours.scope == theirs.scope and (ours.shares, one.rank) < (theirs.shares, other.rank)
