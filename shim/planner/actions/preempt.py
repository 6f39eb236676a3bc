"""Evicting other pods, and waiting for them to leave."""

from msgspec.structs import replace

from shim.cache.pod_info import ASSUMED, NOMINATED, PodInfo
from shim.cache.state import State
from shim.planner import quota
from shim.planner.actions.attempt import Attempt
from shim.planner.assignment import assign
from shim.planner.decisions import ClusterEvent, Outcome, Preempt, RequeueHint
from shim.planner.preemption.evaluator import PreemptionEvaluator
from shim.planner.preemption.filter import VictimFilter, has_guarantee, victim_filter_of
from shim.planner.preemption.validator import BY_GANG


def await_victims(attempt: Attempt) -> Outcome | None:
    """A nominated pod chooses no more victims while the ones that are leaving will do."""
    if not attempt.holds_as(NOMINATED):
        return None
    trial, nodes = attempt.trial, {hold.node for hold in attempt.holds}
    limited = quota.is_limited(trial.quotas.apps[attempt.holds[0].app])
    leaving = [entry for entry in trial.leaving.values() if limited or entry.node in nodes]
    return attempt.wait() if leaving and attempt.fits_after(leaving) else None


def preempt(attempt: Attempt) -> Outcome | None:
    trial, request, victim_filter = attempt.trial, attempt.request, _victim_filter(attempt)
    if victim_filter is None or min(trial.priorities, default=victim_filter.ceiling + 1) > victim_filter.ceiling:
        return None
    search = PreemptionEvaluator(attempt.evaluator, trial, request.leader, victim_filter)
    won = assign(attempt.evaluator, trial, request, search.allocate)
    if won.failed_pod is None and _fits_after(attempt, won.placed, gone := search.victims_in(won.state)):
        victims = [replace(victim, evicting=True) for victim in gone if not victim.leaving]
        nominees = [replace(entry, status=NOMINATED) for entry in won.placed]
        attempt.commit([*victims, *nominees])
        return attempt.wait(Preempt(tuple(nominees), tuple(victims)))
    if protections := search.validator.protections:
        attempt.remark = f"the possible victims are protected by {' and '.join(sorted(protections))}"
    if BY_GANG in protections:
        attempt.hint |= RequeueHint.on(ClusterEvent.ANY_NODE, ClusterEvent.GANG_OBJECTS)
    return None


def _victim_filter(attempt: Attempt) -> VictimFilter | None:
    trial, leader, error, settings = attempt.trial, attempt.request.leader, attempt.error, attempt.settings
    app = trial.quotas.apps[leader.app]
    waited = attempt.now - leader.pod.created if settings.honour_delays else float("inf")
    # Without a queue configuration, a namespace's quota is no reason to evict anybody.
    if not attempt.request.may_evict or (error.excess and not trial.quotas.config.custom):
        return None
    if has_guarantee(app) and error.resolvable:
        due = leader.pod.created + app.queue.preemption_delay if waited < app.queue.preemption_delay else None
        attempt.hint |= RequeueHint(events=frozenset({ClusterEvent.QUEUE_USAGE}), at=due)
    if found := victim_filter_of(trial, leader, attempt.request.requests, waited, settings.preempt_foreign):
        attempt.hint |= RequeueHint(events=frozenset({ClusterEvent.BUDGETS}), ceiling=found.ceiling)
        if error.excess:  # a victim on any node would do, and a pod becomes one only when it is bound
            attempt.hint |= RequeueHint.on(ClusterEvent.ANY_NODE)
    return found if error.resolvable else None


def _fits_after(attempt: Attempt, placed: list[PodInfo], victims: list[PodInfo]) -> bool:
    """The search does not see that one member may rely on a pod that a later one evicts, nor where a nominee that it
    must be near is going to run.
    """
    peers, request = _nominated_peers(attempt.trial, placed), attempt.request
    if len(placed) == 1 and not peers:
        return True
    future, nominees = attempt.trial.fork(), {entry.pod.uid: entry for entry in placed}
    future.unassign(victims)
    for peer in peers:
        future.put(replace(peer, status=ASSUMED))
    nominated = replace(request, members=tuple(nominees.get(each.pod.uid, each) for each in request.members))
    return assign(attempt.evaluator, future, nominated).failed_pod is None


def _nominated_peers(state: State, pods: list[PodInfo]) -> list[PodInfo]:
    terms = {term for entry in pods if (affinity := entry.pod.signature.affinity) for term in affinity.together}
    nominees = (hold for hold in state.holds.values() if hold.status is NOMINATED) if terms else ()
    return [hold for hold in nominees if any(term.selector.matches(hold.pod.labels) for term in terms)]
