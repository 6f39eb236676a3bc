"""The planner: states in, decisions out. It does no I/O, reads no clock, and names no plugin.

Its caller repeats three calls. `update` queues the pods that have changed; `requeue` readies the unschedulable ones
that something could have helped; `plan` gives the ready ones their turns, for one short slice, on a fork of the state.
A turn that takes long is left to the caller: `begin_long_turn` hands it out, and `end_long_turn` takes it back. The
three calls go on meanwhile.
"""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator, OverdueError
from shim.framework.node_attributes import Mask
from shim.framework.profile import Profile
from shim.framework.queued_group import QueuedGroup
from shim.planner.actions import run_actions
from shim.planner.actions.attempt import Attempt
from shim.planner.allocator import allocate, allocate_batch
from shim.planner.assignment import AllocationRequest
from shim.planner.decisions import NO_HINT, Bind, Decision, Outcome, Plan, PlanningError
from shim.planner.gang.allowance import PlaceholderAllowance
from shim.planner.gang.reconciler import GangReconciler
from shim.planner.gang.step import GangStep
from shim.planner.gang.timers import GangState
from shim.planner.long_turns import LongTurns
from shim.planner.queue.backfill_order import BackfillOrder
from shim.planner.queue.contention import Contention
from shim.planner.queue.overtaking import Overtaking
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.queue.requeue import Requeuer
from shim.planner.queue.scheduling_queue import SchedulingQueue
from shim.planner.queue.starvation import Starvation
from shim.planner.reservations import ReservationState
from shim.planner.search.budget import SearchAllowance
from shim.planner.status.dedupe import StatusDeduper
from shim.planner.turn import LongTurn, Turn

_SMALLEST_BATCH = 8
"""Fewer pods are placed sooner one by one."""
_OVERTAKERS_OF_A_GROUP = 12
_LARGEST_RESTATED = 1024
"""Just to read a larger gang would hold up the others."""


