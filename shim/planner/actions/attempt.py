"""What the actions share while one pod or gang is tried."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from shim.cache.pod_info import NOMINATED, PodInfo, Status
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.planner import quota
from shim.planner.assignment import AllocationRequest, Assignment
from shim.planner.decisions import ClusterEvent, Decision, Outcome, RequeueHint, Wait
from shim.planner.reservations import ReservationState, restore_holds
from shim.planner.status.fit_error import FitError, fit_error


class Attempt:
    def __init__(
        self,
        evaluator: NodeEvaluator,
        state: State,
        request: AllocationRequest,
        reservation: ReservationState,
        now: float,
    ) -> None:
        self.evaluator, self.settings, self.state = evaluator, evaluator.profile.settings, state
        self.request, self.reservation, self.now = request, reservation, now
        self.holds = [member for member in request.members if member.node]
        """The members that held room when the attempt began."""
        self.overridden: list[PodInfo] = []
        """Other pods' holds that it may take over."""
        self.trial = state.fork()
        """The state without either."""
        self.trial.unassign(self.holds)
        self.closest = Assignment(self.trial, [], request.leader)
        """How far the free room went."""
        self.hint = RequeueHint()
        """What else could let an action succeed, should none do so now."""
        self.remark = ""
        """Why preemption did not help."""

    @cached_property
    def error(self) -> FitError:
        return fit_error(self.evaluator, self.trial, self.request, self.closest)

    def holds_as(self, status: Status) -> bool:
        return bool(self.holds) and self.holds[0].status is status

    def fits_after(self, leaving: Iterable[PodInfo]) -> bool:
        """Will the members fit where they hold room, once those pods have gone?"""
        future = self.trial.fork()
        future.unassign(leaving)
        for hold in self.holds:
            within_quota = hold.status is not NOMINATED or quota.admits(future.quotas, hold)
            if not (within_quota and (assumed := self.evaluator.fits(future, hold, hold.node))):
                return False
            future.put(assumed)
        return True

    def commit(self, entries: list[PodInfo]) -> None:
        """Charge these, and give back the overridden holds that they leave room for."""
        for entry in entries:
            if self.trial.pods[entry.pod.uid] is not entry:
                self.trial.put(entry)
        restore_holds(self.trial, self.overridden, entries)
        self.state.adopt(self.trial)

    def wait(self, *decisions: Decision) -> Outcome:
        error, hint = self.error, self.hint | self.error.hint
        members = [self.state.pods[member.pod.uid] for member in self.request.members]
        held = frozenset(member.node for member in members if member.node)
        timers = (self.reservation.expires, self.reservation.new_nodes_until)
        at = min((each for each in timers if each and each > self.now), default=None)
        hint |= RequeueHint(nodes=held, at=at, may_starve=error.resolvable and not held)
        if held and quota.is_limited(self.state.quotas.apps[hint.app]):
            hint |= RequeueHint.on(ClusterEvent.QUEUE_USAGE)
        remark = self.remark
        if any(member.status is NOMINATED for member in members):
            hint, remark = replace(hint, ceiling=None), "waiting for the victims to leave"
        message = f"{error.message.rstrip('.')}. preemption: {remark}." if remark else error.message
        return Outcome(
            list(decisions), [Wait(each, error.reason, message) for each in members], hint, error.fits_in_part
        )
