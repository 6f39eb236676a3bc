import pytest

from shim.sandbox.objects import node, pod
from tests.planner.builders import cores, driver, gang, members, nodes, pod_group, queued, replicas
from tests.queues.files import file, queue

TWO_CORES = file(queue("a", max=cores(2)))


def cued(sim):
    return {name for name in sim.pods() if (sim.why(name) or ("",))[0] == "Unschedulable"}


def test_a_pod_that_waits_for_room_is_unschedulable(start):
    sim = start(*nodes(2), pod("a", 2))
    assert sim.why("a") == ("Unschedulable", "0/2 nodes are available: 2 Insufficient cpu.")


def test_a_pod_that_waits_for_its_queue_has_another_reason_with_the_numbers(start):
    sim = start(node("n1", 2), *replicas("a", 3, "a"), queues=TWO_CORES)
    assert sim.why("a-2") == ("QuotaExceeded", "queue root.a uses 2 of at most 2 cpu, which leaves no room for 1 more")


def test_only_as_many_pods_ask_for_nodes_as_the_quota_could_hold(start):
    sim = start(*replicas("a", 5, "a"), queues=TWO_CORES)
    assert cued(sim) == {"a-0", "a-1"}
    assert sim.reasons() == {"Unschedulable": 2, "QuotaExceeded": 3}


def test_when_such_a_pod_is_deleted_the_next_one_asks(start):
    sim = start(*replicas("a", 5, "a"), queues=TWO_CORES)
    sim.delete("a-0")
    assert [wait.entry.pod.name for wait in sim.run()] == ["a-2"]
    assert cued(sim) == {"a-1", "a-2"}


def test_the_next_one_asks_also_if_it_has_another_shape(start):
    sim = start(queued("a", "a", 2), queued("b", "a"), queues=TWO_CORES)
    assert cued(sim) == {"a"}
    sim.delete("a")
    sim.run()
    assert cued(sim) == {"b"}


@pytest.mark.parametrize("stuck", [queued("stuck", "a", nodeSelector={"pool": "typo"}), queued("stuck", "a", 2)])
def test_a_pod_that_no_present_node_could_take_keeps_no_other_from_asking(start, stuck):
    sim = start(node("n1", 1), pod("filler", 1, nodeName="n1"), stuck, queues=TWO_CORES)
    sim.add(*replicas("a", 3, "a"))
    sim.run()
    assert cued(sim) == {"stuck", "a-0", "a-1"}


def test_in_an_empty_cluster_each_pool_is_asked_for_within_the_quota(start):
    wanting = [queued(f"{pool}-{n}", "a", nodeSelector={"pool": pool}) for pool in ("typo", "zero") for n in range(3)]
    assert cued(start(*wanting, queues=TWO_CORES)) == {"typo-0", "typo-1", "zero-0", "zero-1"}


def test_a_pod_stops_asking_when_others_use_up_the_quota(start):
    sim = start(node("n1", 1), queued("large", "a", 2), queues=TWO_CORES)
    sim.add(queued("small", "a"))
    sim.run()
    assert sim.why("large")[0] == "QuotaExceeded"


def test_every_member_of_a_gang_that_fits_in_part_is_unschedulable_and_none_is_nominated(start):
    sim = start(*nodes(3), *gang("g", 4))
    assert sim.reasons() == {"Unschedulable": 4}
    assert sim.why("g-0")[1].startswith("only 3 of the 4 pods that the gang needs fit together: 0/3 nodes")
    assert not sim.state.holds


def test_a_gang_that_is_short_of_members_or_of_quota_asks_for_no_node(start):
    sim = start(pod_group("short", 3), *members("short", 2, "a"), *gang("large", 3, "a"), queues=TWO_CORES)
    assert sim.reasons() == {"WaitingForGang": 2, "QuotaExceeded": 3}


def test_placeholders_ask_for_nodes_and_for_not_being_disrupted(start):
    sim = start(driver("job", 2))
    sim.run(1)
    assert sim.reasons() == {"Unschedulable": 3}
    assert len(sim.placeholder_manifests()) == 2
    for manifest in sim.placeholder_manifests():
        notes = manifest["metadata"]["annotations"]
        assert notes["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
        assert notes["karpenter.sh/do-not-disrupt"] == "true"


def test_nodes_that_arrive_one_by_one_are_kept_for_the_gang(start):
    sim = start(*gang("g", 3))
    sim.run(1)
    sim.add(*replicas("small", 3))
    for each in nodes(3):
        assert sim.placements() == {}
        sim.add(each)
        sim.run(100)
    assert sim.placements().keys() == {"g-0", "g-1", "g-2"}


def test_new_nodes_are_kept_for_ten_minutes_at_most(start):
    sim = start(*gang("g", 3))
    sim.run(1)
    sim.add(pod("small", 1), node("n1", 1))
    sim.run(599)
    assert sim.placements() == {}
    sim.run(1)
    assert sim.placements() == {"small": "n1"}
