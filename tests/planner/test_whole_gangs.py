"""No gang is bound in part because of a slip, a stranger's pod, or a timeout that it never asked for."""

import json

import pytest

from shim.model.membership import GANG_PARAMETERS, PLACEHOLDER, PLACEHOLDER_OF, TASK_GROUP_NAME, TASK_GROUPS
from shim.planner.decisions import GangWarning
from shim.sandbox.objects import node, pod
from tests.planner.builders import driver, executors, gang, members, nodes, pod_group, replicas, task_group, workers
from tests.queues.files import file, queue

FOUR = json.dumps([task_group("w", 4)])


def four_pods(groups=FOUR, name="w", parameters=""):
    return replicas(
        "g", 4, app="g", annotations={TASK_GROUPS: groups, TASK_GROUP_NAME: name, GANG_PARAMETERS: parameters}
    )


@pytest.mark.parametrize(
    "groups",
    [
        json.dumps([task_group("w", "4")]),
        json.dumps([{"Name": "w", "MinMember": 4, "MinResource": {"cpu": 1}}]),
        json.dumps([task_group("w", 4), task_group("idle", 0)]),
    ],
    ids=["a number in quotes", "keys as Go writes them", "an empty group"],
)
def test_a_declaration_whose_meaning_is_plain_is_read(start, groups):
    sim = start(*nodes(2), *four_pods(groups))
    assert (sim.placements(), sim.why("g-0")[1][:20]) == ({}, "only 2 of the 4 pods")
    sim.add(*nodes(4))
    sim.run()
    assert len(sim.placements()) == 4


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        ({"groups": "[{"}, "task-groups of pod g-0 cannot be read: Invalid JSON"),
        ({"groups": FOUR.replace("minMember", "minMembers")}, "0.minMember Field required"),
        ({"groups": FOUR.replace("4", "50001")}, "at most 50000 members"),
        ({"groups": FOUR.replace("4", "true")}, "0.minMember Input should be a valid integer"),
        ({"groups": "[]"}, "names the task group 'w'"),
        ({"groups": ""}, "no pod of the application has the annotation yunikorn.apache.org/task-groups"),
        ({"name": "W"}, "names the task group 'W'"),
        ({"name": ""}, "none of its pods has the annotation yunikorn.apache.org/task-group-name"),
        ({"parameters": "gangSchedulingStyle=Hrad"}, "'gangSchedulingStyle=Hrad' is neither"),
        ({"parameters": "placeholderTimeoutInSeconds=60 gangStyle=Hard"}, "'gangStyle=Hard' is neither"),
    ],
)
def test_the_pods_of_any_other_wait_with_the_cause(start, slip, cause):
    sim = start(*nodes(6), *four_pods(**slip))
    sim.run(3600)
    assert (sim.placements(), sim.placeholders(), sim.reasons()) == ({}, {}, {"WaitingForGang": 4})
    assert cause in sim.why("g-3")[1]
    sim.add(*four_pods())
    sim.run()
    assert len(sim.placements()) == 4


@pytest.mark.parametrize(
    "text", ["gangSchedulingStyle=hard", "gangschedulingstyle = 'Hard', placeholderTimeoutInSeconds=60s"]
)
def test_a_style_is_read_in_any_case(start, text):
    sim = start(*nodes(2), *four_pods(parameters=text))
    sim.run(3600)
    assert (sim.placements(), len(sim.failed)) == ({}, 4)


def test_a_member_that_comes_before_its_declaration_does_not_start_alone(start):
    sim = start(*nodes(3), *executors("job", 2))
    assert sim.placements() == {}
    sim.add(driver("job", 2))
    sim.run()
    assert len(sim.placements()) == 3


@pytest.mark.parametrize("gang", ["group:default/g", "default/g", "app:g", "app:default/g"])
@pytest.mark.parametrize("ours", [[pod_group("g", 2), *members("g", 1)], workers("g", 1, minimum=2)])
def test_a_pod_of_another_namespace_is_no_member(start, ours, gang):
    notes = {PLACEHOLDER: "true", PLACEHOLDER_OF: gang, TASK_GROUP_NAME: "worker"}
    strangers = pod("x", 1, namespace="other", annotations=notes), *workers("g", 1, minimum=2, namespace="other")
    assert start(*nodes(4), *ours, *strangers).entry("g-0").node == ""


def test_gangs_that_name_no_style_wait_whole_without_a_timeout(start):
    busy = replicas("busy", 2, nodeName="n1")
    sim = start(*nodes(1, 4), *busy, *workers("a", 4, style=None), *workers("b", 4, style=None))
    sim.run(36000)
    assert (sim.placements().keys(), sim.evicted, sim.failed) == ({"busy-0", "busy-1"}, [], [])
    sim.delete("busy-0", "busy-1")
    sim.run()
    assert sim.placements().keys() == {"a-0", "a-1", "a-2", "a-3"}


def test_under_the_declared_policy_they_give_up_after_yunikorns_timeout_and_say_so(start):
    queues = file(queue("q", properties={"gang.policy": "declared"}))
    sim = start(*nodes(2), *workers("g", 4, "q", style=None), queues=queues)
    sim.run(899)
    assert sim.placements() == {}
    told = [each.why for each in sim.run(1) if isinstance(each, GangWarning)]
    assert len(sim.placements()) == 2
    assert told == ["the gang was not placed whole within 900 s, so its pods are placed one by one"] * 4


def test_unused_placeholders_of_a_gang_without_a_style_still_go(start):
    sim = start(*nodes(3), driver("job", 2, style=None))
    sim.run(901)
    assert (sim.placements().keys(), sim.placeholders()) == ({"job-driver"}, {})


def test_a_gang_that_has_fallen_apart_evicts_nobody(start):
    sim = start(*nodes(2), pod("low", 1, nodeName="n1"), *workers("g", 4, priority=5))
    sim.run(3600)
    assert (len(sim.placements()), sim.evicted) == (2, [])


def test_pods_that_disagree_on_the_size_of_their_gang_wait(start):
    sim = start(*nodes(2), *four_pods(json.dumps([task_group("w", 2)]))[:1], *four_pods()[1:])
    assert (sim.placements(), sim.reasons()) == ({}, {"WaitingForGang": 4})


@pytest.mark.parametrize(
    "objects",
    [
        [pod_group("g", None), *members("g", 4)],
        [pod_group("g", 4), *replicas("g", 4, annotations={"scheduling.x-k8s.io/pod-group": "g"})],
        [pod_group("g", 4), *replicas("g", 4, labels={"pod-group.scheduling.sigs.k8s.io": "g"})],
    ],
    ids=["no minMember", "an annotation for the label", "the older label"],
)
def test_no_pod_group_is_bound_in_part_for(start, objects):
    assert start(*nodes(2), *objects).placements() == {}


@pytest.mark.parametrize(("raised", "winner"), [(False, "g-2"), (True, "rival-0")])
def test_a_replacement_goes_before_older_pods_but_a_member_of_a_raised_minimum_does_not(start, raised, winner):
    group, *pods = gang("g", 3, minimum=2)
    sim = start(*nodes(3), pod("other", 1, nodeName="n3"), group, *pods[:2])
    sim.add(*replicas("rival", 1))
    sim.run(1)
    if raised:
        sim.add(pod_group("g", 3))
    sim.add(pods[2])
    sim.run()
    sim.delete("other" if raised else "g-1")
    sim.run()
    assert sim.placements().keys() & {"g-2", "rival-0"} == {winner}
    sim.add(node("n4", 1))
    sim.run()
    assert not sim.state.pending
