"""The ways to declare a gang: each is placed whole, and a malformed one holds up only its own pods."""

import json

import pytest

from shim.framework.gang import TopologyRequest
from shim.model.membership import MIN_MEMBERS, TASK_GROUP_NAME, TASK_GROUPS, VOLCANO_GROUP
from shim.plugins.gangs import kueue
from shim.plugins.gangs.native import NATIVE_POD_GROUPS
from shim.plugins.gangs.volcano import ROLE, VOLCANO_POD_GROUPS
from shim.plugins.gangs.workload import JOB_SET, LEADER_WORKER_SET
from shim.sandbox.objects import manifest, node, pod, priority_class
from tests.planner.builders import members, nodes, pod_group, queued, replicas

QUEUES = json.dumps(
    {
        "partitions": [
            {
                "name": "default",
                "queues": [
                    {"name": "root", "submitacl": "*", "queues": [{"name": name} for name in ("default", "a", "b")]}
                ],
            }
        ]
    }
)


def native_group(count=3, version="v1beta1", **spec):
    spec = {"schedulingPolicy": {"gang": {"minCount": count}}, **spec}
    return manifest(f"{NATIVE_POD_GROUPS.group}/{version}", "PodGroup", "g", namespace="default", spec=spec)


def native_pods(count=3, **fields):
    return replicas("g", count, schedulingGroup={"podGroupName": "g"}, **fields)


def volcano_group(count=3, **spec):
    spec = {"minMember": count, **spec}
    return manifest(VOLCANO_POD_GROUPS.api_version, "PodGroup", "g", namespace="default", spec=spec)


def volcano_pods(count=3, role="g", **fields):
    return replicas(role, count, annotations={VOLCANO_GROUP: "g", ROLE: role}, **fields)


def kueue_pods(size="3", stem="g", count=3, **notes):
    return replicas(stem, count, labels={kueue.GROUP_NAME: "g"}, annotations={kueue.TOTAL_COUNT: size, **notes})


def annotated(size="3", stem="g", count=3, labels=None):
    pods = replicas(stem, count, annotations={MIN_MEMBERS: size}, labels=labels)
    for each in pods:
        each["metadata"]["ownerReferences"] = [{"kind": "Job", "name": stem, "uid": stem, "controller": True}]
    return pods


def of_job_set(stem, count, attempt="0"):
    return annotated("3", stem, count, {f"{JOB_SET}jobset-name": "set", f"{JOB_SET}restart-attempt": attempt})


def of_group(stem, count, index="0"):
    labels = {f"{LEADER_WORKER_SET}name": "set", f"{LEADER_WORKER_SET}group-index": index}
    return annotated("3", stem, count, labels)


def gang_of(sim, name):
    return sim.profile.read_gang(sim.state, sim.entry(name).gang)


GANGS_OF_THREE = {
    "Kubernetes 1.37": [native_group(disruptionMode={"single": {}}), *native_pods()],
    "Kubernetes 1.36": [native_group(version="v1alpha2", disruptionMode="Pod"), *native_pods()],
    "Volcano": [volcano_group(), *volcano_pods()],
    "Kueue": kueue_pods(),
    "a Job": annotated(),
    "a JobSet": [*of_job_set("driver", 1), *of_job_set("worker", 2)],
    "a LeaderWorkerSet": [*of_group("leader", 1), *of_group("worker", 2)],
}


@pytest.mark.parametrize("api", GANGS_OF_THREE)
def test_a_gang_is_placed_whole_or_not_at_all(start, api):
    sim = start(*nodes(2), *GANGS_OF_THREE[api])
    assert (sim.placements(), sim.reasons()) == ({}, {"Unschedulable": 3})
    sim.add(*nodes(3))
    sim.run()
    assert len(sim.placements()) == 3


@pytest.mark.parametrize(
    "pods",
    [
        [*annotated("3", "a", 2), *annotated("3", "b", 1)],
        [*of_job_set("a", 2), *of_job_set("b", 1, attempt="1")],
        [*of_group("a", 2), *of_group("b", 1, index="1")],
    ],
    ids=["two Jobs", "two attempts of a JobSet", "two groups of a LeaderWorkerSet"],
)
def test_pods_of_different_workloads_do_not_make_up_a_gang(start, pods):
    assert start(*nodes(3), *pods).reasons() == {"WaitingForGang": 3}


