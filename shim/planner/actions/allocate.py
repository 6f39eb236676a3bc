"""Placement on room that is free, or that only weaker pods hold."""

from math import inf

from msgspec.structs import replace

from shim.cache.vacancies import vacancies_of
from shim.planner import quota
from shim.planner.actions.attempt import Attempt
from shim.planner.actions.preempt import await_victims
from shim.planner.assignment import Assignment, assign, one_of_each
from shim.planner.decisions import NO_HINT, REJECTED, UNSUPPORTED, Bind, Outcome, RequeueHint, Wait
from shim.planner.reservations import weaker_holds
from shim.planner.search import budget
from shim.planner.search.resumable import ResumableSearch, repeat
from shim.planner.suspension import suspension

_PAUSE_SECONDS = 0.01
"""Between two turns of a search."""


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
    if not found.failed_pod:
        return _bind(attempt, found)
    attempt.closest = found
    return _search(attempt) if len(attempt.request.members) > 1 else None


def _bind(attempt: Attempt, found: Assignment) -> Outcome:
    attempt.trial.adopt(found.state)
    attempt.commit(found.placed)
    return Outcome([Bind(entry, with_gang=len(found.placed) > 1) for entry in found.placed])


def allocate_held_room(attempt: Attempt) -> Outcome | None:
    """The holds that it may override stay out of the way for the later actions too."""
    if attempt.trial.holds:
        attempt.overridden = weaker_holds(attempt.trial, attempt.request, attempt.assignments, attempt.is_hindered_by)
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


def _search(attempt: Attempt) -> Outcome | None:
    """One turn of it. Until it has ended, the gang keeps what it holds and evicts nobody."""
    evaluator, request, now, live = attempt.evaluator, attempt.request, attempt.now, attempt.settings.honour_delays
    namespace, begun = request.leader.pod.namespace, attempt.reservation.searches
    key = tuple(each.pod.uid for each in request.members), tuple(request.needs.items()), bool(attempt.overridden)
    resumed = begun.pop(key, None)  # taken out meanwhile, since an exception would end it
    if resumed and not (resumed[0].ended or resumed[0].evaluator is evaluator):  # that one serves another thread
        resumed = None
    if resumed:
        search, nodes = resumed
    else:
        steps = attempt.searches.budget(namespace, now) if live else budget.Budget()
        search, nodes = ResumableSearch(evaluator, attempt.trial, request, steps), attempt.state.nodes.fork()
    attempt.searches.charge(namespace, now, search.advance(budget.STEPS_A_TURN if live else inf))
    if not search.found:
        begun[key] = search, nodes
    elif found := repeat(evaluator, attempt.trial, search.found) if resumed else search.found:
        return _bind(attempt, found)
    if search.found or not search.ended:
        attempt.gave_up = "the search for a placement is under way"
        outcome = attempt.wait()
        return replace(outcome, hint=(outcome.hint or NO_HINT) | RequeueHint(at=now + _PAUSE_SECONDS), searching=True)
    attempt.gave_up = str(search.gave_up or "")
    if search.gave_up:
        attempt.hint |= RequeueHint(at=search.gave_up.retry_at)
    elif resumed and attempt.state.nodes.gained_since(nodes).size:  # it has not seen that room
        attempt.hint |= RequeueHint(at=now + _PAUSE_SECONDS)
    return None
