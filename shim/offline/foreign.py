"""Pods that another scheduler would get, planned by kube-scheduler's rules: no queue, no gang, victims by priority."""

from collections.abc import Collection, Iterable

from immutables import Map
from msgspec.structs import replace

from shim.cache.event_handlers import observe, observe_pod
from shim.cache.pod_info import ASSUMED, BOUND, PodInfo
from shim.cache.state import State
from shim.model.change import Change
from shim.model.membership import Membership
from shim.model.pod import Pod
from shim.planner.decisions import Wait
from shim.planner.planner import Settings
from shim.queues.tree import DEFAULT_CONFIG
from shim.simulator.dry_run import PREEMPTED, DryRun, dry_run


def foreign_view(state: State, pods: Collection[Pod]) -> State:
    """The cluster as their scheduler sees it, with only these pods waiting."""
    view = state.fork()
    view.ownership = replace(view.ownership, scheduler_names=frozenset(pod.scheduler for pod in pods), gangs=False)
    for entry in [view.pods[uid] for uid in view.pending]:
        view.drop(entry.pod.uid)
        if entry.node:  # a nomination binds every scheduler
            view.put(replace(entry, app="", gang="", queries=()))
    for entry in [member for gang in view.gangs for member in view.members_of(gang)]:
        view.put(replace(entry, gang=""))
    namespaces = view.listers.namespaces
    view.listers.namespaces = Map({name: replace(each, annotations=Map()) for name, each in namespaces.items()})
    view.quotas.reconfigure(DEFAULT_CONFIG, view.listers)
    for pod in pods:
        view.drop(pod.uid)
        observe_pod(view, replace(pod, membership=Membership()))
    return view.fork()


def rehearse_foreign(view: State, settings: Settings, now: float, only: Collection[str]) -> DryRun:
    """kube-scheduler breaks a disruption budget when no other victims would do."""
    result = dry_run(view, settings, now, only=only)
    if result.waiting and view.listers.budgets:
        state = with_binds_landed(result.state, result.placed, now)
        for budget in view.listers.budgets.values():
            observe(state, Change("PodDisruptionBudget", budget.key, budget.uid, None))
        again = [uid for uid in result.waiting if uid in state.pending]
        return followed_by(result, dry_run(state, settings, now, only=again))
    return result


def followed_by(first: DryRun, second: DryRun) -> DryRun:
    """Two rehearsals as one. A pod that the first placed and the second evicted is not planned again."""
    placed, waiting, victims = first.placed | second.placed, first.waiting | second.waiting, dict(first.victims)
    for key, evicted in second.victims.items():
        victims[key] = [*victims.get(key, ()), *evicted]
        for victim in evicted:
            if (uid := victim.pod.uid) in first.placed and uid not in second.placed:
                placed.pop(uid, None)
                why = f"it would start on {victim.node}, and be evicted for {key}"
                waiting[uid] = Wait(victim.unassigned(), PREEMPTED, why)
    return DryRun(second.state, placed, {uid: wait for uid, wait in waiting.items() if uid not in placed}, victims)


def carry_over(state: State, rehearsal: DryRun, now: float) -> State:
    """Our state, after what happened in a foreign view of it."""
    state = state.fork()
    for victim in (victim for victims in rehearsal.victims.values() for victim in victims):
        state.drop(victim.pod.uid)
        for budget in state.listers.budgets_of(victim.pod):
            spent = replace(budget, allowed=max(0, budget.allowed - 1))
            observe(state, Change("PodDisruptionBudget", budget.key, budget.uid, spent))
    for entry in rehearsal.placed.values():
        state.put(_bound(replace(entry, app="", queries=()), now))
    return state.fork()


def with_binds_landed(state: State, uids: Iterable[str], now: float) -> State:
    """Only a pod that is bound can be a victim."""
    state = state.fork()
    for entry in [state.pods[uid] for uid in uids if state.pods[uid].status is ASSUMED]:
        state.put(_bound(entry, now))
    return state.fork()


def _bound(entry: PodInfo, now: float) -> PodInfo:
    pod = replace(entry.pod, node=entry.node, prediction=entry.prediction, scheduled=now)
    return replace(entry, pod=pod, status=BOUND)
