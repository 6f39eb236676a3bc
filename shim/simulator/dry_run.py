"""A dry run: the live planner, with each decision played on a copy of the state in place of the API server."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.event_handlers import observe, observe_pod
from shim.cache.pod_info import ASSUMED, BOUND, NOMINATED, PodInfo
from shim.cache.state import State
from shim.model.change import Change
from shim.model.pod import Pod, decode_pod
from shim.planner.decisions import (
    GATED,
    WAITING_FOR_GANG,
    Bind,
    CreatePlaceholders,
    Decision,
    DeletePlaceholders,
    Preempt,
    Wait,
)
from shim.planner.planner import Planner, Settings

PREEMPTED = "Preempted"
GATED_MESSAGE = "Scheduling is blocked due to non-empty scheduling gates"

_SLICE = 2000


class DryRun(Struct):
    state: State
    """As it is at the end."""
    placed: dict[str, PodInfo] = {}
    """By UID, in the order of placement, placeholders too."""
    waiting: dict[str, Wait] = {}
    victims: dict[str, list[PodInfo]] = {}
    """By the key of the pod that they make room for. A gang's stand under its first member."""


def dry_run(
    state: State,
    settings: Settings,
    now: float,
    only: Iterable[str] | None = None,
    progress: Callable[[int], None] | None = None,
) -> DryRun:
    """Place the waiting pods, or `only` some, as if all delays had passed and victims left at once."""
    planner, stage = (
        Planner(replace(settings, temper=replace(settings.temper, honour_delays=False))),
        _Stage(state, now),
    )
    cast = list(state.pods if only is None else only)
    planner.update(state, cast, now)
    final = False
    while True:
        planner.requeue(state, now)
        if planner.has_work:
            plan = planner.plan(state, now, lambda decisions: decisions >= _SLICE, run=_SLICE)
            state = stage.play(plan.state, plan.decisions)
        elif final or not stage.anybody_waits(cast):
            return stage.close(cast)
        elif not (state := stage.settle()).touched:
            final = True
            planner.reconsider(state)  # the numbers in their messages are those of the end
        planner.update(state, state.touched, now)
        if progress:
            progress(len(stage.result.placed) + len(stage.result.waiting))


class _Stage:
    """What the API server, the kubelets and the controllers would do."""

    def __init__(self, state: State, now: float) -> None:
        self.result = DryRun(state)
        self._now = now
        self._unbound: dict[str, Pod] = {}
        """The pods that were placed here, as they were before."""
        self._in_flight: list[str] = []
        self._recreated: set[str] = set()

    def play(self, planned: State, decisions: list[Decision]) -> State:
        state = self.result.state = planned.fork()
        for decision in decisions:
            match decision:
                case Bind(entry, replaces):
                    self._bind(entry, replaces)
                case Wait(entry):
                    self.result.waiting[entry.pod.uid] = decision
                case Preempt(nominees, victims):
                    for victim in victims:
                        self._evict(victim, nominees[0])
                case CreatePlaceholders(declarer, manifests):
                    for manifest in manifests:
                        self._create(manifest, declarer)
                case DeletePlaceholders(placeholders):
                    self._remove(placeholders)
        return state

    def anybody_waits(self, cast: list[str]) -> bool:
        return bool(self.result.waiting) or any(uid in self.result.state.pending for uid in cast)

    def settle(self) -> State:
        """Let the binds land, and the pods go that a nominee waits for. Only those who still wait can tell."""
        state = self.result.state = self.result.state.fork()
        for entry in filter(None, map(state.pods.get, self._in_flight)):
            if entry.status is ASSUMED:
                self._unbound[entry.pod.uid] = entry.pod
                pod = replace(entry.pod, node=entry.node, prediction=entry.prediction, scheduled=self._now)
                state.put(replace(entry, pod=pod, status=BOUND))
        self._in_flight.clear()
        awaited = {hold.node for hold in state.holds.values() if hold.app and hold.status is NOMINATED}
        self._remove([entry for entry in state.leaving.values() if entry.node in awaited])
        return state

    def close(self, cast: list[str]) -> DryRun:
        result, state = self.result, self.result.state
        result.waiting = {u: w for u, w in result.waiting.items() if u in state.pending or w.reason == PREEMPTED}
        for entry in (state.pods[uid] for uid in cast if uid in state.pending):
            if entry.pod.gated:
                result.waiting[entry.pod.uid] = Wait(entry, GATED, GATED_MESSAGE)
            elif entry.pod.uid not in result.waiting:  # it would take over a placeholder that is not bound here
                result.waiting[entry.pod.uid] = Wait(entry, WAITING_FOR_GANG, "its placeholder has not been bound yet")
        return result

    def _bind(self, entry: PodInfo, placeholder: PodInfo | None) -> None:
        result = self.result
        result.placed[entry.pod.uid] = entry
        result.waiting.pop(entry.pod.uid, None)
        self._in_flight.append(entry.pod.uid)
        if placeholder:
            self._remove([placeholder])
            if victims := result.victims.pop(placeholder.pod.key, None):
                result.victims.setdefault(entry.pod.key, []).extend(victims)

    def _remove(self, entries: Iterable[PodInfo]) -> None:
        for entry in entries:
            self.result.state.drop(entry.pod.uid)
            self.result.placed.pop(entry.pod.uid, None)

    def _evict(self, victim: PodInfo, nominee: PodInfo) -> None:
        state, uid = self.result.state, victim.pod.uid
        self.result.victims.setdefault(nominee.pod.key, []).append(victim)
        self._remove([victim])
        for budget in state.listers.budgets_of(victim.pod) if victim.pod.phase != "Pending" else ():
            spent = replace(budget, allowed=budget.allowed - 1)
            observe(state, Change("PodDisruptionBudget", budget.key, budget.uid, spent))
        if uid not in self._unbound or victim.pod.membership.placeholder:
            return
        # It is one of the pods that were asked about, so its story goes on. Only once, so that the rehearsal ends.
        if uid in self._recreated:
            why = f"it would start on {victim.node}, and be evicted for {nominee.pod.key}"
            self.result.waiting[uid] = Wait(victim.unassigned(), PREEMPTED, why)
        else:
            self._recreated.add(uid)
            observe_pod(state, replace(self._unbound[uid], nominated=""))

    def _create(self, manifest: dict[str, Any], declarer: PodInfo) -> None:
        pod = decode_pod(msgspec.json.encode(manifest))
        observe_pod(self.result.state, replace(pod, created=self._now, priority=declarer.priority))