LEVELS = {"topology": [{"key": "rack"}, {"key": "block"}]}
MALFORMED = {
    "PodGroup default/g: spec.minMember is -1": [pod_group("g", -1), *members("g", 3)],
    "spec.minMember: Expected `int | null`, got `str`": [pod_group("g", "three"), *members("g", 3)],
    "spec.minResources.cpu": [pod_group("g", 3, minResources={"cpu": "lots"}), *members("g", 3)],
    "Kubernetes PodGroup default/g does not exist": native_pods(),
    "spec.schedulingPolicy must have one of": [native_group(schedulingPolicy={}), *native_pods()],
    "spec.schedulingPolicy.gang.minCount is 0": [native_group(0), *native_pods()],
    "spec.disruptionMode is 'some'": [native_group(disruptionMode={"some": {}}), *native_pods()],
    "spec.schedulingConstraints.topology must": [native_group(schedulingConstraints=LEVELS), *native_pods()],
    "spec.parentCompositePodGroupName is not": [native_group(parentCompositePodGroupName="p"), *native_pods()],
    "Volcano PodGroup default/g does not exist": volcano_pods(),
    "spec.minMember is 50001": [volcano_group(50_001), *volcano_pods()],
    "spec.minTaskMember.ps is -1": [volcano_group(minTaskMember={"ps": -1}), *volcano_pods()],
    "spec.networkTopology.mode is 'firm'": [volcano_group(networkTopology={"mode": "firm"}), *volcano_pods()],
    "spec.subGroupPolicy is not supported": [volcano_group(subGroupPolicy=[{"name": "a"}]), *volcano_pods()],
    f"pod g-0 lacks the annotation {kueue.TOTAL_COUNT}": kueue_pods(""),
    f"{kueue.TOTAL_COUNT} is 2 on pod g-0 and 3 on pod h-0": [*kueue_pods("2", "g", 2), *kueue_pods("3", "h", 1)],
    f"{MIN_MEMBERS} of pod g-0 is 'three'": annotated("three"),
    f"{MIN_MEMBERS} of pod g-0 is '0'": annotated("0"),
    f"{MIN_MEMBERS} of pod g-0 is '²'": annotated("²"),
    f"{MIN_MEMBERS} joins one controller's pods": replicas("g", 3, annotations={MIN_MEMBERS: "3"}),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_the_pods_of_a_malformed_declaration_wait_with_its_field_and_no_others_do(start, message):
    sim = start(*nodes(9), *MALFORMED[message], pod("alone", 1), *annotated("2", "other", 2))
    assert (sim.placements().keys(), sim.reasons()) == ({"alone", "other-0", "other-1"}, {"WaitingForGang": 3})
    assert message in sim.why("g-0")[1]


def test_a_group_that_is_mended_is_placed(start):
    sim = start(*nodes(3), volcano_group(-3), *volcano_pods())
    sim.add(volcano_group(3))
    sim.run()
    assert len(sim.placements()) == 3


def test_a_basic_group_is_no_gang_even_if_it_comes_after_its_pods(start):
    sim = start(*nodes(2), *native_pods())
    sim.add(native_group(schedulingPolicy={"basic": {}}))
    sim.run()
    assert (len(sim.placements()), len(sim.state.gangs)) == (2, 0)


def test_a_basic_group_does_not_hide_another_declaration(start):
    pods = members("g", 3, schedulingGroup={"podGroupName": "g"})
    assert not start(*nodes(2), native_group(schedulingPolicy={"basic": {}}), pod_group("g", 3), *pods).placements()


def test_a_kueue_group_with_fast_admission_starts_before_it_is_complete(start):
    assert start(*nodes(1), *kueue_pods(count=1, **{kueue.FAST_ADMISSION: "true"})).placements() == {"g-0": "n1"}


@pytest.mark.parametrize(
    ("mode", "count", "victims"), [(None, 3, 1), ("Pod", 3, 1), ("PodGroup", 2, 3), ({"all": {}}, 2, 3)]
)
def test_the_disruption_mode_says_how_many_members_go(start, mode, count, victims):
    sim = start(*nodes(3), native_group(count, disruptionMode=mode), *native_pods())
    sim.add(queued("urgent", priority=100))
    sim.run(60)
    assert len(sim.evicted) == victims


@pytest.mark.parametrize(("policy", "victims"), [("Never", 0), ("PreemptLowerPriority", 1)])
def test_a_group_can_forbid_its_pods_to_preempt(start, policy, victims):
    sim = start(*nodes(3), queued("low"))
    sim.add(native_group(preemptionPolicy=policy), *native_pods(priority=100))
    sim.run(60)
    assert len(sim.evicted) == victims


def test_a_groups_priority_class_gives_no_right_to_preempt(start):
    sim = start(*nodes(3), priority_class("high", 100), queued("low"))
    sim.add(volcano_group(priorityClassName="high"), *volcano_pods())
    sim.run(60)
    assert (sim.evicted, sim.why("g-0")[0]) == ([], "Unschedulable")


def test_each_role_needs_its_own_minimum_and_any_role_makes_up_the_rest(start):
    sim = start(*nodes(3), volcano_group(3, minTaskMember={"ps": 1, "worker": 1}), *volcano_pods(3, "worker"))
    assert not sim.placements()
    sim.add(*volcano_pods(1, "ps"))
    sim.run()
    assert sim.placements().keys() == {"ps-0", "worker-0", "worker-1"}


def test_any_member_of_a_role_can_stand_in_for_one_that_does_not_fit(start):
    large, small = volcano_pods(1, "worker", cpu=2), volcano_pods(3, "worker")[1:]
    sim = start(*nodes(2), volcano_group(2, minTaskMember={"worker": 2}), *large, *small)
    assert sim.placements().keys() == {"worker-1", "worker-2"}


def test_minimums_by_role_are_ignored_where_they_exceed_the_total(start):
    sim = start(*nodes(2), volcano_group(2, minTaskMember={"ps": 1, "worker": 2}), *volcano_pods(2, "worker"))
    assert len(sim.placements()) == 2


@pytest.mark.parametrize(("cpu", "placed"), [("4", 3), ("5", 0)])
def test_min_resources_are_read_in_the_keys_of_a_quota(start, cpu, placed):
    total = {"requests.cpu": cpu, "limits.cpu": "64", "count/pods": "3"}
    assert len(start(*nodes(4), volcano_group(minResources=total), *volcano_pods()).placements()) == placed


@pytest.mark.parametrize(("own", "of_group", "queue"), [("", "a", "a"), ("b", "a", "b"), ("", "default", "default")])
def test_pods_that_name_no_queue_follow_their_group(start, own, of_group, queue):
    sim = start(*volcano_pods(queue=own), queues=QUEUES)
    sim.add(volcano_group(queue="b"))
    sim.run()
    sim.add(volcano_group(queue=of_group), *nodes(3))
    for _ in range(2):
        sim.run()
        assert len(sim.placements()) == 3
        assert {app.queue.path for app in sim.state.quotas.apps.values()} == {f"root.{queue}"}
        sim.restart()


@pytest.mark.parametrize(
    ("objects", "stated"),
    [
        (
            [native_group(schedulingConstraints={"topology": [{"key": "rack"}]}), *native_pods()],
            (True, "rack", None, ""),
        ),
        ([volcano_group(networkTopology={"highestTierAllowed": 2}), *volcano_pods()], (True, "", 2, "")),
        (
            [volcano_group(networkTopology={"mode": "soft", "highestTierName": "a"}), *volcano_pods()],
            (False, "", None, "a"),
        ),
    ],
)
def test_a_topology_request_is_passed_on_as_stated(start, objects, stated):
    request = gang_of(start(*objects), "g-0").topology
    assert request == TopologyRequest(stated[0], request.field, *stated[1:])


def test_a_task_groups_node_selector_is_read_in_any_case(start):
    groups = [{"name": "w", "minmember": 2, "minresource": {"cpu": 1}, "nodeselector": {"pool": "b"}}]
    first = queued("w-0", app="job", annotations={TASK_GROUPS: json.dumps(groups), TASK_GROUP_NAME: "w"})
    sim = start(node("a", 8), node("b", 2, labels={"pool": "b"}), first)
    sim.run(2)
    assert list(sim.placeholders().values()) == ["b"]
