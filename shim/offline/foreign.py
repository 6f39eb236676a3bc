"""Pods that another scheduler would get, planned by kube-scheduler's rules: no queue, and victims by priority."""

from collections.abc import Collection

from immutables import Map
from msgspec.structs import replace

from shim.cache.context import Context
from shim.cache.event_handlers import observe, observe_pod
from shim.cache.pod_info import ASSUMED
from shim.cache.state import State
from shim.framework.profile import Profile
from shim.model.change import Change
from shim.model.membership import Membership
from shim.model.pod import Pod
from shim.model.resources import DISRUPTION_BUDGETS
from shim.planner.decisions import Bind, Wait
from shim.queues.tree import DEFAULT_CONFIG
from shim.simulator.cluster import SimulatedCluster
from shim.simulator.dry_run import PREEMPTED, DryRun, dry_run


def foreign_view(state: State, pods: Collection[Pod]) -> State:
    """The cluster as their scheduler sees it, with only these pods waiting."""
    view = state.fork()
    view.ownership = replace(view.ownership, scheduler_names=frozenset(pod.scheduler for pod in pods), gangs=False)
    for entry in [view.pods[uid] for uid in view.pending]:
        view.drop(entry.pod.uid)
        if entry.node:  # a nomination binds every scheduler
            view.put(replace(entry, app="", gang=None, queries=()))
    for entry in [member for gang in view.gangs for member in view.members_of(gang)]:
        view.put(replace(entry, gang=None))
    namespaces = view.listers.namespaces
    view.listers.namespaces = Map({name: replace(each, annotations=Map()) for name, each in namespaces.items()})
    view.quotas.reconfigure(DEFAULT_CONFIG, view.listers)
    for pod in pods:
        view.drop(pod.uid)
        observe_pod(view, replace(pod, membership=Membership()))
    return view.fork()


def foreign_dry_run(view: State, profile: Profile, now: float, only: Collection[str]) -> DryRun:
    """kube-scheduler breaks a disruption budget when no other victims would do."""
    result = dry_run(view, profile, now, only=only)
    if result.waiting and view.listers.budgets:
        state = with_binds_landed(result, profile, now)
        for budget in view.listers.budgets.values():
            observe(state, Change(DISRUPTION_BUDGETS.key, budget.key, budget.uid, None))
        again = [uid for uid in result.waiting if uid in state.pending]
        return followed_by(result, dry_run(state, profile, now, only=again))
    return result


def followed_by(first: DryRun, second: DryRun) -> DryRun:
    """Two dry runs as one. A pod that the first placed and the second evicted is not planned again."""
    placed, waiting, victims = first.placed | second.placed, first.waiting | second.waiting, dict(first.victims)
    for key, evicted in second.victims.items():
        victims[key] = [*victims.get(key, ()), *evicted]
        for victim in evicted:
            if (uid := victim.pod.uid) in first.placed and uid not in second.placed:
                placed.pop(uid, None)
                why = f"it would start on {victim.node}, and be evicted for {key}"
                waiting[uid] = Wait(victim.unassigned(), PREEMPTED, why)
    return DryRun(second.state, placed, {uid: wait for uid, wait in waiting.items() if uid not in placed}, victims)


def carry_over(state: State, result: DryRun, profile: Profile, now: float) -> State:
    """Our state, after what happened in a foreign view of it."""
    victims = tuple(victim for victims in result.victims.values() for victim in victims if victim.pod.uid in state.pods)
    ours, landed = SimulatedCluster(Context(state), profile, now), with_binds_landed(result, profile, now)
    ours.evict(victims)
    ours.remove(victims)
    ours.pre_bind(result.placed.values())
    ours.write(landed.pods[uid].pod for uid in result.placed)
    return ours.state.fork()


def with_binds_landed(result: DryRun, profile: Profile, now: float) -> State:
    """Only a pod that is bound can be a victim."""
    cluster, entries = SimulatedCluster(Context(result.state), profile, now), map(result.state.pods.get, result.placed)
    cluster.carry_out(Bind(entry) for entry in entries if entry and entry.status is ASSUMED)
    return cluster.state.fork()
