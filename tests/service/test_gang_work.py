"""Binding gangs, swapping placeholders, and planning a large gang beside the event loop."""

import asyncio
import threading

from e2e.support.workloads import gang, member
from shim.planner.planner import Planner
from shim.sandbox.objects import node, pod
from shim.service.dispatch import binder
from tests.kube.running import until

GROUPS = {"driver": (1, 1), "executor": (1, 1)}


async def test_a_gang_that_loses_a_node_before_its_binds_begin_binds_nobody(stage, monkeypatch):
    monkeypatch.setattr(binder, "CONCURRENCY", 1)
    stage.lead(node("n1", cpu=1), node("n2", cpu=1), pod("ahead"))
    ahead = await stage.next("/ahead/binding")
    stage.add(*gang("g", 2))
    await until(lambda: stage.entry("g-0").node)
    stage.delete("n2", kind="Node")
    ahead.reply(status=201)
    assert (await stage.told("g-0")).startswith("Unschedulable")
    assert not stage.unanswered("/binding") and not stage.entry("g-1").node


async def test_a_member_whose_bind_fails_keeps_its_room_from_others(stage, monkeypatch):
    monkeypatch.setattr("shim.service.dispatch.failures._FIRST_REST", 0.05)
    stage.lead(node("n1", cpu=2), *gang("g", 2))
    await stage.bind("g-0")
    request = await stage.next("/g-1/binding")
    stage.add(pod("a-rival", 1))
    request.refuse(403)
    while not stage.unanswered("/g-1/binding"):
        for request in stage.unanswered("/status"):
            (await stage.next(request.path)).reply()
        await stage.settle()
    assert not stage.unanswered("/a-rival/binding")


async def test_a_term_may_end_just_as_a_members_bind_is_overtaken(stage):
    for turns in range(12):
        members = gang(f"g{turns}", 2)
        stage.lead(node("n1", cpu=100), *members)
        while stage.state.pending:
            await asyncio.sleep(0)
        for _ in range(turns):
            await asyncio.sleep(0)
        stage.delete(*(each["metadata"]["name"] for each in members))
        stage.term.cancel()
        await asyncio.wait([stage.term])
        assert stage.term.cancelled()


async def test_a_member_is_bound_only_once_its_placeholder_has_gone_even_during_a_stop(stage, monkeypatch):
    monkeypatch.setattr("shim.planner.gang.reconciler.SETTLE_SECONDS", 0)
    stage.lead(node("n1", cpu=2), member("driver", "job", "driver", GROUPS))
    await stage.told("driver")
    creation = await stage.next("/default/pods")
    creation.refuse(409)  # an earlier leader's
    stage.add(creation.json())
    placeholder = creation.json()["metadata"]["name"]
    await stage.bind("driver")
    await stage.bind(placeholder)

    stage.add(member("executor", "job", "executor", GROUPS))
    (await stage.next(f"/pods/{placeholder}")).reply()
    stage.stop.set()
    await stage.settle()
    assert not stage.unanswered("/executor/binding")
    stage.delete(placeholder)
    await stage.bind("executor")
    assert await stage.term


async def test_a_driver_is_told_why_its_placeholders_cannot_be_created(stage, monkeypatch):
    monkeypatch.setattr("shim.planner.gang.reconciler.SETTLE_SECONDS", 0)
    stage.lead(node("n1"), member("driver", "job", "driver", GROUPS))
    (await stage.next("/default/pods")).refuse(403, "exceeded quota")
    await until(lambda: stage.events.about("driver", "GangScheduling"))
    assert stage.events.about("driver", "GangScheduling") == ["cannot create placeholders: exceeded quota"]


async def test_while_a_large_gang_is_planned_the_event_loop_runs_and_what_it_learns_is_honoured(stage, monkeypatch):
    planning, go_on, plan = threading.Event(), threading.Event(), Planner.plan

    def slowly(*args, **options):
        if threading.current_thread() is not threading.main_thread():
            planning.set()
            go_on.wait(60)
        return plan(*args, **options)

    monkeypatch.setattr(Planner, "plan", slowly)
    stage.lead(node("n1", cpu=200, pods=200), *gang("g", 200))
    await until(planning.is_set)
    stage.add(pod("foreign", 1, scheduler="other", nodeName="n1"), node("n2", cpu=1))
    go_on.set()
    nodes = []
    for _ in range(200):
        request = await stage.next("/binding")
        request.reply(status=201)
        nodes.append(request.json()["target"]["name"])
    assert nodes.count("n1") == 199
