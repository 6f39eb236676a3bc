"""Work that takes turns with the event loop."""

import asyncio
import threading
import time
from itertools import count
from types import SimpleNamespace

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


async def test_the_loop_stops_for_as_long_as_it_has_worked_or_until_the_work_has_ended(monkeypatch):
    clock = SimpleNamespace(perf_counter=time.perf_counter, thread_time=count(step=3600).__next__)
    monkeypatch.setattr(background, "time", clock)
    monkeypatch.setattr(background, "_LONGEST_SLICE", 3600)
    iterations = 0

    def work(pause):
        pause()
        before = iterations
        time.sleep(0.05)
        return iterations - before

    task = asyncio.create_task(in_background(work))
    while not task.done():
        iterations += 1
        await asyncio.sleep(0)
    assert task.result() == 0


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
