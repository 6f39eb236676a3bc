"""Binding gangs, swapping placeholders, and planning a large gang beside the event loop."""

import asyncio
import threading

from e2e.support.workloads import gang, member
from shim.planner.turn import LongTurn
from shim.sandbox.objects import node, pod
from shim.service.dispatch import binder
from tests.kube.running import until

GROUPS = {"driver": (1, 1), "executor": (1, 1)}


async def test_a_gang_that_loses_a_node_before_its_binds_begin_binds_nobody(harness, monkeypatch):
    monkeypatch.setattr(binder, "CONCURRENCY", 1)
    harness.lead(node("n1", cpu=1), node("n2", cpu=1), pod("ahead"))
    ahead = await harness.next("/ahead/binding")
    harness.add(*gang("g", 2))
    await until(lambda: harness.entry("g-0").node)
    harness.delete("n2", kind="Node")
    ahead.reply(status=201)
    assert (await harness.told("g-0")).startswith("Unschedulable")
    assert not harness.unanswered("/binding") and not harness.entry("g-1").node


async def test_a_member_whose_bind_fails_keeps_its_room_from_others(harness, monkeypatch):
    monkeypatch.setattr("shim.service.dispatch.failures._FIRST_DELAY", 0.05)
    harness.lead(node("n1", cpu=2), *gang("g", 2))
    await harness.bind("g-0")
    request = await harness.next("/g-1/binding")
    harness.add(pod("a-rival", 1))
    request.refuse(403)
    while not harness.unanswered("/g-1/binding"):
        for request in harness.unanswered("/status"):
            (await harness.next(request.path)).reply()
        await harness.settle()
    assert not harness.unanswered("/a-rival/binding")


async def test_a_session_may_end_just_as_a_members_bind_is_overtaken(harness):
    for turns in range(12):
        members = gang(f"g{turns}", 2)
        harness.lead(node("n1", cpu=100), *members)
        while harness.state.pending:
            await asyncio.sleep(0)
        for _ in range(turns):
            await asyncio.sleep(0)
        harness.delete(*(each["metadata"]["name"] for each in members))
        harness.session.cancel()
        await asyncio.wait([harness.session])
        assert harness.session.cancelled()


async def test_a_member_is_bound_only_once_its_placeholder_has_gone_even_during_a_stop(harness, monkeypatch):
    monkeypatch.setattr("shim.planner.gang.absent_members.SETTLE_SECONDS", 0)
    harness.lead(node("n1", cpu=2), member("driver", "job", "driver", GROUPS))
    await harness.told("driver")
    creation = await harness.next("/default/pods")
    creation.refuse(409)  # an earlier leader's
    harness.add(creation.json())
    placeholder = creation.json()["metadata"]["name"]
    await harness.bind("driver")
    await harness.bind(placeholder)

    harness.add(member("executor", "job", "executor", GROUPS))
    (await harness.next(f"/pods/{placeholder}")).reply()
    harness.stop.set()
    await harness.settle()
    assert not harness.unanswered("/executor/binding")
    harness.delete(placeholder)
    await harness.bind("executor")
    assert await harness.session


async def test_a_driver_is_told_why_its_placeholders_cannot_be_created(harness, monkeypatch):
    monkeypatch.setattr("shim.planner.gang.absent_members.SETTLE_SECONDS", 0)
    harness.lead(node("n1"), member("driver", "job", "driver", GROUPS))
    (await harness.next("/default/pods")).refuse(403, "exceeded quota")
    await until(lambda: harness.events.about("driver", "GangScheduling"))
    assert harness.events.about("driver", "GangScheduling") == ["cannot create placeholders: exceeded quota"]


async def test_while_a_large_gang_is_planned_the_event_loop_runs_and_what_it_learns_is_honoured(harness, monkeypatch):
    planning, go_on, run = threading.Event(), threading.Event(), LongTurn.run

    def slowly(turn, pause):
        planning.set()
        go_on.wait(60)
        run(turn, pause)

    monkeypatch.setattr(LongTurn, "run", slowly)
    harness.lead(node("n1", cpu=200, pods=200), *gang("g", 200))
    await until(planning.is_set)
    harness.add(pod("foreign", 1, scheduler="other", nodeName="n1"), node("n2", cpu=1))
    go_on.set()
    nodes = []
    for _ in range(200):
        request = await harness.next("/binding")
        request.reply(status=201)
        nodes.append(request.json()["target"]["name"])
    assert nodes.count("n1") == 199
