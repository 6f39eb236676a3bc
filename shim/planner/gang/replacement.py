"""A gang member takes the place of one of its task group's placeholders."""

from shim.cache.pod_info import REPLACED, RESERVED, PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.planner.allocator import allocate, allocate_on
from shim.planner.decisions import Bind
from shim.planner.reservations import restore_holds

_TRIES = 8


def replace_one(evaluator: NodeEvaluator, state: State, member: PodInfo, placeholders: list[PodInfo]) -> Bind | None:
    """On a placeholder's node if the member fits there, or else on any node. Takes that placeholder off the list."""
    in_order = placeholders
    for plugin in evaluator.profile.node_plugins:
        in_order = plugin.order_placeholders(evaluator.cycle(state), member.pod, in_order)
    for anywhere, candidates in ((False, in_order[:_TRIES]), (True, in_order[:1])):
        for placeholder in candidates:
            trial = without(state, placeholder)
            assumed = (
                allocate(evaluator, trial, member)
                if anywhere
                else on_own_room(evaluator, trial, member, placeholder.node)
            )
            if assumed:
                state.adopt(trial)
                placeholders.remove(placeholder)
                return Bind(assumed, replaces=placeholder)
    return None


def on_own_room(evaluator: NodeEvaluator, trial: State, member: PodInfo, node: str) -> PodInfo | None:
    """The room is the gang's already. A reservation waits for it to come free, and so must not keep the gang out."""
    reserved = [hold for hold in trial.holds.values() if hold.status is RESERVED and hold.gang != member.gang]
    trial.unassign(reserved)
    assumed = allocate_on(evaluator, trial, member, node)
    restore_holds(trial, reserved, [])
    return assumed


def without(state: State, placeholder: PodInfo) -> State:
    trial = state.fork()
    trial.put(placeholder.at("", REPLACED))
    return trial


def outgrows(member: PodInfo, placeholder: PodInfo) -> bool:
    kept = dict(placeholder.demand)
    return any(size > kept.get(resource, 0) for resource, size in member.demand)
