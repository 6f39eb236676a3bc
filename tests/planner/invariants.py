"""What must hold of every plan and at every rest, recounted from the pods without the planner's own arithmetic."""

import gc
from collections import defaultdict
from types import FunctionType, ModuleType

from shim.cache.pod_info import PLACED, RESERVED, PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.profile import profile_of
from shim.planner.allocator import allocate_on
from shim.planner.decisions import Bind, Preempt
from shim.planner.planner import Planner


def cpu_of(entries):
    return sum(entry.pod.signature.request("cpu") for entry in entries)


def model_key(state, entry):
    node = state.nodes.by_name[entry.node].node
    return f"cpu@model={node and node.labels.get('model')}"


def under(state, key, entries):
    return [entry for entry in entries if key in ("cpu", model_key(state, entry))]


def placed_in(state):
    return [entry for entry in state.pods.values() if entry.status in PLACED]


def may_give_up(gang):
    return gang.gives_up and not gang.hard


def check_plan(base, state, decisions):
    for position, decision in enumerate(decisions, 1):
        match decision:
            case Bind(entry):
                _check_limits(base, state, decision)
                info = state.nodes.by_name[entry.node]
                assert all(each.nodes.matches(info.node.labels) for each in state.quotas.apps[entry.app].lineage)
                assert cpu_of(e for e in placed_in(state) if e.node == entry.node) <= info.node.allocatable["cpu"]
                if entry.gang and not profile_of(base).read_gang(base, entry.gang).placed:
                    gang = profile_of(state).read_gang(state, entry.gang)
                    assert may_give_up(gang) or not gang.shortfall(gang.placed), f"{gang.key} is placed in part"
            case Preempt(nominees):
                later = [
                    victim for each in decisions[position:] if isinstance(each, Preempt) for victim in each.victims
                ]
                _check_victims(state, nominees[0], decision.victims, later)
                _check_nominees_will_fit(state, nominees)


def _check_limits(base, state, bind):
    apps, accounts = state.quotas.apps, defaultdict(list)
    for entry in placed_in(state):
        for limit in apps[entry.app].limits:
            accounts[limit.account, limit.queue].append(entry)
    starts = all(entry.app != bind.entry.app for entry in placed_in(base))
    for limit in apps[bind.entry.app].limits:
        charged = accounts[limit.account, limit.queue]
        for key in {"cpu", model_key(state, bind.entry)} & limit.max.keys():
            assert bind.replaces or cpu_of(under(state, key, charged)) <= limit.max[key], f"{limit} is exceeded"
        if starts and limit.max_applications:
            assert len({entry.app for entry in charged}) <= limit.max_applications, f"{limit} is exceeded"


def _check_victims(state, asker, victims, later_victims):
    apps = state.quotas.apps
    staying = [entry for entry in placed_in(state) if not entry.leaving] + later_victims
    for victim in victims:
        if victim.gang:
            gang = profile_of(state).read_gang(state, victim.gang)
            assert not (gang.placed and gang.shortfall(gang.placed)), f"{gang.key} is evicted in part"
        if not state.quotas.config.custom or apps[victim.app].queue.path == apps[asker.app].queue.path:
            assert victim.priority < asker.priority
        for queue in apps[victim.app].lineage:
            if queue.path not in apps[asker.app].queue.lineage:
                key = model_key(state, victim) if model_key(state, victim) in queue.guaranteed else "cpu"
                left = cpu_of(
                    entry for entry in under(state, key, staying) if queue.path in apps[entry.app].queue.lineage
                )
                # One gang, or under `reclaim: any` one pod, may go although only a part of it is borrowed.
                units = [[e for e in victims if e.gang == each.gang] for each in victims if each.gang]
                units += [[each] for each in victims if apps[asker.app].queue.reclaims_any]
                slack = max((cpu_of(unit) - 1 for unit in units), default=0)
                assert left + slack >= queue.guaranteed.get(key, 0), f"{queue.path} is pushed below its guarantee"


def _check_nominees_will_fit(state, nominees):
    if any(state.pods[each.pod.uid].node != each.node for each in nominees):
        return  # a stronger pod has taken the room in the same slice
    future, evaluator = state.fork(), NodeEvaluator(profile_of(state))
    future.unassign([*state.leaving.values()])
    future.unassign([*state.holds.values()])
    for each in nominees:
        assert allocate_on(evaluator, future, each.unassigned(), each.node), f"{each.pod.name} evicts, and will not fit"


def overlooked(simulation):
    """What could be placed or won now, although the planner is at rest."""
    state, now = simulation.state, simulation.now
    if any(hold.status is RESERVED for hold in state.holds.values()):  # a fresh planner would end the reservations
        simulation.planner.requeue_all(state)
        decisions = simulation.run()
    else:
        fresh = Planner(simulation.profile)
        fresh.update(state, state.pods, now)
        fresh.requeue(state, now)
        decisions = fresh.plan(state, now).decisions
    return [each for each in decisions if isinstance(each, Bind) or (isinstance(each, Preempt) and each.victims)]


def remembered_pods(planner):
    """Every pod and UID reachable from the planner, but for the last state and the evaluator's memos."""
    found, seen, todo = set(), set(), [planner]
    while todo:
        each = todo.pop()
        if id(each) in seen or isinstance(each, State | NodeEvaluator | type | ModuleType | FunctionType):
            continue
        seen.add(id(each))
        if isinstance(each, PodInfo):
            found.add(each.pod.uid)
        elif isinstance(each, str) and each.startswith("uid-"):
            found.add(each)
        else:
            todo += [*gc.get_referents(each), *(each if isinstance(each, dict) else ())]
    return found
