"""Carrying out a preemption, when the API server refuses, stalls or has moved on."""

import pytest

from e2e.support.workloads import budget
from shim.sandbox.objects import node, pod
from shim.service.dispatch.binder import CONCURRENCY
from tests.kube.running import until

BY_BUDGET = "Cannot evict pod as it would violate the pod's disruption budget."


def full_node(**fields):
    return node("n1", cpu=2), pod("v1", 1, nodeName="n1", **fields), pod("v2", 1, nodeName="n1", **fields)


def victim_of(request):
    return request.json()["metadata"]["name"]


async def test_a_victim_that_is_gone_counts_as_done_and_no_more_are_chosen(stage):
    stage.lead(*full_node(), node("n2", cpu=2), pod("spared", 2, nodeName="n2", priority=5), pod("p", 2, priority=9))
    first = await stage.next("/eviction")
    assert first.json()["deleteOptions"]["preconditions"] == {"uid": stage.entry(victim_of(first)).pod.uid}
    first.refuse(404)
    (await stage.next("/eviction")).reply(status=201)
    await stage.told("p")
    stage.delete("v1")
    await stage.settle()
    stage.delete("v2")
    assert await stage.bind("p") == "n1"
    assert not stage.unanswered("/eviction")


@pytest.mark.parametrize("code", [429, 500])
async def test_a_budget_that_refuses_stops_the_plan_before_anyone_is_evicted(stage, code):
    stage.lead(*full_node(labels={"app": "db"}), budget("db", {"app": "db"}, allowed=2), pod("p", 2, priority=9))
    await stage.told("p")
    rehearsal = await stage.next("/eviction")
    assert rehearsal.json()["deleteOptions"]["dryRun"] == ["All"]
    rehearsal.refuse(code, BY_BUDGET)
    stage.patch("db", "PodDisruptionBudget", status={"disruptionsAllowed": 0})
    assert await stage.told("p") == f"SchedulerError: preemption: an eviction was refused: {BY_BUDGET}"
    assert not (stage.state.leaving or stage.state.holds or stage.unanswered("/eviction"))
    assert stage.metric("shim_bind_concurrency_limit") == CONCURRENCY


async def test_nobody_is_evicted_for_a_pod_that_went_while_the_server_was_busy(stage):
    stage.lead(*full_node(), pod("p", 2, priority=9))
    request = await stage.next("/eviction")
    stage.delete("p")
    request.throttle(0)
    await until(lambda: not stage.state.leaving)
    assert not stage.unanswered("/eviction")


async def test_a_term_that_ends_forgets_what_it_had_only_planned(stage):
    stage.lead(*full_node(), pod("p", 2, priority=9), pod("tiny"))
    await stage.next("/eviction")
    await stage.next("/tiny/binding")
    stage.term.cancel()
    await until(stage.term.done)
    assert not stage.state.leaving and not stage.entry("tiny").node
