"""Plans that events have overtaken, and the last look before a bind."""

import pytest

from shim.planner.recheck import pre_bind_check, revalidate
from shim.sandbox.objects import container, node, pod
from tests.numa.machines import machine
from tests.numa_hosts import host, pinned
from tests.planner.builders import budget, gang, members, nodes, pod_group, replicas


def planned(sim, *objects):
    """A plan for these that is not assumed yet."""
    sim.add(*objects)
    state, news = sim.context.take_changes()
    sim.planner.update(state, news, sim.now)
    sim.planner.requeue(state, sim.now)
    return sim.planner.plan(state, sim.now)


def test_a_plan_that_churn_has_only_brushed_is_made_again_on_the_same_nodes(start):
    sim = start(*nodes(2, 2))
    plan = planned(sim, *gang("g", 2))
    sim.add(pod("other", 1, nodeName="n1"))
    assert not sim.context.assume(plan.base, plan.state)
    again = revalidate(sim.planner.evaluator, plan, sim.state)
    assert again.decisions == plan.decisions
    assert sim.context.assume(again.base, again.state)


@pytest.mark.parametrize(
    ("event", "placed"),
    [
        pytest.param(lambda sim: sim.delete("g-0"), 0, id="a member is deleted"),
        pytest.param(lambda sim: sim.delete("n1", kind="Node"), 2, id="its node is deleted"),
        pytest.param(lambda sim: sim.add(pod("other", 1, nodeName="n1")), 2, id="its room is taken"),
        pytest.param(lambda sim: sim.add(pod_group("g", 3)), 0, id="its minimum rises"),
    ],
)
def test_the_whole_placement_is_redone_or_released_when(start, event, placed):
    sim = start(*nodes(3))
    plan = planned(sim, *gang("g", 2))
    event(sim)
    assert not sim.context.assume(plan.base, plan.state)
    assert revalidate(sim.planner.evaluator, plan, sim.state) is None
    sim.restart()
    sim.run()
    assert sum(name.startswith("g") for name in sim.placements()) == placed
    assert sim.reasons().keys() <= {"WaitingForGang"}


@pytest.mark.parametrize(("cpu", "holds"), [(1, True), (2, False)])
def test_the_room_for_a_leaders_followers_is_checked_again(start, cpu, holds):
    first = members("g", 1, labels={"leaderworkerset.sigs.k8s.io/worker-index": "0"})
    sim = start(*nodes(1, 4), pod_group("g", 3), *first)
    sim.now += 5
    sim.planner.requeue(sim.state, sim.now)
    plan = planned(sim)
    sim.add(pod("other", cpu, nodeName="n1"))
    assert not sim.context.assume(plan.base, plan.state)
    again = revalidate(sim.planner.evaluator, plan, sim.state)
    assert (again and len(again.state.holds)) == (2 if holds else None)


def test_a_preemption_that_churn_has_only_brushed_needs_no_new_search(start):
    sim = start(*nodes(2), *replicas("low", 2))
    plan = planned(sim, *gang("g", 2, priority=1))
    sim.patch("low-0", metadata={"labels": {"seen": "again"}})
    assert not sim.context.assume(plan.base, plan.state)
    again = revalidate(sim.planner.evaluator, plan, sim.state)
    assert sim.context.assume(again.base, again.state)
    assert (len(sim.state.leaving), len(sim.state.holds), again.decisions) == (2, 2, plan.decisions)


@pytest.mark.parametrize(
    "event",
    [
        pytest.param(lambda sim: sim.delete("low"), id="the victim has gone"),
        pytest.param(lambda sim: sim.add(budget("low", 0)), id="a budget covers the victim"),
        pytest.param(lambda sim: sim.add(pod("other", 1, nodeName="n1", priority=2)), id="the room is taken"),
    ],
)
def test_a_preemption_is_searched_for_afresh_when(start, event):
    sim = start(node("n1", 1), pod("low", 1, labels={"app": "low"}))
    plan = planned(sim, pod("urgent", 1, priority=1))
    event(sim)
    assert revalidate(sim.planner.evaluator, plan, sim.state) is None
    sim.restart()
    sim.run()
    assert sim.evicted == []


LISTENING = {"containers": [container("main", 1, ports=[{"containerPort": 80, "hostPort": 80}])]}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (lambda sim: sim.add(pod("other", 1, nodeName="n1")), ""),
        (lambda sim: sim.add(pod("other", 2, nodeName="n1")), "the node no longer has enough cpu"),
        (lambda sim: sim.add(pod("other", nodeName="n1", **LISTENING)), "a host port has been taken"),
        (lambda sim: sim.add(node("n1", 2, unschedulable=True)), "the node's labels or taints have changed"),
        (lambda sim: sim.delete("n1", kind="Node"), "the node is gone"),
    ],
)
def test_a_bind_is_stopped_by_what_the_kubelet_would_refuse(start, event, expected):
    sim = start(node("n1", 2))
    sim.add(pod("a", **LISTENING))
    sim.step()
    event(sim)
    assert pre_bind_check(sim.planner.evaluator, sim.state, sim.entry("a")) == expected


def test_where_room_is_left_for_one_only_the_later_bind_is_stopped(start):
    sim = start(node("n1", 2))
    sim.add(pod("a", 1), pod("b", 1))
    sim.step()
    sim.add(pod("other", 1, nodeName="n1"))
    assert [bool(pre_bind_check(sim.planner.evaluator, sim.state, sim.entry(name))) for name in "ab"] == [False, True]


def test_a_bind_is_stopped_when_the_kubelet_would_pick_other_cpus(start):
    sim = start(host(machine(8, 8)))
    sim.add(pinned("a", 2))
    sim.step()
    assert pre_bind_check(sim.planner.evaluator, sim.state, sim.entry("a")) == ""
    sim.add(pinned("other", 2, nodeName="n1", scheduler="other"))
    assert (
        pre_bind_check(sim.planner.evaluator, sim.state, sim.entry("a"))
        == "the kubelet would now pick other CPUs or devices"
    )
