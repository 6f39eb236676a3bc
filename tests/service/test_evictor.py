"""Carrying out a preemption, when the API server refuses, stalls or has moved on."""

import pytest

from e2e.support.workloads import budget
from shim.sandbox.objects import node, pod
from shim.service.dispatch.binder import CONCURRENCY
from tests.kube.running import until
from tests.planner.builders import gang

BY_BUDGET = "Cannot evict pod as it would violate the pod's disruption budget."


def full_node(**fields):
    return node("n1", cpu=2), pod("v1", 1, nodeName="n1", **fields), pod("v2", 1, nodeName="n1", **fields)


def victim_of(request):
    return request.json()["metadata"]["name"]


async def test_a_victim_that_is_gone_counts_as_done_and_no_more_are_chosen(harness):
    harness.lead(*full_node(), node("n2", cpu=2), pod("spared", 2, nodeName="n2", priority=5), pod("p", 2, priority=9))
    first = await harness.next("/eviction")
    assert first.json()["deleteOptions"]["preconditions"] == {"uid": harness.entry(victim_of(first)).pod.uid}
    first.refuse(404)
    (await harness.next("/eviction")).reply(status=201)
    await harness.told("p")
    harness.delete("v1")
    await harness.settle()
    harness.delete("v2")
    assert await harness.bind("p") == "n1"
    assert not harness.unanswered("/eviction")


@pytest.mark.parametrize("code", [429, 500])
async def test_a_budget_that_refuses_stops_the_plan_before_anyone_is_evicted(harness, code):
    harness.lead(*full_node(labels={"app": "db"}), budget("db", {"app": "db"}, allowed=2), pod("p", 2, priority=9))
    await harness.told("p")
    dry_run = await harness.next("/eviction")
    assert dry_run.json()["deleteOptions"]["dryRun"] == ["All"]
    dry_run.refuse(code, BY_BUDGET)
    harness.patch("db", "PodDisruptionBudget", status={"disruptionsAllowed": 0})
    assert await harness.told("p") == f"SchedulerError: preemption: an eviction was refused: {BY_BUDGET}"
    assert not (harness.state.leaving or harness.state.holds or harness.unanswered("/eviction"))
    assert harness.metric("shim_bind_concurrency_limit") == CONCURRENCY


async def test_nobody_is_evicted_for_a_pod_that_went_while_the_server_was_busy(harness):
    harness.lead(*full_node(), pod("p", 2, priority=9))
    request = await harness.next("/eviction")
    harness.delete("p")
    request.throttle(0)
    await until(lambda: not harness.state.leaving)
    assert not harness.unanswered("/eviction")


async def test_a_session_that_ends_forgets_what_it_had_only_planned(harness):
    harness.lead(*full_node(), pod("p", 2, priority=9), pod("tiny"))
    await harness.next("/eviction")
    await harness.next("/tiny/binding")
    harness.session.cancel()
    await until(harness.session.done)
    assert not harness.state.leaving and not harness.entry("tiny").node


async def test_a_gang_goes_whole_even_if_its_first_member_made_room(harness):
    group, *members = gang("g", 2)
    for number, member in enumerate(members):
        member["spec"]["nodeName"] = f"n{number}"
    harness.lead(node("n0", cpu=1), node("n1", cpu=1), group, *members, pod("p", 1, priority=9))
    first = await harness.next("/eviction")
    await harness.told("p")
    harness.delete(victim_of(first))
    await harness.bind("p")
    first.reply(status=201)
    assert {victim_of(first), victim_of(await harness.next("/eviction"))} == {"g-0", "g-1"}


async def test_one_record_says_who_was_evicted_for_whom(harness):
    harness.lead(node("n1", cpu=1), pod("low", 1, nodeName="n1"), pod("p", 1, priority=9))
    request = await harness.next("/eviction")
    assert not harness.handle.evictions
    request.reply(status=201)
    await until(lambda: harness.handle.evictions)
    (record,) = harness.handle.evictions
    parties = [(each.namespace, each.name, each.queue) for each in (record.victim, record.preemptor)]
    assert parties == [("default", "low", "root.default"), ("default", "p", "root.default")]
    assert (record.node, record.law, record.because) == ("n1", "priority", "its priority of 9 is above 0")
    assert harness.events.about("low", "Preempted") == [record.note]