class Planner:
    """For one thread. Only a `LongTurn` may be worked out in another."""

    def __init__(self, profile: Profile) -> None:
        self.evaluator = NodeEvaluator(profile)
        self.queue = SchedulingQueue(profile, self._close)
        self.requeuer = Requeuer(self.queue, self.evaluator)
        self.overtaking = Overtaking(self.queue, self.requeuer, self.evaluator)
        self.statuses, self._starvation = StatusDeduper(), Starvation()
        self._order = BackfillOrder(self.queue)
        self._gang_states: dict[QueuedGang, GangState] = {}
        self._allowance, self._searches = PlaceholderAllowance(), SearchAllowance()
        self._unsent: list[Decision] = []
        self._must_retell, self._retell_after = False, 0.0
        self._long = LongTurns(self.queue, self.evaluator, self._starvation)
        self._unbatched: set[QueuedGroup] = set()

    def plan(
        self,
        base: State,
        now: float,
        enough: Callable[[int], bool] = lambda _: False,
        batch: int = 64,
        overdue: Callable[[], bool] | None = None,
        restart: Callable[[], None] = lambda: None,
    ) -> Plan:
        """One slice. It ends when `enough` says so of the number of decisions. Given `overdue`, it also ends before a
        long turn, and a turn is dropped and counts as long once that says so: see `next_is_long`.

        A look for overtakers can take as long as a slice. It calls `restart`, so that they still get their turns.
        """
        plan, self._unsent, self._unbatched, turns = Plan(base, base.fork(), self._unsent), [], set(), 0
        self.queue.sort.refresh(base)
        self.requeuer.offer(base)
        self._long.next, in_time = None, True
        if overtakers := self.overtaking.overtakers(plan.state, now):
            restart()
        for each, contention in overtakers:
            try:
                self._overtake(plan, each, now, contention, overdue)
            except OverdueError:
                self._long.overdue.add(each)
                self.overtaking.tried.pop(each, None)
                in_time = False
            except Exception as error:
                raise PlanningError(getattr(error, "uids", each.pods.keys)) from error
            if not in_time or enough(len(plan.decisions)):
                break
        if plan.state.touched or self._long.next:
            self.overtaking.note_success()
        while in_time and (group := self._order.next_turn(plan.state)):
            if (long := self._long.is_long(group)) and (overdue or turns):
                self._long.next = self._long.next or group
                break
            turns += 1
            try:
                self._long.overdue.discard(group)
                plan.decisions += self._schedule_one(plan.state, group, now, batch, overdue)
            except OverdueError:
                self._long.overdue.add(group)
                continue
            except Exception as error:
                raise PlanningError(getattr(error, "uids", group.pods.keys)) from error
            self.requeuer.offer(plan.state)
            if long or enough(len(plan.decisions)):
                break
        for group in [each for each in self.queue.newcomers if each in self.queue.unschedulable]:
            plan.decisions += self.statuses.tell(plan.state, group, self.queue.newcomers.pop(group))
        self.requeuer.planned(plan.state)
        self.overtaking.note_slice(now)
        return plan

    def _overtake(
        self, plan: Plan, group: QueuedGroup, now: float, contention: Contention, overdue: Callable[[], bool] | None
    ) -> None:
        """A turn out of order, for room that is not contended."""
        state = plan.state
        self.overtaking.tried[group] = now
        if self._long.is_long(group) or self._counts_slowly(state, group):
            if self._long.may_overtake(group) and contention.spares(group):
                self._long.next = group
            return
        if isinstance(group, QueuedGang):
            if contention.spares(group):
                decisions = self._take_turn(state, group, now, overdue) if group in self.queue.gangs_to_sync else []
                if group.pods and group not in self.queue.unschedulable and not decisions:
                    decisions = self._take_turn(state, group, now, overdue)
                plan.decisions += decisions
            return
        for entry in [state.pods[uid] for uid in group.pods.leading(_OVERTAKERS_OF_A_GROUP)]:
            spared = not entry.node and contention.spares_quota(entry)
            if not (spared and (assumed := self._allocate_one(state, entry, overdue, contention.open_to(entry)))):
                return
            self.queue.update(state, [entry.pod.uid])
            plan.decisions.append(Bind(assumed))
        self.overtaking.tried.pop(group, None)

    def _schedule_one(
        self, state: State, group: QueuedGroup, now: float, batch: int, overdue: Callable[[], bool] | None
    ) -> list[Decision]:
        """The cycle: a group is placed at once if it can be, and otherwise reconciled or taken through the actions."""
        if self.requeuer.skips_turn(state, group, now):
            return []
        if overdue and self._counts_slowly(state, group):
            raise OverdueError
        if not isinstance(group, QueuedGang) and (assumed := self._allocate(state, group, batch, overdue)):
            self._starvation.note_placement(state, assumed[-1])
            self.queue.update(state, [entry.pod.uid for entry in assumed])
            return [Bind(entry) for entry in assumed]
        return self._take_turn(state, group, now, overdue)

    def _counts_slowly(self, state: State, group: QueuedGroup) -> bool:
        return bool(group.pods) and self.evaluator.counts_slowly(state, state.pods[group.pods.first()])

    def _allocate(
        self, state: State, group: QueuedGroup, most: int, overdue: Callable[[], bool] | None
    ) -> list[PodInfo]:
        """The usual case: there is free room for the first pod, or for a batch of them."""
        assumed = []
        if len(group.pods) >= _SMALLEST_BATCH and group not in self._unbatched and self._long.wanted(state) is None:
            replicas = [state.pods[uid] for uid in self.queue.sort.batch_of(group, most)]
            assumed = allocate_batch(self.evaluator, state, replicas) if len(replicas) >= _SMALLEST_BATCH else []
            if not assumed or len(assumed) < len(replicas):
                self._unbatched.add(group)
        if assumed or (entry := state.pods[group.pods.first()]).node:
            return assumed
        return [one] if (one := self._allocate_one(state, entry, overdue)) else []

    def _allocate_one(
        self, state: State, entry: PodInfo, overdue: Callable[[], bool] | None, within: Mask | None = None
    ) -> PodInfo | None:
        """Out of the way of a long turn, if it can be."""
        with self.evaluator.until(overdue, strict=False):
            if (wanted := self._long.wanted(state)) is not None and (
                assumed := allocate(self.evaluator, state, entry, ~wanted if within is None else within & ~wanted)
            ):
                return assumed
            return allocate(self.evaluator, state, entry, within)

    def _take_turn(
        self, state: State, group: QueuedGroup, now: float, overdue: Callable[[], bool] | None
    ) -> list[Decision]:
        """Only the work may be dropped for its length. Once it is charged, its decisions must not be lost."""
        with self.evaluator.until(overdue):
            turn = self._prepare(state, group, now)(self.evaluator)
        return self._conclude(state, group, turn)

    def _prepare(self, state: State, group: QueuedGroup, now: float) -> Callable[[NodeEvaluator], Turn]:
        """Reads what the turn needs of the queue, and returns the work."""
        queue, trial, searches = self.queue, state.fork(), self._searches
        first = state.pods[group.pods.first()] if group.pods else None
        reservation = self._starvation.reservation_of(group) if first else ReservationState(now)
        in_doubt = queue.vacancies_in_doubt(state, group) if first and state.vacancies else ()
        if not isinstance(group, QueuedGang):
            assert first
            gang = self._gang_states.get(queue.gangs[first.gang]) if first.gang else None
            request = AllocationRequest.of(first, may_evict=not gang or gang.may_evict)
            request = replace(request, may_displace=self.requeuer.move_ups.may_displace(group), in_doubt=in_doubt)
            return lambda evaluator: Turn(
                trial, run_actions(Attempt(evaluator, trial, request, reservation, searches, now)), first
            )
        timers = self._gang_states.setdefault(group, GangState(first_seen=now))
        queue.dirty_gangs.pop(group, None)
        in_turn = group not in queue.gangs_to_sync or not group.pods
        idle = not (group.pods or group.placeholders or group.extra_members)

        def reconcile(evaluator: NodeEvaluator) -> Turn:
            step = GangStep(evaluator, trial, evaluator.profile.read_gang(state, group.gang), timers, now)
            outcome = GangReconciler(step, reservation, self._allowance, searches, in_doubt).reconcile(in_turn, idle)
            return Turn(trial, outcome, first, step)

        return reconcile

    def _conclude(self, state: State, group: QueuedGroup, turn: Turn) -> list[Decision]:
        """Charges the turn to the state, and files the group by its outcome."""
        queue, outcome = self.queue, turn.outcome
        if turn.first and turn.binds:
            self._starvation.note_placement(state, turn.first)
        if not isinstance(group, QueuedGang):
            assert turn.first and outcome
            self._adopt(state, turn.state)
            regrouped = queue.group_of.get(turn.first.pod.uid)  # a pod that now holds room, or has lost it, has moved
            return self._fail(state, regrouped, outcome) if regrouped else outcome.decisions
        assert turn.step
        changed_meanwhile = group in queue.dirty_gangs
        group.lacking, group.was_incomplete = turn.step.lacking, len(turn.step.pending) < turn.step.lacking
        group.needed_vacancies = frozenset() if changed_meanwhile else turn.step.needed_vacancies
        if outcome is None:
            queue.set_extra_members(state, group, set())
            queue.await_turn(state, group)
            return []
        self._adopt(state, turn.state)
        queue.set_extra_members(state, group, turn.step.extra_members)
        if not changed_meanwhile:
            queue.dirty_gangs.pop(group, None)  # it changed only by its own doing
        if outcome.hint is None:
            queue.activate(state, group)
            return outcome.decisions
        return self._fail(state, group, outcome)

    def begin_long_turn(self, state: State, now: float) -> LongTurn | None:
        """Just after `plan`, with its state. There is one at a time."""
        if self._long.current or (group := self._long.next) is None or self.requeuer.skips_turn(state, group, now):
            return None
        in_order = group is self._order.next_turn(state)
        return self._long.begin(state, group, self._prepare(state, group, now), in_order, now)

    def end_long_turn(self, base: State, now: float, enough: Callable[[], bool] = lambda: False) -> Plan:
        """Just after `update`, with its state, and again while the queue has a `busy` group.

        A turn that no longer holds is dropped, and the group stays ready.
        """
        plan, group = Plan(base, base.fork()), self.queue.busy
        if group and (turn := self._long.end(plan, enough, now)):
            plan.decisions = self._conclude(plan.state, group, turn)
            self.requeuer.offer(plan.state)
            self.requeuer.planned(plan.state)
        if not self.queue.busy:
            self.overtaking.look_again(self._long.is_long)
            if isinstance(group, QueuedGang) and group.gang not in self.queue.gangs:  # it went during its turn
                self._allowance.note(group.gang, 0)
        return plan

    def _adopt(self, state: State, step: State) -> None:
        if touched := list(step.touched):
            state.adopt(step)
            self.queue.update(state, touched)

    def _fail(self, state: State, group: QueuedGroup, outcome: Outcome) -> list[Decision]:
        """Mark the group unschedulable, and tell its pods why if the reason has changed."""
        hint = outcome.hint or NO_HINT
        self.requeuer.note_failure(state, group, hint)
        self._order.note_failure(state, group, hint)
        self._starvation.drop_if_unused(group)
        untold = self.queue.newcomers.pop(group, [])
        untold += [wait.entry.pod.uid for wait in outcome.waits if wait.entry.pod.nominated != wait.entry.node]
        return [*outcome.decisions, *self.statuses.record(state, group, outcome.waits, hint, untold)]

    def idle_group_of(self, uid: str) -> QueuedGroup | None:
        """The pod's group, if that is unschedulable and no attempt is about to be made."""
        group = self.queue.group_of.get(uid)
        return group if group in self.queue.unschedulable and group not in self.queue.dirty_gangs else None

    def restate(self, state: State, group: QueuedGroup, now: float, overdue: Callable[[], bool]) -> None:
        """Bring an idle group's words up to date. If it now waits for another reason, it needs a real attempt."""
        too_large = isinstance(group, QueuedGang) and len(group.members) > _LARGEST_RESTATED
        if too_large or self._counts_slowly(state, group):
            return
        try:
            with self.evaluator.until(overdue):
                outcome = self._rehearse(state.fork(), group, now)
        except OverdueError:
            return
        except Exception as error:
            raise PlanningError(group.pods.keys) from error
        if not (outcome and outcome.waits) or outcome.decisions or outcome.searching:
            return
        waits = [replace(each, entry=state.pods[each.entry.pod.uid]) for each in outcome.waits]
        holds_as_before = all(a.entry.status is b.entry.status for a, b in zip(waits, outcome.waits, strict=True))
        if holds_as_before and not self.statuses.restate(group, waits):
            self.requeuer.retry(group)

    def _rehearse(self, fork: State, group: QueuedGroup, now: float) -> Outcome | None:
        """An attempt on copies of all that one changes."""
        entry, searches = fork.pods[group.pods.first()], SearchAllowance()
        reservation = replace(self._starvation.read(group), searches={})
        timers = self._gang_states.get(self.queue.gangs[entry.gang]) if entry.gang else None
        if not (timers and isinstance(group, QueuedGang)):
            request = AllocationRequest.of(entry, may_evict=not timers or timers.may_evict)
            return run_actions(Attempt(self.evaluator, fork, request, reservation, searches, now))
        timers = replace(timers, replacements=set(timers.replacements))
        step = GangStep(self.evaluator, fork, self.evaluator.profile.read_gang(fork, group.gang), timers, now)
        allowance = self._allowance.fork(group.namespace)
        return GangReconciler(step, reservation, allowance, searches).reconcile(in_turn=True, idle=False)

    def degraded_gangs(self, state: State, now: float) -> Counter[str]:
        """By queue."""
        states = self._gang_states.items()
        keys = (each.gang for each, timers in states if (since := timers.degraded_since) is not None and since <= now)
        members = (next(state.members_of(key), None) for key in keys)
        return Counter(state.quotas.apps[each.app].queue.path for each in members if each)

    @property
    def has_work(self) -> bool:
        return bool(self._unsent or self.queue.newcomers or self.queue.cohorts.due) or self.queue.first() is not None

    @property
    def next_is_long(self) -> bool:
        """The last slice has ended before a long turn, or at the one that is under way."""
        return self._long.next is not None

    def update(self, state: State, uids: Iterable[str], now: float) -> None:
        uids = list(uids)
        self.evaluator.tidy()
        self._long.tidy()
        self.requeuer.follow(state)
        self._starvation.note_changes(state, uids, self.queue.group_of, now)
        self.queue.update(state, uids)
        self.queue.follow_gangs(state)
        self._order.follow(state)
        for group in self._order.restore(state):
            timers = self._starvation.reservation_of(group)
            timers.starving = timers.restored = True
        self.requeuer.offer(state)
        for group in self.requeuer.requeue_owed(state):
            if group.pods:
                self._starvation.reservation_of(group).starving = True

    def requeue(self, state: State, now: float) -> None:
        seen = self.requeuer.seen
        self.requeuer.requeue(state, now, self._starvation.next_starved(state, self.queue.cohorts, now))
        self._must_retell |= state.quotas.generation != seen.quotas.generation or state.pending is not seen.pending
        if self._must_retell and now < self._retell_after:
            self.requeuer.come_back(self._retell_after)
        elif self._must_retell:
            self._unsent += self.statuses.retell(state)
            pause = self.statuses.retell_pause * self.evaluator.profile.settings.honour_delays
            self._must_retell, self._retell_after = False, now + pause if pause else 0.0

    def requeue_all(self, state: State) -> None:
        """Try every unschedulable group again at once, and repeat why it waits."""
        self.statuses.forget_all()
        for group in list(self.queue.unschedulable):
            self.queue.activate(state, group)

    def back_off(self, uid: str, until: float) -> None:
        """Leave a pod out for a while, because acting on its last plan failed. Call it before the pod is forgotten."""
        self.queue.backoff[uid] = until

    def _close(self, group: QueuedGroup) -> None:
        if group.has_failed:
            self.statuses.close(group)
            self.requeuer.close(group)
            self._order.close(group)
        self.overtaking.close(group)
        self._unbatched.discard(group)
        self._long.close(group)
        if isinstance(group, QueuedGang):
            self._gang_states.pop(group, None)
            self._allowance.note(group.gang, 0)
            self._starvation.reservations.pop(group.gang, None)
