import asyncio
import threading

import pytest

from shim.planner.turn import LongTurn
from shim.sandbox.objects import node, pod
from shim.service import loop
from shim.service.dispatch import binder
from tests.kube.running import until
from tests.planner.builders import gang


@pytest.fixture
def slow_turn(monkeypatch):
    """Two events: a long turn has begun, and it may end."""
    began, may_end, run = threading.Event(), threading.Event(), LongTurn.run

    def slow_run(turn, pause):
        began.set()
        may_end.wait()
        run(turn, pause)

    monkeypatch.setattr(LongTurn, "run", slow_run)
    return began, may_end


async def test_while_requeueing_is_put_off_a_quiet_namespace_still_gets_freed_room(harness, monkeypatch):
    monkeypatch.setattr(loop, "_PAUSE_PER_FUTILE_SECOND", 1e12)
    monkeypatch.setattr(loop, "_LONGEST_PAUSE", 3600)
    harness.lead(node("n1", 4), pod("running", 4, nodeName="n1"), pod("quiet", 3))
    await harness.told("quiet")
    harness.add(node("tiny", 2))
    await harness.settle()  # a requeue, which puts off the next for an hour
    harness.delete("running")
    assert await harness.bind("quiet") == "n1"


async def test_a_pod_is_bound_while_another_namespace_s_long_turn_is_under_way(harness, slow_turn):
    began, may_end = slow_turn
    try:
        harness.lead(node("n1", 100), *gang("g", 65))
        await asyncio.to_thread(began.wait, 60)
        harness.add(pod("quiet", 1, namespace="quiet"))
        request = await harness.next("/quiet/binding")
    finally:
        may_end.set()
    request.reply(status=201)
    assert await harness.bind("g-0") == "n1"


async def test_a_large_gang_s_last_member_is_not_held_up_by_another_namespace_s_unanswered_binds(harness, slow_turn):
    began, may_end = slow_turn
    count, (*first, last) = 8 * (binder.CONCURRENCY + binder.BACKLOG), gang("g", 66)
    harness.lead(node("n1", 100, pods=count + 66), *(pod(f"p{number}", namespace="slow") for number in range(count)))
    await until(lambda: len(harness.unanswered("/binding")) == binder.CONCURRENCY)
    try:
        harness.add(*first)
        await asyncio.to_thread(began.wait, 60)
        harness.add(last)
    finally:
        may_end.set()
    await until(lambda: any(each.node for each in harness.state.pods.values() if each.gang))
    assert len(harness.state.pending) > count // 2
