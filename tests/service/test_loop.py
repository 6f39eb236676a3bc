import asyncio
import threading
import time
from types import SimpleNamespace

from shim.planner.turn import LongTurn
from shim.sandbox.objects import node, pod
from shim.service import loop
from shim.service.background import in_background
from shim.service.writer import until
from tests.planner.builders import gang


async def test_while_requeueing_is_put_off_a_quiet_namespace_still_gets_freed_room(harness, monkeypatch):
    monkeypatch.setattr(loop, "_PAUSE_PER_FUTILE_SECOND", 1e12)
    monkeypatch.setattr(loop, "_LONGEST_PAUSE", 3600)
    harness.lead(node("n1", 4), pod("running", 4, nodeName="n1"), pod("quiet", 3))
    await harness.told("quiet")
    harness.add(node("tiny", 2))
    await harness.settle()  # a requeue, which puts off the next for an hour
    harness.delete("running")
    assert await harness.bind("quiet") == "n1"


async def test_a_pod_is_bound_while_another_namespace_s_long_turn_is_under_way(harness, monkeypatch):
    began, may_end, run = threading.Event(), threading.Event(), LongTurn.run

    def slow_run(turn, pause):
        began.set()
        may_end.wait()
        run(turn, pause)

    monkeypatch.setattr(LongTurn, "run", slow_run)
    try:
        harness.lead(node("n1", 100), *gang("g", 65))
        await asyncio.to_thread(began.wait, 60)
        harness.add(pod("quiet", 1, namespace="quiet"))
        request = await harness.next("/quiet/binding")
    finally:
        may_end.set()
    request.reply(status=201)
    assert await harness.bind("g-0") == "n1"


async def test_after_a_step_beside_a_long_turn_the_loop_rests_until_that_has_ended(harness, monkeypatch):
    began, may_end, run, step = threading.Event(), threading.Event(), LongTurn.run, loop.Loop._step
    clock = SimpleNamespace(time=time.time, perf_counter=time.perf_counter, thread_time=time.thread_time)

    def slow_run(turn, pause):
        began.set()
        may_end.wait()
        run(turn, pause)

    def step_of_an_hour(self, state, now):
        clock.time = lambda: time.time() + 3600
        return step(self, state, now)

    monkeypatch.setattr(LongTurn, "run", slow_run)
    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(loop, "_LONGEST_REST", 3600)
    try:
        harness.lead(node("n1", 100), *gang("g", 65))
        await asyncio.to_thread(began.wait, 60)
        monkeypatch.setattr(loop.Loop, "_step", step_of_an_hour)
        harness.add(node("n2", 1))
        await until(lambda: clock.time is not time.time, 60)
        harness.add(pod("quiet", 1, namespace="quiet"))
        await harness.settle()
        assert not harness.unanswered("/quiet/binding")
    finally:
        may_end.set()
    await harness.next("/quiet/binding")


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
