"""Whether what was planned on one state still stands on a later one."""

from collections.abc import Iterable, Iterator
from itertools import product, starmap

from msgspec.structs import replace

from shim.cache.guarantees import below_common_ancestor
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import ASSUMED, BOUND, HELD, NOMINATED, RESERVED, PodInfo, Status
from shim.cache.state import State
from shim.framework.claiming import anticipated
from shim.framework.evaluator import NodeEvaluator
from shim.planner.allocator import allocate_on
from shim.planner.decisions import Bind, Plan, Preempt
from shim.planner.gang.replacement import on_own_room
from shim.queues.tree import Queue


def revalidate(evaluator: NodeEvaluator, plan: Plan, state: State) -> Plan | None:
    """The same decisions on a fresh state, without a search. None if one of them no longer holds."""
    if not same_grounds(evaluator, plan, state):
        return None
    fresh, assumed = state.fork(), dict[str, PodInfo]()
    touched = plan.state.touched
    planned = [replace(plan.state.pods[uid], pod=state.pods[uid].pod) for uid in touched if uid in plan.base.pods]
    new_vacancies = [plan.state.pods[uid] for uid in touched if uid not in plan.base.pods]
    asking = {entry.pod.uid for each in plan.decisions if isinstance(each, Preempt) for entry in each.nominees}
    placed = [each for each in planned if each.status is ASSUMED or each.pod.uid in asking]
    for entry in planned:
        fresh.put(entry.unassigned() if entry.status is ASSUMED or entry.status in HELD else entry)
    fresh.unassign(new_vacancies)
    future = anticipated(evaluator, fresh, [each for each in placed if each.status is NOMINATED]).fork()
    future.unassign([entry for entry in fresh.leaving.values() if entry.departing] if asking else ())
    replacing = {each.entry.pod.uid for each in plan.decisions if isinstance(each, Bind) and each.replaces}
    for entry in placed:
        again = allocate_on(evaluator, fresh if entry.status is ASSUMED else future, entry.unassigned(), entry.node)
        if again is None and entry.pod.uid in replacing:
            again = on_own_room(evaluator, fresh, entry.unassigned(), entry.node)
        if again is None:
            return None
        if entry.status is NOMINATED:
            fresh.put(replace(again, status=NOMINATED, owed=entry.owed))
        assumed[entry.pod.uid] = again
    given_up = {(each.gang, each.node) for each in planned if each.evicting}
    for entry in new_vacancies:
        # One that takes over the room of the gang's own placeholder shares it until that has gone.
        inherits = (entry.workload, entry.node) in given_up
        if entry.node and not (inherits or allocate_on(evaluator, fresh, entry.unassigned(), entry.node)):
            return None
        fresh.put(entry)
    for entry in planned:  # last, since the others may have backfilled or overridden them
        if entry.status in HELD and entry.pod.uid not in asking:
            if entry.node not in state.nodes.by_name:
                return None
            fresh.put(entry)
    decisions = [
        replace(each, entry=assumed[each.entry.pod.uid]) if isinstance(each, Bind) else each for each in plan.decisions
    ]
    return Plan(state, fresh, decisions)


def same_grounds(evaluator: NodeEvaluator, plan: Plan, state: State) -> bool:
    """Its pods, their gangs and their queues are as they were. For an eviction, so are the budgets and the rights."""
    base, read_gang = plan.base, evaluator.profile.read_gang
    touched = [uid for uid in plan.state.touched if uid in base.pods]  # the others are new vacancies
    for uid in touched:
        before, now = base.pods[uid], state.pods.get(uid)
        if now is not before and (not now or replace(now, pod=before.pod) != before or now.leaving != before.leaving):
            return False
        if state.quotas.moved.get(before.app) != base.quotas.moved.get(before.app):
            return False
    for key in {gang for uid in touched if (gang := base.pods[uid].gang)}:
        old, new = read_gang(base, key), read_gang(state, key)
        if (old.minimum, old.shortfall(old.placed)) != (new.minimum, new.shortfall(new.placed)):
            return False
    preemptions = [each for each in plan.decisions if isinstance(each, Preempt)]
    victims = [victim for each in preemptions for victim in each.victims]
    return (
        base.quotas.layout == state.quotas.layout
        and all(base.listers.budgets_counting(each.pod) == state.listers.budgets_counting(each.pod) for each in victims)
        and all(_guarantees_allow(plan, each, state) for each in preemptions)
    )


def _guarantees_allow(plan: Plan, preemption: Preempt, state: State) -> bool:
    """Usage changes all the time. It counts if the asker now passes a guarantee, or a borrower falls below one."""
    apps = plan.base.quotas.apps

    def usages(queues: Iterable[Queue], without: Iterable[Status]) -> Iterator[tuple[int, int, int, int]]:
        """Each guarantee, and the usage before the plan, after it, and after it if it is carried out now."""
        for queue in queues:
            for key, guaranteed in queue.guaranteed.items():
                before, planned, now = (
                    each.quotas.lasting(queue.path, key, without=without) for each in (plan.base, plan.state, state)
                )
                yield guaranteed, before, planned, planned + now - before

    askers = {apps[each.app].queue.path: apps[each.app].lineage for each in preemption.nominees}
    losers = {apps[each.app].queue.path: apps[each.app].lineage for each in preemption.victims if each.app}
    for ours, theirs in starmap(below_common_ancestor, product(askers.values(), losers.values())):
        if any(planned <= most < after for most, _, planned, after in usages(ours, (RESERVED,))):
            return False
        if any(
            before > least and after < min(least, planned) for least, before, planned, after in usages(theirs, HELD)
        ):
            return False
    return True


def pre_bind_check(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> str:
    """Why an assumed pod's Binding must not be sent after all: what its kubelet would check, as things now stand."""
    info, pod = state.nodes.by_name.get(entry.node), entry.pod
    if info is None or info.node is None:
        return "the node is gone"
    if not evaluator.suitable(state, pod)[info.row]:
        return "the node's labels or taints have changed"
    cycle, allocatable = evaluator.cycle(state), info.node.allocatable
    short = [name for name, _ in pod.signature.requests if info.used[name] > allocatable.get(name, 0)]
    plugins = [plugin for plugin in evaluator.profile.rechecking if plugin.active(cycle, pod)]
    if not (short or plugins):
        return ""
    earlier = replace(info, entries=_ahead_of(entry, info))
    for name in short:
        used = sum(each.pod.signature.request(name) for each in (entry, *earlier.entries.values()))
        if used > allocatable.get(name, 0):
            return f"the node no longer has enough {name}"
    return next(filter(None, (plugin.recheck(cycle, entry, earlier) for plugin in plugins)), "")


def _ahead_of(entry: PodInfo, info: NodeInfo) -> dict[str, PodInfo]:
    """The pods that the kubelet will have by then: those that are bound, and those that were assumed earlier."""
    ahead, earlier = {}, True
    for uid, each in info.entries.items():
        earlier = earlier and uid != entry.pod.uid
        if each.status is BOUND or (earlier and each.status is ASSUMED):
            ahead[uid] = each
    return ahead
