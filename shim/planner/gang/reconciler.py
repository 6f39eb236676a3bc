"""A gang's next step. It follows from the pods, so a restart carries on where things stand.

The gang                                        Its step
has only placeholders left                      delete them
has a declaration that cannot be read           its pods wait
has given up                                    its pods go one by one, and evict nobody
cannot start without its suspended members      its pods wait, and it keeps no room
is incomplete at its timeout                    Soft gives up, Hard fails; one that asked for neither waits on
lacks members that do not exist                 a PodGroup waits; task groups get placeholders
lacks members that wait                         place them all or none; first of all, if a part is placed
is whole                                        members replace placeholders, the rest go one by one
"""

from collections import Counter
from functools import reduce
from itertools import islice
from operator import or_

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.pod_info import ASSUMED, BOUND, PENDING, PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.gang import Gang, is_placeholder
from shim.model.quantity import approximate
from shim.planner import quota
from shim.planner.actions import run_actions
from shim.planner.actions.attempt import Attempt
from shim.planner.allocator import allocate
from shim.planner.assignment import AllocationRequest, Assignment, one_of_each
from shim.planner.decisions import (
    QUOTA_EXCEEDED,
    REJECTED,
    UNSCHEDULABLE,
    WAITING_FOR_GANG,
    Bind,
    ClusterEvent,
    CreatePlaceholders,
    Decision,
    DeletePlaceholders,
    FailGang,
    GiveUp,
    Outcome,
    RequeueHint,
    Wait,
)
from shim.planner.gang.allowance import Grant, PlaceholderAllowance, room_for
from shim.planner.gang.placeholders import oversized, placeholders_for
from shim.planner.gang.replacement import outgrows, replace_one, without
from shim.planner.reservations import ReservationState
from shim.planner.search.budget import SearchAllowance
from shim.planner.status.fit_error import fit_error
from shim.planner.suspension import suspension

SETTLE_SECONDS = 1.0
"""A controller creates a gang's pods within moments of each other. Those need no placeholders."""
ASK_AGAIN_SECONDS = 30.0
ALLOWANCE_SECONDS = 5.0
"""No event says that other gangs' placeholders have been placed."""

_STAND_IN = "placeholders will stand in for the rest"
_CROWDED = "it gets placeholders when there is room for them, or when fewer wait in its namespace"
_TOO_LARGE = "it gets all its placeholders once the cluster is large enough for them"


class GangState(Struct):
    """What the pods do not show. Losing it in a restart only restarts the timers."""

    first_seen: float
    size: int = 0
    grew: float = 0.0
    """When it last gained a pending member."""
    asked: float | None = None
    """When placeholders were last asked for."""
    grant: Grant = Grant()
    timer: float | None = None
    """When the timeout began to run."""
    resumed: float | None = 0.0
    """When it last ceased to have a suspended member, which restarts the timeout. None while it has one."""
    was_whole: bool = False
    gave_up: frozenset[str] = frozenset()
    """Its members at a Soft timeout."""
    replacements: set[str] = set()
    """Members that have replaced a placeholder, and are not bound yet."""


