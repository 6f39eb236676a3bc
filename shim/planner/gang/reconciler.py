"""A gang's next step. It follows from the pods, so a restart carries on where things stand.

The gang                                        Its step
has only placeholders left                      delete them
has a declaration that cannot be read           its pods wait
has given up                                    its pods go one by one, and evict nobody
cannot start without its suspended members      its pods wait, and it keeps no room
is incomplete at its timeout                    Soft gives up, Hard fails; one that asked for neither waits on
lacks members that come after the first ones    place those first ones (forerunners.py)
lacks other members that do not exist           a PodGroup waits; task groups get placeholders (absent_members.py)
lacks members that wait                         place them all or none; first of all, if a part is placed
is whole                                        members replace placeholders, the rest go one by one (later_members.py)
stays below its minimum                         warn, and perhaps evict it (degraded.py)
"""

from collections import Counter

from shim.cache.pod_info import BOUND, PENDING, PodInfo
from shim.cache.state import State
from shim.framework.gang import is_placeholder
from shim.model.forerunners import Forerunner, forerunner
from shim.model.quantity import approximate
from shim.planner.actions import run_actions
from shim.planner.actions.attempt import Attempt
from shim.planner.assignment import AllocationRequest, one_of_each
from shim.planner.decisions import (
    NO_HINT,
    UNSCHEDULABLE,
    WAITING_FOR_GANG,
    ClusterEvent,
    FailGang,
    Outcome,
    RequeueHint,
    Wait,
)
from shim.planner.gang import absent_members, forerunners
from shim.planner.gang.allowance import PlaceholderAllowance
from shim.planner.gang.degraded import follow_degradation, trim_vacancies
from shim.planner.gang.later_members import place_later_members
from shim.planner.gang.step import GangStep
from shim.planner.reservations import ReservationState
from shim.planner.search.budget import SearchAllowance


