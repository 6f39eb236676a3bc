"""Work that takes turns with the event loop."""

import asyncio
import threading

from shim.planner.actions.attempt import Attempt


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
