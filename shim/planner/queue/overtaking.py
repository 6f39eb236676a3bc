"""Shares the planner's time between namespaces, and leaves room that is short to the order.

Turns follow the queues' order, so a namespace with thousands of pods to try, or a few costly ones, would keep all
behind it waiting. While a backlog lasts, the namespaces with the fewest groups therefore get turns out of order, for
room that the others do not need.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from heapq import nsmallest
from itertools import chain, islice
from math import ceil, inf

from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.queued_group import QueuedGroup
from shim.model.grouping import grouped
from shim.planner.queue.contention import Contention
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.queue.requeue import Requeuer
from shim.planner.queue.scheduling_queue import SchedulingQueue
from shim.planner.queue.state_diff import StateDiff

PATIENCE_SECONDS = 0.02
"""How long a backlog lasts before anybody overtakes it, and the least time from one look at it to the next."""
_SECONDS_PER_GROUP = 20e-6
"""A look takes a few microseconds for each group. With this pause, looking stays a small part of the time."""
_AT_ONCE = 16
_RETRY_SECONDS = 0.25
_LONGEST_EXTRA_PAUSE = 0.1
"""After looks that have helped nobody. Where all room is contended, they only take time from the turns in order."""


class Overtaking:
    def __init__(self, queue: SchedulingQueue, requeuer: Requeuer, evaluator: NodeEvaluator) -> None:
        self._queue, self._requeuer, self._evaluator = queue, requeuer, evaluator
        self._next_look: float | None = None
        self.tried: dict[QueuedGroup, float] = {}
        """When each one did not get room out of order."""
        self.next_wake = 0.0
        self._futile_looks = self._futile_wakes = 0
        self._woken: set[QueuedGroup] = set()
        self._woken_since: int | None = None

    def note_slice(self, now: float) -> None:
        if self._queue.first() is None:
            self._next_look, self._futile_looks = None, 0
            self.tried.clear()
        elif self._next_look is None:
            self._next_look = now + PATIENCE_SECONDS

    def note_success(self) -> None:
        """Of one of the last `overtakers`."""
        self._futile_looks = 0

    def look_again(self, is_long: Callable[[QueuedGroup], bool]) -> None:
        """A long turn has ended, and another namespace may have the next."""
        self.tried = {group: at for group, at in self.tried.items() if not is_long(group)}
        self._next_look = self._next_look and 0.0

    def overtakers(self, state: State, now: float) -> list[tuple[QueuedGroup, Contention]]:
        """The ready groups that may go ahead in this slice, and the room that they must leave alone."""
        if self._next_look is None or now < self._next_look + _extra_pause(self._futile_looks):
            return []
        if (first := self._queue.first()) is None:
            return []
        if first.pods and len(self._queue.namespaces) == 1 and not self.tried:  # the look would choose nobody
            self._next_look = now + PATIENCE_SECONDS
            return []
        ready = self._queue.ready()
        self._next_look = now + _pause(ready)
        by_namespace = grouped((group.namespace, group) for group in ready)
        if first.pods:
            del by_namespace[first.namespace]
        if not (chosen := self._untried(by_namespace.values()) or self._tried_before(ready, now - _RETRY_SECONDS)):
            return []
        rivals = [*ready, *self._queue.woken(state)]
        # Where many namespaces are ready, every look finds some to serve, and looking would take most of the time.
        self._next_look = now + _pause(rivals) * ceil(len(by_namespace) / _AT_ONCE)
        self._futile_looks += 1
        contention = Contention(self._evaluator, state, rivals, self._requeuer.owed)
        return [(group, contention) for group in chosen]

    def _untried(self, by_namespace: Iterable[list[QueuedGroup]]) -> list[QueuedGroup]:
        """Of the namespaces with few, first those that have not failed yet: a retry is likely to fail again."""
        untried = sorted(([each for each in groups if each not in self.tried] for groups in by_namespace), key=len)
        few = [each for groups in untried if len(groups) <= _AT_ONCE for each in groups]
        many = (nsmallest(_AT_ONCE, groups, key=lambda each: each.rank) for groups in untried if groups[_AT_ONCE:])
        likeliest = sorted(few, key=lambda each: (each in self._queue.last_hints, each.rank))
        return list(islice(chain(likeliest, chain.from_iterable(many)), _AT_ONCE))

    def _tried_before(self, ready: list[QueuedGroup], before: float) -> list[QueuedGroup]:
        """The room that was contended then may not be any more."""
        due = (each for each in ready if self.tried.get(each, inf) < before)
        return nsmallest(_AT_ONCE, due, key=self.tried.__getitem__)

    def wake(self, state: State, now: float) -> None:
        """While requeueing is put off, because retries have failed: wake the namespaces that have few groups.

        Each group is woken once at most until the next requeue, so that its own failures are put off too.
        """
        queue, seen = self._queue, self._requeuer.seen
        if now < self.next_wake:
            return
        if self._woken_since != seen.generation:
            self._woken_since, self._woken = seen.generation, set()
        waiting = [group for group in queue.unschedulable if group.pods.keys]
        self.next_wake = now + _pause(waiting)
        sizes = Counter(group.namespace for group in waiting)
        changed = [gang for gang in queue.due_gangs(now) if gang.is_large and gang.next_sync <= now]
        helped: list[QueuedGroup] = [gang for gang in changed if gang not in self._woken]
        diff = StateDiff(self._evaluator, seen, state)
        few = (each for each in waiting if sizes[each.namespace] <= _AT_ONCE)
        for group in [each for each in few if not (isinstance(each, QueuedGang) and each.is_large)]:
            if group in queue.dirty_gangs:  # as a new pod would be
                queue.activate(state, group)
            elif group not in self._woken and diff.should_requeue(state, queue.unschedulable[group]):
                helped.append(group)
        if helped:
            contention = Contention(self._evaluator, state, {*waiting, *queue.ready()}, self._requeuer.owed)
            self._woken.update(helped[:_AT_ONCE])
            for group in (spared := list(filter(contention.spares, helped[:_AT_ONCE]))):
                queue.activate(state, group)
            self._woken.difference_update(gang for gang in changed if gang in spared)  # their own pauses limit them
            self._futile_wakes = 0 if spared else self._futile_wakes + 1
            self.next_wake += _extra_pause(self._futile_wakes)

    def close(self, group: QueuedGroup) -> None:
        self.tried.pop(group, None)
        self._woken.discard(group)


def _pause(groups: list[QueuedGroup]) -> float:
    return max(PATIENCE_SECONDS, _SECONDS_PER_GROUP * len(groups))


def _extra_pause(futile: int) -> float:
    return min(max(futile - 1, 0) * PATIENCE_SECONDS, _LONGEST_EXTRA_PAUSE)
