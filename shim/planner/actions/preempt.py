"""Evicting other pods, and waiting for them to leave."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from shim.cache.guarantees import is_covered, judged_by, scarce
from shim.cache.pod_info import ASSUMED, NOMINATED, PodInfo
from shim.cache.state import State
from shim.framework.claiming import anticipated
from shim.framework.diagnosis import diagnose
from shim.model.pod import Pod
from shim.model.quantity import approximate
from shim.planner import quota
from shim.planner.actions.attempt import Attempt
from shim.planner.assignment import AllocationRequest, assign
from shim.planner.decisions import NO_HINT, ClusterEvent, Eviction, Outcome, Preempt, RequeueHint
from shim.planner.eviction_record import EvictionRecord, Ground, Party
from shim.planner.preemption.candidates import CandidateIndex
from shim.planner.preemption.evaluator import Preemption, PreemptionEvaluator
from shim.planner.preemption.failures import Failure, known_failures, search_key
from shim.planner.preemption.laws import ANY_PRIORITY, Claim, Law, Laws, backfilled, overstays
from shim.planner.preemption.obstacles import chief_obstacle
from shim.planner.preemption.units import Unit

GIVE_WAY_SECONDS = 120.0
KEPT_ROOM_SECONDS = 5.0
"""So long an eviction waits at most for gangs to say whether they need the room that is kept for them."""
_LOOK_AGAIN_SECONDS = 0.1
_LONGEST_CAUSE = 500
"""A gang may be named by an annotation."""
_TURNED_OFF = "it is turned off, by preemption.enabled: false or by a slip in the queues"


class _Case(NamedTuple):
    """One assignment of flavors, and the laws for what it costs."""

    request: AllocationRequest
    laws: Laws


def await_victims(attempt: Attempt) -> Outcome | None:
    """A nominated pod chooses no more victims while the ones that are leaving will do."""
    if not attempt.holds_as(NOMINATED):
        return None
    trial, app = attempt.trial, attempt.trial.quotas.apps[attempt.request.leader.app]
    if quota.excess(trial.quotas, app, cost := attempt.cost_on(attempt.holds), lasting=True):
        return None
    nodes = filter(None, map(trial.nodes.by_name.get, {hold.node for hold in attempt.holds}))
    # Whatever their grace periods, since a restart forgets which of them were its victims.
    near = (*(entry for node in nodes for entry in node.entries.values()), *attempt.blockers(attempt.holds))
    leaving = [entry for entry in near if entry.leaving and not entry.overdue]
    if trial.quotas.config.custom:  # but the victims of a guarantee have had theirs cut short
        leaving = [
            e for e in leaving if not overstays(trial, e) or trial.quotas.apps[e.app].queue.path == app.queue.path
        ]
    waits = leaving or quota.excess(trial.quotas, app, cost)
    if not (waits or anticipated(attempt.evaluator, trial, attempt.holds) is not trial):
        return None
    if not (placed := attempt.fits_after(leaving)):
        return None
    for hold, assumed in zip(attempt.holds, placed, strict=True):
        if assumed.choices and not hold.choices:  # a nomination that was read after a restart names no devices
            attempt.state.put(replace(hold, choices=assumed.choices))
    return attempt.wait()


def preempt(attempt: Attempt) -> Outcome | None:
    if not (attempt.request.may_evict and attempt.error.resolvable and (cases := _cases(attempt))):
        return None
    if (laws := cases[0].laws).inside and not laws.by_priority:
        # A queue collects its guarantee before it gives up work of its own.
        outside = [
            _Case(request, Laws(laws.state, laws.asker, request.requests, laws.now, True, False, inside=False))
            for request, its in cases
            if not its.overrunning
        ]
        if best := _best(attempt, [each for each in outside if each.laws.may_evict])[0]:
            return _nominate(attempt, *best) if any(each.laws.may_reclaim for each in cases) else None
    best, failures = _best(attempt, cases)
    if best:
        return _nominate(attempt, *best)
    if contender := next((each.contender for each in failures if each.contender), None):
        _give_way(attempt, contender)
    if any(each.met_gangs for each in failures):
        attempt.hint |= RequeueHint.on(ClusterEvent.ANY_NODE, ClusterEvent.GANG_OBJECTS)
    obstacle = failures[0].obstacle  # of the assignment that is owed, if one is
    if obstacle and not attempt.remark and (attempt.owed or obstacle[1].law < Law.NOT_OWED):
        attempt.remark = f"{_owed(attempt)}pod {obstacle[0].pod.key} {obstacle[1].text}"
    attempt.remark = attempt.remark or _beyond_guarantee(attempt)
    return None


def _beyond_guarantee(attempt: Attempt) -> str:
    """A request that is larger than the whole guarantee is never owed, however idle its queue is."""
    if attempt.owed or attempt.error.excess:
        return ""
    wanted = attempt.assignments[0].requests
    for queue in attempt.trial.quotas.apps[attempt.request.leader.app].lineage:
        for key, size in judged_by(queue, wanted):
            if size > (most := queue.guaranteed[key]) > 0 and key in scarce(wanted):
                asked, given = approximate(key, size), approximate(key, most)
                return f"it can only borrow, since it asks for {asked} {key} and {queue.path} is guaranteed {given}"
    return ""


def _best(attempt: Attempt, cases: list[_Case]) -> tuple[tuple[Laws, Preemption] | None, list[Failure]]:
    results = [(each.laws, _search(attempt, each)) for each in cases]
    found = [(laws, each) for laws, each in results if isinstance(each, Preemption)]
    best = min(found, key=lambda each: each[1].cost, default=None)
    return best, [each for _, each in results if isinstance(each, Failure)]


def _search(attempt: Attempt, case: _Case) -> Preemption | Failure:
    request, laws = case
    gives_way = attempt.now < (attempt.reservation.evicts_anyway_at or float("inf"))
    search = PreemptionEvaluator(attempt.evaluator, laws, gives_way)
    retry_at = _next_unspared(attempt, laws)
    attempt.hint |= RequeueHint(at=retry_at if attempt.settings.honour_delays else None)
    key = search_key(attempt.evaluator, laws), gives_way, retry_at
    shared = len(attempt.request.members) == 1 and not laws.overrunning
    failures = known_failures(attempt.evaluator, laws) if shared else {}
    if key not in failures:
        if laws.may_evict and (found := search.search(request)):
            return found
        failures[key] = _failure(attempt, search, request)
    return failures[key]


def _next_unspared(attempt: Attempt, laws: Laws) -> float | None:
    """When next a pod's `preemption.minruntime` ends."""
    if not (laws.may_evict and any(queue.min_run_time for queue in laws.state.quotas.queues.values())):
        return None
    at = float(CandidateIndex.of(attempt.evaluator, laws.state, laws.now).spared_until.min(initial=math.inf))
    return at if at < math.inf else None


