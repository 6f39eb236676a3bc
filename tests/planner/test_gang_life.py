"""What becomes of a gang after its start, and of the room of pods that are replaced."""

import pytest

from shim.model.forerunners import JOB_SET_EXCLUSIVE
from shim.model.membership import PLACEHOLDER, TASK_GROUP_NAME
from shim.planner.actions.preempt import KEPT_ROOM_SECONDS
from shim.planner.decisions import DeletePlaceholders, GangWarning
from shim.sandbox.objects import manifest, node, pod
from tests.planner.builders import (
    cores,
    declaring,
    driver,
    executors,
    gang,
    members,
    nodes,
    pod_group,
    queued,
    replicas,
    task_group,
    workers,
)
from tests.queues.files import file, queue


def owned(pods, kind="Job", name="job"):
    owner = {"apiVersion": "v1", "kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": True}
    return [each | {"metadata": each["metadata"] | {"ownerReferences": [owner]}} for each in pods]


def end(sim, phase, *names):
    for name in names:
        sim.patch(name, status={"phase": phase})


def running(sim):
    return {entry.pod.name for entry in sim.state.pods.values() if entry.pod.node}


def warnings(decisions):
    return [each.why for each in decisions if isinstance(each, GangWarning)]


def degraded(sim):
    return [sim.profile.read_gang(sim.state, key).degraded for key in sim.state.gangs]


@pytest.mark.parametrize("restart", [False, True])
def test_the_last_pods_of_a_job_start_together_once_the_others_have_succeeded(start, restart):
    pods = owned(members("g", 5))
    sim = start(*nodes(3), pod_group("g", 3), *pods[:3])
    sim.run(5)
    end(sim, "Succeeded", "g-0", "g-1", "g-2")
    sim.add(*replicas("other", 2), pods[3])
    if restart:
        sim.restart()
    sim.run(0.5)
    sim.add(pods[4])
    sim.run(5)
    assert running(sim) == {"other-0", "other-1"}
    sim.delete("other-0")
    sim.run(5)
    assert running(sim) == {"other-1", "g-3", "g-4"}
    sim.delete(*(f"g-{number}" for number in range(5)))
    assert not sim.state.succeeded.by_uid and not sim.state.succeeded.by_gang


def test_succeeded_members_that_are_deleted_count_while_their_gang_has_pods(start):
    pods, queues = owned(members("g", 4, "q")), file(queue("q", properties={"gang.grace": "2m"}))
    sim = start(*nodes(3), pod_group("g", 3), *pods[:3], queues=queues)
    end(sim, "Succeeded", "g-0", "g-1")
    sim.delete("g-0", "g-1")
    assert not warnings(sim.run(600)) and not sim.failed
    end(sim, "Succeeded", "g-2")
    sim.add(pods[3])
    sim.delete("g-2")
    sim.run(5)
    assert running(sim) == {"g-3"}
    sim.delete("g-3")
    assert not sim.state.succeeded.by_gang


def test_what_an_earlier_job_achieved_does_not_count_for_the_next(start):
    pods = members("g", 4)
    sim = start(*nodes(2), pod_group("g", 2), *owned(pods[:2]))
    sim.run(5)
    end(sim, "Succeeded", "g-0", "g-1")
    sim.add(*owned(pods[2:3], name="next"))
    sim.run(60)
    assert sim.why("g-2")[1] == "only 1 of the 2 pods that the gang needs exist"


def test_a_member_that_exits_cleanly_because_it_is_deleted_has_not_succeeded(start):
    sim = start(*nodes(2), *gang("g", 2))
    sim.patch("g-0", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}, status={"phase": "Succeeded"})
    assert degraded(sim) == ["it runs without 1 of the 2 members that it needs"]


@pytest.mark.parametrize("pods", [members("g", 5), workers("g", 5, minimum=3)], ids=["PodGroup", "task group"])
def test_the_room_of_failed_members_is_kept_for_their_replacements(start, pods):
    sim = start(*nodes(1, 3), pod_group("g", 3), *pods[:3])
    sim.add(*replicas("rival", 2))
    sim.run(100)
    end(sim, "Failed", "g-0", "g-1")
    for replacement in pods[3:]:
        sim.run(10)
        sim.add(replacement)
    sim.run(1)
    assert (running(sim), degraded(sim)) == ({"g-2", "g-3", "g-4"}, [""])
    assert not any(hold.vacancy for hold in sim.state.holds.values())


