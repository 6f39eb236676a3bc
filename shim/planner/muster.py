"""A gang's next step. The step follows from the ledger, so a restart carries on where things stand.

The gang                                        Its step
has only placeholders left                      delete them
has a declaration that cannot be read           its pods wait
has given up                                    its pods go one by one, and evict nobody
is incomplete at its timeout                    Soft gives up, Hard fails; one that asked for neither waits on
lacks members that do not exist                 a PodGroup waits; task groups get placeholders
lacks members that wait                         place them all or none; first of all, if a part is placed
is whole                                        members replace placeholders, the rest go one by one
"""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from shim.cache.entry import ASSUMED, BOUND, PENDING, Entry
from shim.cache.state import State
from shim.model.quantity import approximate
from shim.planner import quota, swaps
from shim.planner.arrangement import Arrangement, Unit
from shim.planner.attempt import Placer
from shim.planner.decisions import (
    QUOTA_EXCEEDED,
    REJECTED,
    UNSCHEDULABLE,
    WAITING_FOR_GANG,
    Alarm,
    Bind,
    CreatePlaceholders,
    Decision,
    DeletePlaceholders,
    FailGang,
    GiveUp,
    Outcome,
    Topic,
    Wait,
)
from shim.planner.gang import Gang, is_placeholder
from shim.planner.holds import Patience
from shim.planner.placeholders import PlaceholderStyle, placeholders_for
from shim.planner.waiting import Setback, rejection

SETTLE_SECONDS = 1.0
"""A controller creates a gang's pods within moments of each other. Those need no placeholders."""
ASK_AGAIN_SECONDS = 30.0

_POD_GROUPS, _QUEUES = frozenset({Topic.POD_GROUPS}), frozenset({Topic.QUEUES})


class Memory(Struct):
    """What the ledger does not show. Losing it in a restart only restarts the timers."""

    patience: Patience
    first_seen: float
    size: int = 0
    grew: float = 0.0
    asked: float | None = None
    """When placeholders were last asked for."""
    timer: float | None = None
    """When the timeout began to run."""
    was_whole: bool = False
    gave_up: frozenset[str] = frozenset()
    """Its members at a Soft timeout."""
    heirs: set[str] = set()
    """Members that have replaced a placeholder, and are not bound yet."""

    def end_wait(self, now: float) -> None:
        """Should the gang be evicted and come back, that is a new wait with a new timeout."""
        self.patience, self.size, self.asked, self.timer = Patience(now), 0, None, None