def _give_way(attempt: Attempt, contender: Pod) -> None:
    """Not for ever, since kube-scheduler may have reasons of its own not to place that pod."""
    timers = attempt.reservation
    timers.evicts_anyway_at = timers.evicts_anyway_at or attempt.now + GIVE_WAY_SECONDS
    at = timers.evicts_anyway_at if attempt.settings.honour_delays else None
    attempt.hint |= RequeueHint(events=frozenset({ClusterEvent.FOREIGN_PODS}), at=at)
    attempt.remark = f"{_owed(attempt)}kube-scheduler would give the victims' room to its waiting pod {contender.key}"


def _may_get_kept_room(attempt: Attempt) -> bool:
    trial, evaluator, request = attempt.trial, attempt.evaluator, attempt.request
    if not (in_doubt := [trial.holds[uid] for uid in request.in_doubt if uid in trial.holds]):
        return False
    (freed := trial.fork()).unassign(in_doubt)
    return len(assign(evaluator, freed, request).placed) > len(assign(evaluator, trial, request).placed)


def _await_kept_room(attempt: Attempt) -> Outcome | None:
    """A gang that has just lost a member may not need its room, and then nobody need be evicted."""
    timers = attempt.reservation
    if not _may_get_kept_room(attempt):
        timers.doubts_until = None
        return None
    timers.doubts_until = timers.doubts_until or attempt.now + KEPT_ROOM_SECONDS
    if attempt.now >= timers.doubts_until:
        return None
    attempt.remark = "waiting to see whether a gang gives up room that is kept for it"
    outcome = attempt.wait()
    return replace(outcome, hint=(outcome.hint or NO_HINT) | RequeueHint(at=attempt.now + _LOOK_AGAIN_SECONDS))


def _nominate(attempt: Attempt, laws: Laws, found: Preemption) -> Outcome:
    if waiting := _await_kept_room(attempt):
        return waiting
    evictions = [each for unit in found.units for each in _evictions(laws, unit)]
    evictions.sort(key=lambda each: each.breaks_budget)  # what a budget allows goes to those that must keep it
    nominees = [replace(entry, status=NOMINATED, owed=laws.within_all_guarantees) for entry in found.nominees]
    attempt.commit([*(each.victim for each in evictions), *nominees])
    outcome = attempt.wait(Preempt(tuple(nominees), tuple(evictions)))
    # Last, because a turn that is dropped for its length must not begin these waits again.
    attempt.reservation.evicts_anyway_at = attempt.reservation.doubts_until = None
    return outcome


