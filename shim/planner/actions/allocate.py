"""Placement on room that is free, or that only weaker pods hold."""

from shim.planner import quota
from shim.planner.actions.attempt import Attempt
from shim.planner.assignment import Assignment, assign
from shim.planner.decisions import REJECTED, UNSUPPORTED, Bind, Outcome, RequeueHint, Wait
from shim.planner.reservations import weaker_holds


def refuse(attempt: Attempt) -> Outcome | None:
    """What no node and no eviction can mend. Only a change to the pod or to the queues can, and both requeue it."""
    members = attempt.request.members
    for member in attempt.request.split()[0]:
        rejected = quota.rejection(attempt.state.quotas, member)
        if cause := rejected or member.pod.signature.unsupported:
            reason = REJECTED if rejected else UNSUPPORTED
            message = cause if len(members) == 1 else f"gang member {member.pod.name}: {cause}"
            attempt.state.unassign(attempt.holds)
            return Outcome(waits=[Wait(each.unassigned(), reason, message) for each in members], hint=RequeueHint())
    return None


def allocate_free_room(attempt: Attempt) -> Outcome | None:
    found = _assign(attempt)
    if found.failed_pod and (weaker := weaker_holds(attempt.trial, attempt.request)):
        attempt.overridden = weaker
        attempt.trial.unassign(weaker)
        found = _assign(attempt)
    if found.failed_pod:
        attempt.closest = found
        return None
    attempt.trial.adopt(found.state)
    attempt.commit(found.placed)
    return Outcome([Bind(entry, with_gang=len(found.placed) > 1) for entry in found.placed])


def _assign(attempt: Attempt) -> Assignment:
    trial, request = attempt.trial, attempt.request
    if quota.excess(trial.quotas, trial.quotas.apps[request.leader.app], request.requests):
        return Assignment(trial, [], request.leader)
    return assign(attempt.evaluator, trial, request)
