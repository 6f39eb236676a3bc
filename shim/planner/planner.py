"""The planner: states in, decisions out. It does no I/O and reads no clock.

Its caller repeats three calls. `learn` files the pods that have changed; `wake` readies those that something could
have helped; `plan` gives them their turns, for one short slice, on a fork of the state.
"""

from collections.abc import Callable, Iterable

from msgspec import Struct

from shim.cache.entry import BOUND
from shim.cache.state import State
from shim.planner.agenda import Agenda
from shim.planner.arrangement import Unit
from shim.planner.attempt import Placer, Temper
from shim.planner.cohort import Cohort, Crew
from shim.planner.decisions import Alarm, Bind, Decision, Outcome, Plan, Topic, Wait
from shim.planner.gang import read_gang
from shim.planner.holds import Patience
from shim.planner.judge import Judge
from shim.planner.muster import Memory, Muster
from shim.planner.notices import Notices
from shim.planner.placeholders import PlaceholderStyle
from shim.planner.starvation import Starvation
from shim.planner.waking import Developments
from shim.predicates.rule import NodePolicy
from shim.scoring.allocation import Spreading
from shim.scoring.packing import Packing

_REFRESHED_AT_ONCE = 50
_SHORTEST_RUN = 12
"""Fewer pods are placed sooner one by one."""


class Settings(Struct, frozen=True):
    nodes: NodePolicy = NodePolicy()
    pack: bool = False
    temper: Temper = Temper()
    placeholders: PlaceholderStyle = PlaceholderStyle()

    def new_judge(self) -> Judge:
        return Judge(self.nodes, Packing() if self.pack else Spreading())


