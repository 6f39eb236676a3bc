"""The scheduling loop: queue what has changed, requeue what it could help, plan one slice, assume it, dispatch it."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from shim.cache.state import State
from shim.planner.decisions import Decision, Plan, PlanningError, Wait
from shim.planner.planner import Planner
from shim.planner.queue.overtaking import PATIENCE_SECONDS
from shim.planner.turn import LongTurn
from shim.service.background import Pause, in_background
from shim.service.dispatch.failures import SCHEDULER_ERROR
from shim.service.handle import Handle
from shim.service.slice_clock import SliceClock

Observer = Callable[[State, State, Iterable[str]], None]
NamespaceTest = Callable[[str], bool]

QUARANTINE_SECONDS = 300.0

_QUARANTINED = "the scheduler failed while placing this pod, and will try again in a few minutes; its log has the cause"
_PAUSE_PER_FUTILE_SECOND = 9.0
"""Requeueing and failed retries are limited to a tenth of the loop's time."""
_LONGEST_PAUSE = 3.0
_LONGEST_CREDIT = 1.0
"""So much time without either counts as a pause that is made already. A short burst of them then delays no pod."""


class Loop:
    def __init__(
        self,
        handle: Handle,
        planner: Planner,
        room: Callable[[Callable[[NamespaceTest], bool]], int],
        carry_out: Callable[[list[Decision]], None],
        observers: list[Observer],
        refresh_messages: Callable[[State, float], float],
    ) -> None:
        self._handle, self._informers, self._planner = handle, handle.informers, planner
        self._room, self._carry_out, self._observers = room, carry_out, observers
        self._refresh_messages = refresh_messages
        self._requeue_after = 0.0
        self._long_turn: asyncio.Task[float] | None = None
        self._unbound: dict[str, set[str]] = {}
        """The pending pods, and those assumed since, by namespace."""
        self._sweep_at = time.time() + (handle.options.sweep_seconds or float("inf"))

    async def run(self) -> None:
        try:
            await self._run()
        except PlanningError as error:
            self._handle.quarantine.update(dict.fromkeys(error.uids, time.time() + QUARANTINE_SECONDS))
            raise
        finally:
            if self._long_turn:
                self._long_turn.cancel()

    async def _run(self) -> None:
        informers, planner = self._informers, self._planner
        before, _ = informers.context.take_changes()
        self._apply_quarantine(before)
        self._follow_unbound(before, before, before.pending)
        members = (uid for gang in before.gangs.values() for uid in gang)
        planner.update(before, self._unquarantined([*before.pending, *members]), time.time())
        while True:
            informers.changed.clear()
            (state, changed), now = informers.context.take_changes(), time.time()
            for observer in self._observers:
                observer(before, state, changed)
            self._follow_unbound(before, state, changed)
            planner.update(state, self._unquarantined(changed), now)
            before, next_at = self._step(state, now)
            if next_at <= now:
                await asyncio.sleep(0)
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(next_at - time.time(), 60)):
                        await informers.changed.wait()

    def _step(self, state: State, now: float) -> tuple[State, float]:
        """Returns the state with the step's placements assumed, and when there is next work without any event."""
        planner = self._planner
        if self._long_turn and self._long_turn.done():
            state = self._end_long_turn(state, now)
        next_at = min(self._requeue(state, now), self._refresh_messages(state, now))
        if self._long_turn and self._long_turn.done():
            next_at = now
        if not (planner.has_work and (room := self._room(self._ready_in_any))):
            return state, next_at
        state = self._plan(state, now, room)
        if turn := planner.begin_long_turn(state, now):
            self._long_turn = asyncio.create_task(in_background(partial(_timed, turn), urgent=True))
            self._long_turn.add_done_callback(lambda _: self._informers.changed.set())
        # Those who are behind a long turn in the order can only overtake it.
        return state, min(next_at, now + PATIENCE_SECONDS) if self._long_turn and planner.next_is_long else now

    def _follow_unbound(self, before: State, state: State, uids: Iterable[str]) -> None:
        for uid in uids:
            if uid in state.pending:
                self._unbound.setdefault(state.pods[uid].pod.namespace, set()).add(uid)
            elif (old := before.pods.get(uid)) and uid in (others := self._unbound.get(old.pod.namespace, set())):
                others.remove(uid)
                if not others:
                    del self._unbound[old.pod.namespace]

    def _ready_in_any(self, passes: NamespaceTest) -> bool:
        """Whether a namespace that passes the test has a pod that awaits its turn."""
        queue = self._planner.queue
        groups = (queue.group_of.get(uid) for each in filter(passes, self._unbound) for uid in self._unbound[each])
        return bool(queue.gangs_to_sync) or any(group and group not in queue.unschedulable for group in groups)

    def _apply_quarantine(self, state: State) -> None:
        """A pod that the planner failed on is left out for a while, so that it stops nobody else."""
        for uid, until in list(self._handle.quarantine.items()):
            if until <= time.time() or uid not in state.pending:
                del self._handle.quarantine[uid]
            else:
                self._planner.back_off(uid, until)
                self._carry_out([Wait(state.pods[uid].unassigned(), SCHEDULER_ERROR, _QUARANTINED)])

    def _unquarantined(self, uids: Iterable[str]) -> Iterable[str]:
        """The fault may lie in queueing the pod. Its back-off queues it again."""
        if not (quarantine := self._handle.quarantine):
            return uids
        return [uid for uid in uids if quarantine.get(uid, 0) <= time.time()]

    def _requeue(self, state: State, now: float) -> float:
        """Returns the time at which it next has work."""
        planner = self._planner
        if now >= self._sweep_at:
            self._sweep_at = now + self._handle.options.sweep_seconds
            planner.requeuer.refresh()
        due = planner.requeuer.next_time(state)
        if due is not None and now >= max(due, self._requeue_after):
            began = time.perf_counter()
            planner.requeue(state, now)
            self._pause_requeueing(time.perf_counter() - began)
            due = planner.requeuer.next_time(state)
        elif due is not None and now >= due:  # put off, but not for those who had no part in that
            if now < planner.overtaking.next_wake:
                return min(planner.overtaking.next_wake, self._requeue_after, self._sweep_at)
            planner.overtaking.wake(state, now)
        return self._sweep_at if due is None else min(max(due, self._requeue_after), self._sweep_at)

    def _pause_requeueing(self, seconds: float) -> None:
        now = time.time()
        paused_from = max(self._requeue_after, now - _LONGEST_CREDIT)
        self._requeue_after = min(paused_from + _PAUSE_PER_FUTILE_SECOND * seconds, now + _LONGEST_PAUSE)

    def _plan(self, state: State, now: float, room: int) -> State:
        """Plans and dispatches one slice. Returns the state with its placements assumed."""
        began, clock = time.perf_counter(), SliceClock()
        plan = self._planner.plan(
            state, now, self._budget(clock, room), overdue=clock.is_overdue, restart=clock.restart
        )
        self._handle.metrics.slice_seconds.observe(time.perf_counter() - began)
        return self._dispatch(plan)

    def _end_long_turn(self, state: State, now: float) -> State:
        """One slice of that."""
        assert self._long_turn
        seconds = self._long_turn.result()
        plan = self._planner.end_long_turn(state, now, SliceClock().is_over)
        if self._planner.queue.busy is None:
            self._long_turn = None
            self._handle.metrics.slice_seconds.observe(seconds)
            if not plan.state.touched:
                self._pause_requeueing(seconds)
        return self._dispatch(plan)

    def _dispatch(self, plan: Plan) -> State:
        if plan.state.touched:
            self._informers.context.assume(plan.base, plan.state)  # nothing else has run since the snapshot
        self._carry_out(plan.decisions)
        return self._informers.snapshot() if plan.state.touched else plan.base

    def _budget(self, clock: SliceClock, room: int) -> Callable[[int], bool]:
        requeuer = self._planner.requeuer
        futile = requeuer.futile_turns

        def enough(decisions: int) -> bool:
            nonlocal futile
            seconds = clock.end_turn()
            if requeuer.futile_turns != futile:
                self._pause_requeueing(seconds)
            futile = requeuer.futile_turns
            return decisions >= room or clock.is_over()

        return enough


def _timed(turn: LongTurn, pause: Pause) -> float:
    began = time.thread_time()
    turn.run(pause)
    return time.thread_time() - began
