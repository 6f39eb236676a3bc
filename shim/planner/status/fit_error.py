"""A failed attempt in words for the pods' owners, and as an alarm that says when to try again."""

from shim.cache.pod_info import NOMINATED, PodInfo
from shim.cache.state import State
from shim.framework.diagnosis import diagnose
from shim.framework.evaluator import NodeEvaluator
from shim.planner import quota
from shim.planner.assignment import AllocationRequest, Assignment
from shim.planner.decisions import (
    QUOTA_EXCEEDED,
    REJECTED,
    UNSCHEDULABLE,
    UNSUPPORTED,
    ClusterEvent,
    Decision,
    Outcome,
    RequeueHint,
    Wait,
)
from shim.planner.preemption.filter import VictimFilter, has_guarantee
from shim.planner.preemption.validator import BY_GANG
from shim.planner.reservations import ReservationState
from shim.predicates import pod_affinity


def rejection(state: State, entry: PodInfo) -> str:
    """Why the pod's queue starts none of its application's pods."""
    app = state.quotas.apps[entry.app]
    return f"queue {app.queue.path} starts no pod: {app.queue.fault}" if app.queue.fault else app.rejection


def refusal_outright(state: State, request: AllocationRequest) -> Outcome | None:
    """What no node and no eviction can mend. Only a new configuration can, and that wakes every pod."""
    for member in request.split()[0]:
        rejected = rejection(state, member)
        if cause := rejected or member.pod.signature.unsupported:
            reason = REJECTED if rejected else UNSUPPORTED
            message = cause if len(request.members) == 1 else f"gang member {member.pod.name}: {cause}"
            return Outcome(
                waits=[Wait(each.unassigned(), reason, message) for each in request.members], hint=RequeueHint()
            )
    return None


def _another_fits(evaluator: NodeEvaluator, state: State, request: AllocationRequest, failed_pod: PodInfo) -> bool:
    """The search begins with the hardest member, and ends there if that one fits nowhere."""
    others = {
        member.pod.signature: member for member in request.members if member.pod.signature != failed_pod.pod.signature
    }
    return any(evaluator.select(state, member) for member in others.values())


class FitError:
    def __init__(self, evaluator: NodeEvaluator, state: State, request: AllocationRequest, closest: Assignment) -> None:
        failed_pod = closest.failed_pod
        assert failed_pod is not None
        self._request, self._app = request, state.quotas.apps[request.leader.app]
        self._events: set[ClusterEvent] = set()
        self._ceiling: int | None = None
        self._preempts_at: float | None = None
        self.protections: set[str] = set()
        self.excess = quota.excess(state.quotas, self._app, request.requests) or quota.excess(
            closest.state.quotas, closest.state.quotas.apps[failed_pod.app], failed_pod.pod.signature.requests
        )
        self._fits_in_part = bool(closest.placed)
        if self.excess:
            self._events.add(ClusterEvent.QUOTA)
            self._reason, self._message = QUOTA_EXCEEDED, self.excess.message
            by_count = self.excess.resource == quota.APPLICATIONS
            self.resolvable = not (by_count or quota.beyond_reach(self._app, request.requests))
            return
        diagnosis = diagnose(evaluator.cycle(closest.state), failed_pod.pod)
        self._reason, self._message = UNSCHEDULABLE, diagnosis.message
        self.resolvable = bool(diagnosis.resolvable.any())
        if (needed := sum(request.needs.values())) > 1:
            fitting = len(closest.placed) or int(_another_fits(evaluator, state, request, failed_pod))
            self._fits_in_part = bool(fitting)
            message_key = f"only {fitting} of the {needed} pods that the gang needs fit together"
            self._message = (
                f"{message_key}: {self._message}" if diagnosis.reasons or diagnosis.obstacle else message_key
            )
        signatures = {member.pod.signature for member in request.members}
        if pod_affinity.UNWELCOME in diagnosis.reasons or any(
            signature.affinity or signature.spread for signature in signatures
        ):
            self._events.add(ClusterEvent.PEERS)
        if any(signature.mounts for signature in signatures):
            self._events.add(ClusterEvent.STORAGE)

    def note_victim_filter(self, victim_filter: VictimFilter | None, waited: float) -> None:
        self._ceiling = victim_filter.ceiling if victim_filter else None
        if victim_filter:
            self._events.add(ClusterEvent.BUDGETS)
        if victim_filter and self.excess:  # a victim on any node would do, and a pod becomes one only when it is bound
            self._events.add(ClusterEvent.ANY_NODE)
        if has_guarantee(self._app) and self.resolvable:
            self._events.add(ClusterEvent.QUEUES)
            if waited < self._app.queue.preemption_delay:
                self._preempts_at = self._request.leader.pod.created + self._app.queue.preemption_delay

    def outcome(self, state: State, reservation: ReservationState, now: float, *decisions: Decision) -> Outcome:
        members = [state.pods[member.pod.uid] for member in self._request.members]
        held = frozenset(member.node for member in members if member.node)
        if held and quota.is_limited(self._app):
            self._events.add(ClusterEvent.QUEUES)
        if BY_GANG in self.protections:
            self._events |= {ClusterEvent.ANY_NODE, ClusterEvent.POD_GROUPS}
        times = [at for at in (self._preempts_at, reservation.expires, reservation.new_nodes_until) if at and at > now]
        hint = RequeueHint(
            signatures=() if self.excess else tuple({member.pod.signature: member for member in members}.values()),
            nodes=held,
            events=frozenset(self._events),
            ceiling=None if any(member.status is NOMINATED for member in members) else self._ceiling,
            at=min(times, default=None),
            app=self._app.key,
            wanted=self._request.requests,
            may_starve=self.resolvable and not held,
        )
        waits = [Wait(member, self._reason, self._words(member)) for member in members]
        return Outcome(list(decisions), waits, hint, self._fits_in_part)

    def _words(self, member: PodInfo) -> str:
        if member.status is NOMINATED:
            return f"{self._message.rstrip('.')}. preemption: waiting for the victims to leave."
        if self.protections:
            protections = " and ".join(sorted(self.protections))
            return f"{self._message.rstrip('.')}. preemption: the possible victims are protected by {protections}."
        return self._message