@pytest.mark.parametrize(
    ("minimum", "phase", "gone", "seconds"),
    [(3, "Failed", 1, 30), (2, "Failed", 1, 0), (3, "Succeeded", 1, 0), (3, "Failed", 3, 0)],
    ids=["no replacement comes", "above the minimum", "a success", "the whole gang"],
)
def test_no_room_is_kept_longer_than_it_is_of_use(start, minimum, phase, gone, seconds):
    sim = start(*nodes(3), *gang("g", 3, minimum=minimum))
    sim.add(pod("rival", 1))
    sim.run(5)
    end(sim, phase, *(f"g-{number}" for number in range(gone)))
    if seconds:
        sim.run(seconds - 1)
        assert "rival" not in running(sim)
    sim.run(1)
    assert "rival" in running(sim)


@pytest.mark.parametrize("node_fails", [False, True])
def test_a_replacement_goes_first_also_once_successes_meet_the_minimum(start, node_fails):
    pods = owned(members("g", 6))
    sim = start(*nodes(3), pod("other", 1, nodeName="n3"), pod_group("g", 2), *pods[:2])
    end(sim, "Succeeded", "g-0", "g-1")
    sim.add(*pods[2:4])
    sim.run(5)
    sim.add(*replicas("rival", 2))
    sim.run(5)
    if node_fails:
        sim.patch(sim.entry("g-2").node, kind="Node", spec={"unschedulable": True})
    end(sim, "Failed", "g-2")
    sim.run(10)
    sim.add(pods[4])
    sim.run(60 * node_fails)
    sim.delete(*["other"] * node_fails)
    sim.run()
    assert running(sim) - {"other"} == {"g-3", "g-4"}
    sim.add(pods[5])
    end(sim, "Succeeded", "g-3")
    sim.run(5)
    assert running(sim) - {"other"} == {"g-4", "rival-0"}


def test_a_gang_that_restarts_whole_is_placed_whole_again(start):
    pods = owned(members("g", 6))
    sim = start(*nodes(3), pod_group("g", 3), *pods[:3])
    end(sim, "Failed", "g-0", "g-1", "g-2")
    sim.add(pod("rival", 1, nodeName="n1"), *pods[3:])
    sim.run(60)
    assert running(sim) == {"rival"}


def stateful_set(queue_name=""):
    spec = {"selector": {"matchLabels": {"app": "db"}}}
    controller = manifest("apps/v1", "StatefulSet", "db", namespace="default", spec=spec)
    return controller, *owned([queued("db-0", queue_name)], "StatefulSet", "db")


def test_a_stateful_sets_pod_gets_its_room_in_a_full_queue_back(start):
    controller, replica = stateful_set("q")
    sim = start(*nodes(2), controller, replica, queues=file(queue("q", max=cores(1))))
    sim.add(queued("job", "q"))
    sim.run(60)
    sim.delete("db-0")
    sim.run(1)
    sim.add(replica)
    sim.run()
    assert (running(sim), len(sim.state.pods)) == ({"db-0"}, 2)


@pytest.mark.parametrize(("replaced", "winner"), [(True, "new"), (False, "job")])
def test_a_deployment_keeps_its_room_as_it_rolls_but_not_as_it_shrinks(start, replaced, winner):
    def replica(name):
        return owned([pod(name, 1, labels={"pod-template-hash": name})], "ReplicaSet", f"web-{name}")

    sim = start(*nodes(1), *replica("old"))
    sim.add(pod("job", 1))
    sim.run(5)
    sim.add(*replica("new") * replaced)
    sim.run(1)
    sim.delete("old")
    sim.run()
    assert running(sim) == {winner}


