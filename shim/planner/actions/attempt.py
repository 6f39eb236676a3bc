"""What the actions share while one pod or gang is tried."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from shim.cache.application import QUEUE_ACCOUNT
from shim.cache.guarantees import is_owed
from shim.cache.pod_info import LONG_GRACE, NOMINATED, RESERVED, PodInfo, Status
from shim.cache.state import State
from shim.framework.claiming import anticipated
from shim.framework.cycle import CycleState
from shim.framework.evaluator import NodeEvaluator
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask
from shim.model.cached import cached_property
from shim.model.sizing import Amounts
from shim.planner import quota
from shim.planner.assignment import AllocationRequest, Assignment, one_of_each
from shim.planner.decisions import ClusterEvent, Decision, Outcome, RequeueHint, Wait
from shim.planner.flavor_assignment import attainable, flavor_assignments
from shim.planner.preemption.blockers import all_blockers
from shim.planner.preemption.laws import backfilled
from shim.planner.reservations import RESERVED_NOTE, ReservationState, restore_holds
from shim.planner.search.budget import SearchAllowance
from shim.planner.status.fit_error import FitError, fit_error


class Attempt:
    def __init__(
        self,
        evaluator: NodeEvaluator,
        state: State,
        request: AllocationRequest,
        reservation: ReservationState,
        searches: SearchAllowance,
        now: float,
    ) -> None:
        self.evaluator, self.settings, self.state = evaluator, evaluator.profile.settings, state
        self.request, self.reservation, self.searches, self.now = request, reservation, searches, now
        self.holds = [member for member in request.members if member.node]
        """The members that held room when the attempt began."""
        self.overridden: list[PodInfo] = []
        """Other pods' holds that it may take over."""
        self.trial = state.fork()
        """The state without either."""
        self.trial.unassign(self.holds)
        if any(member.claims for member in request.members):
            members = (replace(each, claims=self.trial.priced(each.unassigned()).claims) for each in request.members)
            self.request = request = replace(request, members=tuple(self.trial.quotas.payers.once_each(members)))
        self.closest = Assignment(self.trial, [], request.leader)
        """How far the free room went."""
        self.gave_up = ""
        """Why it is not known whether the free room would do."""
        self.hint = RequeueHint()
        """What else could let an action succeed, should none do so now."""
        self.remark = ""
        """Why preemption did not help."""

    @cached_property
    def error(self) -> FitError:
        error = fit_error(self.evaluator, self.trial, self.request, self.closest)
        return replace(error, message=self.gave_up) if self.gave_up else error

    @cached_property
    def assignments(self) -> list[AllocationRequest]:
        """The request with each assignment of flavors that could run here."""
        return attainable(self.trial, flavor_assignments(self.evaluator, self.trial, self.request))

    @cached_property
    def owed(self) -> list[AllocationRequest]:
        """The assignments that lie within the queue's guarantee, if the request could run here."""
        quotas, app = self.trial.quotas, self.trial.quotas.apps[self.request.leader.app]

        def is_theirs(each: AllocationRequest) -> bool:
            """The queue could have it, but perhaps not this user or group."""
            excess = quota.excess(quotas, app, each.requests) if each.flavors else self.error.excess
            return not excess or excess.limit.account == QUEUE_ACCOUNT

        assignments = self.assignments if self.error.resolvable else ()
        return [each for each in assignments if is_owed(quotas, app.lineage, each.requests) and is_theirs(each)]

    @cached_property
    def _suitable(self) -> Mask:
        return self.evaluator.suitable_for_any(self.trial, one_of_each(self.request.members))

    def suits(self, node: str) -> bool:
        """Whether the static filters pass the node for some member."""
        return bool(self._suitable[self.trial.nodes.by_name[node].row])

    @cached_property
    def _constraining(self) -> set[NodePlugin]:
        shapes = one_of_each(self.request.members)
        return {plugin for each in shapes for plugin in self.evaluator.constraining(self.trial, each.pod)}

    def is_hindered_by(self, holds: list[PodInfo]) -> bool:
        """Could one claimant's holds be in the way: on a node, under a limit, or by a filter that reads other nodes?"""
        trial, app = self.trial, self.trial.quotas.apps[self.request.leader.app]
        if any(self.suits(each.node) for each in holds) or quota.share_a_limit(trial.quotas, app, holds[0]):
            return True
        for hold in holds if self._constraining else ():
            self.evaluator.check_time()
            if any(plugin.reads(self._cycle, hold) for plugin in self._constraining):
                return True
        return False

    @cached_property
    def _cycle(self) -> CycleState:
        return self.evaluator.cycle(self.trial)

    def cost_on(self, entries: Iterable[PodInfo]) -> Amounts:
        """Of the request, with its members on these nodes."""
        quotas = self.trial.quotas
        return tuple(
            (quotas.total_cost(quotas.payers.once_each(entries)) | Counter(dict(self.request.requests))).items()
        )

    def holds_as(self, status: Status) -> bool:
        return bool(self.holds) and self.holds[0].status is status

    def blockers(self, members: Iterable[PodInfo]) -> list[PodInfo]:
        """The pods on other nodes that keep these off the nodes where they hold room."""
        return all_blockers(self.evaluator, self.trial, [(each, each.node) for each in members if each.node])

    def fits_after(self, leaving: Iterable[PodInfo]) -> list[PodInfo]:
        """The members where they hold room, once those pods have gone. Empty unless all will fit."""
        future, placed = anticipated(self.evaluator, self.trial, self.holds).fork(), []
        future.unassign(leaving)
        for hold in self.holds:
            if not (assumed := self.evaluator.fits(future, hold, hold.node)):
                return []
            future.put(assumed)
            placed.append(assumed)
        return placed

    def stop_overriding(self, holds: list[PodInfo]) -> None:
        restore_holds(self.trial, holds, [])
        uids = {hold.pod.uid for hold in holds}
        self.overridden = [hold for hold in self.overridden if hold.pod.uid not in uids]

    def commit(self, entries: list[PodInfo]) -> None:
        """Charge these, and give back the overridden holds that they leave room for."""
        for entry in entries:
            if self.trial.pods[entry.pod.uid] is not entry:
                self.trial.put(entry)
        restore_holds(self.trial, self.overridden, entries)
        self.state.adopt(self.trial)

    def wait(self, *decisions: Decision) -> Outcome:
        error, members = self.error, [self.state.pods[member.pod.uid] for member in self.request.members]
        held = frozenset(entry.node for entry in (*members, *self.blockers(members)) if entry.node)
        app = self.trial.quotas.apps[error.hint.app]
        limited = bool(held) and quota.is_limited(app)
        if any(member.status is NOMINATED for member in members):
            events = frozenset({ClusterEvent.HELD_QUOTA} if limited else ())
            wanted = self.cost_on(members)
            # Under a limit it waits for quota, which comes free on any node.
            waits_for_quota = app.flavor_keys and quota.excess(self.trial.quotas, app, wanted)
            hint = replace(error.hint, signatures=()) if waits_for_quota else error.hint
            hint, remark = (
                replace(hint, nodes=held, events=events, wanted=wanted, nominated=True),
                f"waiting for the victims to leave{self._slow_victim(held)}",
            )
        else:
            at = self._next_timer(members)
            capped = quota.is_limited(app) and not all(each.exact for member in members for each in member.claims)
            events = frozenset({ClusterEvent.QUEUE_USAGE} if capped else {ClusterEvent.OWN_USAGE} if limited else ())
            own = RequeueHint(
                nodes=held, events=events, at=at, may_starve=error.resolvable and not held, owed=bool(self.owed)
            )
            hint, remark = self.hint | error.hint | own, self.remark
        message = f"{error.message.rstrip('.')}. preemption: {remark}." if remark else error.message
        if any(member.status is RESERVED for member in members):
            message = f"{message.rstrip('.')}. {RESERVED_NOTE}"
        waits = [Wait(each, error.reason, message, error.excess) for each in members]
        return Outcome(list(decisions), waits, hint, error.fits_in_part)

    def _next_timer(self, members: list[PodInfo]) -> float | None:
        overruns = [at for at, _ in backfilled(self.state, members, self.now)]
        if overruns and min(overruns) <= self.now and _dated_nodes(members) != _dated_nodes(self.holds):
            return self.now  # the new reservation gives it a right that this attempt did not have
        timers = (self.reservation.expires, self.reservation.new_nodes_until, *overruns)
        return min((each for each in timers if each and each > self.now), default=None)

    def _slow_victim(self, nodes: frozenset[str]) -> str:
        entries = (each for node in nodes for each in self.state.nodes.by_name[node].entries.values())
        # A guarantee may cut a victim's grace period short. The pod shows that once it is being deleted.
        shortens = self.state.quotas.config.custom
        pods = (each.pod for each in entries if each.pod.deleting or (each.evicting and not shortens))
        slow = max((pod for pod in pods if pod.grace_seconds > LONG_GRACE), key=lambda pod: pod.key, default=None)
        return f"; pod {slow.key} has a grace period of {slow.grace_seconds} s" if slow else ""


def _dated_nodes(members: list[PodInfo]) -> set[str]:
    return {each.node for each in members if each.starts_at}
