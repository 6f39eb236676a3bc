"""Work that takes turns with the event loop."""

import asyncio
import threading
import time
from itertools import count
from types import SimpleNamespace

import pytest

from shim.planner.actions.attempt import Attempt
from shim.service import background
from shim.service.background import in_background


async def test_a_thread_that_stands_still_in_a_cached_attribute_stops_no_other_reader_of_it():
    class Slow:
        @type(vars(Attempt)["error"])
        def value(self):
            if self is paused:
                inside.set()
                return resumed.wait(10)
            return True

    paused, inside, resumed = Slow(), threading.Event(), threading.Event()
    work = asyncio.create_task(asyncio.to_thread(lambda: paused.value))
    await asyncio.to_thread(inside.wait)
    assert Slow().value
    resumed.set()
    assert await work


@pytest.mark.parametrize(("urgent", "worked", "stop"), [(True, 0.001, 0.001), (True, 1, 0.02), (False, 1, 0)])
async def test_for_urgent_work_the_loop_stops_as_long_as_it_has_worked_within_a_limit(
    monkeypatch, urgent, worked, stop
):
    stops = []

    class Event(threading.Event):
        def wait(self, timeout=None):
            if threading.current_thread() is threading.main_thread():
                stops.append(timeout)
            return super().wait(timeout)

    clock = SimpleNamespace(perf_counter=time.perf_counter, thread_time=count(step=worked).__next__)
    monkeypatch.setattr(background, "time", clock)
    monkeypatch.setattr(background, "threading", SimpleNamespace(Event=Event))

    await in_background(lambda pause: pause(), urgent)

    assert stops == [stop]


async def test_background_work_ends_once_nobody_waits_for_it():
    began, ended = threading.Event(), threading.Event()

    def work(pause):
        while not pause():
            began.set()
        ended.set()

    task = asyncio.create_task(in_background(work))
    await asyncio.to_thread(began.wait, 60)
    task.cancel()
    assert await asyncio.to_thread(ended.wait, 60)
