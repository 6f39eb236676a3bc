"""Times one slice of planning, for a planner that reads no clock."""

import time

SLICE_SECONDS = 0.01
OVERDUE_SECONDS = 0.03
"""A turn that has held the event loop for this long starts again in the background."""


class SliceClock:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._began = self._turn_began = time.perf_counter()
        self._turn_began_cpu = time.thread_time()

    def end_turn(self) -> float:
        """Returns how long it took."""
        began, self._turn_began, self._turn_began_cpu = self._turn_began, time.perf_counter(), time.thread_time()
        return self._turn_began - began

    def is_over(self) -> bool:
        return time.perf_counter() >= self._began + SLICE_SECONDS

    def is_overdue(self) -> bool:
        """By CPU time, which is slower to read: a busy machine does not make a turn long."""
        late = time.perf_counter() > self._turn_began + OVERDUE_SECONDS
        return late and time.thread_time() > self._turn_began_cpu + OVERDUE_SECONDS
