"""Why an attempt found no room: in words for the pods' owners, and as a hint of when to try again."""

from msgspec import Struct

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.diagnosis import diagnose
from shim.framework.evaluator import NodeEvaluator, confined
from shim.planner import quota
from shim.planner.allocator import select_with_room
from shim.planner.assignment import AllocationRequest, Assignment, one_of_each
from shim.planner.decisions import QUOTA_EXCEEDED, UNSCHEDULABLE, ClusterEvent, RequeueHint
from shim.planner.flavor_assignment import flavor_assignments
from shim.planner.status.deadlock import driver_deadlock

_NAMED = 4
"""A message names the limits of so many flavors."""


class FitError(Struct, frozen=True):
    reason: str
    message: str
    hint: RequeueHint
    resolvable: bool
    """Other pods' leaving could make room."""
    fits_in_part: bool
    excess: quota.Excess | None = None


def fit_error(evaluator: NodeEvaluator, state: State, request: AllocationRequest, closest: Assignment) -> FitError:
    failed, after, app = closest.failed_pod, closest.state, state.quotas.apps[request.leader.app]
    assert failed is not None
    # No eviction is made for a limit on applications. Once that has room, one may be for the other limits.
    wanted = request.requests if quota.may_run(state.quotas, app) else ()
    assignments = flavor_assignments(evaluator, state, request) if wanted else []
    costs, pods = tuple(each.requests for each in assignments) or ((),), one_of_each(request.members)
    signatures = tuple([confined(state, each.pod).signature for each in pods])
    excesses = {cost: quota.excess(state.quotas, app, cost) for cost in costs}
    over_limit = tuple(cost for cost in costs if excesses[cost])
    if len(costs) > 1 and len(request.members) > 1:  # with other usage, a gang could be split in another way
        over_limit = (wanted,)
    hint = RequeueHint(app=app.key, wanted=wanted, costs=costs, over_limit=over_limit or (wanted,))
    full = list(filter(None, excesses.values())) if all(excesses.values()) else _excesses(evaluator, after, failed)
    by_flavor = any(each.flavors for each in assignments)
    if full or (by_flavor and over_limit):
        hint |= RequeueHint.on(ClusterEvent.QUOTA)
    if full:
        in_reach = any(not quota.beyond_reach(app, each.requests) for each in assignments)
        message = "; ".join(list({each.resource: each.message for each in reversed(full)}.values())[::-1][:_NAMED])
        hint |= RequeueHint(signatures if by_flavor else ())  # a node of another flavor may come
        excess = min(full, key=lambda each: each.wanted > each.most)
        resolvable = in_reach and excess.resource != quota.APPLICATIONS
        message += driver_deadlock(state, failed, excess)
        return FitError(QUOTA_EXCEEDED, message, hint, resolvable, bool(closest.placed), excess)
    diagnosis = diagnose(evaluator, after, failed.pod, quota.full_flavors(evaluator, after, failed))
    message, fitting = diagnosis.message, len(closest.placed)
    if (needed := sum(request.needs.values())) > 1:
        fitting = fitting or int(_another_fits(evaluator, state, pods, failed))
        summary = f"only {fitting} of the {needed} pods that the gang needs fit together"
        message = f"{summary}: {message}" if diagnosis.reasons or diagnosis.pre_filter else summary
    filters = frozenset(
        plugin for each in one_of_each((*pods, failed)) for plugin in evaluator.constraining(after, each.pod)
    )
    # Once a pre-filter passes, the message is out of date even if no node has room.
    # The first member that fits starts a gang's timeout, so until then room for one is worth a try.
    replicas = needed if fitting and len(pods) == 1 else 1
    by_room = len(pods) == 1 and not (by_flavor or failed.claims) and evaluator.only_room_counts(after, failed.pod)
    events = filters if diagnosis.pre_filter else frozenset()
    hint |= RequeueHint(signatures, replicas, events=events, filters=filters, by_room=by_room)
    return FitError(UNSCHEDULABLE, message, hint, bool(diagnosis.resolvable.any()), bool(fitting))


def _excesses(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> list[quota.Excess]:
    """What keeps the pod off each of its flavors. Nothing, if its limits have room on any."""
    costs = [each.cost for each in quota.flavors(evaluator, state, entry)] or [state.quotas.cost(entry.unassigned())]
    found = [quota.excess(state.quotas, state.quotas.apps[entry.app], cost) for cost in costs]
    return list(filter(None, found)) if all(found) else []


def _another_fits(evaluator: NodeEvaluator, state: State, pods: list[PodInfo], failed: PodInfo) -> bool:
    """The search begins with the hardest member, and ends there if that one fits nowhere."""
    return any(select_with_room(evaluator, state, each) for each in pods if each.pod.signature != failed.pod.signature)
