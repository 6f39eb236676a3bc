"""Keeps the figures in waiting pods' messages true, at a bounded rate.

The planner speaks only when a pod's causes change, and tries a pod again only if that could help it. So after a
change this walks through each namespace's waiting pods, and has those rewritten whose message is out of date.
"""

import math
import time
from collections.abc import Callable, Hashable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from shim.cache.state import State
from shim.framework.queued_group import QueuedGroup
from shim.model.pod import Pod
from shim.planner.planner import Planner
from shim.service.status.pods import PodStatuses

WRITES_A_SECOND = 20
SHARE = 0.02
"""Of the loop's time."""
WALK_SECONDS = 2.0
"""From the end of one walk to the start of the next. A group's words are taken to be true for as long."""
LONGEST_STAND = 60.0
"""A message that keeps changing stands twice as long each time, up to this."""

_TURN_SECONDS = 1 / WRITES_A_SECOND
_ATTEMPT_SECONDS = 0.03
_SLOW_WRITE_SECONDS = 1.0


class _Stand(NamedTuple):
    """How long a rewritten message is left alone."""

    until: float = 0.0
    seconds: float = WALK_SECONDS


_UNCHANGED = _Stand()


class _Walk:
    """Through one namespace."""

    def __init__(self) -> None:
        self.pods: dict[str, _Stand] = {}
        self.ahead: Iterator[str] = iter(())
        self.began_on: Hashable = None
        """What had happened by then. None if it has passed over a pod, so that another walk must follow."""
        self.restated: dict[QueuedGroup, float] = {}
        self.written: Pod | None = None


class MessageRefresher:
    """Called by the scheduling loop, between two slices. Each turn is paid for with a pause."""

    def __init__(self, planner: Planner, statuses: PodStatuses, clock: Callable[[], float] = time.thread_time) -> None:
        self._planner, self._statuses, self._clock = planner, statuses, clock
        self._walks: dict[str, _Walk] = {}
        self._under_way: set[_Walk] = set()
        self._turns: list[tuple[float, str]] = []
        """A heap: when each namespace may go on."""
        self._paused_until = 0.0

    def follow(self, pod: Pod, now: float) -> None:
        """It has been told why it waits."""
        if pod.namespace not in self._walks:
            self._walks[pod.namespace] = _Walk()
            heappush(self._turns, (now + WALK_SECONDS, pod.namespace))
        self._walks[pod.namespace].pods.setdefault(pod.uid, _UNCHANGED)

    def step(self, state: State, now: float) -> float:
        """Returns the time at which it next has work."""
        pause = 0.0
        while now >= self._paused_until and pause < _TURN_SECONDS and self._turns and self._turns[0][0] <= now:
            pause += self._turn(heappop(self._turns)[1], state, now)
        if pause:
            self._paused_until = now + max(pause, _TURN_SECONDS)
        return max(self._paused_until, self._turns[0][0]) if self._turns else math.inf

    def _turn(self, namespace: str, state: State, now: float) -> float:
        """Up to the next write, or for a millisecond. Returns the pause that pays for it."""
        walk, began, cost = self._walks[namespace], self._clock(), 0.0
        if (last := walk.written) and self._statuses.is_writing(last):  # so that these never pile up before news
            walk.written = None
            heappush(self._turns, (now + _SLOW_WRITE_SECONDS, namespace))
            return cost
        happened = state.generation, self._planner.statuses.revision
        if walk not in self._under_way and walk.began_on != happened:
            walk.ahead, walk.began_on = iter(list(walk.pods)), happened
            self._under_way.add(walk)
        for uid in walk.ahead:
            wrote = self._look_at(walk, uid, state, now)
            if (cost := (self._clock() - began) / SHARE + wrote * _TURN_SECONDS) >= _TURN_SECONDS:
                # The dearer its turn was, the more turns the other namespaces get before its next.
                heappush(self._turns, (now + cost * len(self._under_way), namespace))
                return cost
        self._under_way.discard(walk)
        walk.restated.clear()
        if walk.pods:
            heappush(self._turns, (now + WALK_SECONDS, namespace))
        else:
            del self._walks[namespace]
        return (self._clock() - began) / SHARE

    def _look_at(self, walk: _Walk, uid: str, state: State, now: float) -> bool:
        """Whether its message is being rewritten."""
        if uid not in state.pending:
            del walk.pods[uid]
            return False
        planner, stand, pod = self._planner, walk.pods[uid], state.pods[uid].pod
        if now < stand.until or self._statuses.is_writing(pod):
            walk.began_on = None
            return False
        if (group := planner.idle_group_of(uid)) is None:  # its next attempt starts another walk
            return False
        if now >= walk.restated.get(group, -math.inf) + WALK_SECONDS:
            walk.restated[group], deadline = now, self._clock() + _ATTEMPT_SECONDS
            planner.restate(state, group, now, overdue=lambda: self._clock() > deadline)
        wait = planner.statuses.latest(state, group, uid)
        if not (wait and self._statuses.refresh(wait)):
            walk.pods[uid] = _UNCHANGED
            return False
        seconds = min(2 * stand.seconds, LONGEST_STAND)
        walk.pods[uid], walk.written = _Stand(now + seconds, seconds), pod
        return True