def _cases(attempt: Attempt) -> list[_Case]:
    """Empty if the pod evicts nobody at all. Also notes what could let it evict later."""
    trial, leader, settings = attempt.trial, attempt.request.leader, attempt.settings
    config, app = trial.quotas.config, trial.quotas.apps[leader.app]
    if not (leader.pod.preempts and config.preemption_enabled):
        cause = _TURNED_OFF if leader.pod.preempts else "the pod has preemptionPolicy: Never"
        attempt.remark = f"{_owed(attempt)}{cause}" if attempt.owed else ""
        return []
    if attempt.error.excess and not config.custom:  # a namespace's quota is no reason to evict anybody
        return []
    due = leader.pod.created + app.queue.preemption_delay if settings.honour_delays else 0.0
    state = _with_nominated_peers(trial, attempt)
    now, foreign = attempt.now, settings.preempt_foreign
    overrunning = frozenset(entry.pod.uid for at, entry in backfilled(trial, attempt.holds, now) if at <= now)
    cases = [
        _Case(each, Laws(state, leader, each.requests, now, now >= due, foreign, overrunning=uids))
        for uids in dict.fromkeys((frozenset[str](), overrunning))
        for each in attempt.assignments
    ]
    if any(is_covered(trial.quotas, app.lineage, each) for each in attempt.error.hint.costs):
        attempt.hint |= RequeueHint(events=frozenset({ClusterEvent.QUEUE_USAGE}), at=due if attempt.now < due else None)
    elif any(queue.guaranteed for queue in app.lineage):
        attempt.hint |= RequeueHint.on(ClusterEvent.GUARANTEE)
    if attempt.owed and attempt.now < due:
        attempt.remark = (
            f"{_owed(attempt)}it evicts only after the preemption.delay of {app.queue.preemption_delay:g} s"
        )
    for laws in (each.laws for each in cases if each.laws.by_priority or each.laws.may_evict):
        ceiling = leader.priority - 1 if laws.by_priority or not laws.may_reclaim else ANY_PRIORITY
        # Under a limit, a victim on any node would do. So would a gang whose last member is bound on any node.
        anywhere = {ClusterEvent.ANY_NODE} if ClusterEvent.QUOTA in attempt.error.hint.events else set()
        attempt.hint |= RequeueHint(events=frozenset({ClusterEvent.BUDGETS, *anywhere}), ceiling=ceiling)
    return cases


def _with_nominated_peers(state: State, attempt: Attempt) -> State:
    """Required affinity does not count a nominee, yet a pod that must be near one has to evict beside it."""
    terms = {
        term
        for each in attempt.request.members
        if (affinity := each.pod.signature.affinity)
        for term in affinity.together
    }
    future = state.fork()
    for hold in state.holds.values() if terms else ():
        if hold.status is NOMINATED and any(term.selector.matches(hold.pod.labels) for term in terms):
            future.put(replace(hold, status=ASSUMED))
    return future


def _failure(attempt: Attempt, search: PreemptionEvaluator, request: AllocationRequest) -> Failure:
    if search.contender:
        return Failure(None, search.units.met_gangs, search.contender)
    claims = search.laws.may_evict or attempt.owed
    if not (claims or attempt.trial.leaving):
        return Failure(None, met_gangs=False)
    failed = attempt.closest.failed_pod or attempt.request.leader
    resolvable = diagnose(attempt.evaluator, attempt.trial, failed.pod).resolvable
    if flavor := request.flavors.get(failed.pod.uid):
        resolvable = resolvable & flavor.nodes
    return Failure(chief_obstacle(search, failed, resolvable, only_overdue=not claims), search.units.met_gangs)


def _owed(attempt: Attempt) -> str:
    queue = attempt.trial.quotas.apps[attempt.request.leader.app].queue
    return f"queue {queue.path} is owed this under its guarantee, but " if attempt.owed else ""


def _evictions(laws: Laws, unit: Unit) -> list[Eviction]:
    evictions, state, asker = [], laws.state, Party.of(laws.state, laws.asker)
    for victim in unit.pods:
        app, claim = state.quotas.apps.get(victim.app), laws.claim_on_pod(victim)
        law, because = _ground(laws, claim, victim)
        because += f"; the gang {victim.gang or victim.pod.scheduling_group} goes whole" if len(unit.pods) > 1 else ""
        record = EvictionRecord(laws.now, Party.of(state, victim), asker, victim.node, law, because[:_LONGEST_CAUSE])
        breaks = bool(app and app.queue.breaks_budgets and state.listers.budgets_counting(victim.pod))
        # Or a borrower could keep what it has borrowed, by giving itself a grace period of days.
        most = math.ceil(app.queue.preemption_grace) if app and claim.reclaims else None
        grace = most if most and victim.pod.grace_seconds > most else None
        evictions.append(Eviction(replace(victim, evicting=True), record, breaks, grace))
    return evictions


def _ground(laws: Laws, claim: Claim, victim: PodInfo) -> tuple[Ground, str]:
    if claim.overran:
        return "overrun", "the victim has overrun its run time in room that is reserved"
    if claim.reclaims:
        setting = ", and has preemption.reclaim: any" if laws.reclaims_any else ""
        return "guarantee", f"its queue is below its guarantee of {' and '.join(sorted(claim.covered))}{setting}"
    return "priority", f"its priority of {laws.asker.priority} is above {victim.priority}"
