"""Pods that another scheduler would get, planned by kube-scheduler's rules: no queue, no gang, victims by priority."""

from collections.abc import Collection, Iterable

from immutables import Map
from msgspec.structs import replace

from shim.cache.entry import ASSUMED, BOUND, Entry
from shim.cache.events import observe, observe_pod
from shim.cache.state import State
from shim.model.change import Change
from shim.model.membership import Membership
from shim.model.pod import Pod
from shim.planner.planner import Settings
from shim.planner.rehearsal import Rehearsal, rehearse
from shim.queues.tree import DEFAULT_CONFIG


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
    namespaces = view.catalog.namespaces
    view.catalog.namespaces = Map({name: replace(each, annotations=Map()) for name, each in namespaces.items()})
    view.accounts.reconfigure(DEFAULT_CONFIG, view.catalog)
    for pod in pods:
        view.drop(pod.uid)
        observe_pod(view, replace(pod, membership=Membership()))
    return view.fork()


def rehearse_foreign(view: State, settings: Settings, now: float, only: Collection[str]) -> Rehearsal:
    """kube-scheduler breaks a disruption budget when no other victims would do."""
    first = rehearse(view, settings, now, only=only)
    if not (first.waiting and view.catalog.budgets):
        return first
    state = first.state.fork()
    for budget in view.catalog.budgets.values():
        observe(state, Change("PodDisruptionBudget", budget.key, budget.uid, None))
    rest = rehearse(state, settings, now, only=[uid for uid in first.waiting if uid in state.pending])
    gone = {uid: wait for uid, wait in first.waiting.items() if uid not in state.pending}
    return Rehearsal(rest.state, first.placed | rest.placed, gone | rest.waiting, first.victims | rest.victims)


def carry_over(state: State, rehearsal: Rehearsal, now: float) -> State:
    """Our state, after what happened in a foreign view of it."""
    state = state.fork()
    for victim in (victim for victims in rehearsal.victims.values() for victim in victims):
        state.drop(victim.pod.uid)
        for budget in state.catalog.budgets_of(victim.pod):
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


def _bound(entry: Entry, now: float) -> Entry:
    pod = replace(entry.pod, node=entry.node, prediction=entry.prediction, scheduled=now)
    return replace(entry, pod=pod, status=BOUND)
