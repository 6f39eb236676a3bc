"""What has changed between two states, and whether it could help an unschedulable group. A heartbeat is no change."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from shim.cache.application import QUEUE_ACCOUNT, App
from shim.cache.columns import Columns
from shim.cache.guarantees import is_covered, scarce
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import HELD, NOMINATED
from shim.cache.quota_usage import QuotaUsage
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.interface import NodePlugin
from shim.framework.profile import Profile
from shim.model.cached import cached_property
from shim.model.quantity import PODS
from shim.model.sizing import Amounts
from shim.planner import quota
from shim.planner.decisions import ClusterEvent, RequeueHint

_OF_LIMITS = frozenset({ClusterEvent.QUOTA, ClusterEvent.HELD_QUOTA})
_WEIGHED = _OF_LIMITS | {ClusterEvent.GUARANTEE, ClusterEvent.OWN_USAGE, ClusterEvent.SUITABLE_NODE}
_OF_NODES = ClusterEvent.SUITABLE_NODE, ClusterEvent.ANY_NODE


def _generations(profile: Profile, state: State) -> dict[ClusterEvent | NodePlugin, Hashable]:
    return {
        ClusterEvent.QUOTA: state.quotas.generation,
        ClusterEvent.HELD_QUOTA: state.quotas.generation,
        ClusterEvent.GUARANTEE: state.quotas.generation,
        ClusterEvent.OWN_USAGE: state.quotas.generation,
        ClusterEvent.QUEUE_USAGE: state.quotas.generation,
        ClusterEvent.BUDGETS: id(state.listers.budgets),
        ClusterEvent.FOREIGN_PODS: state.foreign_pending,
        ClusterEvent.GANG_OBJECTS: profile.gang_generation(state),
        **{plugin: plugin.generation(state) for plugin in profile.nonlocal_filters},
    }


class StateDiff:
    def __init__(self, evaluator: NodeEvaluator, before: State, after: State) -> None:
        self._rows = after.nodes.gained_since(before.nodes)
        earlier, later = (_generations(evaluator.profile, state) for state in (before, after))
        changed = [event for event in later if later[event] != earlier[event]]
        self.events = frozenset([*changed, *_OF_NODES] if len(self._rows) else changed)
        self._evaluator, self._before, self._after = evaluator, before, after
        self._unheld: tuple[int, Columns] | None = None
        self._most_free: dict[str, int] = {}
        self._exceeded: dict[Hashable, list[bool]] = {}

    def should_requeue(self, state: State, hint: RequeueHint) -> bool:
        """`state` may be later than both: groups ahead in the order may have taken what came free.

        If it is false for a hint, it is false for the same hint with larger sizes. Cohorts rely on that.
        """
        events = self.events & hint.events
        # A filter that reads other pods may pass a nominee as soon as its victims are terminating.
        gained = self._names_for_nominees if hint.nominated and not hint.filters else self._names
        if events - _WEIGHED or not hint.nodes.isdisjoint(gained):
            return True
        if ClusterEvent.SUITABLE_NODE in events and self._has_room(state, hint, state.nodes.allocatable, self._rows):
            return True
        evicts = hint.may_evict(self._lowest_priority)
        app = state.quotas.apps.get(hint.app)
        if events and (app is None or self._usage_may_help(state.quotas, app, hint, events, evicts)):
            return True
        anywhere = not self.events.isdisjoint(hint.filters)
        if app and hint.by_room and not hint.nodes and quota.is_limited(app):
            # Its limits may have filled since. It then waits for both, or each would wake it in turn, in vain.
            if not (evicts or _has_quota(state.quotas, app, hint)):
                return False
            anywhere = self._usage_changed(app)
        rows = np.arange(state.nodes.size) if anywhere else self._rows
        if not (len(rows) and hint.signatures):
            return False
        if evicts:
            return self._has_room(state, hint, state.nodes.allocatable, rows)
        if not hint.nominated and (state.holds if anywhere or hint.replicas > 1 else self._near_holds):
            return self._has_room(state, hint, self._free_or_held(state), rows)
        if not (anywhere or any(self._may_fit(each.requests) for each in hint.signatures)):
            return False
        return self._has_room(state, hint, state.nodes.free, rows)

    def frees_room_for(self, state: State, hint: RequeueHint) -> bool:
        """Has some of what the pods ask for come free on a node of theirs, and is it still free in `state`?"""
        rows, before = self._rows, self._before.nodes
        freed = np.zeros(len(rows), np.bool_)
        for resource in scarce(hint.wanted):
            earlier = np.pad(before.free[resource], (0, state.nodes.size - before.size))
            freed |= state.nodes.free[resource][rows] > earlier[rows]
        if not freed.any():
            return False
        suitable = (self._evaluator.allowed_by(state, each.placement) for each in hint.signatures)
        return not hint.signatures or any((freed & each[rows]).any() for each in suitable)

    def _usage_may_help(
        self, quotas: QuotaUsage, app: App, hint: RequeueHint, events: frozenset[object], evicts: bool
    ) -> bool:
        if not self._usage_changed(app):
            return evicts and ClusterEvent.QUOTA in events
        if ClusterEvent.OWN_USAGE in events:
            return True
        if ClusterEvent.GUARANTEE in events and any(is_covered(quotas, app.lineage, each) for each in hint.costs):
            return True
        if events.isdisjoint(_OF_LIMITS):
            return False
        if hint.nominated:  # its own hold is part of the usage
            key = quotas.generation, app.queue.path, hint.wanted, *[limit.account for limit in app.limits]
            if key not in self._exceeded:
                nothing = tuple((resource, 0) for resource, _ in hint.wanted)
                self._exceeded[key] = [bool(quota.excess(quotas, app, nothing, lasting)) for lasting in (False, True)]
            now, after_victims = self._exceeded[key]
            return after_victims or not (now or hint.signatures)
        return evicts or _has_quota(quotas, app, hint)

    def _usage_changed(self, app: App) -> bool:
        """Under its limits or guarantees."""
        if self._before.quotas.generation == self._after.quotas.generation:
            return False
        for limit in app.limits:
            if limit.max_applications or (limit.max and self.has_changed((limit.account, limit.queue))):
                return True
        return any(queue.guaranteed and self.has_changed((QUEUE_ACCOUNT, queue.path)) for queue in app.lineage)

    def has_changed(self, account: quota.Account) -> bool:
        """True of an empty account, for a pod may have come and gone."""
        before, after = self._before.quotas, self._after.quotas
        usage = after.usage.get(account)
        same = usage is before.usage.get(account) and before.transient.get(account) is after.transient.get(account)
        return usage is None or not same

    def _may_fit(self, requests: Amounts) -> bool:
        """A test without arrays, which rules out most groups."""
        for resource, size in requests:
            if resource not in self._most_free:
                self._most_free[resource] = int(self._after.nodes.free[resource][self._rows].max())
            if size > self._most_free[resource]:
                return False
        return True

    def _has_room(self, state: State, hint: RequeueHint, room: Columns, rows: NDArray[np.intp]) -> bool:
        for signature in hint.signatures:
            roomy = room.cover(signature.requests, rows)
            if roomy.any() and (roomy & self._evaluator.allowed_by(state, signature.placement)[rows]).any():
                return hint.replicas == 1 or room.slots(signature.requests, hint.replicas).sum() >= hint.replicas
        return False

    def _free_or_held(self, state: State) -> Columns:
        """What a pod could have if it overrode every hold, and the pods that those wait for had gone."""
        if self._unheld is None or self._unheld[0] != state.generation:
            self._unheld = state.generation, state.nodes.free_without((*state.holds.values(), *state.leaving.values()))
        return self._unheld[1]

    @cached_property
    def _names(self) -> frozenset[str]:
        names = self._after.nodes.names
        return frozenset(names[row] for row in self._rows.tolist() if row in names)

    @cached_property
    def _names_for_nominees(self) -> frozenset[str]:
        """That victims have been chosen for others on its node changes nothing for a nominee."""
        before, after = self._before.nodes.by_name, self._after.nodes.by_name
        return frozenset(name for name in self._names if not _only_nominations(before.get(name), after[name]))

    @cached_property
    def _near_holds(self) -> bool:
        """Room that came free under a hold does not show as free, yet a stronger pod may take it."""
        return any(hold.node in self._names for hold in self._after.holds.values())

    @cached_property
    def _lowest_priority(self) -> float:
        return min(self._after.priorities, default=float("inf"))


def _has_quota(quotas: QuotaUsage, app: App, hint: RequeueHint) -> bool:
    """Holds count as usage, yet these pods may be able to override them."""
    if not _has_holds(quotas, app):
        return not all(quota.excess(quotas, app, cost) for cost in hint.over_limit)
    return not all(quota.full_limits(quotas, app, cost, lasting=True) for cost in hint.over_limit)


def _has_holds(quotas: QuotaUsage, app: App) -> bool:
    """Under its limits."""
    limits = (limit for limit in app.limits if limit.max or limit.max_applications) if quotas.transient else ()
    kept = (quotas.transient.get((limit.account, limit.queue), ()) for limit in limits)
    return any((status, PODS) in each for each in kept for status in HELD)


def _only_nominations(old: NodeInfo | None, new: NodeInfo) -> bool:
    if old is None or old.node is not new.node or old.zones is not new.zones or old.refusal != new.refusal:
        return False
    changed = ((entry, new.entries.get(uid)) for uid, entry in old.entries.items() if new.entries.get(uid) is not entry)
    return all(
        now and now.pod.signature == then.pod.signature and (now.departing or now.status is then.status is NOMINATED)
        for then, now in changed
    )