@pytest.mark.parametrize(
    "rival",
    [queued("rival", "owed", preemptionPolicy="Never"), queued("rival", "q", priority=1, preemptionPolicy="Never")],
)
@pytest.mark.parametrize("pods", [stateful_set("q"), gang("db", 2, "q")], ids=["StatefulSet", "gang"])
def test_kept_room_yields_to_a_guarantee_and_to_priority(start, pods, rival):
    sim = start(*nodes(len(pods) - 1), *pods, queues=file(queue("q"), queue("owed", guaranteed=cores(1))))
    sim.add(rival)
    sim.run(5)
    assert "rival" not in running(sim)
    sim.delete("db-0")
    sim.run()
    assert "rival" in running(sim)


@pytest.mark.parametrize(("properties", "evicted"), [({}, []), ({"gang.grace": "2m"}, ["g-1", "g-2"])])
def test_a_gang_that_stays_below_its_minimum_is_degraded_and_may_be_evicted(start, properties, evicted):
    sim = start(*nodes(3), *gang("g", 3, "q"), queues=file(queue("q", properties=properties)))
    end(sim, "Failed", "g-0")
    sim.restart()
    assert warnings(sim.run(119)) == ["the gang is degraded: it runs without 1 of the 3 members that it needs"]
    assert (sim.planner.degraded_gangs(sim.state, sim.now), sim.failed) == ({"root.q": 1}, [])
    assert warnings(sim.run(3600)) == []
    assert sim.failed == evicted


@pytest.mark.parametrize(("replaced", "evicted"), [(False, []), (True, ["g-1"])])
def test_after_a_restart_a_job_is_evicted_as_degraded_only_if_a_member_waits(start, replaced, evicted):
    pods, queues = owned(members("g", 3, "q")), file(queue("q", properties={"gang.grace": "2m"}))
    sim = start(*nodes(2), pod_group("g", 2), *pods[:2], queues=queues)
    sim.delete(sim.entry("g-0").node, kind="Node")
    sim.delete("g-0")
    sim.add(*pods[2:] * replaced)
    sim.restart()
    sim.run(600)
    assert sim.failed == evicted


def test_a_pod_group_that_is_bound_in_part_gives_its_room_back_at_its_timeout(start):
    sim = start(*nodes(2), pod_group("g", 2, scheduleTimeoutSeconds=60))
    first, second = members("g", 2)
    sim.add(first, second)
    sim.failing_binds.add("g-1")
    for decision in sim.step():
        sim.apply(decision)
    sim.add(pod("rival", 1, scheduler="other", nodeName=({"n1", "n2"} - {sim.entry("g-0").node}).pop()))
    sim.restart()
    sim.run(59)
    assert sim.failed == []
    sim.run(1)
    assert (sim.failed, sim.why("g-1")[0]) == (["g-0"], "WaitingForGang")


def test_the_timeout_of_a_pod_group_neither_splits_it_nor_ends_its_run(start):
    pods = members("g", 3)
    sim = start(*nodes(1), pod_group("g", 2, scheduleTimeoutSeconds=60), *pods[:2])
    assert ["scheduleTimeoutSeconds of 60" in each for each in warnings(sim.run(600))] == [True]
    assert not running(sim)
    sim.add(*nodes(2))
    sim.run(1)
    sim.delete("g-0")
    sim.add(pod("rival", 1, scheduler="other", nodeName=({"n1", "n2"} - {sim.entry("g-1").node}).pop()), pods[2])
    sim.run(600)
    assert sim.failed == []


def led(name, **first):
    return [pod_group(name, 3), *members(name, 1, **first)], members(name, 3)[1:]


@pytest.mark.parametrize(
    "first",
    [
        {"labels": {"leaderworkerset.sigs.k8s.io/worker-index": "0"}},
        {"labels": {"batch.kubernetes.io/job-completion-index": "0"}, "annotations": {JOB_SET_EXCLUSIVE: "rack"}},
    ],
    ids=["LeaderWorkerSet", "JobSet"],
)
def test_a_leader_starts_only_with_room_for_its_followers_which_is_kept(start, first):
    (a, followers), (b, _) = led("a", **first), led("b", **first)
    sim = start(*nodes(4), *a, *b, queues=None)
    sim.run(10)
    sim.add(*replicas("rival", 3))
    assert not warnings(sim.run(300))
    assert running(sim) == {"a-0", "rival-0"}
    assert sim.why("b-0")[0] == "Unschedulable"
    for follower in followers:
        sim.add(follower)
        sim.run()
    assert running(sim) == {"a-0", "a-1", "a-2", "rival-0"}


