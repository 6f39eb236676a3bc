"""Limits and guarantees by node label, and queues that have their own nodes."""

from pathlib import Path
from textwrap import indent

import pytest

from shim.planner.decisions import QUOTA_EXCEEDED, UNSCHEDULABLE
from shim.queues.loading import load_queues
from shim.sandbox.objects import GPU, HOST, namespace, node
from tests.planner.builders import declaring, gang, members, pod_group, queued, replicas, task_group
from tests.planner.fleet import H100, L4, MODEL, jobs, machines, models, on
from tests.queues.files import file, queue
from tests.simulation import Simulation

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / "examples/mixed-fleet.yaml").read_text()
FAST, SMALL = "NVIDIA-H100-80GB-HBM3", "NVIDIA-L4"
ONLY_L4 = {"nodes.selector": f"{MODEL}=L4"}


def fleet(*queues, h100=1, l4=1, **options):
    return Simulation(*machines("H100", h100), *machines("L4", l4), queues=file(*queues), **options)


def run(sim, *objects, seconds=0):
    sim.add(*objects)
    sim.run(seconds)
    sim.check()


def used(sim, path="root.a"):
    return {key: size for key, size in sim.state.quotas.usage_of(path).used.items() if key.startswith(GPU)}


def test_a_team_gets_8_h100s_and_32_l4s_and_its_next_pod_is_told_of_both_limits():
    sim = fleet(queue("a", max={H100: 8, L4: 32}), h100=4, l4=10)
    run(sim, *jobs("a", 40, "a"))
    run(sim, *jobs("late", 1, "a"))
    assert models(sim) == {"H100": 8, "L4": 32}
    assert used(sim) == {GPU: 40, H100: 8, L4: 32}
    full = "queue root.a uses {0} of at most {0} {1}, which leaves no room for 1 more"
    assert sim.why("late-0") == (QUOTA_EXCEEDED, f"{full.format(8, H100)}; {full.format(32, L4)}")
    name, freed = min(sim.placements().items(), key=lambda each: each[1])
    sim.delete(name)
    run(sim)
    assert (freed, models(sim, "late")) == ("h100-0", {"H100": 1})


def test_the_plain_key_counts_every_model():
    sim = fleet(queue("a", max={GPU: 5, H100: 1}), l4=2)
    run(sim, *jobs("a", 8, "a"))
    assert models(sim).total() == 5
    assert models(sim)["H100"] <= 1


def test_a_users_limit_by_model_holds_that_user_alone():
    sim = fleet(queue("a", limits=[{"users": ["sue"], "maxresources": {H100: 1}}]))
    run(sim, *jobs("sue", 3, "a", "H100", user="sue"), *jobs("bob", 3, "a", "H100", user="bob"))
    assert (models(sim, "sue"), models(sim, "bob")) == ({"H100": 1}, {"H100": 3})


def test_any_resource_can_be_limited_by_a_label_also_in_a_template():
    template = {"resources": {"max": {f"cpu@{MODEL}=H100": "1500m"}}}
    rules = [{"name": "provided", "create": True}]
    sim = Simulation(*machines("H100", 1), queues=file(queue("t", parent=True, childtemplate=template), rules=rules))
    run(sim, *replicas("a", 2, "t.made"))
    assert f"uses 1 of at most 1.5 cpu@{MODEL}=H100" in sim.why("a-1")[1]


def test_a_pod_that_takes_either_model_goes_first_where_it_is_guaranteed():
    sim = fleet(queue("a", guaranteed={L4: 3}), queue("b", guaranteed={H100: 3}))
    run(sim, *jobs("a", 3, "a"), *jobs("b", 3, "b"))
    assert (models(sim, "a"), models(sim, "b")) == ({"L4": 3}, {"H100": 3})


def test_a_batch_is_counted_by_model_in_a_queue_that_names_none():
    sim = fleet(queue("a"), queue("b", max={H100: 1}), h100=2, l4=3)
    run(sim, *jobs("a", 20, "a"))
    assert used(sim) == {GPU: 20, H100: 8}


def test_the_count_follows_a_node_that_is_relabelled_deleted_or_back():
    sim = fleet(queue("a", max={H100: 2, L4: 9}), h100=2, l4=0)
    run(sim, *jobs("a", 2, "a", nodeName="h100-0"), *jobs("next", 1, "a", "H100"))
    assert sim.why("next-0")[0] == QUOTA_EXCEEDED
    sim.patch("h100-0", "Node", metadata={"labels": {MODEL: "L4"}})
    assert used(sim) == {GPU: 2, L4: 2}
    sim.delete("h100-0", kind="Node")
    run(sim)
    assert used(sim) == {GPU: 3, H100: 1}
    run(sim, *machines("H100", 1))
    assert used(sim) == {GPU: 3, H100: 3}
    sim.restart()
    assert (used(sim), sim.evicted) == ({GPU: 3, H100: 3}, [])


