"""Works out start estimates in the background, in a twentieth of the time, and has those written that are news."""

import asyncio
import logging
import time
from collections.abc import Iterable
from functools import partial

from shim.cache.state import State
from shim.model.pod import Pod
from shim.service.background import Pause, in_background
from shim.service.handle import Handle
from shim.service.status.pods import PodStatuses
from shim.simulator.start_estimates import estimate_starts, has_run_times, queues_give_run_times
from shim.views.start_notes import StartNote, note_of

log = logging.getLogger(__name__)

_ROUND_SECONDS = 1.0
_PAUSE_PER_SECOND = 19.0
_SHORTEST_PAUSE = 5.0
_QUIET_PAUSE = 60.0
"""While nothing changes, only overruns move the estimates."""
_WRITES_A_ROUND = 200


class StartEstimator:
    def __init__(self, handle: Handle, statuses: PodStatuses) -> None:
        self._handle, self._statuses = handle, statuses
        self._needed = True
        """False once a round has found no run time, and nothing to write."""
        self._generation, self._last_round = 0, 0.0

    def notice(self, before: State, state: State, changed: Iterable[str]) -> None:
        self._needed = self._needed or any((entry := state.pods.get(uid)) and entry.pod.run_time for uid in changed)

    async def run(self) -> None:
        pause = _SHORTEST_PAUSE
        while True:
            await asyncio.sleep(pause)
            pause = max(await self._estimate(self._handle.informers.snapshot(), time.time()), _SHORTEST_PAUSE)

    async def _estimate(self, state: State, now: float) -> float:
        """Returns the pause that pays for it."""
        quiet = state.generation == self._generation and now < self._last_round + _QUIET_PAUSE
        if quiet or not (state.pending and (self._needed or queues_give_run_times(state))):
            return 0.0
        self._needed, self._generation, self._last_round = False, state.generation, now
        try:
            timed, news, seconds = await in_background(partial(self._round, state, now))
        except Exception:  # scheduling must go on, as it does past a pod that the planner fails on
            log.exception("Cannot estimate when the waiting pods start")
            self._needed = True
            return _QUIET_PAUSE
        for pod, note in news:
            self._statuses.note_start(pod, note)
        self._needed |= timed or bool(news)
        return _PAUSE_PER_SECOND * seconds

    def _round(self, state: State, now: float, pause: Pause) -> tuple[bool, list[tuple[Pod, StartNote | None]], float]:
        """Whether any pod has a run time; the notes to write or take away, each queue's first pods first; CPU time."""
        began, timed = time.thread_time(), has_run_times(state)
        deadline = began + _ROUND_SECONDS
        estimates = estimate_starts(state, self._handle.profile, now, lambda: pause() or time.thread_time() > deadline)
        news: list[tuple[Pod, StartNote | None]] = []
        for uid in sorted(state.pending, key=lambda uid: estimates[uid].place if uid in estimates else 0):
            pod, estimate = state.pods[uid].pod, estimates.get(uid)
            told, note = note_of(pod), StartNote.of(estimate, pod.namespace, now) if estimate else None
            if pod.condition and (note.outdates(told) if note and told else note or told):
                news.append((pod, note))
            if len(news) == _WRITES_A_ROUND:
                break
        return timed, news, time.thread_time() - began
