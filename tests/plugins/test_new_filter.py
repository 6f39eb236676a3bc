"""A filter that is added in one file and one line of the registry is obeyed on every path."""

import pytest

from shim.planner.recheck import revalidate
from shim.planner.status.explain import explain
from shim.sandbox.objects import manifest, node, pod
from shim.simulator.dry_run import dry_run
from tests.planner.builders import gang, replicas
from tests.planner.test_recheck import planned
from tests.plugins.maintenance import EXEMPT, REASON, WINDOWS

pytestmark = pytest.mark.usefixtures("registered")


def window(name):
    return manifest(WINDOWS.api_version, WINDOWS.kind, name, namespace="default")


@pytest.mark.parametrize("pods", [[pod("a", 1)], replicas("a", 20), gang("a", 4)], ids=["single", "batch", "gang"])
def test_pods_go_only_where_it_lets_them(start, pods):
    sim = start(node("large", 200), node("small", 20), window("large"), *pods)
    assert (set(sim.placements().values()), sim.reasons()) == ({"small"}, {})


@pytest.mark.parametrize("pods", [[pod("a", 1)], replicas("a", 20), gang("a", 4)], ids=["single", "batch", "gang"])
def test_pods_that_it_rejects_are_told_so_and_retried_when_its_objects_change(start, pods):
    sim = start(node("n1", 20), window("n1"), *pods)
    assert sim.placements() == {}
    assert all(REASON in each.condition[1] for each in sim.pods().values())
    sim.delete("n1", kind=WINDOWS.kind)
    sim.run()
    assert sim.placements().keys() == sim.pods().keys()


def test_nobody_is_evicted_from_a_node_that_it_rejects(start):
    running = pod("lowest", 1, nodeName="n1"), pod("low", 1, nodeName="n2", priority=1)
    sim = start(node("n1", 1), node("n2", 1), window("n1"), *running, pod("urgent", 1, priority=2))
    assert (sim.evicted, sim.placements()["urgent"]) == (["low"], "n2")


def test_pods_that_only_it_can_tell_apart_do_not_fail_together(start):
    sim = start(node("n1"), window("n1"), pod("a", 1), pod("b", 1, annotations={EXEMPT: "true"}), pod("c", 1))
    assert sim.placements() == {"b": "n1"}


def test_explain_and_the_dry_run_agree(start):
    sim = start(node("n1", 8), node("n2", 1), window("n1"))
    sim.add(pod("a", 1))
    found = explain(sim.planner.evaluator, sim.state, sim.entry("a"))
    assert (list(found.fits), found.rejected) == (["n2"], {"n1": [REASON]})
    assert [entry.node for entry in dry_run(sim.state, sim.profile, sim.now).placed.values()] == ["n2"]


def test_a_plan_that_its_objects_have_overtaken_is_not_assumed(start):
    sim = start(node("n1"))
    plan = planned(sim, pod("a", 1))
    sim.add(window("n1"))
    assert not sim.context.assume(plan.base, plan.state)
    assert revalidate(sim.planner.evaluator, plan, sim.state) is None
