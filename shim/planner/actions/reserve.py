"""Keeping room for a large pod or a gang as it comes free, so that small pods cannot starve it. Nobody is evicted."""

import math

import numpy as np
from msgspec.structs import replace

from shim.cache.fair_share import goes_before
from shim.cache.nodes import ARRIVED
from shim.cache.pod_info import RESERVED, PodInfo
from shim.cache.run_times import expected_end
from shim.model.quantity import is_extended
from shim.planner import quota
from shim.planner.actions.attempt import Attempt
from shim.planner.allocator import allocate
from shim.planner.assignment import AllocationRequest
from shim.planner.decisions import Outcome
from shim.planner.preemption.evaluator import PreemptionEvaluator
from shim.planner.preemption.laws import AwaitedPods
from shim.planner.reservations import NEW_NODE_SECONDS, claimants, reserved_as_owed


def keep_reservation(attempt: Attempt) -> Outcome | None:
    trial, reservation = attempt.trial, attempt.reservation
    if attempt.owed:  # such a reservation never lapses, and moves to wherever room has come free
        return None
    if not (attempt.holds_as(RESERVED) and reservation.awaited and reservation.still_reserves(trial, attempt.now)):
        return None
    return attempt.wait() if attempt.fits_after(trial.pods[uid] for uid in reservation.awaited) else None


def yield_to_seniors(attempt: Attempt, owed: bool) -> None:
    """One order decides between reservations, and none ends a nomination, or two could swap the room for ever."""
    rivals = claimants(attempt.state, (hold for hold in attempt.overridden if hold.status is RESERVED))
    state, leader = attempt.state, attempt.request.leader
    junior = {hold.pod.uid for hold, its in rivals if (goes_before(state, leader, its) if owed == hold.owed else owed)}
    attempt.stop_overriding([hold for hold in attempt.overridden if hold.pod.uid not in junior])


def reserve(attempt: Attempt) -> Outcome | None:
    trial, leader, timers = attempt.trial, attempt.request.leader, attempt.reservation
    owed = bool(within_guarantee := reserved_as_owed(trial, attempt.assignments))
    yield_to_seniors(attempt, owed)
    if not (
        (attempt.settings.honour_delays or timers.restored)
        and quota.may_run(trial.quotas, trial.quotas.apps[leader.app])
    ):
        return None
    starving = attempt.error.resolvable and (timers.starving or (attempt.owed and _has_part(attempt)))
    placed = _behind_running_pods(attempt, within_guarantee or attempt.assignments) if starving else []
    placed = placed or _on_new_nodes(attempt)
    if not placed:
        return None
    if {(each.pod.uid, each.node, owed) for each in placed} != {(e.pod.uid, e.node, e.owed) for e in attempt.holds}:
        ends = [expected_end(trial.quotas, trial.pods[uid], attempt.now) for uid in timers.awaited if uid in trial.pods]
        start = max(ends) if ends and max(ends) < math.inf else 0.0
        attempt.commit([replace(entry, status=RESERVED, owed=owed, starts_at=start) for entry in placed])
    return attempt.wait()


def _has_part(attempt: Attempt) -> bool:
    """Is some of what a pod is owed free already, for a borrower to take?"""
    trial, excess = attempt.trial, attempt.error.excess
    if attempt.holds or excess:
        return not excess or excess.used < excess.most
    devices = [trial.nodes.free[resource] > 0 for resource, _ in attempt.request.requests if is_extended(resource)]
    nodes = attempt.evaluator.suitable(trial, attempt.request.leader.pod)
    return bool(devices) and any((np.logical_and.reduce(devices) & nodes & each.nodes).any() for each in attempt.owed)


def _behind_running_pods(attempt: Attempt, assignments: list[AllocationRequest]) -> list[PodInfo]:
    trial = attempt.trial
    for request in assignments:
        laws = AwaitedPods(
            trial, attempt.request.leader, request.requests, attempt.now, may_reclaim=False, foreign=True
        )
        if found := PreemptionEvaluator(attempt.evaluator, laws).search(request):
            departing = trial.departing_on({entry.node for entry in found.nominees})
            if awaited := [*found.victims, *departing] or _using_the_quota(attempt, request):
                attempt.reservation.reserve(awaited, attempt.now)
                return found.nominees
    attempt.reservation.pause(attempt.now)
    return []


def _using_the_quota(attempt: Attempt, request: AllocationRequest) -> list[PodInfo]:
    """The pods whose leaving would make room under the limit that is in the way."""
    quotas, apps = attempt.trial.quotas, attempt.trial.quotas.apps
    excess = quota.excess(quotas, apps[request.leader.app], request.requests) or attempt.error.excess
    if excess is None:
        return []
    queue = excess.limit.queue
    return [e for e in attempt.trial.pods.values() if e.app and e.pod.node and queue in apps[e.app].queue.lineage]


def _on_new_nodes(attempt: Attempt) -> list[PodInfo]:
    """An autoscaler brings a gang's nodes one by one. Small pods must not fill each before the last has come."""
    if len(attempt.request.members) == 1 or attempt.error.excess:
        return []
    reservation, arrivals = attempt.reservation, attempt.trial.nodes.generations[ARRIVED]
    if reservation.last_arrival is None:
        reservation.last_arrival = int(arrivals.max(initial=0))
    new = arrivals > reservation.last_arrival
    if not new.any():
        return []
    if reservation.new_nodes_until is None:
        reservation.new_nodes_until = attempt.now + NEW_NODE_SECONDS
    if attempt.now >= reservation.new_nodes_until:
        return []
    fork, needed = attempt.trial.fork(), attempt.request.split()[0]
    return [assumed for member in needed if (assumed := allocate(attempt.evaluator, fork, member, new))]
