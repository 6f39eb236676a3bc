"""Why an attempt found no room: in words for the pods' owners, and as a hint of when to try again."""

from msgspec import Struct

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.diagnosis import diagnose
from shim.framework.evaluator import NodeEvaluator
from shim.planner import quota
from shim.planner.assignment import AllocationRequest, Assignment, one_of_each
from shim.planner.decisions import QUOTA_EXCEEDED, UNSCHEDULABLE, ClusterEvent, RequeueHint


class FitError(Struct, frozen=True):
    reason: str
    message: str
    hint: RequeueHint
    resolvable: bool
    """Other pods' leaving could make room."""
    fits_in_part: bool
    excess: quota.Excess | None = None


def fit_error(evaluator: NodeEvaluator, state: State, request: AllocationRequest, closest: Assignment) -> FitError:
    failed, after, app = closest.failed_pod, closest.state, state.quotas.apps[request.leader.app]
    assert failed is not None
    # No eviction is made for a limit on applications. Once that has room, one may be for the other limits.
    wanted = request.requests if quota.may_run(state.quotas, app) else ()
    hint, excess = RequeueHint(app=app.key, wanted=wanted), quota.excess(state.quotas, app, wanted)
    if excess := excess or quota.excess(after.quotas, after.quotas.apps[failed.app], failed.pod.signature.requests):
        resolvable = not (excess.resource == quota.APPLICATIONS or quota.beyond_reach(app, request.requests))
        hint |= RequeueHint.on(ClusterEvent.QUOTA)
        return FitError(QUOTA_EXCEEDED, excess.message, hint, resolvable, bool(closest.placed), excess)
    diagnosis, pods = diagnose(evaluator, after, failed.pod), one_of_each(request.members)
    message, fitting = diagnosis.message, len(closest.placed)
    if (needed := sum(request.needs.values())) > 1:
        fitting = fitting or int(_another_fits(evaluator, state, pods, failed))
        summary = f"only {fitting} of the {needed} pods that the gang needs fit together"
        message = f"{summary}: {message}" if diagnosis.reasons or diagnosis.pre_filter else summary
    filters = frozenset(
        plugin for each in one_of_each((*pods, failed)) for plugin in evaluator.constraining(after, each.pod)
    )
    # Once a pre-filter passes, the message is out of date even if no node has room.
    hint |= RequeueHint(tuple(pods), events=filters if diagnosis.pre_filter else frozenset(), filters=filters)
    return FitError(UNSCHEDULABLE, message, hint, bool(diagnosis.resolvable.any()), bool(fitting))


def _another_fits(evaluator: NodeEvaluator, state: State, pods: list[PodInfo], failed: PodInfo) -> bool:
    """The search begins with the hardest member, and ends there if that one fits nowhere."""
    return any(evaluator.select(state, each) for each in pods if each.pod.signature != failed.pod.signature)
