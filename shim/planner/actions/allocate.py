"""Placement on room that is free, or that only weaker pods hold."""

from contextlib import nullcontext

import numpy as np

from shim.cache.vacancies import vacancies_of
from shim.framework.node_attributes import Mask
from shim.planner import quota
from shim.planner.actions.attempt import Attempt
from shim.planner.actions.preempt import await_victims
from shim.planner.assignment import Assignment, assign, one_of_each
from shim.planner.decisions import NO_HINT, REJECTED, UNSUPPORTED, Bind, Outcome, RequeueHint, Wait
from shim.planner.reservations import weaker_holds
from shim.planner.search.backtracking import search
from shim.planner.search.budget import Budget, GaveUpError
from shim.planner.suspension import suspension


def refuse(attempt: Attempt) -> Outcome | None:
    """What no node and no eviction can mend. Only a change to the pod or to the queues can, and both requeue it."""
    members = attempt.request.members
    for member in attempt.request.split()[0]:
        rejected = quota.rejection(attempt.state.quotas, member)
        suspended = suspension(attempt.state, member)
        if cause := suspended.message if suspended else rejected or member.pod.signature.unsupported:
            reason = suspended.reason if suspended else REJECTED if rejected else UNSUPPORTED
            message = cause if len(members) == 1 else f"gang member {member.pod.name}: {cause}"
            attempt.state.unassign(attempt.holds)
            return Outcome(waits=[Wait(each.unassigned(), reason, message) for each in members], hint=NO_HINT)
    return None


def allocate_vacancies(attempt: Attempt) -> Outcome | None:
    """A gang's own kept room counts as free at once, or any free node would draw a member off its rack."""
    gang = attempt.request.leader.gang
    if not (gang and (kept := [each for each in vacancies_of(attempt.trial, gang) if each.node])):
        return None
    trial = attempt.trial.fork()
    trial.unassign(kept)
    if (found := assign(attempt.evaluator, trial, attempt.request)).failed_pod:
        return None
    trial.adopt(found.state)
    attempt.overridden = kept
    return _bind(attempt, Assignment(trial, found.placed))


def allocate_free_room(attempt: Attempt) -> Outcome | None:
    found = _assign(attempt)
    if found.failed_pod and len(attempt.request.members) > 1:
        found = _search(attempt) or found
    if found.failed_pod:
        attempt.closest = found
        return None
    return _bind(attempt, found)


def _bind(attempt: Attempt, found: Assignment) -> Outcome:
    attempt.trial.adopt(found.state)
    attempt.commit(found.placed)
    return Outcome([Bind(entry, with_gang=len(found.placed) > 1) for entry in found.placed])


def allocate_held_room(attempt: Attempt) -> Outcome | None:
    """The holds that it may override stay out of the way for the later actions too."""
    if attempt.trial.holds:
        attempt.overridden = weaker_holds(attempt.trial, attempt.request, attempt.assignments, _useful_nodes(attempt))
    attempt.trial.unassign(attempt.overridden)
    return (await_victims(attempt) or allocate_free_room(attempt)) if attempt.overridden else None


def _assign(attempt: Attempt) -> Assignment:
    trial, request = attempt.trial, attempt.request
    app, spare = trial.quotas.apps[request.leader.app], request.split()[1]
    if quota.excess(trial.quotas, app, request.requests) and not (spare and len(one_of_each(request.members)) > 1):
        return Assignment(trial, [], request.leader)
    found = assign(attempt.evaluator, trial, request)
    if found.failed_pod and found.placed and len(one_of_each(request.members)) > 1:
        # One member may have used up the limit of the only flavor that would have done for another.
        for each in attempt.assignments:
            has_room = each.flavors and not quota.excess(trial.quotas, app, each.requests)
            if has_room and not (other := assign(attempt.evaluator, trial, each)).failed_pod:
                return other
    return found


def _search(attempt: Attempt) -> Assignment | None:
    attempt.gave_up = ""
    shared = attempt.searches.budget(attempt.request.leader.pod.namespace, attempt.now)
    with shared if attempt.settings.honour_delays else nullcontext(Budget()) as budget:
        try:
            return search(attempt.evaluator, attempt.trial, attempt.request, budget)
        except GaveUpError as error:
            attempt.gave_up = str(error)
            attempt.hint |= RequeueHint(at=error.retry_at)
            return None


def _useful_nodes(attempt: Attempt) -> Mask | None:
    """Under a limit, or a filter that reads other nodes, a hold on any node can be in the way."""
    trial, evaluator, members = attempt.trial, attempt.evaluator, one_of_each(attempt.request.members)
    limited = quota.is_limited(trial.quotas.apps[members[0].app])
    if limited or any(evaluator.constraining(trial, each.pod) for each in members):
        return None
    nodes: Mask = np.logical_or.reduce([evaluator.suitable(trial, each.pod) for each in members])
    return nodes
