"""When the waiting pods will start, if every pod runs for its run time, with a margin for those that arrive."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

import numpy as np
from msgspec import Struct

from shim.cache.columns import ALL_ROWS
from shim.cache.pod_info import PLACED, PodInfo
from shim.cache.state import State
from shim.framework.profile import Profile
from shim.framework.queued_group import QueuedGroup
from shim.planner import quota
from shim.planner.decisions import Decision
from shim.planner.suspension import suspension
from shim.simulator.timeline import Timeline

_HORIZON_SECONDS = 365 * 86_400.0
_MARGIN, _LEAST_MARGIN_SECONDS = 0.5, 3600.0
"""e2e/bench/traces.py measures how many jobs then start by their estimate."""
_NAMED = 3


class StartEstimate(Struct, frozen=True):
    place: int
    """In its leaf queue, from 1."""
    at: float | None = None
    unlimited: tuple[PodInfo, ...] = ()
    """Without a time: the pods in its way that have no run time, running or ahead of it."""

    def describe(self, namespace: str | None = None) -> str:
        """For a reader in a namespace, only its own pods are named."""
        place = f"number {self.place} in its queue"
        if self.at is not None:
            return f"{place}, and will probably start by {clock_time(self.at)}"
        if not self.unlimited:
            return place
        keys = (each.pod.key for each in self.unlimited if namespace in (None, each.pod.namespace))
        count, names = len(self.unlimited), list(islice(keys, _NAMED))
        pods = "1 pod in its way has" if count == 1 else f"{count} pods in its way have"
        named = f"{', such as' if len(names) < count else ', namely'} {', '.join(names)}" if names else ""
        return f"{place}, and has no start time: {pods} no run time{named}"


class _OutOfTimeError(Exception):
    pass


def clock_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


def has_run_times(state: State) -> bool:
    return queues_give_run_times(state) or any(entry.pod.run_time for entry in state.pods.values())


def queues_give_run_times(state: State) -> bool:
    return any(queue.default_run_time or queue.longest_run_time for queue in state.quotas.queues.values())


def places(state: State) -> dict[str, int]:
    """By UID, in order of turns within a leaf. A gang has one place, and a pod that may not start has none."""
    entries = (state.pods[uid] for uid in state.pending)
    in_line = (e for e in entries if not (e.pod.gated or quota.rejection(state.quotas, e) or suspension(state, e)))
    lengths, of_job, of_pod = Counter[str](), dict[Hashable, int](), {}
    for entry in sorted(in_line, key=lambda each: (-each.pod.membership.promotion, each.rank)):
        if (job := entry.gang or entry.pod.uid) not in of_job:
            lengths[leaf := state.quotas.apps[entry.app].queue.path] += 1
            of_job[job] = lengths[leaf]
        of_pod[entry.pod.uid] = of_job[job]
    return of_pod


def estimate_starts(
    state: State, profile: Profile, now: float, out_of_time: Callable[[], bool] = lambda: False
) -> dict[str, StartEstimate]:
    """By UID. The pods that start soonest are found first, and those not reached in time get only their place."""
    if not (in_line := state.pending and has_run_times(state) and places(state)):
        return {}
    starts, unlimited = dict[str, float](), dict[str, tuple[PodInfo, ...]]()
    with suppress(_OutOfTimeError):
        future = _Future(state, profile, now, out_of_time)
        for uid, start in future.starts():
            if uid in in_line:
                starts.setdefault(uid, _with_margin(start, now, in_line[uid]))
            if len(starts) == len(in_line):
                break
        for group in {future.planner.queue.group_of.get(uid) for uid in in_line.keys() - starts.keys()}:
            if group:
                unlimited |= dict.fromkeys(group.pods.keys, future.in_the_way_of(group))
    return {
        uid: StartEstimate(place, starts[uid]) if uid in starts else StartEstimate(place, None, unlimited.get(uid, ()))
        for uid, place in in_line.items()
    }


def _with_margin(start: float, now: float, place: int) -> float:
    """Backfill protects only a queue's first job. Later jobs can delay any other, and more come in a longer wait."""
    margin = max((start - now) * _MARGIN, _LEAST_MARGIN_SECONDS) if place > 1 else 0
    return math.ceil((start + margin) / 60) * 60.0


class _Future(Timeline):
    def __init__(self, state: State, profile: Profile, now: float, out_of_time: Callable[[], bool]) -> None:
        state = state.fork()
        state.keeps_vacancies = False  # a pod that reaches its run time is not replaced
        super().__init__(state, profile, now)
        self._out_of_time, self._horizon = out_of_time, now + _HORIZON_SECONDS

    def plan(self, enough: Callable[[int], bool] = lambda _: False, batch: int = 64) -> list[Decision]:
        self._check_time()
        with self.planner.evaluator.until(self._out_of_time):  # for a single long turn
            decisions = super().plan(lambda decisions: self._check_time() or enough(decisions), batch)
        self._check_time()
        return decisions

    def starts(self) -> Iterator[tuple[str, float]]:
        seen = 0
        for _ in self.play():
            yield from ((run.uid, run.start) for run in self.runs[seen:])
            seen = len(self.runs)

    def in_the_way_of(self, group: QueuedGroup) -> tuple[PodInfo, ...]:
        """Once all that ends has ended: the pods that hold what the group lacks, on its nodes or under its limit."""
        self._check_time()
        state, hint = self.state, self.planner.queue.last_hints.get(group)
        if not (hint and (hint.may_starve or hint.nodes or hint.behind)):  # it would not fit even if they left
            return ()
        entry = state.pods[group.pods.first()]
        requests, apps = entry.pod.signature.requests, state.quotas.apps
        if excess := quota.excess(state.quotas, apps[entry.app], hint.wanted or requests):
            under = {key for key, app in apps.items() if excess.limit in app.limits}
            holders = [each for each in state.pods.values() if each.app in under]
        else:
            usable = self.planner.evaluator.suitable(state, entry.pod) & state.nodes.allocatable.cover(
                requests, ALL_ROWS
            )
            holders = []
            for row in np.flatnonzero(usable).tolist():
                short = [name for name, size in requests if state.nodes.free[name].item(row) < size]
                pods = state.nodes.at(row).entries.values()
                holders += (each for each in pods if any(map(each.pod.signature.request, short)))
        others = (each for each in holders if not (each.belongs_to_node or (each.gang and each.gang == entry.gang)))
        return tuple(sorted((each for each in others if each.status in PLACED), key=lambda each: each.pod.key))

    def _check_time(self) -> bool:
        if self.now > self._horizon or self._out_of_time():
            raise _OutOfTimeError
        return False