class GangReconciler:
    def __init__(
        self,
        step: GangStep,
        reservation: ReservationState,
        allowance: PlaceholderAllowance,
        searches: SearchAllowance,
        in_doubt: tuple[str, ...] = (),
    ) -> None:
        self._step, self._gang, self._timers, self._now = step, step.gang, step.timers, step.now
        self._reservation, self._allowance, self._searches, self._in_doubt = reservation, allowance, searches, in_doubt

    def reconcile(self, in_turn: bool, idle: bool) -> Outcome | None:
        """None if the gang is to be placed, and must wait for its turn. An `idle` one has no pod to place."""
        step, timers, state = self._step, self._timers, self._step.state
        step.evaluator.check_time()
        self._note_standing(idle)
        state.unassign([state.holds[uid] for uid in step.suspended if uid in state.holds])
        trim_vacancies(step)
        outcome = Outcome(hint=NO_HINT) if idle else self._next(in_turn)
        unplaced = sum(state.pods[each.pod.uid].status in PENDING for each in self._gang.placeholders)
        unplaced, grant = max(unplaced, step.awaited), timers.grant
        charged = min(unplaced, grant.beyond_room) if grant.too_large else unplaced
        self._allowance.note(self._gang.key, charged, step.priority)
        if outcome is None:
            return None
        if not outcome.searching:
            self._reservation.searches.clear()
        times = [follow_degradation(step), self._warn_of_long_wait(outcome)]
        outcome.decisions[:0] = step.decisions
        if outcome.hint:
            outcome.waits += step.suspended.values()
            if not idle and (deadline := step.deadline) and deadline > self._now:
                times.append(deadline)
            if at := min(filter(None, times), default=None):
                outcome.hint |= RequeueHint(at=at)
        return outcome

    def _note_standing(self, idle: bool) -> None:
        step, gang, timers = self._step, self._gang, self._timers
        if step.suspended or timers.resumed is None:
            timers.resumed = None if step.suspended else self._now
        if not step.placed:
            timers.reached_minimum = False
            if timers.gave_up.isdisjoint(member.pod.uid for member in step.pending):
                timers.was_whole, timers.gave_up = False, frozenset()  # it starts anew
        elif gang.minimum and not gang.shortfall(step.placed):
            timers.reached_minimum, timers.gave_up, timers.followers_due = True, frozenset(), 0.0
        if gang.minimum and (timers.granted is None or not step.placed or not gang.shortfall(step.placed)):
            timers.granted = sum(gang.minimum.values())
        timers.was_whole |= idle and all(member.status is BOUND for member in gang.members)
        timers.may_have_given_up = gang.gives_up and not gang.hard and bool(step.placed) and not timers.reached_minimum

    def _end_wait(self) -> None:
        """Should the gang be evicted and come back, that is a new wait with a new timeout."""
        self._reservation.restart(self._now)
        self._timers.size, self._timers.asked, self._timers.timer, self._timers.warned_late = 0, None, None, False

    def _next(self, in_turn: bool) -> Outcome | None:
        step, gang, timers = self._step, self._gang, self._timers
        if all(is_placeholder(member) or member.leaving for member in gang.members):
            if any(each.pod.membership.placeholder_of or each.pod.node for each in gang.placeholders):
                return step.release_members("their application has no pod left")
            return step.release_members("YuniKorn left them unbound, and their gang gets new ones if it needs any")
        if gang.fault:
            step.delete(gang.placeholders, gang.fault)
            return step.wait(WAITING_FOR_GANG, gang.fault)
        if not gang.minimum or timers.gave_up:
            return step.release_members("their application runs without a gang")
        running = not all(map(is_placeholder, step.placed))
        if step.suspended and not running and self._needs_suspended_members():
            return self._suspend()
        request = self._missing_members() if running else self._whole()
        if not request.needs:
            return place_later_members(step)
        if not step.suspended and (deadline := step.deadline) is not None and self._now >= deadline:
            if gang.gives_up:
                # After a restart, a gang that has run for long looks like one that never got all its members.
                return self._time_out(gang.hard and not (running and deadline <= timers.first_seen))
            if held := [each for each in gang.placeholders if each.node]:
                step.delete(held, f"the gang was not placed whole within {gang.timeout:g} s")
                return Outcome()
        step.lacking = 0 if gang.forerunners else sum(request.needs.values())
        step.evaluator.check_time()
        absent = Counter(request.needs) - Counter(map(gang.group_of, request.members))
        if absent and not gang.forerunners:
            return absent_members.await_members(step, absent, self._allowance)
        if unsettled := self._await_followers() if step.placed else self._await_siblings(absent):
            return unsettled
        if not (in_turn or self._goes_first):
            return None
        if absent:
            request = self._request(step.pending, Counter(map(gang.group_of, step.pending)))
        return self._place(request, absent)

    def _await_siblings(self, absent: Counter[str]) -> Outcome | None:
        """Fewer pods than its minimum are about to start. Their controller may be creating more just now."""
        step, gang = self._step, self._gang
        if len(step.pending) >= sum(gang.minimum.values()):
            return None
        if absent:
            return self._settle(forerunners.SETTLE_SECONDS, absent_members.too_few(step, absent))
        return self._settle(absent_members.SETTLE_SECONDS, "earlier members have succeeded")

    def _await_followers(self) -> Outcome | None:
        """They may be larger than the room that is kept for them, so those that come together start together."""
        step = self._step
        if self._gang.groups or any(forerunner(each.pod) is not Forerunner.LEADER for each in step.placed):
            return None
        absent = self._gang.shortfall([*step.placed, *step.pending])
        return self._settle(forerunners.SETTLE_SECONDS, absent_members.too_few(step, absent)) if absent else None

    def _settle(self, seconds: float, why: str) -> Outcome | None:
        step = self._step
        settled = self._timers.settled_at(len(step.pending), self._now, seconds * step.settings.honour_delays)
        if self._now >= settled:
            return None
        return step.wait(WAITING_FOR_GANG, f"{why}; these start unless more come at once", RequeueHint(at=settled))

    def _place(self, request: AllocationRequest, absent: Counter[str]) -> Outcome:
        step = self._step
        # What the whole asks for may lie on nodes that its first members cannot use.
        if not (step.placed or absent) and (lack := self._lack_of_min_resources(request)):
            return step.wait(UNSCHEDULABLE, lack, RequeueHint.on(ClusterEvent.ANY_NODE))
        if absent and self._gang.forerunners is Forerunner.LEADER:
            outcome = forerunners.place_leaders(step, absent, self._attempt)
        else:
            outcome = run_actions(self._attempt(step.state, request))
        if outcome.fits_in_part:
            self._timers.start_timer(self._now)
        if not outcome.waits:
            self._timers.reached_minimum |= not (absent or step.placed)
            self._timers.lost = max(self._timers.lost - sum(request.needs.values()), 0)
            self._end_wait()
        else:
            requested = {member.pod.uid for member in request.members}
            others = [member for member in step.pending if member.pod.uid not in requested]
            step.state.unassign(member for member in others if member.node)
            why = "its gang has not been placed yet"
            outcome.waits += [Wait(each.unassigned(), WAITING_FOR_GANG, why) for each in others]
        return outcome

    def _attempt(self, state: State, request: AllocationRequest) -> Attempt:
        return Attempt(self._step.evaluator, state, request, self._reservation, self._searches, self._now)

    def _needs_suspended_members(self) -> bool:
        gang = self._gang
        if gang.declarer and gang.declarer.pod.uid in self._step.suspended:
            return True
        return bool(gang.shortfall(member for member in self._step.pending if not is_placeholder(member)))

    def _suspend(self) -> Outcome:
        first = next(iter(self._step.suspended.values()))
        why = f"gang member {first.entry.pod.name}: {first.message}"
        self._end_wait()
        self._step.delete(self._gang.placeholders, why)
        return self._step.wait(WAITING_FOR_GANG, why)

    def _whole(self) -> AllocationRequest:
        gang, pending = self._gang, self._step.pending
        needs = gang.shortfall(self._step.placed)
        if gang.succeeded and not self._step.placed:  # those that start together are a gang again
            needs |= Counter(gang.minimum) & Counter(map(gang.group_of, pending))
        if needs and gang.declarer in pending and gang.group_of(gang.declarer) not in gang.minimum:
            needs[gang.group_of(gang.declarer)] = 1  # the room would be of no use without the pod that fills it
        return self._request(pending, needs)

    def _missing_members(self) -> AllocationRequest:
        """Of task groups, only those that should have been bound with the others. No timeout runs for later ones."""
        step, gang, missing = self._step, self._gang, self._step.pending
        lacking = gang.shortfall(step.placed)
        if gang.groups:
            began = step.began
            missing = [e for e in missing if not self._timers.was_whole and (began is None or e.pod.created <= began)]
        elif gang.succeeded and not lacking:  # replacements go first, but not the pods that follow a success
            lacking = Counter(map(gang.group_of, missing[: self._timers.lost]))
        return self._request(missing, lacking & Counter(map(gang.group_of, missing)))

    def _request(self, members: list[PodInfo], needs: Counter[str]) -> AllocationRequest:
        needed = tuple(each for each in members if needs[self._gang.group_of(each)])
        groups = {each.pod.uid: group for each in needed if (group := self._gang.group_of(each))}
        may_evict, in_doubt = self._timers.may_evict, self._in_doubt
        return AllocationRequest(needed, needs, groups, self._goes_first, may_evict=may_evict, in_doubt=in_doubt)

    @property
    def _goes_first(self) -> bool:
        """To get back what it had. A tenant who raises the minimum asks for more, and waits for its turn."""
        return bool(self._step.placed) and sum(self._gang.minimum.values()) <= (self._timers.granted or 0)

    def _time_out(self, hard: bool) -> Outcome:
        step, gang = self._step, self._gang
        why = f"the gang was not placed whole within {gang.timeout:g} s"
        self._end_wait()
        if not hard:
            self._timers.gave_up = frozenset(member.pod.uid for member in gang.members)
            step.warn(step.pending, f"{why}, so its pods are placed one by one")
            return step.release_members(why)
        step.delete(gang.placeholders, why)
        members = step.mark_evicting([member for member in gang.members if not is_placeholder(member)])
        return Outcome([FailGang(members, why)], hint=RequeueHint())

    def _warn_of_long_wait(self, outcome: Outcome) -> float | None:
        """A PodGroup with nothing bound has nothing to give up at its timeout. Returns when to look again."""
        step, gang = self._step, self._gang
        waits = outcome.waits and step.pending and step.settings.honour_delays and not step.placed
        if not (waits and gang.timeout) or gang.groups or self._timers.warned_late:
            return None
        if self._now < (due := min(each.pod.created for each in step.pending) + gang.timeout):
            return due
        why = f"the gang was not placed within its scheduleTimeoutSeconds of {gang.timeout:g}, and waits on whole"
        step.warn(step.pending[:1], why)
        self._timers.warned_late = True
        return None

    def _lack_of_min_resources(self, request: AllocationRequest) -> str:
        """A PodGroup's `minResources`, where it asks for more than its members do. Its last members need less."""
        step = self._step
        if not self._gang.min_resources or self._gang.succeeded:
            return ""
        asked, members = dict(request.requests), one_of_each(step.pending)
        usable = step.evaluator.suitable_for_any(step.state, members)
        for resource, size in self._gang.min_resources:
            free = int(step.state.nodes.free[resource][usable].clip(0).sum(dtype=float))
            if size > max(free, asked.get(resource, 0)):
                wanted, left = approximate(resource, size), approximate(resource, free)
                return f"the PodGroup's minResources asks for {wanted} {resource}, and its nodes have {left} free"
        return ""
