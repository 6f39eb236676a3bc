"""One attempt to place a pod or a gang: on free room, over weaker holds, by preemption, or else by a reservation."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.entry import ASSUMED, NOMINATED, RESERVED, Entry, Status
from shim.cache.state import State
from shim.planner import quota
from shim.planner.arrangement import Arrangement, Unit, arrange
from shim.planner.decisions import Bind, Outcome, Preempt
from shim.planner.holds import NEW_NODE_SECONDS, Patience, claimants, restore_holds, weaker_holds
from shim.planner.judge import Judge
from shim.planner.prey import Prey, all_who_leave, prey_of
from shim.planner.streak import streak
from shim.planner.victims import Hunt
from shim.planner.waiting import Setback, refusal_outright, rejection
from shim.predicates.index import Mask


class Temper(Struct, frozen=True):
    preempt_foreign: bool = False
    patient: bool = True
    """A dry run is not: for it, every delay has passed and no timeout ever comes."""


class Placer:
    def __init__(self, judge: Judge, temper: Temper) -> None:
        self.judge, self.temper = judge, temper

    def seat(self, state: State, entry: Entry, within: Mask | None = None, tightly: bool = False) -> Entry | None:
        """Charge one pod to the best node that has free room, if its queues have room too."""
        if not _is_welcome(state, entry):
            return None
        seated = self.judge.on(state, entry, entry.node) if entry.node and within is None else None
        seated = seated or self.judge.best(state, entry, within, tightly)
        if seated:
            state.put(seated)
        return seated

    def seat_run(self, state: State, entries: list[Entry]) -> list[Entry]:
        """The same as a `seat` of each of these identical pods, for as many as can be had quickly."""
        first = entries[0]
        if rejection(state, first) or quota.is_limited(state.accounts.apps[first.app]):
            return []
        nodes = streak(self.judge, state, first.pod, len(entries))
        seated = [entry.at(node, ASSUMED) for entry, node in zip(entries, nodes, strict=False)]
        if seated:
            state.put_alike(seated)
        return seated

    def seat_on(self, state: State, entry: Entry, node: str) -> Entry | None:
        if entry.node:
            state.lift([entry])
        seated = self.judge.on(state, entry, node) if _is_welcome(state, entry) else None
        if seated:
            state.put(seated)
        return seated

    def attempt(self, state: State, unit: Unit, patience: Patience, now: float) -> Outcome:
        """Changes the state only by what the outcome's decisions and holds say."""
        own = [member for member in unit.members if member.node]
        if outright := refusal_outright(state, unit):
            state.lift(own)
            return outright
        trial = state.fork()
        trial.lift(own)
        found = self._on_free_room(trial, unit)
        lifted = weaker_holds(trial, unit) if found.misfit else []
        if lifted:
            trial.lift(lifted)
            found = self._on_free_room(trial, unit)
        if found.misfit is None:
            trial.adopt(found.state)
            _commit(state, trial, lifted, found.placed)
            return Outcome([Bind(entry, with_gang=len(found.placed) > 1) for entry in found.placed])

        setback = Setback(self.judge, trial, unit, found)
        nominated = bool(own) and own[0].status is NOMINATED
        if nominated and self._holds_stand(trial, own, patience, now):
            return setback.outcome(state, patience, now)
        prey = self._prey(trial, unit, setback, now) if unit.may_evict else None
        if prey and min(trial.priorities, default=prey.ceiling + 1) <= prey.ceiling:
            hunt = Hunt(self.judge, trial, unit.leader, prey)
            won = arrange(self.judge, trial, unit, hunt.seat, evicting=True)
            if won.misfit is None and self._fits_after(trial, unit, won.placed, hunt.victims_in(won.state)):
                victims = [replace(victim, doomed=True) for victim in hunt.victims_in(won.state) if not victim.leaving]
                nominees = _held(won.placed, NOMINATED)
                _commit(state, trial, lifted, [*victims, *nominees])
                return setback.outcome(state, patience, now, Preempt(tuple(nominees), tuple(victims)))
            setback.protections = hunt.allowance.protections
        if own and not nominated and self._holds_stand(trial, own, patience, now):
            return setback.outcome(state, patience, now)
        # Only rank decides between reservations, or two could take the room from each other for ever.
        senior = {hold.pod.uid: hold for hold, its in claimants(trial, lifted) if its.rank < unit.leader.rank}
        restore_holds(trial, list(senior.values()), [])
        lifted = [hold for hold in lifted if hold.pod.uid not in senior]
        reserved = _held(self._reservation(trial, unit, setback, patience, now), RESERVED)
        if not reserved:
            state.lift(own)
        elif {hold.pod.uid: hold.node for hold in reserved} != {hold.pod.uid: hold.node for hold in own}:
            _commit(state, trial, lifted, reserved)
        return setback.outcome(state, patience, now)

    def _on_free_room(self, state: State, unit: Unit) -> Arrangement:
        if quota.excess(state.accounts, state.accounts.apps[unit.leader.app], unit.requests):
            return Arrangement(state, [], unit.leader)
        return arrange(self.judge, state, unit, self.seat)

    def _fits_after(self, trial: State, unit: Unit, placed: list[Entry], victims: list[Entry]) -> bool:
        """The search does not see that one member may rely on a pod that a later one evicts, nor where a nominee
        that it must be near is going to run.
        """
        peers = _nominated_peers(trial, placed)
        if len(placed) == 1 and not peers:
            return True
        future, seats = trial.fork(), {entry.pod.uid: entry for entry in placed}
        future.lift(victims)
        for peer in peers:
            future.put(replace(peer, status=ASSUMED))
        nominated = replace(unit, members=tuple(seats.get(each.pod.uid, each) for each in unit.members))
        return arrange(self.judge, future, nominated, self.seat).misfit is None

    def _prey(self, state: State, unit: Unit, setback: Setback, now: float) -> Prey | None:
        waited = now - unit.leader.pod.created if self.temper.patient else float("inf")
        prey = prey_of(state, unit.leader, unit.requests, waited, self.temper.preempt_foreign)
        # Without a queue configuration, a namespace's quota is no reason to evict anybody.
        prey = None if setback.excess and not state.accounts.config.custom else prey
        setback.note_prey(prey, waited)
        return prey if setback.curable else None

    def _holds_stand(self, trial: State, own: list[Entry], patience: Patience, now: float) -> bool:
        """Will the pods fit where their room is held, once those that they wait for have gone?"""
        if own[0].status is RESERVED:
            awaited = [trial.pods[uid] for uid in patience.awaited if uid in trial.pods]
            if not (patience.awaited and patience.still_reserves(trial, now)):
                return False
        else:
            awaited = list(trial.leaving.values()) if quota.is_limited(trial.accounts.apps[own[0].app]) else []
            infos = filter(None, map(trial.nodes.by_name.get, {hold.node for hold in own}))
            awaited += [entry for info in infos for entry in info.entries.values() if entry.leaving]
        future = trial.fork()
        future.lift(awaited)
        accounts = future.accounts
        if own[0].status is NOMINATED and quota.excess(accounts, accounts.apps[own[0].app], quota.total_of(own)):
            return False
        for hold in own:
            seated = self.judge.on(future, hold, hold.node)
            if seated is None:
                return False
            future.put(seated)
        return bool(awaited) or own[0].status is RESERVED

    def _reservation(self, trial: State, unit: Unit, setback: Setback, patience: Patience, now: float) -> list[Entry]:
        if not (self.temper.patient and quota.may_run(trial.accounts, trial.accounts.apps[unit.leader.app])):
            return []
        if patience.starving and setback.curable:
            hunt = Hunt(self.judge, trial, unit.leader, all_who_leave(unit.leader))
            won = arrange(self.judge, trial, unit, hunt.seat, evicting=True)
            if won.misfit is None and (awaited := hunt.victims_in(won.state) or _rivals_for_quota(trial, setback)):
                patience.reserve(awaited, now)
                return won.placed
            patience.rest(now)
        return [] if len(unit.members) == 1 or setback.excess else self._on_new_nodes(trial, unit, patience, now)

    def _on_new_nodes(self, trial: State, unit: Unit, patience: Patience, now: float) -> list[Entry]:
        """An autoscaler brings a gang's nodes one by one. Small pods must not fill each before the last has come."""
        nodes = self.judge.view(trial).index.nodes
        if patience.known_nodes is None:
            patience.known_nodes = frozenset(node.uid for node in nodes if node)
        new = np.array([node is not None and node.uid not in patience.known_nodes for node in nodes], np.bool_)
        if not new.any():
            return []
        if patience.new_nodes_until is None:
            patience.new_nodes_until = now + NEW_NODE_SECONDS
        if now >= patience.new_nodes_until:
            return []
        fork = trial.fork()
        return [seated for member in unit.split()[0] if (seated := self.seat(fork, member, new))]


