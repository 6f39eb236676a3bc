"""The planner: states in, decisions out. It does no I/O and reads no clock.

Its caller repeats three calls. `learn` files the pods that have changed; `wake` readies those that something could
have helped; `plan` gives them their turns, for one short slice, on a fork of the state.
"""

from collections.abc import Callable, Iterable

from msgspec import Struct

from shim.cache.pod_info import BOUND
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.gang import read_gang
from shim.planner.actions.attempt import Allocator, Temper
from shim.planner.assignment import AllocationRequest
from shim.planner.decisions import Bind, ClusterEvent, Decision, Outcome, Plan, RequeueHint, Wait
from shim.planner.gang.placeholders import PlaceholderStyle
from shim.planner.gang.reconciler import GangReconciler, GangState
from shim.planner.queue.groups import QueuedGang, QueuedGroup
from shim.planner.queue.requeue import StateDiff
from shim.planner.queue.scheduling_queue import SchedulingQueue
from shim.planner.queue.starvation import Starvation
from shim.planner.reservations import ReservationState
from shim.planner.status.dedupe import StatusDeduper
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

    def new_evaluator(self) -> NodeEvaluator:
        return NodeEvaluator(self.nodes, Packing() if self.pack else Spreading())


class Planner:
    """For one thread at a time."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings = settings or Settings()
        self.evaluator = settings.new_evaluator()
        self.allocator = Allocator(self.evaluator, settings.temper)
        self.futile_turns = 0
        """How often pods were woken, only to be parked again."""
        self._queue = SchedulingQueue(self._close)
        self._notices = StatusDeduper()
        self._starvation = Starvation()
        self._seen = State()
        self._woken_by: dict[QueuedGroup, StateDiff] = {}
        self._stale: dict[QueuedGroup, None] = {}
        self._news: list[Decision] = []
        self._reservations: dict[str, ReservationState] = {}
        self._memories: dict[QueuedGroup, GangState] = {}
        self._earliest: float | None = None

    @property
    def has_work(self) -> bool:
        return bool(self._news or self._queue.newcomers) or self._queue.first() is not None

    @property
    def next_is_large(self) -> bool:
        group = self._queue.first()
        return group is not None and group.is_large

    @property
    def next_pods(self) -> list[str]:
        group = self._queue.first()
        return list(group.pods.keys) if group else []

    def pending_counts(self, state: State) -> dict[str, int]:
        """The waiting pods, under the names of kube-scheduler's queues."""
        filed, backoff = len(self._queue.filed), len(self._queue.backoff)
        unschedulable = sum(len(group.pods) for group in list(self._queue.unschedulable))
        gated = max(len(state.pending) - filed - backoff, 0)
        return {"active": filed - unschedulable, "unschedulable": unschedulable, "backoff": backoff, "gated": gated}

    def wake_time(self, state: State) -> float | None:
        """When `wake` next has something to do; 0 for now."""
        queue = self._queue
        if queue.dirty_gangs or self._stale or (queue.unschedulable and state is not self._seen):
            return 0.0
        return min((at for at in (self._earliest, *queue.backoff.values()) if at is not None), default=None)

    def update(self, state: State, uids: Iterable[str], now: float) -> None:
        uids, queue = list(uids), self._queue
        if not (queue.unschedulable or self._woken_by):
            self._seen = state
        for uid in uids:
            if uid not in state.pending:
                self._reservations.pop(uid, None)
                if uid not in state.pods and uid not in queue.filed:
                    self._starvation.note_departure(now)
        if state.quotas.layout != self._seen.quotas.layout:
            self._woken_by.clear()
        queue.follow(state, uids)

    def back_off(self, uid: str, until: float) -> None:
        """Leave a pod out for a while, because acting on its last plan failed. Call it before the pod is forgotten."""
        self._queue.backoff[uid] = until

    def retract(self, plan: Plan, state: State) -> None:
        """The plan was not assumed, so its pods wait as before. Other pods are still told why they wait."""
        self._notices.forget_all()
        # Back to the base, which is what the agenda knows. What has happened since comes through `learn`.
        self._queue.follow(plan.base, plan.state.touched)
        waits = [each for each in plan.decisions if isinstance(each, Wait) and not each.entry.gang]
        self._news += [wait for wait in waits if state.pods.get(wait.entry.pod.uid) is wait.entry]

    def refresh(self) -> None:
        """Try every parked pod again, a few at each `wake`, to bring its message up to date."""
        self._stale = dict.fromkeys(self._queue.unschedulable)

    def reconsider(self, state: State) -> None:
        """Try every parked pod again at once, and repeat why it waits."""
        self._notices.forget_all()
        for group in list(self._queue.unschedulable):
            self._queue.wake(state, group)

    def requeue(self, state: State, now: float) -> None:
        queue, diff = self._queue, StateDiff(self._seen, state)
        if state.nodes.count != self._seen.nodes.count:
            self.refresh()
        quota_moved = ClusterEvent.QUOTA in diff.events or state.pending is not self._seen.pending
        self._seen = state
        rested = [uid for uid, until in queue.backoff.items() if until <= now]
        for uid in rested:
            del queue.backoff[uid]
        queue.follow(state, rested)
        certain: list[QueuedGroup] = [*queue.dirty_gangs, *self._due(now)]
        certain += [self._stale.popitem()[0] for _ in range(min(len(self._stale), _REFRESHED_AT_ONCE))]
        if hungry := self._starvation.next_starved(state, queue.unschedulable, self._reservation_of, now):
            self._reservation_of(hungry).starving = True
            certain.append(hungry)
        if diff:
            self._woken_by.clear()  # these may have been helped twice
        for group in certain:
            if group in queue.unschedulable or group in queue.dirty_gangs:
                queue.wake(state, group)
        for group, hint in list(queue.unschedulable.items()) if diff else ():
            if diff.should_requeue(self.evaluator, state, hint):
                queue.wake(state, group)
                if not group.gang:  # a gang's members may change before its turn, and then it must have one
                    self._woken_by[group] = diff
        if quota_moved:
            self._news += self._notices.retell(state)

    def plan(self, base: State, now: float, enough: Callable[[int], bool] = lambda _: False, run: int = 64) -> Plan:
        """`enough` is asked after each turn, with the number of decisions so far. A large gang has its own slice.

        One turn places up to `run` identical pods.
        """
        queue = self._queue
        plan, self._news = Plan(base, base.fork(), self._news), []
        queue.order.refresh(base)
        turns, without_run = 0, set[QueuedGroup]()
        while (group := queue.first()) and not ((large := group.is_large) and turns):
            binds = None
            if len(group.pods) >= _SHORTEST_RUN and not group.gang and group not in without_run:
                binds = self._run(plan.state, group, run)
                if len(binds) < run:
                    without_run.add(group)
            plan.decisions += binds or self._turn(plan.state, group, now)
            turns += 1
            if large or enough(len(plan.decisions)):
                break
        for group in [each for each in queue.newcomers if each in queue.unschedulable]:
            plan.decisions += self._notices.tell(plan.state, group, queue.newcomers.pop(group))
        return plan

    def _run(self, state: State, group: QueuedGroup, most: int) -> list[Decision]:
        entries = [state.pods[uid] for uid in self._queue.order.run_of(group, most)]
        if len(entries) < _SHORTEST_RUN or not (seated := self.allocator.allocate_batch(state, entries)):
            return []
        self._starvation.note_placement(seated[-1].rank)
        self._queue.follow(state, [entry.pod.uid for entry in seated])
        return [Bind(entry) for entry in seated]

    def _turn(self, state: State, group: QueuedGroup, now: float) -> list[Decision]:
        queue, diff = self._queue, self._woken_by.pop(group, None)
        if diff and group.hint and not diff.should_requeue(self.evaluator, state, group.hint):
            self._park(state, group, group.hint)
            return []
        if isinstance(group, QueuedGang):
            return self._gang_turn(state, group, now)
        entry = state.pods[group.pods.first()]
        if not entry.node and (seated := self.allocator.allocate(state, entry)):
            self._starvation.note_placement(entry.rank)
            queue.follow(state, (entry.pod.uid,))
            return [Bind(seated)]
        step = state.fork()
        memory = self._memories.get(queue.queued_gangs[entry.gang]) if entry.gang else None
        request = AllocationRequest.of(
            entry, may_evict=not (memory and memory.gave_up)
        )  # a part of a gang is worth no eviction
        outcome = self.allocator.attempt(step, request, self._reservation_of(group), now)
        self._adopt(state, step)
        # A pod that now holds room, or has lost it, is in another cohort.
        home = queue.filed.get(entry.pod.uid)
        return self._conclude(state, home, outcome) if home else outcome.decisions

    def _gang_turn(self, state: State, queued_gang: QueuedGang, now: float) -> list[Decision]:
        queue = self._queue
        queue.dirty_gangs.pop(queued_gang, None)
        if not (queued_gang.pods or queued_gang.placeholders or queued_gang.extra_members):
            self._memory_of(queued_gang, now).was_whole |= all(
                state.pods[uid].status is BOUND for uid in queued_gang.members
            )
            return self._conclude(state, queued_gang, Outcome(hint=RequeueHint()))
        step, gang = state.fork(), read_gang(state, queued_gang.gang)
        reconciler = GangReconciler(
            self.allocator, self._settings.placeholders, step, gang, self._memory_of(queued_gang, now), now
        )
        outcome = reconciler.step(in_turn=queued_gang not in queue.gangs_to_sync or not queued_gang.pods)
        if outcome is None:
            queue.set_extra_members(state, queued_gang, set())
            queue.await_turn(state, queued_gang)
            return []
        if queued_gang.pods and any(isinstance(each, Bind) for each in outcome.decisions):
            self._starvation.note_placement(queued_gang.rank)
        self._adopt(state, step)
        queue.set_extra_members(state, queued_gang, reconciler.extra_members)
        queue.dirty_gangs.pop(queued_gang, None)  # only by its own doing
        if outcome.hint is None:
            queue.wake(state, queued_gang)
            return outcome.decisions
        return self._conclude(state, queued_gang, outcome)

    def _adopt(self, state: State, step: State) -> None:
        if touched := list(step.touched):
            state.adopt(step)
            self._queue.follow(state, touched)

    def _conclude(self, state: State, group: QueuedGroup, outcome: Outcome) -> list[Decision]:
        hint = outcome.hint or RequeueHint()
        self._park(state, group, hint)
        newcomers = self._queue.newcomers.pop(group, [])
        if not group.gang:
            newcomers += [wait.entry.pod.uid for wait in outcome.waits if wait.entry.pod.nominated != wait.entry.node]
        return [*outcome.decisions, *self._notices.record(state, group, outcome.waits, hint, newcomers)]

    def _park(self, state: State, group: QueuedGroup, hint: RequeueHint) -> None:
        self.futile_turns += group.hint is not None and bool(group.pods)
        self._queue.park(state, group, hint)
        self._stale.pop(group, None)
        if hint.at is not None and (self._earliest is None or hint.at < self._earliest):
            self._earliest = hint.at

    def _due(self, now: float) -> list[QueuedGroup]:
        if self._earliest is None or now < self._earliest:
            return []
        timed = [(hint.at, group) for group, hint in self._queue.unschedulable.items() if hint.at is not None]
        self._earliest = min((at for at, _ in timed if at > now), default=None)
        return [group for at, group in timed if at <= now]

    def _reservation_of(self, group: QueuedGroup) -> ReservationState:
        created = group.rank[1]
        if group.gang:
            return self._memory_of(group, created).reservation
        return self._reservations.setdefault(group.pods.first(), ReservationState(created))

    def _memory_of(self, queued_gang: QueuedGroup, now: float) -> GangState:
        if queued_gang not in self._memories:
            self._memories[queued_gang] = GangState(
                ReservationState(queued_gang.rank[1] if queued_gang.pods else now), now
            )
        return self._memories[queued_gang]

    def _close(self, group: QueuedGroup) -> None:
        self._notices.close(group)
        for kept in (self._woken_by, self._stale, self._memories):
            kept.pop(group, None)
