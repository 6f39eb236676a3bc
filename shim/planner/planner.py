"""The planner: states in, decisions out. It does no I/O, reads no clock, and names no plugin.

Its caller repeats three calls. `update` queues the pods that have changed; `requeue` readies the unschedulable ones
that something could have helped; `plan` gives the ready ones their turns, for one short slice, on a fork of the state.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator, OverdueError
from shim.framework.profile import Profile
from shim.framework.queued_group import QueuedGroup
from shim.planner.actions import run_actions
from shim.planner.actions.attempt import Attempt
from shim.planner.allocator import allocate, allocate_batch
from shim.planner.assignment import AllocationRequest
from shim.planner.decisions import NO_HINT, Bind, Decision, Outcome, Plan, PlanningError, Wait
from shim.planner.gang.allowance import PlaceholderAllowance
from shim.planner.gang.reconciler import GangReconciler
from shim.planner.gang.step import GangStep
from shim.planner.gang.timers import GangState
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

_SMALLEST_BATCH = 12
"""Fewer pods are placed sooner one by one."""
_LARGE_GANG = 64
_LARGEST_RESTATED = 1024
"""Just to read a larger gang would hold up the others."""


class Planner:
    """For one thread at a time."""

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
        self._overdue: QueuedGroup | None = None
        self._unbatched: set[QueuedGroup] = set()

    def plan(
        self,
        base: State,
        now: float,
        enough: Callable[[int], bool] = lambda _: False,
        batch: int = 64,
        overdue: Callable[[], bool] | None = None,
    ) -> Plan:
        """One slice. It ends when `enough` says so of the number of decisions. A search is dropped when it is
        `overdue`, and gets a slice of its own: see `next_is_long`.
        """
        plan, self._unsent, self._unbatched, turns = Plan(base, base.fork(), self._unsent), [], set(), 0
        self.queue.sort.refresh(base)
        self.requeuer.offer(base)
        for each, contention in self.overtaking.overtakers(plan.state, now):
            try:
                plan.decisions += self._overtake(plan.state, each, now, contention, overdue)
            except OverdueError:
                break
            except Exception as error:
                raise PlanningError(getattr(error, "uids", each.pods.keys)) from error
            if enough(len(plan.decisions)):
                break
        while (group := self._order.next_turn(plan.state)) and not ((long := self._is_long(group)) and turns):
            self._overdue, turns = None, turns + 1
            try:
                plan.decisions += self._schedule_one(plan.state, group, now, batch, overdue)
            except OverdueError:
                self._overdue = group
            except Exception as error:
                raise PlanningError(getattr(error, "uids", group.pods.keys)) from error
            if not long:  # whose plan may yet be refused
                self.requeuer.offer(plan.state)
            if long or self._overdue or enough(len(plan.decisions)):
                break
        for group in [each for each in self.queue.newcomers if each in self.queue.unschedulable]:
            plan.decisions += self.statuses.tell(plan.state, group, self.queue.newcomers.pop(group))
        self.requeuer.planned(plan.state)
        self.overtaking.note_slice(now)
        return plan

    def _overtake(
        self, state: State, group: QueuedGroup, now: float, contention: Contention, overdue: Callable[[], bool] | None
    ) -> list[Decision]:
        """A turn out of order, for room that is not contended."""
        self.overtaking.tried.add(group)
        decisions: list[Decision] = []
        if self._counts_slowly(state, group):
            return decisions
        if isinstance(group, QueuedGang):
            if not self._is_long(group) and contention.spares(group):
                with self.evaluator.until(overdue):
                    if group in self.queue.gangs_to_sync:
                        decisions += self._reconcile(state, group, now)
                    if group.pods and group not in self.queue.unschedulable and not decisions:
                        decisions += self._reconcile(state, group, now)
            return decisions
        for entry in [state.pods[uid] for uid in group.pods.leading(_SMALLEST_BATCH)]:
            spared = not entry.node and contention.spares_quota(entry)
            assumed = None
            with suppress(OverdueError), self.evaluator.until(overdue, strict=False):
                assumed = allocate(self.evaluator, state, entry, ~contention.nodes) if spared else None
            if not assumed:
                return decisions
            self.queue.update(state, [entry.pod.uid])
            decisions.append(Bind(assumed))
        self.overtaking.tried.discard(group)
        return decisions

    def _schedule_one(
        self, state: State, group: QueuedGroup, now: float, batch: int, overdue: Callable[[], bool] | None
    ) -> list[Decision]:
        """The cycle: a group is placed at once if it can be, and otherwise reconciled or taken through the actions."""
        if self.requeuer.skips_turn(state, group):
            return []
        if overdue and self._counts_slowly(state, group):
            raise OverdueError
        if not isinstance(group, QueuedGang) and (assumed := self._allocate(state, group, batch, overdue)):
            self._starvation.note_placement(state, assumed[-1])
            self.queue.update(state, [entry.pod.uid for entry in assumed])
            return [Bind(entry) for entry in assumed]
        with self.evaluator.until(overdue):
            if isinstance(group, QueuedGang):
                return self._reconcile(state, group, now)
            return self._attempt(state, group, now)

    def _counts_slowly(self, state: State, group: QueuedGroup) -> bool:
        return bool(group.pods) and self.evaluator.counts_slowly(state, state.pods[group.pods.first()])

    def _allocate(
        self, state: State, group: QueuedGroup, most: int, overdue: Callable[[], bool] | None
    ) -> list[PodInfo]:
        """The usual case: there is free room for the first pod, or for a batch of them."""
        assumed = []
        if len(group.pods) >= _SMALLEST_BATCH and group not in self._unbatched:
            replicas = [state.pods[uid] for uid in self.queue.sort.batch_of(group, most)]
            assumed = allocate_batch(self.evaluator, state, replicas) if len(replicas) >= _SMALLEST_BATCH else []
            if len(assumed) < most:
                self._unbatched.add(group)
        if assumed or (entry := state.pods[group.pods.first()]).node:
            return assumed
        with self.evaluator.until(overdue, strict=False):
            return [one] if (one := allocate(self.evaluator, state, entry)) else []

    def _attempt(self, state: State, group: QueuedGroup, now: float) -> list[Decision]:
        entry, step = state.pods[group.pods.first()], state.fork()
        gang = self._gang_states.get(self.queue.gangs[entry.gang]) if entry.gang else None
        request = AllocationRequest.of(entry, may_evict=not gang or gang.may_evict)
        reservation = self._starvation.reservation_of(group)
        outcome = run_actions(Attempt(self.evaluator, step, request, reservation, self._searches, now))
        self._adopt(state, step)
        regrouped = self.queue.group_of.get(entry.pod.uid)  # a pod that now holds room, or has lost it, has moved
        return self._fail(state, regrouped, outcome) if regrouped else outcome.decisions

    def _reconcile(self, state: State, queued: QueuedGang, now: float) -> list[Decision]:
        queue, trial = self.queue, state.fork()
        timers = self._gang_states.setdefault(queued, GangState(first_seen=now))
        queue.dirty_gangs.pop(queued, None)
        reservation = self._starvation.reservation_of(queued) if queued.pods else ReservationState(now)
        step = GangStep(self.evaluator, trial, self.evaluator.profile.read_gang(state, queued.gang), timers, now)
        outcome = GangReconciler(step, reservation, self._allowance, self._searches).reconcile(
            in_turn=queued not in queue.gangs_to_sync or not queued.pods,
            idle=not (queued.pods or queued.placeholders or queued.extra_members),
        )
        if outcome is None:
            queue.set_extra_members(state, queued, set())
            queue.await_turn(state, queued)
            return []
        if queued.pods and any(isinstance(each, Bind) for each in outcome.decisions):
            self._starvation.note_placement(state, state.pods[queued.pods.first()])
        self._adopt(state, trial)
        queue.set_extra_members(state, queued, step.extra_members)
        queue.dirty_gangs.pop(queued, None)  # it changed only by its own doing
        if outcome.hint is None:
            queue.activate(state, queued)
            return outcome.decisions
        return self._fail(state, queued, outcome)

    def _adopt(self, state: State, step: State) -> None:
        if touched := list(step.touched):
            state.adopt(step)
            self.queue.update(state, touched)

    def _fail(self, state: State, group: QueuedGroup, outcome: Outcome) -> list[Decision]:
        """Mark the group unschedulable, and tell its pods why if the reason has changed."""
        hint = outcome.hint or NO_HINT
        self.requeuer.note_failure(state, group, hint)
        self._order.note_failure(state, group, hint)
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
            self.queue.activate(state, group)

    def _rehearse(self, fork: State, group: QueuedGroup, now: float) -> Outcome | None:
        """An attempt on copies of all that one changes."""
        entry, searches = fork.pods[group.pods.first()], SearchAllowance()
        reservation = replace(self._starvation.reservation_of(group), searches={})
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
        states = list(self._gang_states.items())  # a copy, as a plan may be under way in a thread
        keys = (each.gang for each, timers in states if (since := timers.degraded_since) is not None and since <= now)
        members = (next(state.members_of(key), None) for key in keys)
        return Counter(state.quotas.apps[each.app].queue.path for each in members if each)

    @property
    def has_work(self) -> bool:
        return bool(self._unsent or self.queue.newcomers or self.queue.cohorts.due) or self.queue.first() is not None

    @property
    def next_is_long(self) -> bool:
        """The next slice is one turn that may take long, and so belongs in a thread."""
        return (group := self._overdue or self.queue.first()) is not None and self._is_long(group)

    def _is_long(self, group: QueuedGroup) -> bool:
        if not isinstance(group, QueuedGang):
            return group is self._overdue
        waiting = self._starvation.reservations.get(group.gang)
        return group is self._overdue or len(group.pods) > _LARGE_GANG or bool(waiting and waiting.searches)

    def update(self, state: State, uids: Iterable[str], now: float) -> None:
        uids = list(uids)
        self.evaluator.tidy()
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

    def retract(self, plan: Plan, state: State) -> None:
        """The plan was not assumed, so its pods wait as before. Other pods are still told why they wait."""
        self.statuses.forget_all()
        # Back to the base, which is what the queue knows. What has happened since comes through `update`.
        self.queue.update(plan.base, plan.state.touched)
        waits = [each for each in plan.decisions if isinstance(each, Wait) and not each.entry.gang]
        self._unsent += [wait for wait in waits if state.pods.get(wait.entry.pod.uid) is wait.entry]

    def _close(self, group: QueuedGroup) -> None:
        self.statuses.close(group)
        self.requeuer.close(group)
        self.overtaking.close(group)
        self._order.close(group)
        self._unbatched.discard(group)
        if isinstance(group, QueuedGang):
            self._gang_states.pop(group, None)
            self._allowance.note(group.gang, 0)
            self._starvation.reservations.pop(group.gang, None)