def test_an_edit_that_adds_a_key_counts_the_pods_that_run():
    sim = fleet(queue("a"))
    run(sim, *jobs("a", 3, "a", "H100"))
    sim.configure(file(queue("a", max={H100: 3})))
    run(sim, *jobs("next", 1, "a"))
    assert used(sim) == {GPU: 4, H100: 3}


def test_a_node_of_another_model_lets_in_a_pod_that_waits_for_quota():
    sim = fleet(queue("a", max={H100: 0}), l4=0)
    run(sim, *jobs("a", 1, "a"))
    assert sim.why("a-0")[0] == QUOTA_EXCEEDED
    run(sim, *machines("L4", 1))
    assert models(sim) == {"L4": 1}


def test_only_as_many_pods_ask_for_nodes_as_the_limits_of_their_models_hold():
    sim = fleet(queue("a", max={H100: 1, L4: 6}))
    run(sim, *jobs("a", 9, "a"))
    assert sim.reasons() == {UNSCHEDULABLE: 2, QUOTA_EXCEEDED: 2}
    assert sim.why("a-5")[1] == (
        f"0/2 nodes are available: 1 Insufficient {GPU}, 1 node(s) would take queue root.a past its limit of {H100}."
    )


@pytest.mark.parametrize(("model", "asking"), [("", 2), ("L4", 2), ("H100", 0)])
def test_a_pool_that_is_scaled_to_zero_is_asked_for_within_its_limit(model, asking):
    sim = fleet(queue("a", max={H100: 0, L4: 2}), l4=0)
    run(sim, *jobs("a", 3, "a", model))
    assert (sim.reasons()[UNSCHEDULABLE], sim.reasons()[QUOTA_EXCEEDED]) == (asking, 3 - asking)


def test_a_gang_spans_both_models_or_waits_whole():
    sim = fleet(queue("a", max={H100: 2, L4: 3}))
    run(sim, *gang("large", 6, "a", **on()))
    assert (sim.placements(), sim.reasons()) == ({}, {QUOTA_EXCEEDED: 6})
    run(sim, *gang("small", 5, "a", **on()))
    assert models(sim) == {"H100": 2, "L4": 3}


def test_a_gangs_members_are_fitted_to_the_limits_together():
    sim = fleet(queue("a", max={H100: 4, L4: 3}))
    sizes = [
        queued(f"g-{n}", "a", labels=members("g", 1)[0]["metadata"]["labels"], **on(gpus=s))
        for n, s in enumerate((3, 2, 2))
    ]
    run(sim, pod_group("g", 3), *sizes)
    assert used(sim) == {GPU: 7, H100: 4, L4: 3}


@pytest.mark.parametrize(("most", "placeholders"), [(3, 2), (2, 0)])
def test_placeholders_count_by_model_and_none_is_made_for_a_gang_that_cannot_run(most, placeholders):
    group = task_group("w", 3, minResource={"cpu": "1", GPU: "1"}, nodeSelector={MODEL: "H100"})
    fields = {"app": "job", "annotations": declaring(group, member_of="w")}
    sim = fleet(queue("a", max={H100: most}))
    run(sim, *jobs("first", 1, "a", "H100", **fields), seconds=5)
    assert len(sim.placeholders()) == placeholders
    run(sim, *jobs("rest", 2, "a", "H100", **fields), seconds=5)
    assert (sim.placeholders(), used(sim).get(H100, 0)) == ({}, 3 if placeholders else 0)


def test_a_guarantee_is_collected_on_its_own_model_and_no_further():
    sim = fleet(queue("a", guaranteed={H100: 2}), queue("b"))
    run(sim, *jobs("b", 8, "b"))
    run(sim, *jobs("a", 4, "a"), seconds=60)
    assert (models(sim, "a"), models(sim, "b")) == ({"H100": 2}, {"H100": 2, "L4": 4})


@pytest.mark.parametrize(("theirs", "won"), [({GPU: 4}, 0), ({GPU: 4, H100: 1}, 3), ({L4: 4}, 4), ({H100: 4}, 0)])
def test_a_guarantee_for_the_model_decides_before_the_plain_one(theirs, won):
    sim = fleet(queue("a", guaranteed={H100: 4}), queue("b", guaranteed=theirs))
    run(sim, *jobs("b", 4, "b", "H100"))
    run(sim, *jobs("a", 4, "a", "H100"), seconds=60)
    assert len(sim.evicted) == models(sim, "a")["H100"] == won


def test_a_large_gang_collects_its_guarantees_of_both_models():
    sim = fleet(queue("a", guaranteed={H100: 8, L4: 32}), queue("b"), h100=4, l4=10)
    run(sim, *jobs("b", 14, "b", gpus=4))
    run(sim, *gang("a", 40, "a", **on()), seconds=60)
    assert (models(sim, "a"), len(sim.evicted)) == ({"H100": 8, "L4": 32}, 10)


