"""Keeping room for a large pod or a gang as it comes free, so that small pods cannot starve it. Nobody is evicted."""

import numpy as np
from msgspec.structs import replace

from shim.cache.pod_info import RESERVED, PodInfo
from shim.planner import quota
from shim.planner.actions.attempt import Attempt
from shim.planner.allocator import allocate
from shim.planner.assignment import assign
from shim.planner.decisions import Outcome
from shim.planner.preemption.evaluator import PreemptionEvaluator
from shim.planner.preemption.filter import awaited_pods
from shim.planner.reservations import NEW_NODE_SECONDS, claimants, restore_holds


def keep_reservation(attempt: Attempt) -> Outcome | None:
    trial, reservation = attempt.trial, attempt.reservation
    if not (attempt.holds_as(RESERVED) and reservation.awaited and reservation.still_reserves(trial, attempt.now)):
        return None
    return attempt.wait() if attempt.fits_after(trial.pods[uid] for uid in reservation.awaited) else None


def reserve(attempt: Attempt) -> Outcome | None:
    trial, leader, resolvable = attempt.trial, attempt.request.leader, attempt.error.resolvable
    # Only rank decides between reservations, or two could take the room from each other for ever.
    senior = {hold.pod.uid: hold for hold, its in claimants(trial, attempt.overridden) if its.rank < leader.rank}
    restore_holds(trial, list(senior.values()), [])
    attempt.overridden = [hold for hold in attempt.overridden if hold.pod.uid not in senior]
    if not (attempt.settings.honour_delays and quota.may_run(trial.quotas, trial.quotas.apps[leader.app])):
        return None
    placed = (_behind_running_pods(attempt) if attempt.reservation.starving and resolvable else []) or _on_new_nodes(
        attempt
    )
    if not placed:
        return None
    if {hold.pod.uid: hold.node for hold in placed} != {hold.pod.uid: hold.node for hold in attempt.holds}:
        attempt.commit([replace(entry, status=RESERVED) for entry in placed])
    return attempt.wait()


def _behind_running_pods(attempt: Attempt) -> list[PodInfo]:
    trial, leader = attempt.trial, attempt.request.leader
    search = PreemptionEvaluator(attempt.evaluator, trial, leader, awaited_pods(leader))
    won = assign(attempt.evaluator, trial, attempt.request, search.allocate)
    if won.failed_pod is None and (awaited := search.victims_in(won.state) or _using_the_quota(attempt)):
        attempt.reservation.reserve(awaited, attempt.now)
        return won.placed
    attempt.reservation.pause(attempt.now)
    return []


def _using_the_quota(attempt: Attempt) -> list[PodInfo]:
    """The pods whose leaving would make room under the limit that is in the way."""
    if attempt.error.excess is None:
        return []
    apps, queue = attempt.trial.quotas.apps, attempt.error.excess.limit.queue
    return [e for e in attempt.trial.pods.values() if e.app and e.pod.node and queue in apps[e.app].queue.lineage]


def _on_new_nodes(attempt: Attempt) -> list[PodInfo]:
    """An autoscaler brings a gang's nodes one by one. Small pods must not fill each before the last has come."""
    if len(attempt.request.members) == 1 or attempt.error.excess:
        return []
    reservation, nodes = attempt.reservation, attempt.evaluator.cycle(attempt.trial).index.nodes
    if reservation.known_nodes is None:
        reservation.known_nodes = frozenset(node.uid for node in nodes if node)
    new = np.array([node is not None and node.uid not in reservation.known_nodes for node in nodes], np.bool_)
    if not new.any():
        return []
    if reservation.new_nodes_until is None:
        reservation.new_nodes_until = attempt.now + NEW_NODE_SECONDS
    if attempt.now >= reservation.new_nodes_until:
        return []
    fork, needed = attempt.trial.fork(), attempt.request.split()[0]
    return [assumed for member in needed if (assumed := allocate(attempt.evaluator, fork, member, new))]
