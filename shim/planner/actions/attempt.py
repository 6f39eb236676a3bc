"""One attempt to place a pod or a gang: on free room, over weaker holds, by preemption, or else by a reservation."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.pod_info import ASSUMED, NOMINATED, RESERVED, PodInfo, Status
from shim.cache.state import State
from shim.framework.batch import batch_nodes
from shim.framework.evaluator import NodeEvaluator
from shim.planner import quota
from shim.planner.assignment import AllocationRequest, Assignment, assign
from shim.planner.decisions import Bind, Outcome, Preempt
from shim.planner.preemption.evaluator import PreemptionEvaluator
from shim.planner.preemption.filter import VictimFilter, awaited_pods, victim_filter_of
from shim.planner.reservations import NEW_NODE_SECONDS, ReservationState, claimants, restore_holds, weaker_holds
from shim.planner.status.fit_error import FitError, refusal_outright, rejection
from shim.predicates.index import Mask


class Temper(Struct, frozen=True):
    preempt_foreign: bool = False
    honour_delays: bool = True
    """A dry run is not: for it, every delay has passed and no timeout ever comes."""


class Allocator:
    def __init__(self, evaluator: NodeEvaluator, temper: Temper) -> None:
        self.evaluator, self.temper = evaluator, temper

    def allocate(
        self, state: State, entry: PodInfo, within: Mask | None = None, binpack: bool = False
    ) -> PodInfo | None:
        """Charge one pod to the best node that has free room, if its queues have room too."""
        if not _is_welcome(state, entry):
            return None
        seated = self.evaluator.fits(state, entry, entry.node) if entry.node and within is None else None
        seated = seated or self.evaluator.select(state, entry, within, binpack)
        if seated:
            state.put(seated)
        return seated

    def allocate_batch(self, state: State, entries: list[PodInfo]) -> list[PodInfo]:
        """The same as a `seat` of each of these identical pods, for as many as can be had quickly."""
        first = entries[0]
        if rejection(state, first) or quota.is_limited(state.quotas.apps[first.app]):
            return []
        nodes = batch_nodes(self.evaluator, state, first.pod, len(entries))
        seated = [entry.at(node, ASSUMED) for entry, node in zip(entries, nodes, strict=False)]
        if seated:
            state.put_batch(seated)
        return seated

    def allocate_on(self, state: State, entry: PodInfo, node: str) -> PodInfo | None:
        if entry.node:
            state.unassign([entry])
        seated = self.evaluator.fits(state, entry, node) if _is_welcome(state, entry) else None
        if seated:
            state.put(seated)
        return seated

    def attempt(self, state: State, request: AllocationRequest, reservation: ReservationState, now: float) -> Outcome:
        """Changes the state only by what the outcome's decisions and holds say."""
        own = [member for member in request.members if member.node]
        if outright := refusal_outright(state, request):
            state.unassign(own)
            return outright
        trial = state.fork()
        trial.unassign(own)
        found = self._on_free_room(trial, request)
        lifted = weaker_holds(trial, request) if found.failed_pod else []
        if lifted:
            trial.unassign(lifted)
            found = self._on_free_room(trial, request)
        if found.failed_pod is None:
            trial.adopt(found.state)
            _commit(state, trial, lifted, found.placed)
            return Outcome([Bind(entry, with_gang=len(found.placed) > 1) for entry in found.placed])

        fit_error = FitError(self.evaluator, trial, request, found)
        nominated = bool(own) and own[0].status is NOMINATED
        if nominated and self._holds_stand(trial, own, reservation, now):
            return fit_error.outcome(state, reservation, now)
        victim_filter = self._victim_filter(trial, request, fit_error, now) if request.may_evict else None
        if victim_filter and min(trial.priorities, default=victim_filter.ceiling + 1) <= victim_filter.ceiling:
            search = PreemptionEvaluator(self.evaluator, trial, request.leader, victim_filter)
            won = assign(self.evaluator, trial, request, search.allocate, evicting=True)
            if won.failed_pod is None and self._fits_after(trial, request, won.placed, search.victims_in(won.state)):
                victims = [
                    replace(victim, evicting=True) for victim in search.victims_in(won.state) if not victim.leaving
                ]
                nominees = _held(won.placed, NOMINATED)
                _commit(state, trial, lifted, [*victims, *nominees])
                return fit_error.outcome(state, reservation, now, Preempt(tuple(nominees), tuple(victims)))
            fit_error.protections = search.validator.protections
        if own and not nominated and self._holds_stand(trial, own, reservation, now):
            return fit_error.outcome(state, reservation, now)
        # Only rank decides between reservations, or two could take the room from each other for ever.
        senior = {hold.pod.uid: hold for hold, its in claimants(trial, lifted) if its.rank < request.leader.rank}
        restore_holds(trial, list(senior.values()), [])
        lifted = [hold for hold in lifted if hold.pod.uid not in senior]
        reserved = _held(self._reservation(trial, request, fit_error, reservation, now), RESERVED)
        if not reserved:
            state.unassign(own)
        elif {hold.pod.uid: hold.node for hold in reserved} != {hold.pod.uid: hold.node for hold in own}:
            _commit(state, trial, lifted, reserved)
        return fit_error.outcome(state, reservation, now)

    def _on_free_room(self, state: State, request: AllocationRequest) -> Assignment:
        if quota.excess(state.quotas, state.quotas.apps[request.leader.app], request.requests):
            return Assignment(state, [], request.leader)
        return assign(self.evaluator, state, request, self.allocate)

    def _fits_after(
        self, trial: State, request: AllocationRequest, placed: list[PodInfo], victims: list[PodInfo]
    ) -> bool:
        """The search does not see that one member may rely on a pod that a later one evicts, nor where a nominee
        that it must be near is going to run.
        """
        peers = _nominated_peers(trial, placed)
        if len(placed) == 1 and not peers:
            return True
        future, seats = trial.fork(), {entry.pod.uid: entry for entry in placed}
        future.unassign(victims)
        for peer in peers:
            future.put(replace(peer, status=ASSUMED))
        nominated = replace(request, members=tuple(seats.get(each.pod.uid, each) for each in request.members))
        return assign(self.evaluator, future, nominated, self.allocate).failed_pod is None

    def _victim_filter(
        self, state: State, request: AllocationRequest, fit_error: FitError, now: float
    ) -> VictimFilter | None:
        waited = now - request.leader.pod.created if self.temper.honour_delays else float("inf")
        victim_filter = victim_filter_of(state, request.leader, request.requests, waited, self.temper.preempt_foreign)
        # Without a queue configuration, a namespace's quota is no reason to evict anybody.
        victim_filter = None if fit_error.excess and not state.quotas.config.custom else victim_filter
        fit_error.note_victim_filter(victim_filter, waited)
        return victim_filter if fit_error.resolvable else None

    def _holds_stand(self, trial: State, own: list[PodInfo], reservation: ReservationState, now: float) -> bool:
        """Will the pods fit where their room is held, once those that they wait for have gone?"""
        if own[0].status is RESERVED:
            awaited = [trial.pods[uid] for uid in reservation.awaited if uid in trial.pods]
            if not (reservation.awaited and reservation.still_reserves(trial, now)):
                return False
        else:
            awaited = list(trial.leaving.values()) if quota.is_limited(trial.quotas.apps[own[0].app]) else []
            infos = filter(None, map(trial.nodes.by_name.get, {hold.node for hold in own}))
            awaited += [entry for info in infos for entry in info.entries.values() if entry.leaving]
        future = trial.fork()
        future.unassign(awaited)
        quotas = future.quotas
        if own[0].status is NOMINATED and quota.excess(quotas, quotas.apps[own[0].app], quota.total_of(own)):
            return False
        for hold in own:
            seated = self.evaluator.fits(future, hold, hold.node)
            if seated is None:
                return False
            future.put(seated)
        return bool(awaited) or own[0].status is RESERVED

    def _reservation(
        self, trial: State, request: AllocationRequest, fit_error: FitError, reservation: ReservationState, now: float
    ) -> list[PodInfo]:
        if not (self.temper.honour_delays and quota.may_run(trial.quotas, trial.quotas.apps[request.leader.app])):
            return []
        if reservation.starving and fit_error.resolvable:
            search = PreemptionEvaluator(self.evaluator, trial, request.leader, awaited_pods(request.leader))
            won = assign(self.evaluator, trial, request, search.allocate, evicting=True)
            if won.failed_pod is None and (
                awaited := search.victims_in(won.state) or _rivals_for_quota(trial, fit_error)
            ):
                reservation.reserve(awaited, now)
                return won.placed
            reservation.rest(now)
        return (
            []
            if len(request.members) == 1 or fit_error.excess
            else self._on_new_nodes(trial, request, reservation, now)
        )

    def _on_new_nodes(
        self, trial: State, request: AllocationRequest, reservation: ReservationState, now: float
    ) -> list[PodInfo]:
        """An autoscaler brings a gang's nodes one by one. Small pods must not fill each before the last has come."""
        nodes = self.evaluator.cycle(trial).index.nodes
        if reservation.known_nodes is None:
            reservation.known_nodes = frozenset(node.uid for node in nodes if node)
        new = np.array([node is not None and node.uid not in reservation.known_nodes for node in nodes], np.bool_)
        if not new.any():
            return []
        if reservation.new_nodes_until is None:
            reservation.new_nodes_until = now + NEW_NODE_SECONDS
        if now >= reservation.new_nodes_until:
            return []
        fork = trial.fork()
        return [seated for member in request.split()[0] if (seated := self.allocate(fork, member, new))]