@pytest.mark.parametrize(("cpu", "started"), [(2, 1), (1, 3)])
def test_followers_that_come_together_start_together_whatever_their_size(start, cpu, started):
    leader, _ = led("g", labels={"leaderworkerset.sigs.k8s.io/worker-index": "0"})
    sim = start(*nodes(1, 4), *leader)
    sim.run(60)
    for follower in members("g", 3, cpu=cpu)[1:]:
        sim.add(follower)
        sim.run(1)
    sim.run(60)
    assert len(running(sim)) == started


def test_followers_that_come_one_after_another_do_not_deadlock(start):
    group, *pods = gang("g", 3)
    sim = start(*nodes(3), group)
    for count, each in enumerate(owned(pods, "StatefulSet", "g"), 1):
        sim.add(each)
        sim.run(5)
        assert len(running(sim)) == count


@pytest.mark.parametrize(("count", "started"), [(2, 2), (1, 0)])
def test_the_workers_of_an_mpi_job_start_if_only_the_launcher_is_missing(start, count, started):
    sim = start(*nodes(3), pod_group("g", 3), *owned(members("g", count), "MPIJob"))
    sim.run(600)
    assert (len(running(sim)), degraded(sim)) == (started, [""])


def test_a_trainers_initializer_runs_first_and_then_counts(start):
    job_set = {"jobset.sigs.k8s.io/jobset-uid": "u"}
    first = members("g", 1, labels=job_set | {"jobset.sigs.k8s.io/replicatedjob-name": "dataset-initializer"})
    sim = start(*nodes(2), pod_group("g", 3), *owned(first, name="initializer"))
    sim.run(60)
    assert running(sim) == {"g-0"}
    end(sim, "Succeeded", "g-0")
    sim.add(*owned(members("g", 3, labels=job_set)[1:]))
    sim.run(5)
    assert running(sim) == {"g-1", "g-2"}


def test_a_soft_gang_that_gave_up_evicts_nobody_after_a_restart_either(start):
    pods = workers("g", 4, priority=5)
    sim = start(*nodes(1, 2), pod("low", 1, nodeName="n1"), pods[0])
    sim.run(70)
    sim.restart()
    sim.run(1)
    sim.add(pods[1])
    sim.run(600)
    assert (running(sim), sim.evicted) == ({"low", "g-0"}, [])


def test_an_unbound_placeholder_of_yunikorns_is_deleted_with_the_true_reason(start):
    sim = start(*nodes(1), queued("tg", app="a", annotations={PLACEHOLDER: "true", TASK_GROUP_NAME: "worker"}))
    [why] = [each.why for each in sim.decisions if isinstance(each, DeletePlaceholders)]
    assert why.startswith("YuniKorn left them unbound")


@pytest.mark.parametrize(("hard", "placeholders"), [("3", 0), ("5", 2)])
def test_placeholders_make_way_in_a_tight_resource_quota_and_their_room_is_kept(start, hard, placeholders):
    fields = {"spec": {"hard": {"requests.cpu": hard}}, "status": {"used": {"requests.cpu": "3"}}}
    sim = start(*nodes(1, 3), manifest("v1", "ResourceQuota", "q", namespace="default", **fields), driver("job", 2))
    sim.run(5)
    sim.add(pod("rival", 1))
    sim.run(30)
    assert (len(sim.placeholders()), "rival" in running(sim)) == (placeholders, False)
    sim.add(*executors("job", 2))
    sim.run()
    assert running(sim) == {"job-driver", "job-executor-0", "job-executor-1"}


