import pytest

from shim.planner.decisions import Preempt
from shim.planner.preemption.blockers import MOST_BLOCKERS
from shim.sandbox.objects import HOST, ZONE, node, pod
from tests.evaluating import apart, term, together
from tests.planner.builders import members, nodes, pod_group


def victims(sim):
    return [victim.pod.name for each in sim.decisions if isinstance(each, Preempt) for victim in each.victims]


def zone(name, count, cpu):
    return [node(f"{name}{number}", cpu, labels={ZONE: name}) for number in range(count)]


@pytest.mark.parametrize("owner", ["old", "new"])
def test_a_pod_on_another_node_is_evicted_for_anti_affinity(start, owner):
    def rules(name, other):
        return {"labels": {"app": name}, "affinity": apart(term(other, ZONE)) if name == owner else {}}

    sim = start(
        *zone("a", 1, 1), node("big", 4, labels={ZONE: "a"}), pod("old", 1, nodeName="a0", **rules("old", "new"))
    )
    sim.add(pod("new", 4, priority=5, **rules("new", "old")))
    sim.run(60)
    assert (victims(sim), sim.placements()) == (["old"], {"new": "big"})


def test_a_large_zone_that_a_protected_pod_blocks_does_not_hide_another(start):
    old = [
        pod(name, 1, nodeName=at, priority=rank, labels={"app": "old"})
        for name, at, rank in (("high", "a0", 9), ("low", "b0", 0))
    ]
    new = pod("new", 2, priority=5, affinity=apart(term("old", ZONE)))
    sim = start(*zone("a", 1010, 2), *zone("b", 1, 1), node("big", 2, labels={ZONE: "b"}), *old, new)
    assert (victims(sim), sim.placements()["new"]) == (["low"], "big")


@pytest.mark.parametrize(("blockers", "evicted"), [(MOST_BLOCKERS, MOST_BLOCKERS), (MOST_BLOCKERS + 1, 0)])
def test_only_so_many_pods_on_other_nodes_are_evicted_for_one(start, blockers, evicted):
    old = [pod(f"old{n}", "1m", nodeName=f"a{n % 2}", labels={"app": "old"}) for n in range(blockers)]
    sim = start(*zone("a", 2, 1), node("big", 4, labels={ZONE: "a"}), *old)
    sim.add(pod("new", 4, priority=5, affinity=apart(term("old", ZONE))))
    sim.run(60)
    assert (len(victims(sim)), "new" in sim.placements()) == (evicted, bool(evicted))
    assert evicted or f"one of over {MOST_BLOCKERS} on other nodes" in sim.why("new")[1]


@pytest.mark.parametrize("size", [1, 2])
def test_a_gang_evicts_nobody_for_members_that_too_many_pods_block(start, size):
    old = members("old", MOST_BLOCKERS + 9, cpu="1m", nodeName="a0", labels={"app": "old"})
    sim = start(node("a0", 1, labels={ZONE: "a"}), node("big", 8, labels={ZONE: "a"}), pod_group("old", len(old)), *old)
    sim.add(pod_group("g", size), *members("g", size, cpu=4, priority=5, affinity=apart(term("old", ZONE))))
    sim.run(60)
    assert victims(sim) == []


def test_a_node_with_too_many_blockers_does_not_hide_one_where_most_of_them_run(start):
    old = [pod(f"old{n}", "1m", nodeName=f"a{1 + n % 2}", labels={"app": "old"}) for n in range(MOST_BLOCKERS + 2)]
    sim = start(*zone("a", 3, 2), *old, pod("new", 1, priority=5, affinity=apart(term("old", ZONE))))
    sim.run(60)
    assert sim.placements()["new"] != "a0"


def test_a_pod_that_blocks_by_two_keys_counts_once(start):
    labels = {ZONE: "a", "rack": "r"}
    old = [pod(f"old{n}", "1m", nodeName="small", labels={"app": "old"}) for n in range(MOST_BLOCKERS * 2 // 3)]
    new = pod("new", 4, priority=5, affinity=apart(term("old", "rack"), term("old", ZONE)))
    sim = start(node("small", 1, labels=labels), node("big", 4, labels=labels), *old, new)
    sim.run(60)
    assert sim.placements() == {"new": "big"}


def test_other_victims_are_chosen_if_the_cheapest_is_what_a_member_must_be_near(start):
    """With too many placements to try each."""
    running = [pod(f"p{n}", 4, nodeName=f"n{n}", priority=1) for n in range(2, 31)]
    cache = pod("cache", 3, nodeName="n1", priority=0, labels={"app": "cache"})
    reader = members("g", 3, cpu=1, priority=5, affinity=together(term("cache", HOST)))[2]
    sim = start(*nodes(30, 4), *running, cache, pod_group("g", 3), *members("g", 2, cpu=4, priority=5), reader)
    assert len(victims(sim)) == 2
    assert sim.placements()["g-2"] == sim.placements()["cache"]