def test_a_nominee_starts_when_a_victim_on_another_node_has_freed_its_limit():
    small = node("small", 1, labels={MODEL: "H100"}, resources={GPU: 1})
    sim = fleet(queue("a", max={H100: 1}, properties={"preemption.inside": "priority"}), l4=0, slow_victims=True)
    run(sim, small, *jobs("low", 1, "a", nodeName="small"))
    run(sim, *jobs("high", 1, "a", cpu=2, priority=9))
    assert sim.evicted == ["low-0"]
    sim.delete("low-0")
    run(sim)
    assert sim.placements() == {"high-0": "h100-0"}


def test_being_owed_one_model_is_no_claim_on_another_that_comes_free():
    kept = queue("c", properties={"preemption.policy": "disabled"})
    sim = fleet(queue("a", guaranteed={H100: 4}), queue("b", guaranteed={L4: 4}), kept)
    run(sim, *jobs("h", 4, "c", "H100"), *jobs("l", 4, "c", "L4"))
    run(sim, *jobs("a", 1, "a", priority=9), seconds=1)
    run(sim, *jobs("b", 1, "b"))
    sim.delete("l-0")
    run(sim)
    assert (models(sim, "a"), models(sim, "b")) == ({}, {"L4": 1})


def test_room_is_reserved_on_the_model_that_is_owed():
    sim = fleet(queue("a", guaranteed={L4: 4}), queue("c", properties={"preemption.policy": "disabled"}))
    run(sim, *jobs("h", 4, "c", "H100"), *jobs("l", 4, "c", "L4"))
    run(sim, *jobs("a", 1, "a", gpus=4), *jobs("more", 9, "c"))
    for number in range(4):
        sim.delete(f"h-{number}", f"l-{number}")
        run(sim, seconds=1)
    assert (models(sim, "a"), models(sim, "more")) == ({"L4": 1}, {"H100": 4})


@pytest.mark.parametrize("count", [5, 30], ids=["one by one", "in a batch"])
def test_a_queues_selector_keeps_the_pods_below_it_on_its_nodes(count):
    sim = Simulation(*machines("H100", 1), *machines("L4", 1, count - 1))
    sim.configure(file(queue("a", queue("x"), properties=ONLY_L4)))
    run(sim, *jobs("a", count, "a.x"), *jobs("picky", 1, "a.x", "H100"))
    assert models(sim) == {"L4": count - 1}
    outside = "1 node(s) were outside the nodes.selector of queue root.a"
    assert sim.why("picky-0")[1].endswith(f"1 node(s) didn't match Pod's node affinity/selector, {outside}.")
    sim.configure(file(queue("a", queue("x"))))
    run(sim)
    assert models(sim) == {"L4": count - 1, "H100": 2}


def test_a_queue_evicts_and_spreads_only_within_its_selector():
    spread = {
        "maxSkew": 1,
        "topologyKey": HOST,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "a"}},
    }
    sim = fleet(queue("a", guaranteed={GPU: 8}, properties=ONLY_L4), queue("b"))
    run(sim, *jobs("b", 8, "b"))
    run(sim, *jobs("a", 6, "a", labels={"app": "a"}, topologySpreadConstraints=[spread]), seconds=60)
    assert (models(sim, "a"), models(sim, "b")) == ({"L4": 4}, {"H100": 4})


def example():
    teams = [namespace(team, labels={"team": team}) for team in ("research", "product", "serving")]
    return Simulation(*machines(FAST, 2, 8), *machines(SMALL, 16), *teams, queues=EXAMPLE)


@pytest.mark.parametrize(("team", "h100s", "l4s"), [("research", 16, 64), ("product", 8, 32), ("serving", 0, 24)])
def test_a_team_of_the_example_borrows_up_to_its_limits(team, h100s, l4s):
    run(sim := example(), *jobs(team, 24, "", gpus=4, namespace=team))
    assert (4 * models(sim)[FAST], 4 * models(sim)[SMALL]) == (h100s, l4s)


def test_the_three_teams_of_the_example_get_their_guarantees_back():
    sim = example()
    for team in ("product", "research", "serving"):
        run(sim, *jobs(team, 44, "", namespace=team), seconds=60)
    assert models(sim, "research") == {FAST: 12, SMALL: 16}
    assert models(sim, "product") == {FAST: 4, SMALL: 24}
    assert models(sim, "serving") == {SMALL: 24}


def test_the_example_admits_no_other_namespace_and_is_quoted_in_the_manual():
    run(sim := example(), *jobs("stranger", 1, "research"))
    assert sim.why("stranger-0")[0] == "ApplicationRejected"
    assert load_queues(EXAMPLE).warnings == ()
    quoted = (ROOT / "docs/queues.md").read_text().partition("## Mixed fleets")[2].split("```")[1].removeprefix("yaml")
    assert indent(quoted, " " * 10) in EXAMPLE