class Planner:
    """For one thread at a time."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings = settings or Settings()
        self.judge = settings.new_judge()
        self.placer = Placer(self.judge, settings.temper)
        self.futile_turns = 0
        """How often pods were woken, only to be parked again."""
        self._agenda = Agenda(self._close)
        self._notices = Notices()
        self._starvation = Starvation()
        self._seen = State()
        self._woken_by: dict[Cohort, Developments] = {}
        self._stale: dict[Cohort, None] = {}
        self._news: list[Decision] = []
        self._patience: dict[str, Patience] = {}
        self._memories: dict[Cohort, Memory] = {}
        self._earliest: float | None = None

    @property
    def has_work(self) -> bool:
        return bool(self._news or self._agenda.newcomers) or self._agenda.first() is not None

    @property
    def next_is_large(self) -> bool:
        cohort = self._agenda.first()
        return cohort is not None and cohort.is_large

    @property
    def next_pods(self) -> list[str]:
        cohort = self._agenda.first()
        return list(cohort.pods.keys) if cohort else []

    def census(self, state: State) -> dict[str, int]:
        """The waiting pods, under the names of kube-scheduler's queues."""
        filed, resting = len(self._agenda.filed), len(self._agenda.resting)
        parked = sum(len(cohort.pods) for cohort in list(self._agenda.parked))
        gated = max(len(state.pending) - filed - resting, 0)
        return {"active": filed - parked, "unschedulable": parked, "backoff": resting, "gated": gated}

    def wake_time(self, state: State) -> float | None:
        """When `wake` next has something to do; 0 for now."""
        agenda = self._agenda
        if agenda.stirred or self._stale or (agenda.parked and state is not self._seen):
            return 0.0
        return min((at for at in (self._earliest, *agenda.resting.values()) if at is not None), default=None)

    def learn(self, state: State, uids: Iterable[str], now: float) -> None:
        uids, agenda = list(uids), self._agenda
        if not (agenda.parked or self._woken_by):
            self._seen = state
        for uid in uids:
            if uid not in state.pending:
                self._patience.pop(uid, None)
                if uid not in state.pods and uid not in agenda.filed:
                    self._starvation.note_departure(now)
        if state.accounts.layout != self._seen.accounts.layout:
            self._woken_by.clear()
        agenda.follow(state, uids)

    def rest(self, uid: str, until: float) -> None:
        """Leave a pod out for a while, because acting on its last plan failed. Call it before the pod is forgotten."""
        self._agenda.resting[uid] = until

    def retract(self, plan: Plan, state: State) -> None:
        """The plan was not assumed, so its pods wait as before. Other pods are still told why they wait."""
        self._notices.forget_all()
        # Back to the base, which is what the agenda knows. What has happened since comes through `learn`.
        self._agenda.follow(plan.base, plan.state.touched)
        waits = [each for each in plan.decisions if isinstance(each, Wait) and not each.entry.gang]
        self._news += [wait for wait in waits if state.pods.get(wait.entry.pod.uid) is wait.entry]

    def refresh(self) -> None:
        """Try every parked pod again, a few at each `wake`, to bring its message up to date."""
        self._stale = dict.fromkeys(self._agenda.parked)

    def reconsider(self, state: State) -> None:
        """Try every parked pod again at once, and repeat why it waits."""
        self._notices.forget_all()
        for cohort in list(self._agenda.parked):
            self._agenda.wake(state, cohort)

    def wake(self, state: State, now: float) -> None:
        agenda, developments = self._agenda, Developments(self._seen, state)
        if state.nodes.count != self._seen.nodes.count:
            self.refresh()
        quota_moved = Topic.QUOTA in developments.topics or state.pending is not self._seen.pending
        self._seen = state
        rested = [uid for uid, until in agenda.resting.items() if until <= now]
        for uid in rested:
            del agenda.resting[uid]
        agenda.follow(state, rested)
        certain: list[Cohort] = [*agenda.stirred, *self._due(now)]
        certain += [self._stale.popitem()[0] for _ in range(min(len(self._stale), _REFRESHED_AT_ONCE))]
        if hungry := self._starvation.hungriest(state, agenda.parked, self._patience_of, now):
            self._patience_of(hungry).starving = True
            certain.append(hungry)
        if developments:
            self._woken_by.clear()  # these may have been helped twice
        for cohort in certain:
            if cohort in agenda.parked or cohort in agenda.stirred:
                agenda.wake(state, cohort)
        for cohort, alarm in list(agenda.parked.items()) if developments else ():
            if developments.could_help(self.judge, state, alarm):
                agenda.wake(state, cohort)
                if not cohort.gang:  # a gang's members may change before its turn, and then it must have one
                    self._woken_by[cohort] = developments
        if quota_moved:
            self._news += self._notices.retell(state)

    def plan(self, base: State, now: float, enough: Callable[[int], bool] = lambda _: False, run: int = 64) -> Plan:
        """`enough` is asked after each turn, with the number of decisions so far. A large gang has its own slice.

        One turn places up to `run` identical pods.
        """
        agenda = self._agenda
        plan, self._news = Plan(base, base.fork(), self._news), []
        agenda.order.refresh(base)
        turns, without_run = 0, set[Cohort]()
        while (cohort := agenda.first()) and not ((large := cohort.is_large) and turns):
            binds = None
            if len(cohort.pods) >= _SHORTEST_RUN and not cohort.gang and cohort not in without_run:
                binds = self._run(plan.state, cohort, run)
                if len(binds) < run:
                    without_run.add(cohort)
            plan.decisions += binds or self._turn(plan.state, cohort, now)
            turns += 1
            if large or enough(len(plan.decisions)):
                break
        for cohort in [each for each in agenda.newcomers if each in agenda.parked]:
            plan.decisions += self._notices.tell(plan.state, cohort, agenda.newcomers.pop(cohort))
        return plan

    def _run(self, state: State, cohort: Cohort, most: int) -> list[Decision]:
        entries = [state.pods[uid] for uid in self._agenda.order.run_of(cohort, most)]
        if len(entries) < _SHORTEST_RUN or not (seated := self.placer.seat_run(state, entries)):
            return []
        self._starvation.note_placement(seated[-1].rank)
        self._agenda.follow(state, [entry.pod.uid for entry in seated])
        return [Bind(entry) for entry in seated]

    def _turn(self, state: State, cohort: Cohort, now: float) -> list[Decision]:
        agenda, developments = self._agenda, self._woken_by.pop(cohort, None)
        if developments and cohort.alarm and not developments.could_help(self.judge, state, cohort.alarm):
            self._park(state, cohort, cohort.alarm)
            return []
        if isinstance(cohort, Crew):
            return self._gang_turn(state, cohort, now)
        entry = state.pods[cohort.pods.first()]
        if not entry.node and (seated := self.placer.seat(state, entry)):
            self._starvation.note_placement(entry.rank)
            agenda.follow(state, (entry.pod.uid,))
            return [Bind(seated)]
        step = state.fork()
        memory = self._memories.get(agenda.crews[entry.gang]) if entry.gang else None
        unit = Unit.of(entry, may_evict=not (memory and memory.gave_up))  # a part of a gang is worth no eviction
        outcome = self.placer.attempt(step, unit, self._patience_of(cohort), now)
        self._adopt(state, step)
        # A pod that now holds room, or has lost it, is in another cohort.
        home = agenda.filed.get(entry.pod.uid)
        return self._conclude(state, home, outcome) if home else outcome.decisions

    def _gang_turn(self, state: State, crew: Crew, now: float) -> list[Decision]:
        agenda = self._agenda
        agenda.stirred.pop(crew, None)
        if not (crew.pods or crew.placeholders or crew.loose):
            self._memory_of(crew, now).was_whole |= all(state.pods[uid].status is BOUND for uid in crew.members)
            return self._conclude(state, crew, Outcome(alarm=Alarm()))
        step, gang = state.fork(), read_gang(state, crew.gang)
        muster = Muster(self.placer, self._settings.placeholders, step, gang, self._memory_of(crew, now), now)
        outcome = muster.step(in_turn=crew not in agenda.urgent or not crew.pods)
        if outcome is None:
            agenda.let_loose(state, crew, set())
            agenda.await_turn(state, crew)
            return []
        if crew.pods and any(isinstance(each, Bind) for each in outcome.decisions):
            self._starvation.note_placement(crew.rank)
        self._adopt(state, step)
        agenda.let_loose(state, crew, muster.loose)
        agenda.stirred.pop(crew, None)  # only by its own doing
        if outcome.alarm is None:
            agenda.wake(state, crew)
            return outcome.decisions
        return self._conclude(state, crew, outcome)

    def _adopt(self, state: State, step: State) -> None:
        if touched := list(step.touched):
            state.adopt(step)
            self._agenda.follow(state, touched)

    def _conclude(self, state: State, cohort: Cohort, outcome: Outcome) -> list[Decision]:
        alarm = outcome.alarm or Alarm()
        self._park(state, cohort, alarm)
        newcomers = self._agenda.newcomers.pop(cohort, [])
        if not cohort.gang:
            newcomers += [wait.entry.pod.uid for wait in outcome.waits if wait.entry.pod.nominated != wait.entry.node]
        return [*outcome.decisions, *self._notices.record(state, cohort, outcome.waits, alarm, newcomers)]

    def _park(self, state: State, cohort: Cohort, alarm: Alarm) -> None:
        self.futile_turns += cohort.alarm is not None and bool(cohort.pods)
        self._agenda.park(state, cohort, alarm)
        self._stale.pop(cohort, None)
        if alarm.at is not None and (self._earliest is None or alarm.at < self._earliest):
            self._earliest = alarm.at

    def _due(self, now: float) -> list[Cohort]:
        if self._earliest is None or now < self._earliest:
            return []
        timed = [(alarm.at, cohort) for cohort, alarm in self._agenda.parked.items() if alarm.at is not None]
        self._earliest = min((at for at, _ in timed if at > now), default=None)
        return [cohort for at, cohort in timed if at <= now]

    def _patience_of(self, cohort: Cohort) -> Patience:
        created = cohort.rank[1]
        if cohort.gang:
            return self._memory_of(cohort, created).patience
        return self._patience.setdefault(cohort.pods.first(), Patience(created))

    def _memory_of(self, crew: Cohort, now: float) -> Memory:
        if crew not in self._memories:
            self._memories[crew] = Memory(Patience(crew.rank[1] if crew.pods else now), now)
        return self._memories[crew]

    def _close(self, cohort: Cohort) -> None:
        self._notices.close(cohort)
        for kept in (self._woken_by, self._stale, self._memories):
            kept.pop(cohort, None)