@pytest.mark.parametrize(
    ("hard", "limits"),
    [
        ({"requests.cpu": "2", "limits.cpu": "3"}, {"cpu": "1001m", "memory": "1Ki"}),
        ({"limits.cpu": "2"}, {"cpu": "1", "memory": "1025"}),
        ({"limits.cpu": "2", "limits.memory": "2Ki"}, {"cpu": "1", "memory": "1Ki"}),
    ],
)
def test_the_limits_of_placeholders_stay_within_a_resource_quota(start, hard, limits):
    groups = task_group("driver", 1), task_group("executor", 2, minResource={"cpu": "1", "memory": "1Ki"})
    quota = manifest("v1", "ResourceQuota", "q", namespace="default", spec={"hard": hard})
    sim = start(*nodes(3), quota, queued("driver", app="a", annotations=declaring(*groups, member_of="driver")))
    sim.run(5)
    assert [each["spec"]["containers"][0]["resources"]["limits"] for each in sim.placeholder_manifests()] == [
        limits
    ] * 2


@pytest.mark.parametrize(("others", "named"), [([], True), ([queued("other", "q")], False)])
def test_drivers_that_fill_a_queue_are_told_of_their_deadlock(start, others, named):
    drivers = [queued(app, "q", app=app, labels={"spark-role": "driver"}) for app in "ab"]
    sim = start(*nodes(4), *drivers, *others, queues=file(queue("q", max=cores(2 + len(others)))))
    sim.add(queued("executor", "q", app="a"))
    sim.run()
    assert ("deadlock" in sim.why("executor")[1], "maxapplications" in sim.why("executor")[1]) == (named, named)


def try_while_requeueing_is_put_off(sim, name):
    sim.planner.update(*sim.context.take_changes(), sim.now)
    sim.planner.queue.activate(sim.state, sim.planner.queue.group_of[sim.entry(name).pod.uid])
    plan = sim.planner.plan(sim.state, sim.now)
    assert sim.context.assume(plan.base, plan.state)
    for each in plan.decisions:
        sim.apply(each)


@pytest.mark.parametrize(
    ("minimum", "seconds", "evicted"),
    [
        pytest.param(2, 0, [], id="the gang can do without it"),
        pytest.param(3, 0, ["low"], id="the gang needs it"),
        pytest.param(2, KEPT_ROOM_SECONDS, ["low"], id="the gang is not looked at in time"),
    ],
)
def test_nobody_is_evicted_until_a_gang_has_said_if_it_needs_a_lost_member_s_room(start, minimum, seconds, evicted):
    running = gang("g", 3, minimum=minimum, priority=10, nodeName="n1")
    sim = start(node("n1", 3), node("n2", 1), *running, pod("low", 1, nodeName="n2"))
    sim.delete("g-0")
    sim.add(pod("mid", 1, priority=10))
    try_while_requeueing_is_put_off(sim, "mid")
    assert not sim.evicted
    sim.now += seconds
    try_while_requeueing_is_put_off(sim, "mid")
    sim.run(1)
    assert (sim.evicted, "mid" in sim.placements()) == (evicted, True)


def test_kept_room_that_is_in_doubt_delays_no_eviction_for_a_pod_that_would_not_fit_there(start):
    running = gang("g", 3, minimum=2, priority=10, nodeName="n1")
    sim = start(node("n1", 3), node("n2", 2), *running, pod("low", 2, nodeName="n2"))
    sim.delete("g-0")
    sim.add(pod("mid", 2, priority=10))
    try_while_requeueing_is_put_off(sim, "mid")
    assert sim.evicted == ["low"]


def test_nobody_is_evicted_for_want_of_kept_room_that_a_lower_minimum_has_just_freed(start):
    running = gang("g", 3, priority=10, nodeName="n1")
    sim = start(node("n1", 3), node("n2", 1), *running, pod("low", 1, nodeName="n2"))
    sim.delete("g-0")
    sim.run()
    sim.add(pod_group("g", 2), pod("mid", 1, priority=10))
    try_while_requeueing_is_put_off(sim, "mid")
    sim.run(1)
    assert (sim.evicted, sim.placements()["mid"]) == ([], "n1")