def _is_welcome(state: State, entry: Entry) -> bool:
    accounts = state.accounts
    return not (rejection(state, entry) or quota.excess(accounts, accounts.apps[entry.app], entry.pod.shape.requests))


def _rivals_for_quota(state: State, setback: Setback) -> list[Entry]:
    """The pods whose leaving would make room under the limit that is in the way."""
    if setback.excess is None:
        return []
    apps, queue = state.accounts.apps, setback.excess.limit.queue
    return [e for e in state.pods.values() if e.app and e.pod.node and queue in apps[e.app].queue.lineage]


def _nominated_peers(state: State, pods: list[Entry]) -> list[Entry]:
    terms = {term for entry in pods if (affinity := entry.pod.shape.affinity) for term in affinity.together}
    nominees = (hold for hold in state.holds.values() if hold.status is NOMINATED) if terms else ()
    return [hold for hold in nominees if any(term.selector.matches(hold.pod.labels) for term in terms)]


def _held(placed: list[Entry], status: Status) -> list[Entry]:
    return [replace(entry, status=status) for entry in placed]


def _commit(state: State, trial: State, lifted: list[Entry], entries: list[Entry]) -> None:
    for entry in entries:
        if trial.pods[entry.pod.uid] is not entry:
            trial.put(entry)
    restore_holds(trial, lifted, entries)
    state.adopt(trial)
