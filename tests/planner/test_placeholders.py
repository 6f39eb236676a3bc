import json

import pytest

from shim.model.membership import TASK_GROUPS
from shim.numa.admission import may_be_aligned
from shim.planner.decisions import Bind, CreatePlaceholders
from shim.planner.gang import allowance
from shim.sandbox.objects import node, pod
from tests.planner.builders import cores, declaring, driver, executors, nodes, queued, task_group, workers
from tests.queues.files import file, queue


@pytest.fixture
def spark(start):
    """A running driver, and placeholders for two executors, fill the cluster."""
    sim = start(*nodes(3), driver("job", 2))
    sim.run(1)
    assert (len(sim.placements()), len(sim.placeholders())) == (3, 2)
    return sim


@pytest.mark.parametrize("restarts", [False, True])
def test_the_executors_room_is_kept_and_each_takes_a_placeholders_node(spark, restarts):
    kept = sorted(spark.placeholders().values())
    spark.add(pod("rival", 1))
    if restarts:
        spark.restart()
    spark.run(30)
    spark.add(*executors("job", 3))
    swaps = [each.entry.node for each in spark.run() if isinstance(each, Bind) and each.replaces]
    assert (sorted(swaps), spark.placeholders(), spark.reasons()) == (kept, {}, {"Unschedulable": 2})