def _is_welcome(state: State, entry: PodInfo) -> bool:
    quotas = state.quotas
    return not (rejection(state, entry) or quota.excess(quotas, quotas.apps[entry.app], entry.pod.signature.requests))


def _rivals_for_quota(state: State, fit_error: FitError) -> list[PodInfo]:
    """The pods whose leaving would make room under the limit that is in the way."""
    if fit_error.excess is None:
        return []
    apps, queue = state.quotas.apps, fit_error.excess.limit.queue
    return [e for e in state.pods.values() if e.app and e.pod.node and queue in apps[e.app].queue.lineage]


def _nominated_peers(state: State, pods: list[PodInfo]) -> list[PodInfo]:
    terms = {term for entry in pods if (affinity := entry.pod.signature.affinity) for term in affinity.together}
    nominees = (hold for hold in state.holds.values() if hold.status is NOMINATED) if terms else ()
    return [hold for hold in nominees if any(term.selector.matches(hold.pod.labels) for term in terms)]


def _held(placed: list[PodInfo], status: Status) -> list[PodInfo]:
    return [replace(entry, status=status) for entry in placed]


def _commit(state: State, trial: State, lifted: list[PodInfo], entries: list[PodInfo]) -> None:
    for entry in entries:
        if trial.pods[entry.pod.uid] is not entry:
            trial.put(entry)
    restore_holds(trial, lifted, entries)
    state.adopt(trial)
