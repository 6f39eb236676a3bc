"""The share of time that readers get, on a clock that only work and sleep move."""

import asyncio
import threading
from itertools import count

import pytest
from aiohttp import web

from shim.service.web import throttle as throttling
from shim.service.web.throttle import SHARE, Latest, ReadThrottle


class Clock:
    def __init__(self):
        self.now = self.worked = 0.0

    def __call__(self):
        return self.now

    def costing(self, seconds):
        def work(given):
            self.now += seconds
            self.worked += seconds
            return [b"%d" % given]

        return work


@pytest.fixture
def clock(monkeypatch):
    clock, real_sleep = Clock(), asyncio.sleep

    async def sleep(seconds):
        clock.now += seconds
        await real_sleep(0)

    monkeypatch.setattr(throttling.asyncio, "sleep", sleep)
    monkeypatch.setattr(throttling, "BURST_SECONDS", 1.0)
    return clock


async def test_a_flood_of_requests_gets_no_more_than_its_share(clock):
    throttle = ReadThrottle(int, clock)
    for _ in range(200):
        await throttle.serve(clock.costing(0.1))
    assert 0.9 * SHARE * clock.now < clock.worked <= SHARE * clock.now + throttling.BURST_SECONDS + 0.1


async def test_a_few_clicks_do_not_wait(clock):
    throttle = ReadThrottle(int, clock)
    for _ in range(8):
        await throttle.serve(clock.costing(0.1))
    assert clock.now == clock.worked


async def test_a_long_reply_leaves_most_of_the_time_to_scheduling_while_it_is_made(clock):
    reply = await ReadThrottle(int, clock).serve(
        lambda _: (piece for i in range(500) for piece in clock.costing(0.003)(i))
    )
    assert reply == b"".join(b"%d" % i for i in range(500))
    assert clock.worked / clock.now == pytest.approx(0.2, abs=0.01)


async def test_after_a_long_request_the_next_is_told_when_to_come_back(clock):
    throttle = ReadThrottle(int, clock)
    await throttle.serve(clock.costing(5))
    with pytest.raises(web.HTTPTooManyRequests) as refusal:
        await throttle.serve(clock.costing(5))
    assert clock.worked == 5
    clock.now += int(refusal.value.headers["Retry-After"])
    await throttle.serve(clock.costing(5))
    assert clock.worked == 10


async def test_a_request_does_not_wait_for_ever_behind_another(clock, monkeypatch):
    throttle, began, finish = ReadThrottle(int, clock), threading.Event(), threading.Event()

    def slow(_):
        began.set()
        finish.wait()
        return [b"done"]

    first = asyncio.create_task(throttle.serve(slow))
    try:
        await asyncio.to_thread(began.wait)
        monkeypatch.setattr(throttling, "WAIT_SECONDS", 0.01)
        with pytest.raises(web.HTTPTooManyRequests):
            await throttle.serve(slow)
    finally:
        finish.set()
    assert await first == b"done"


async def test_a_costly_summary_serves_longer_but_not_for_ever(clock):
    throttle = ReadThrottle(count().__next__, clock)
    assert await throttle.serve(clock.costing(0.5)) == b"0"
    seen = []
    for _ in range(15):
        seen.append(int(await throttle.serve(clock.costing(0.01))))
        clock.now += 1
    assert seen == [0] * 10 + [1, 2, 3, 4, 5]


async def test_readers_who_come_together_share_one_answer_until_it_is_paid_for(clock):
    latest, snapshot = Latest(clock.costing(2), clock), count().__next__
    assert await asyncio.gather(*(latest.get(snapshot) for _ in range(5))) == [[b"0"]] * 5
    clock.now = 2 / SHARE - 1
    assert await latest.get(snapshot) == [b"0"]
    clock.now += 1
    assert await latest.get(snapshot) == [b"1"]