class GangReconciler:
    """One step. Afterwards `extra_members` has those that go one by one."""

    def __init__(
        self,
        evaluator: NodeEvaluator,
        state: State,
        gang: Gang,
        timers: GangState,
        reservation: ReservationState,
        allowance: PlaceholderAllowance,
        searches: SearchAllowance,
        now: float,
    ) -> None:
        self._evaluator, self._settings, self._state = evaluator, evaluator.profile.settings, state
        self._gang, self._timers, self._reservation, self._now = gang, timers, reservation, now
        self._allowance, self._searches, self._awaited = allowance, searches, 0
        self._decisions: list[Decision] = []
        pending = gang.pending
        waits = (suspension(state, member) for member in pending if not is_placeholder(member))
        self._suspended = {wait.entry.pod.uid: wait for wait in waits if wait}
        self._placed, self._pending = gang.placed, [each for each in pending if each.pod.uid not in self._suspended]
        self.extra_members: set[str] = set()

    def step(self, in_turn: bool) -> Outcome | None:
        """None if the gang is to be placed, and must wait for its turn."""
        if self._suspended or self._timers.resumed is None:
            self._timers.resumed = None if self._suspended else self._now
        self._state.unassign([self._state.holds[uid] for uid in self._suspended if uid in self._state.holds])
        outcome = self._step(in_turn)
        unplaced = sum(self._state.pods[each.pod.uid].status in PENDING for each in self._gang.placeholders)
        unplaced, grant = max(unplaced, self._awaited), self._timers.grant
        charged = min(unplaced, grant.beyond_room) if grant.too_large else unplaced
        self._allowance.note(self._gang.key, charged, self._priority)
        if outcome is None:
            return None
        outcome.decisions[:0] = self._decisions
        if outcome.hint:
            outcome.waits += self._suspended.values()
            deadline = self._deadline()
            outcome.hint |= RequeueHint(at=deadline if deadline and deadline > self._now else None)
        return outcome

    @property
    def _priority(self) -> int:
        return max((member.priority for member in self._pending), default=0)

    def _end_wait(self) -> None:
        """Should the gang be evicted and come back, that is a new wait with a new timeout."""
        self._reservation.restart(self._now)
        self._timers.size, self._timers.asked, self._timers.timer = 0, None, None

    def _step(self, in_turn: bool) -> Outcome | None:
        gang, timers = self._gang, self._timers
        if all(is_placeholder(member) or member.leaving for member in gang.members):
            return self._release_members("their application has no pod left")
        if gang.fault:
            self._delete(gang.placeholders, gang.fault)
            return self._wait(WAITING_FOR_GANG, gang.fault)
        if not self._placed and timers.gave_up.isdisjoint(member.pod.uid for member in self._pending):
            timers.was_whole, timers.gave_up = False, frozenset()  # it starts anew
        if not gang.minimum or timers.gave_up:
            return self._release_members("their application runs without a gang")
        running = not all(map(is_placeholder, self._placed))
        if self._suspended and not running and self._needs_suspended_members():
            return self._suspend()
        request = self._missing_initial_members() if running else self._whole()
        if not request.needs:
            return self._replace_placeholders()
        if not self._suspended and (deadline := self._deadline()) is not None and self._now >= deadline:
            if gang.gives_up:
                # After a restart, a gang that has run for long looks like one that never got all its members.
                return self._time_out(gang.hard and not (running and deadline <= timers.first_seen))
            if held := [each for each in gang.placeholders if each.node]:
                self._delete(held, f"the gang was not placed whole within {gang.timeout:g} s")
                return Outcome()
        if absent := Counter(request.needs) - Counter(map(gang.group_of, request.members)):
            return self._create_placeholders(absent)
        if not (in_turn or self._placed):
            return None
        if not self._placed and (lack := self._lack_of_min_resources(request)):
            return self._wait(UNSCHEDULABLE, lack, RequeueHint.on(ClusterEvent.ANY_NODE))
        outcome = run_actions(
            Attempt(self._evaluator, self._state, request, self._reservation, self._searches, self._now)
        )
        if outcome.fits_in_part:
            self._start_timer()
        if not outcome.waits:
            self._end_wait()
        else:
            requested = {member.pod.uid for member in request.members}
            others = [member for member in self._pending if member.pod.uid not in requested]
            self._state.unassign(member for member in others if member.node)
            outcome.waits += [
                Wait(e.unassigned(), WAITING_FOR_GANG, "its gang has not been placed yet") for e in others
            ]
        return outcome

    def _needs_suspended_members(self) -> bool:
        gang = self._gang
        if gang.declarer and gang.declarer.pod.uid in self._suspended:
            return True
        return bool(gang.shortfall(member for member in self._pending if not is_placeholder(member)))

    def _suspend(self) -> Outcome:
        first = next(iter(self._suspended.values()))
        why = f"gang member {first.entry.pod.name}: {first.message}"
        self._end_wait()
        self._delete(self._gang.placeholders, why)
        return self._wait(WAITING_FOR_GANG, why)

    def _whole(self) -> AllocationRequest:
        gang = self._gang
        needs = gang.shortfall(self._placed)
        if needs and gang.declarer in self._pending and gang.group_of(gang.declarer) not in gang.minimum:
            needs[gang.group_of(gang.declarer)] = 1  # the room would be of no use without the pod that fills it
        return self._request(self._pending, needs)

    def _missing_initial_members(self) -> AllocationRequest:
        """Members that should have been bound with the others. Later ones replace pods that have come and gone."""
        gang, initial = self._gang, self._pending
        if gang.groups:
            began = self._began()
            initial = [e for e in initial if not self._timers.was_whole and (began is None or e.pod.created <= began)]
        return self._request(initial, gang.shortfall(self._placed) & Counter(map(gang.group_of, initial)))

    def _request(self, members: list[PodInfo], needs: Counter[str]) -> AllocationRequest:
        needed = tuple(each for each in members if needs[self._gang.group_of(each)])
        groups = {each.pod.uid: group for each in needed if (group := self._gang.group_of(each))}
        return AllocationRequest(needed, needs, groups, completes_gang=bool(self._placed))

    def _began(self) -> float | None:
        return min((entry.pod.scheduled for entry in self._placed if entry.pod.scheduled), default=None)

    def _deadline(self) -> float | None:
        start = self._began() if self._placed else self._timers.timer if self._gang.gives_up else None
        timed = self._gang.timeout is not None and start is not None and self._settings.honour_delays
        return max(start or 0, self._timers.resumed or 0) + (self._gang.timeout or 0) if timed else None

    def _time_out(self, hard: bool) -> Outcome:
        why = f"the gang was not placed whole within {self._gang.timeout:g} s"
        self._end_wait()
        if not hard:
            self._timers.gave_up = frozenset(member.pod.uid for member in self._gang.members)
            note = f"{why}, so its pods are placed one by one"
            self._decisions += [GiveUp(member, note) for member in self._pending if not is_placeholder(member)]
            return self._release_members(why)
        self._delete(self._gang.placeholders, why)
        members = self._mark_evicting([member for member in self._gang.members if not is_placeholder(member)])
        return Outcome([FailGang(members, why)], hint=RequeueHint())

    def _create_placeholders(self, absent: Counter[str]) -> Outcome:
        gang, timers, now = self._gang, self._timers, self._now
        total = sum(gang.minimum.values())
        message = f"only {total - absent.total()} of the {total} pods that the gang needs exist"
        real = [member for member in self._pending if not is_placeholder(member)]
        if not (gang.declarer and real):
            return self._wait(WAITING_FOR_GANG, message)
        if refusal := self._refusal(gang.declarer):
            return self._wait(*refusal)
        if len(real) > timers.size:
            timers.size, timers.grew = len(real), now
        if timers.asked is None and now < (settled := timers.grew + SETTLE_SECONDS * self._settings.honour_delays):
            return self._wait(WAITING_FOR_GANG, f"{message}; {_STAND_IN}", RequeueHint(at=settled))
        if why := oversized(gang, self._settings.placeholders):
            self._start_timer()
            return self._wait(WAITING_FOR_GANG, f"{message}; {why}")
        return self._ask_for_placeholders(gang.declarer, absent, message)

    def _ask_for_placeholders(self, declarer: PodInfo, absent: Counter[str], message: str) -> Outcome:
        gang, timers, now = self._gang, self._timers, self._now
        unplaced = Counter(gang.group_of(each) for each in self._pending if is_placeholder(each))
        if timers.asked is not None and now < timers.asked + ASK_AGAIN_SECONDS:
            due = timers.asked + ASK_AGAIN_SECONDS
        else:
            if timers.asked is not None and unplaced.total() < timers.grant.placeholders:
                self._start_timer()  # they cannot be created, which must not hold a Soft gang up for ever
            timers.grant = self._allowance.grant(self._state, gang, self._priority, absent + unplaced)
            due = now + ALLOWANCE_SECONDS
            if (more := timers.grant.placeholders - unplaced.total()) > 0:
                manifests = islice(placeholders_for(gang, absent, self._settings.placeholders), more)
                self._decisions.append(CreatePlaceholders(declarer, tuple(manifests)))
                timers.asked, due = now, now + ASK_AGAIN_SECONDS
            if more < absent.total() and room_for(gang, absent, self._state.nodes.free):
                self._start_timer()  # a part of it would fit
        self._awaited = timers.grant.placeholders
        if timers.grant.too_large:
            return self._wait(UNSCHEDULABLE, f"{message}; {_TOO_LARGE}", RequeueHint(at=due))
        outlook = _STAND_IN if self._awaited else _CROWDED
        return self._wait(WAITING_FOR_GANG, f"{message}; {outlook}", RequeueHint(at=due))

    def _start_timer(self) -> None:
        if self._timers.timer is None:
            self._timers.timer = self._now

    def _refusal(self, declarer: PodInfo) -> tuple[str, str] | None:
        """A gang that can never run gets no placeholders."""
        if rejected := quota.rejection(self._state.quotas, declarer):
            return REJECTED, rejected
        app = self._state.quotas.apps[declarer.app]
        broken = quota.beyond_reach(app, self._gang.declared(app.flavor_keys))
        return (QUOTA_EXCEEDED, broken.message) if broken else None

    def _lack_of_min_resources(self, request: AllocationRequest) -> str:
        """A PodGroup's `minResources`, where it asks for more than its members do."""
        if not self._gang.min_resources:
            return ""
        asked, members = dict(request.requests), one_of_each(self._pending)
        usable = np.logical_or.reduce([self._evaluator.suitable(self._state, each.pod) for each in members])
        for resource, size in self._gang.min_resources:
            free = int(self._state.nodes.free[resource][usable].clip(0).sum(dtype=float))
            if size > max(free, asked.get(resource, 0)):
                wanted, left = approximate(resource, size), approximate(resource, free)
                return f"the PodGroup's minResources asks for {wanted} {resource}, and its nodes have {left} free"
        return ""

    def _replace_placeholders(self) -> Outcome:
        gang, placeholders = self._gang, self._gang.placeholders
        self._timers.replacements &= {member.pod.uid for member in gang.members if member.status is not BOUND}
        if not gang.shortfall(entry for entry in self._placed if entry.status is BOUND):
            self._timers.was_whole = True
        if (deadline := self._deadline()) is not None and self._now >= deadline:
            return self._release_members(f"they were not used within {gang.timeout:g} s")
        self._delete([each for each in placeholders if each.status in PENDING], "the gang is placed without them")
        outcomes = [self._fill(group, [e for e in placeholders if gang.group_of(e) == group]) for group in gang.minimum]
        self.extra_members |= {e.pod.uid for e in self._pending if gang.group_of(e) not in gang.minimum}
        self._delete([e for e in placeholders if gang.group_of(e) not in gang.minimum], "their task group is gone")
        self.extra_members -= {each.pod.uid for each in placeholders}
        hints = [each.hint for each in outcomes if each.hint and each.waits]
        if hints[1:]:  # one hint can weigh only one request against the quota
            hints.append(RequeueHint.on(ClusterEvent.QUEUE_USAGE))
        return Outcome(waits=[wait for each in outcomes for wait in each.waits], hint=reduce(or_, hints, RequeueHint()))

    def _fill(self, group: str, placeholders: list[PodInfo]) -> Outcome:
        gang, state = self._gang, self._state
        bound = [each for each in placeholders if each.status is BOUND]
        coming = sum(each.status is ASSUMED for each in placeholders)
        members = [each for each in self._pending if gang.group_of(each) == group and not is_placeholder(each)]
        running = sum(gang.group_of(each) == group and not is_placeholder(each) for each in self._placed)
        useful = max(gang.minimum[group] - running, 0)
        self._delete(bound[useful:], "their task group has all its members")
        del bound[useful:]
        stuck: list[PodInfo] = []
        replacements = self._timers.replacements if len(bound) + coming + running < gang.minimum[group] else set()
        for member in members:
            if (
                member.pod.uid in replacements
                and not member.node
                and (assumed := allocate(self._evaluator, state, member))
            ):
                self._decisions.append(Bind(assumed))  # its bind failed after its placeholder had gone
            elif len(bound) + coming <= len(stuck):
                self.extra_members.add(member.pod.uid)
            elif bound and (bind := replace_one(self._evaluator, state, member, bound)):
                self._decisions.append(bind)
                self._timers.replacements.add(member.pod.uid)
            elif bound and outgrows(member, bound[0]):
                self._delete(bound, f"{member.pod.name} asks for more than its task group's minResource")
                bound.clear()
                self.extra_members.update(each.pod.uid for each in (*stuck, member))
                stuck.clear()
            else:
                stuck.append(member)
        if not (stuck and bound):
            return Outcome(hint=RequeueHint())
        trial, request = without(state, bound[0]), AllocationRequest(tuple(stuck), {"": 1})
        error = fit_error(self._evaluator, trial, request, Assignment(trial, [], stuck[0]))
        hint = error.hint | RequeueHint(nodes=frozenset(each.node for each in bound))
        return Outcome(waits=[Wait(each, error.reason, error.message) for each in stuck], hint=hint)

    def _release_members(self, why: str) -> Outcome:
        self._delete(self._gang.placeholders, why)
        self.extra_members = {member.pod.uid for member in self._pending if not is_placeholder(member)}
        return Outcome(hint=RequeueHint())

    def _delete(self, placeholders: list[PodInfo], why: str) -> None:
        if evicting := self._mark_evicting(placeholders):
            self._decisions.append(DeletePlaceholders(evicting, why))

    def _mark_evicting(self, entries: list[PodInfo]) -> tuple[PodInfo, ...]:
        current = (self._state.pods[entry.pod.uid] for entry in entries)
        evicting = [
            replace(e.unassigned() if e.status in PENDING else e, evicting=True) for e in current if not e.leaving
        ]
        for entry in evicting:
            self._state.put(entry)
        return tuple(evicting)

    def _wait(self, reason: str, message: str, hint: RequeueHint | None = None) -> Outcome:
        waiting = [member for member in self._pending if not self._state.pods[member.pod.uid].leaving]
        self._state.unassign(member for member in waiting if member.node)
        return Outcome(waits=[Wait(each.unassigned(), reason, message) for each in waiting], hint=hint or RequeueHint())