class Muster:
    """One step. Afterwards `loose` has the members that go one by one."""

    def __init__(
        self, placer: Placer, style: PlaceholderStyle, state: State, gang: Gang, memory: Memory, now: float
    ) -> None:
        self._placer, self._style, self._state = placer, style, state
        self._gang, self._memory, self._now = gang, memory, now
        self._decisions: list[Decision] = []
        self._placed, self._pending = gang.placed, gang.pending
        self.loose: set[str] = set()

    def step(self, in_turn: bool) -> Outcome | None:
        """None if the gang is to be placed, and must wait for its turn."""
        outcome = self._step(in_turn)
        if outcome is None:
            return None
        outcome.decisions[:0] = self._decisions
        if outcome.alarm:
            times = [at for at in (outcome.alarm.at, self._deadline()) if at is not None and at > self._now]
            topics = outcome.alarm.topics | (frozenset() if self._gang.groups else _POD_GROUPS)
            outcome.alarm = replace(outcome.alarm, at=min(times, default=None), topics=topics)
        return outcome

    def _step(self, in_turn: bool) -> Outcome | None:
        gang, memory = self._gang, self._memory
        if all(is_placeholder(member) or member.leaving for member in gang.members):
            return self._disband("their application has no pod left")
        if gang.fault:
            self._dismiss(gang.placeholders, gang.fault)
            return self._wait(WAITING_FOR_GANG, gang.fault)
        if not self._placed and memory.gave_up.isdisjoint(member.pod.uid for member in self._pending):
            memory.was_whole, memory.gave_up = False, frozenset()  # it starts anew
        if not gang.minimum or memory.gave_up:
            return self._disband("their application runs without a gang")
        running = not all(map(is_placeholder, self._placed))
        unit = self._missing_founders() if running else self._whole()
        if not unit.needs:
            return self._carry_on()
        if (deadline := self._deadline()) is not None and self._now >= deadline:
            if gang.gives_up:
                # After a restart, a gang that has run for long looks like one that never got all its members.
                return self._time_out(gang.hard and not (running and deadline <= memory.first_seen))
            if held := [each for each in gang.placeholders if each.node]:
                self._dismiss(held, f"the gang was not placed whole within {gang.timeout:g} s")
                return Outcome()
        if absent := Counter(unit.needs) - Counter(map(gang.group_of, unit.members)):
            return self._call_up(absent)
        if not (in_turn or self._placed):
            return None
        if not self._placed and (lack := self._lack_of_resources(unit)):
            return self._wait(UNSCHEDULABLE, lack, Alarm(topics=frozenset({Topic.ANY_NODE})))
        outcome = self._placer.attempt(self._state, unit, memory.patience, self._now)
        if outcome.fits_in_part and memory.timer is None:
            memory.timer = self._now
        if not outcome.waits:
            memory.end_wait(self._now)
        else:
            in_unit = {member.pod.uid for member in unit.members}
            others = [member for member in self._pending if member.pod.uid not in in_unit]
            self._state.lift(member for member in others if member.node)
            outcome.waits += [Wait(e.uncharged(), WAITING_FOR_GANG, "its gang has not been placed yet") for e in others]
        return outcome

    def _whole(self) -> Unit:
        gang = self._gang
        needs = gang.shortfall(self._placed)
        if needs and gang.declarer in self._pending and gang.group_of(gang.declarer) not in gang.minimum:
            needs[gang.group_of(gang.declarer)] = 1  # the room would be of no use without the pod that fills it
        return self._unit(self._pending, needs)

    def _missing_founders(self) -> Unit:
        """Members that should have been bound with the others. Later ones replace pods that have come and gone."""
        gang, founders = self._gang, self._pending
        if gang.groups:
            began = self._began()
            founders = [e for e in founders if not self._memory.was_whole and (began is None or e.pod.created <= began)]
        return self._unit(founders, gang.shortfall(self._placed) & Counter(map(gang.group_of, founders)))

    def _unit(self, members: list[Entry], needs: Counter[str]) -> Unit:
        needed = tuple(each for each in members if needs[self._gang.group_of(each)])
        return Unit(needed, needs, by_task_group=bool(self._gang.groups), completes_gang=bool(self._placed))

    def _began(self) -> float | None:
        return min((entry.pod.scheduled for entry in self._placed if entry.pod.scheduled), default=None)

    def _deadline(self) -> float | None:
        start = self._began() if self._placed else self._memory.timer if self._gang.gives_up else None
        timed = self._gang.timeout is not None and start is not None and self._placer.temper.patient
        return (start or 0) + (self._gang.timeout or 0) if timed else None

    def _time_out(self, hard: bool) -> Outcome:
        why = f"the gang was not placed whole within {self._gang.timeout:g} s"
        self._memory.end_wait(self._now)
        if not hard:
            self._memory.gave_up = frozenset(member.pod.uid for member in self._gang.members)
            note = f"{why}, so its pods are placed one by one"
            self._decisions += [GiveUp(member, note) for member in self._pending if not is_placeholder(member)]
            return self._disband(why)
        self._dismiss(self._gang.placeholders, why)
        members = self._doom([member for member in self._gang.members if not is_placeholder(member)])
        return Outcome([FailGang(members, why)], alarm=Alarm())

    def _call_up(self, absent: Counter[str]) -> Outcome:
        gang, memory, now = self._gang, self._memory, self._now
        total = sum(gang.minimum.values())
        message = f"only {total - absent.total()} of the {total} pods that the gang needs exist"
        real = [member for member in self._pending if not is_placeholder(member)]
        if not (gang.declarer and real):
            return self._wait(WAITING_FOR_GANG, message)
        if refusal := self._refusal(gang.declarer):
            return self._wait(*refusal)
        if len(real) > memory.size:
            memory.size, memory.grew = len(real), now
        settled = memory.grew + SETTLE_SECONDS * self._placer.temper.patient
        due = settled if memory.asked is None else memory.asked + ASK_AGAIN_SECONDS
        if now >= due:
            if memory.asked is not None and memory.timer is None:
                memory.timer = now  # they cannot be created, which must not hold a Soft gang up for ever
            self._decisions.append(
                CreatePlaceholders(gang.declarer, tuple(placeholders_for(gang, absent, self._style)))
            )
            memory.asked, due = now, now + ASK_AGAIN_SECONDS
        return self._wait(WAITING_FOR_GANG, f"{message}; placeholders will stand in for the rest", Alarm(at=due))

    def _refusal(self, declarer: Entry) -> tuple[str, str] | None:
        """A gang that can never run gets no placeholders."""
        if rejected := rejection(self._state, declarer):
            return REJECTED, rejected
        broken = quota.beyond_reach(self._state.accounts.apps[declarer.app], self._gang.declared)
        return (QUOTA_EXCEEDED, broken.message) if broken else None

    def _lack_of_resources(self, unit: Unit) -> str:
        """A PodGroup's `minResources`, where it asks for more than its members do."""
        asked = dict(unit.requests)
        for resource, size in self._gang.min_resources:
            free = int(self._state.nodes.free[resource].clip(0).sum(dtype=float))
            if size > max(free, asked.get(resource, 0)):
                wanted, left = approximate(resource, size), approximate(resource, free)
                return f"the PodGroup's minResources asks for {wanted} {resource}, and the cluster has {left} free"
        return ""

    def _carry_on(self) -> Outcome:
        gang, placeholders = self._gang, self._gang.placeholders
        self._memory.heirs &= {member.pod.uid for member in gang.members if member.status is not BOUND}
        if not gang.shortfall(entry for entry in self._placed if entry.status is BOUND):
            self._memory.was_whole = True
        if (deadline := self._deadline()) is not None and self._now >= deadline:
            return self._disband(f"they were not used within {gang.timeout:g} s")
        self._dismiss([each for each in placeholders if each.status in PENDING], "the gang is placed without them")
        outcomes = [self._fill(group, [e for e in placeholders if gang.group_of(e) == group]) for group in gang.minimum]
        self.loose |= {e.pod.uid for e in self._pending if gang.group_of(e) not in gang.minimum}
        self._dismiss([e for e in placeholders if gang.group_of(e) not in gang.minimum], "their task group is gone")
        self.loose -= {each.pod.uid for each in placeholders}
        return _together(outcomes)

    def _fill(self, group: str, placeholders: list[Entry]) -> Outcome:
        gang, state = self._gang, self._state
        bound = [each for each in placeholders if each.status is BOUND]
        coming = sum(each.status is ASSUMED for each in placeholders)
        members = [each for each in self._pending if gang.group_of(each) == group and not is_placeholder(each)]
        running = sum(gang.group_of(each) == group and not is_placeholder(each) for each in self._placed)
        useful = max(gang.minimum[group] - running, 0)
        self._dismiss(bound[useful:], "their task group has all its members")
        del bound[useful:]
        stuck: list[Entry] = []
        heirs = self._memory.heirs if len(bound) + coming + running < gang.minimum[group] else set()
        for member in members:
            if member.pod.uid in heirs and not member.node and (seated := self._placer.seat(state, member)):
                self._decisions.append(Bind(seated))  # its bind failed after its placeholder had gone
            elif len(bound) + coming <= len(stuck):
                self.loose.add(member.pod.uid)
            elif bound and (bind := swaps.swap(self._placer, state, member, bound)):
                self._decisions.append(bind)
                self._memory.heirs.add(member.pod.uid)
            elif bound and swaps.outgrows(member, bound[0]):
                self._dismiss(bound, f"{member.pod.name} asks for more than its task group's minResource")
                bound.clear()
                self.loose.update(each.pod.uid for each in (*stuck, member))
                stuck.clear()
            else:
                stuck.append(member)
        if not (stuck and bound):
            return Outcome(alarm=Alarm())
        trial, unit = swaps.without(state, bound[0]), Unit(tuple(stuck), {"": 1})
        setback = Setback(self._placer.judge, trial, unit, Arrangement(trial, [], stuck[0]))
        outcome = setback.outcome(state, self._memory.patience, self._now)
        nodes = frozenset(each.node for each in bound)
        return replace(outcome, alarm=replace(outcome.alarm or Alarm(), nodes=nodes, may_starve=False))

    def _disband(self, why: str) -> Outcome:
        self._dismiss(self._gang.placeholders, why)
        self.loose = {member.pod.uid for member in self._pending if not is_placeholder(member)}
        return Outcome(alarm=Alarm())

    def _dismiss(self, placeholders: list[Entry], why: str) -> None:
        if doomed := self._doom(placeholders):
            self._decisions.append(DeletePlaceholders(doomed, why))

    def _doom(self, entries: list[Entry]) -> tuple[Entry, ...]:
        current = (self._state.pods[entry.pod.uid] for entry in entries)
        doomed = [replace(e.uncharged() if e.status in PENDING else e, doomed=True) for e in current if not e.leaving]
        for entry in doomed:
            self._state.put(entry)
        return tuple(doomed)

    def _wait(self, reason: str, message: str, alarm: Alarm | None = None) -> Outcome:
        waiting = [member for member in self._pending if not self._state.pods[member.pod.uid].leaving]
        self._state.lift(member for member in waiting if member.node)
        return Outcome(waits=[Wait(each.uncharged(), reason, message) for each in waiting], alarm=alarm or Alarm())


def _together(outcomes: list[Outcome]) -> Outcome:
    """Of several task groups: all their waits, and an alarm that goes when any of theirs would."""
    alarms = [each.alarm for each in outcomes if each.alarm and each.waits]
    alarm = replace(
        alarms[0] if alarms else Alarm(),
        shapes=tuple(shape for each in alarms for shape in each.shapes),
        nodes=frozenset(node for each in alarms for node in each.nodes),
        topics=frozenset(topic for each in alarms for topic in each.topics) | (_QUEUES if alarms[1:] else frozenset()),
    )
    return Outcome(waits=[wait for each in outcomes for wait in each.waits], alarm=alarm)