def test_a_placeholder_is_owned_by_the_first_pod_and_passes_the_restricted_level(spark):
    manifest = spark.placeholder_manifests()[0]
    assert [owner["uid"] for owner in manifest["metadata"]["ownerReferences"]] == [spark.entry("job-driver").pod.uid]
    security, (container,) = manifest["spec"]["securityContext"], manifest["spec"]["containers"]
    assert (security["runAsNonRoot"], security["seccompProfile"]) == (True, {"type": "RuntimeDefault"})
    assert container["securityContext"] == {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def test_the_driver_does_not_start_without_room_for_its_executors(start):
    sim = start(*nodes(2), driver("job", 2))
    sim.run(30)
    assert (sim.placements(), len(sim.placeholders())) == ({}, 2)


def test_placeholders_go_with_their_application(spark):
    spark.patch("job-driver", status={"phase": "Succeeded"})
    spark.run()
    assert spark.placeholders() == {}


def test_unused_placeholders_go_at_the_timeout_and_the_application_runs_on(spark):
    spark.add(*executors("job", 1))
    spark.run(59)
    assert len(spark.placeholders()) == 1
    spark.run(1)
    assert spark.placements().keys() == {"job-driver", "job-executor-0"}


@pytest.mark.parametrize(("style", "placed", "failed"), [("Soft", ["job-driver"], []), ("Hard", [], ["job-driver"])])
def test_no_placeholder_outlives_a_gang_that_times_out(start, style, placed, failed):
    sim = start(*nodes(2), driver("job", 2, style=style))
    sim.run(61)
    assert (list(sim.placements()), sim.failed, sim.placeholders()) == (placed, failed, {})


def test_a_member_larger_than_declared_cancels_its_groups_placeholders(start):
    sim = start(node("n1", 3), driver("job", 2))
    sim.run(1)
    sim.add(*executors("job", 1, cpu=2))
    sim.run()
    assert sim.placements().keys() == {"job-driver", "job-executor-0"}


def test_a_member_that_cannot_use_its_placeholders_node_goes_elsewhere(spark):
    spark.add(node("ssd", 1, labels={"disk": "ssd"}), *executors("job", 1, nodeSelector={"disk": "ssd"}))
    spark.run()
    assert (spark.placements()["job-executor-0"], len(spark.placeholders())) == ("ssd", 1)


def test_a_member_whose_bind_fails_after_the_swap_gets_the_room_back(spark):
    spark.add(pod("rival", 1, priority=0))
    spark.run(1)
    spark.failing_binds.add("job-executor-1")
    spark.add(*executors("job", 2))
    spark.run()
    assert spark.placements().keys() == {"job-driver", "job-executor-0", "job-executor-1"}


def test_a_reservation_that_waits_for_the_gang_does_not_keep_its_members_out(start):
    sim = start(node("n1", 3), node("n2", 1), pod("blocker", 1, nodeName="n1"), pod("large", 3))
    sim.run(10)
    sim.delete("blocker")
    sim.add(pod("blocker", 1, nodeName="n1"), driver("job", 2))
    sim.run(1)
    assert [hold.pod.name for hold in sim.state.holds.values()] == ["large"]
    sim.add(*executors("job", 2))
    sim.run()
    assert (sim.placeholders(), sim.reasons()) == ({}, {"Unschedulable": 1})


def test_members_that_arrive_late_make_waiting_placeholders_needless(start):
    first, *rest = workers("job", 3)
    sim = start(first)
    sim.run(1)
    assert len(sim.placeholders()) == 2
    sim.add(*rest, *nodes(5))
    sim.run()
    assert sim.pods().keys() == sim.placements().keys() == {"job-0", "job-1", "job-2"}


def test_placeholders_use_their_queues_quota(start):
    sim = start(node("n1"), driver("job", 2, "q"), queues=file(queue("q", max=cores(3))))
    sim.run(1)
    sim.add(queued("other", "q"), *executors("job", 2))
    sim.run()
    assert (sim.why("other")[0], len(sim.placements()), sim.placeholders()) == ("QuotaExceeded", 3, {})


def test_a_gang_larger_than_its_queue_gets_no_placeholders(start):
    sim = start(node("n1"), driver("job", 3, "q"), queues=file(queue("q", max=cores(3))))
    sim.run(60)
    assert (sim.why("job-driver")[1], sim.placeholders()) == (
        "queue root.q may use at most 3 cpu, so 4 can never fit",
        {},
    )


def test_placeholders_that_cannot_be_created_do_not_hold_a_soft_gang_for_ever(start):
    sim = start(node("n1"), driver("job", 2))
    carry_out = sim.apply
    sim.apply = lambda decision: isinstance(decision, CreatePlaceholders) or carry_out(decision)
    sim.run(91)
    assert sim.placements() == {"job-driver": "n1"}


def test_the_timeout_runs_when_only_the_smallest_member_would_fit(start):
    sim = start(node("n1", 2), driver("spark", 2, cpu=4))
    sim.run(30)
    assert sim.why("spark-driver")[1].startswith("only 1 of the 3 pods")
    sim.run(40)
    assert (sim.placements(), sim.placeholders()) == ({"spark-driver": "n1"}, {})


@pytest.fixture
def ten_beyond_room(monkeypatch):
    monkeypatch.setattr(allowance, "BEYOND_ROOM", 10)


def test_a_gang_too_large_for_the_nodes_shows_autoscalers_a_part_until_it_fits(start, ten_beyond_room):
    sim = start(*nodes(2), driver("job", 30, timeout=900))
    sim.run(100)
    assert (len(sim.placeholders()), sim.reasons()) == (2 + 5, {"Unschedulable": 8})
    sim.add(*nodes(10))
    sim.run(30)
    assert (len(sim.placeholders()), sim.placements()) == (10 + 5, {})
    sim.add(*nodes(31))
    sim.run(31)
    assert len(sim.placements()) == 31


def test_a_gang_too_large_for_the_nodes_holds_up_no_other_and_times_out(start, ten_beyond_room):
    sim = start(*nodes(20), *(driver(f"huge{number}", 50_000 - 1) for number in range(5)))
    sim.run(2)
    assert len(sim.placeholders()) == 2 * (20 + 5)
    sim.add(driver("small", 2))
    sim.run(2)
    assert len(sim.placements()) == 3
    sim.run(60)
    assert {f"huge{number}-driver" for number in range(5)} <= sim.placements().keys()


def test_a_namespace_has_few_placeholders_beyond_the_room_and_every_gang_gets_its_turn(start, ten_beyond_room):
    blocker = pod("blocker", 5, nodeName="n1", priority=9)
    sim = start(node("n1", 5), blocker, *(driver(f"job{number}", 4, timeout=900) for number in range(6)))
    sim.run(40)
    assert len(sim.placeholders()) == 8
    sim.add(driver("urgent", 4, priority=5), driver("elsewhere", 4, namespace="other"))
    sim.run(2)
    assert len(sim.placeholder_manifests()) == 16
    sim.delete("blocker")
    sim.add(node("n2", 35))
    sim.run(20)
    assert not sim.state.pending


def test_a_gang_that_fills_the_nodes_gets_all_its_placeholders_although_they_are_busy(start, ten_beyond_room):
    sim = start(node("n1", 31), pod("blocker", 31, nodeName="n1"), driver("job", 30))
    sim.run(2)
    assert len(sim.placeholders()) == 30


@pytest.mark.parametrize(("size", "made"), [(5000, 2), (20_000, 0)])
def test_placeholders_are_small(start, size, made):
    first = driver("job", 2)
    notes = first["metadata"]["annotations"]
    groups = [group | {"annotations": {"x": "y" * size}} for group in json.loads(notes[TASK_GROUPS])]
    notes[TASK_GROUPS] = json.dumps(groups)
    sim = start(*nodes(3), first)
    sim.run(2)
    assert [TASK_GROUPS in each["metadata"]["annotations"] for each in sim.placeholder_manifests()] == [False] * made
    assert sim.placements() if made else sim.why("job-driver")[1].endswith("over the limit of 16 KiB each")


@pytest.mark.parametrize(
    ("pinned_driver", "pinned_executor", "aligned"),
    [(False, None, False), (True, None, True), (True, False, False), (False, True, True)],
)
def test_a_placeholder_is_aligned_only_if_its_member_would_be(start, pinned_driver, pinned_executor, aligned):
    groups = task_group("driver", 1), task_group("executor", 2, minResource={"cpu": "2", "memory": "1Gi"})
    notes = declaring(*groups, member_of="driver")
    pods = [queued("driver", app="job", annotations=notes, memory="1Gi", guaranteed=pinned_driver)]
    if pinned_executor is not None:
        pods += executors("job", 1, cpu=2, memory="1Gi", guaranteed=pinned_executor)
    sim = start(*nodes(3, 2), *pods)
    sim.run(1)
    signatures = {sim.entry(name).pod.signature for name in sim.placeholders()}
    assert {(may_be_aligned(each.numa_request), dict(each.requests)["cpu"]) for each in signatures} == {(aligned, 2000)}
