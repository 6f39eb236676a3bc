"""Teams that share GPUs: a guarantee can be collected, no eviction is needless, and a pod that waits is told why."""

import re
from pathlib import Path

import pytest
import yaml

from shim.kube.timestamps import rfc3339
from shim.planner.decisions import GangWarning
from shim.sandbox.objects import GPU, node
from tests.planner.builders import budget, gang, nodes, queued, replicas, workers
from tests.queues.files import file, queue

EXAMPLE = (Path(__file__).parents[2] / "examples/gpu-teams.yaml").read_text()
DELAY = 30
RECLAIM = {"preemption.reclaim": "any"}


def gpus(count=1):
    return {"requests": {GPU: count}}


def machines(count, each):
    return nodes(count, 64, resources={GPU: each})


def team(name, guarantee, *children, **keys):
    return queue(name, *children, guaranteed={GPU: guarantee}, **keys)


def running(sim, stem):
    return sorted(name for name in sim.placements() if name.startswith(f"{stem}-"))


def starved(sim):
    return sim.planner.requeuer.starved_queues(sim.state)


def terminate(sim, name, after):
    sim.patch(name, metadata={"deletionTimestamp": rfc3339(sim.now + after), "deletionGracePeriodSeconds": after})


@pytest.mark.parametrize("build", [gang, workers])
def test_a_gang_that_is_half_borrowed_goes_and_does_not_take_the_gpus_back(start, build):
    sim = start(*machines(2, 8), *build("b", 16, "b", **gpus()), queues=file(team("a", 8), team("b", 8)))
    sim.add(*gang("a", 8, "a", **gpus()))
    sim.run(DELAY)
    assert (len(sim.evicted), len(running(sim, "a"))) == (16, 8)
    sim.add(*gang("again", 16, "b", **gpus()))
    sim.run(3600)
    assert (len(sim.evicted), len(sim.placements())) == (16, 8)


@pytest.mark.parametrize("restarts", [False, True], ids=["live", "restarted"])
@pytest.mark.parametrize("waited", [0, 3600], ids=["at once", "after an hour"])
@pytest.mark.parametrize(
    "owed",
    [
        pytest.param(replicas("a", 4, "a", **gpus()), id="small pods"),
        pytest.param(replicas("a", 1, "a", **gpus(4)), id="a large pod"),
        pytest.param(gang("a", 4, "a", **gpus()), id="a gang"),
        pytest.param(gang("a", 2, "a", **gpus(2)), id="a gang of large pods"),
    ],
)
@pytest.mark.parametrize("short", ["nodes", "quota"])
def test_gpus_that_come_free_one_by_one_go_to_the_owed_queue_before_a_higher_priority(
    start, short, owed, waited, restarts
):
    room, limit = (8, None) if short == "nodes" else (16, {GPU: 8})
    queues = file(team("a", 4), team("b", 4))
    if limit:
        queues = file(queue("org", team("a", 4), team("b", 4), max=limit))
        owed = yaml.safe_load(yaml.safe_dump(owed).replace("root.a", "root.org.a"))
    borrower = "org.b" if limit else "b"
    sim = start(*machines(1, room), *replicas("b", 8, borrower, priority=9, **gpus()), queues=queues)
    sim.add(*replicas("next", 8, borrower, priority=9, **gpus()), *owed)
    sim.run(waited)
    for number in range(4):
        sim.delete(f"b-{number}")
        sim.add(queued(f"next-late-{number}", borrower, priority=9, **gpus()))
        if restarts:
            sim.restart()
        sim.run(waited)
        assert running(sim, "next") == []
    assert len(running(sim, "a")) == sum(each["kind"] == "Pod" for each in owed)
    assert (sim.evicted, starved(sim)) == ([], set())


def test_an_owed_pod_keeps_only_the_gpus_that_it_needs(start):
    sim = start(*machines(2, 4), *replicas("b", 8, "b", priority=9, **gpus()), queues=file(team("a", 4), queue("b")))
    first, second = ([name for name, at in sim.placements().items() if at == each] for each in ("n1", "n2"))
    sim.add(queued("a-0", "a", **gpus(4)), *replicas("next", 8, "b", priority=9, **gpus()))
    for name in (*first[:2], second[0], *first[2:]):
        sim.delete(name)
        sim.run(60)
    assert (sim.placements()["a-0"], len(running(sim, "next"))) == ("n1", 1)


WEB = {"labels": {"app": "web"}}
OBSTACLES = {
    "priority": ([queued("b-0", "b", priority=9, **gpus(4))], {}, "has a higher priority"),
    "offset": ([queued("b-0", "b", **gpus(4))], {"properties": {"priority.offset": "5"}}, "has a higher priority"),
    "budget": ([budget("web", 0), queued("b-0", "b", **WEB, **gpus(4))], {}, "disruption budget default/web"),
    "partly borrowed": ([queued("b-0", "b", **gpus(4))], {"guaranteed": {GPU: 2}}, "root.b below its guarantee"),
    "a gang's priority": (gang("b", 4, "b", priority=9, **gpus()), {}, "has a higher priority"),
    "a gang's budget": ([budget("b", 1), *gang("b", 4, "b", **gpus())], {}, "disruption budget default/b"),
    "priority and budget": (
        [budget("web", 0), queued("b-0", "b", priority=9, **WEB, **gpus(4))],
        {},
        "has a higher priority",
    ),
    "partly borrowed and budget": (
        [budget("web", 0), queued("b-0", "b", **WEB, **gpus(4))],
        {"guaranteed": {GPU: 2}},
        "root.b below its guarantee",
    ),
}


@pytest.mark.parametrize("case", OBSTACLES)
def test_an_owed_pod_is_told_the_pod_the_law_and_the_settings_that_cure_it(start, case):
    borrowers, keys, law = OBSTACLES[case]
    queues = {"a": team("a", 2), "b": queue("b", **keys)}
    sim = start(*machines(1, 4), *borrowers, queues=file(*queues.values()))
    sim.add(queued("a-0", "a", **gpus(2)))
    sim.run(DELAY)
    message = sim.why("a-0")[1]
    assert re.search(rf"queue root\.a is owed this under its guarantee, but pod default/b-\d .*{law}", message)
    assert (sim.evicted, starved(sim)) == ([], {"root.a"})

    for key, value, name in re.findall(r"(preemption\.\w+): ([\w-]+) on root\.(\w+)", message):
        queues[name] |= {"properties": queues[name].get("properties", {}) | {key: value}}
    sim.configure(file(*queues.values()))
    sim.run()
    assert (running(sim, "a"), starved(sim)) == (["a-0"], set())


@pytest.mark.parametrize(
    ("ours", "theirs", "partition", "told"),
    [
        (
            {},
            {"preemption.policy": "disabled"},
            {},
            "pod default/b-0 is protected by preemption.policy: disabled on root.b",
        ),
        (
            {"preemption.policy": "fence"},
            {},
            {},
            "pod default/b-0 is outside root.a, which has preemption.policy: fence",
        ),
        ({"preemption.delay": "1h"}, {}, {}, "it evicts only after the preemption.delay of 3600 s"),
        ({}, {}, {"preemption": {"enabled": False}}, "preemption.enabled: false"),
    ],
    ids=["disabled", "fence", "delay", "partition"],
)
def test_an_owed_pod_is_told_the_setting_that_is_in_the_way_and_runs_without_it(start, ours, theirs, partition, told):
    queues = file(team("a", 1, properties=ours), queue("b", properties=theirs), **partition)
    sim = start(*machines(1, 1), queued("b-0", "b", **gpus()), queues=queues)
    sim.add(queued("a-0", "a", **gpus()))
    sim.run(DELAY)
    assert told in sim.why("a-0")[1]
    sim.configure(file(team("a", 1), queue("b")))
    sim.run()
    assert sim.placements().keys() == {"a-0"}


def test_a_pod_that_is_owed_gpus_and_lacks_cpu_is_told_to_have_that_guaranteed(start):
    sim = start(*machines(1, 8), queued("b-0", "b", 64, **gpus()), queues=file(team("a", 4), team("b", 4)))
    sim.add(queued("a-0", "a", **gpus()))
    sim.run(DELAY)
    assert f"root.b below its guarantee of {GPU}; a guarantee of cpu on root.a would evict it" in sim.why("a-0")[1]
    sim.configure(file(queue("a", guaranteed={GPU: 4, "vcore": 32}), team("b", 4)))
    sim.run()
    assert sim.placements().keys() == {"a-0"}


def test_no_setting_is_offered_against_a_pod_that_runs_within_its_guarantee(start):
    sim = start(*machines(1, 1), queued("b-0", "b", priority=9, **gpus()), queues=file(team("a", 1), team("b", 1)))
    sim.add(queued("a-0", "a", **gpus()))
    sim.run(DELAY)
    assert "the guarantees may add up to more than these nodes have" in sim.why("a-0")[1]
    assert "preemption.reclaim" not in sim.why("a-0")[1]


def test_a_budget_that_covers_two_queues_is_counted_once(start):
    borrowers = [queued(f"{each}-0", each, **WEB, **gpus()) for each in "bc"]
    sim = start(*machines(1, 2), budget("web", 1), *borrowers, queues=file(team("a", 2), queue("b"), queue("c")))
    sim.add(queued("a-0", "a", **gpus(2)))
    sim.run(DELAY)
    assert sim.evicted == []
    assert "disruption budget default/web" in sim.why("a-0")[1]


def test_of_equal_victims_the_newer_goes(start):
    sim = start(*machines(1, 3), queues=file(team("a", 1), queue("b")))
    for name in ("b-0", "b-2", "b-1"):
        sim.add(queued(name, "b", **gpus()))
        sim.run(60)
    sim.add(queued("a-0", "a", **gpus()))
    sim.run(DELAY)
    assert sim.evicted == ["b-1"]


def test_a_gang_spares_whoever_the_whole_plan_can_spare(start):
    queues = file(queue("org", team("a", 4), queue("b"), max={GPU: 6}))
    small = [queued(f"small-{each}", "org.b", nodeName=each, **gpus()) for each in ("n1", "n2")]
    sim = start(*machines(2, 5), *small, queued("large", "org.b", nodeName="n2", **gpus(4)), queues=queues)
    sim.add(*gang("a", 4, "org.a", **gpus()))
    sim.run(DELAY)
    assert (sim.evicted, len(running(sim, "a"))) == (["large"], 4)


@pytest.mark.parametrize(
    "role",
    [{"spark-role": "driver"}, {"ray.io/node-type": "head"}, {"training.kubeflow.org/job-role": "launcher"}],
    ids=str,
)
def test_two_workers_on_another_node_go_before_their_driver(start, role):
    others = replicas("worker", 2, "b", nodeName="n2", **gpus())
    sim = start(*machines(2, 2), *others, queues=file(team("a", 2), queue("b")))
    sim.run(60)
    sim.add(queued("driver", "b", labels=role, **gpus(2)))
    sim.run()
    sim.add(queued("a-0", "a", **gpus(2)))
    sim.run(DELAY)
    assert sorted(sim.evicted) == ["worker-0", "worker-1"]


@pytest.mark.parametrize("restarts", [False, True], ids=["live", "restarted"])
def test_an_overdue_pod_frees_its_quota_but_not_its_node(start, restarts):
    sim = start(*machines(1, 4), queued("dead", "a", **gpus(4)), queues=file(queue("a", max={GPU: 4})))
    terminate(sim, "dead", after=30)
    sim.add(queued("replacement", "a", **gpus(4)))
    sim.run(59)
    assert sim.why("replacement")[0] == "QuotaExceeded"
    if restarts:
        sim.restart()
    sim.run(1)
    assert sim.why("replacement")[0] == "Unschedulable"
    assert "pod default/dead is past its deletion time: delete it by force" in sim.why("replacement")[1]
    sim.add(node("n2", resources={GPU: 4}))
    sim.run()
    assert sim.placements() == {"dead": "n1", "replacement": "n2"}


def test_a_preemptor_whose_victim_never_leaves_turns_to_another(start):
    queues = file(team("a", 1), queue("b"))
    sim = start(*machines(2, 1), *replicas("b", 2, "b", **gpus()), queues=queues, slow_victims=True)
    sim.grace_seconds = 30
    sim.add(queued("a-0", "a", **gpus()))
    sim.run(DELAY + 59)
    assert len(sim.evicted) == 1
    sim.run(1)
    sim.delete(sim.evicted[1])
    sim.run()
    assert running(sim, "a") == ["a-0"]


@pytest.mark.parametrize("restarts", [False, True], ids=["live", "restarted"])
def test_a_victim_with_a_long_grace_period_is_the_only_one(start, restarts):
    queues = file(team("a", 1), queue("b", properties={"preemption.grace": "1h"}))
    slow = replicas("b", 3, "b", terminationGracePeriodSeconds=3600, **gpus())
    sim = start(*machines(3, 1), *slow, queues=queues, slow_victims=True)
    sim.add(queued("a-0", "a", **gpus()))
    sim.run(DELAY)
    terminate(sim, sim.evicted[0], after=3600)
    if restarts:
        sim.restart()
    sim.run(3000)
    assert (len(sim.evicted), starved(sim)) == (1, {"root.a"})


def test_a_guarantee_is_starved_also_while_room_is_reserved_for_it(start):
    spread = [queued(f"b-{each}", "b", nodeName=each, **gpus()) for each in ("n1", "n2")]
    sim = start(*machines(2, 4), *spread, queues=file(team("a", 4), team("b", 4)))
    sim.add(queued("a-0", "a", **gpus(4)))
    sim.run(3600)
    assert (len(sim.state.holds), starved(sim)) == (1, {"root.a"})


@pytest.mark.parametrize("style", [None, "Soft"])
def test_two_large_gangs_in_a_busy_cluster_evict_nobody_and_fall_apart_only_if_they_ask_to(start, style):
    queues = file(team("a", 8), team("b", 8), queue("c"))
    sim = start(*machines(2, 8), *replicas("busy", 8, "c", **gpus()), queues=queues)
    sim.add(*workers("a", 16, "a", style=style, **gpus()), *workers("b", 16, "b", style=style, **gpus()))
    told = [each for each in sim.run(3600) if isinstance(each, GangWarning)]
    assert (sim.evicted, len(sim.placements()), len(told)) == (([], 16, 32) if style else ([], 8, 0))


def tenant(name, count, size=1, **fields):
    """Pods in the namespace that is the first word of their name."""
    return replicas(name, count, namespace=name.partition("-")[0], **gpus(size), **fields)


def tenants_budget(name):
    guard = budget("web", 0)
    return guard | {"metadata": guard["metadata"] | {"namespace": name}}


@pytest.fixture
def teams(start):
    return lambda *objects, **options: start(
        *nodes(8, 64, memory="512Gi", resources={GPU: 8}), *objects, queues=EXAMPLE, **options
    )


@pytest.mark.parametrize("borrower", ["speech", "students"])
def test_in_the_example_each_team_collects_its_guarantee_whatever_the_borrower_does(teams, borrower):
    sim = teams(tenants_budget(borrower), *tenant(f"{borrower}-old", 64, priority=10**6, **WEB))
    assert len(sim.placements()) == 64
    sim.add(*tenant("vision", 4, 8), *tenant("serving", 16))
    sim.run(DELAY - 1)
    assert sim.evicted == []
    sim.run(1)
    sim.add(*tenant(f"{borrower}-again", 40, priority=10**6, **WEB))
    sim.run(3600)
    assert [len(running(sim, each)) for each in ("vision", "serving", borrower)] == [3, 16, 24]
    assert (len(sim.evicted), starved(sim)) == (40, set())


@pytest.mark.parametrize("whole", [{"cpu": 64}, {"memory": "512Gi"}], ids=["cpu", "memory"])
def test_in_the_example_one_gpu_and_the_rest_of_each_node_keep_no_team_out(teams, whole):
    sim = teams(*tenant("speech", 8, **whole))
    sim.add(*tenant("vision", 3, 8, cpu=64, memory="512Gi"))
    sim.run(DELAY)
    assert (len(running(sim, "vision")), len(sim.evicted)) == (3, 3)


def test_in_the_example_nobody_spends_another_teams_guarantee(teams):
    sim = teams(*tenant("speech", 64, app="job"))
    sim.add(*tenant("students", 1, queue="vision"), *tenant("speech-more", 1, queue="vision"))
    sim.add(*tenant("root", 1), *tenant("students-same-id", 1, app="job"))
    sim.run(3600)
    found = {(each.pod.namespace, sim.state.quotas.apps[each.app].queue.path) for each in sim.state.pods.values()}
    assert found == {("students", "root.shared"), ("speech", "root.speech"), ("root", "root.shared")}
    assert sim.evicted == []


def test_in_the_example_urgent_work_displaces_only_the_teams_own(teams):
    sim = teams(*tenant("vision", 24, priority=1), *tenant("speech", 40))
    sim.add(*tenant("vision-urgent", 1, priority=9))
    sim.run(3600)
    assert ([name.partition("-")[0] for name in sim.evicted], len(running(sim, "vision-urgent"))) == (["vision"], 1)


def test_in_the_example_urgent_work_within_the_guarantee_displaces_a_borrower_and_not_the_teams_own(teams):
    sim = teams(*tenant("vision", 8, priority=-1), *tenant("speech", 56))
    sim.add(*tenant("vision-urgent", 1, priority=9))
    sim.run(DELAY)
    assert ([name.partition("-")[0] for name in sim.evicted], len(running(sim, "vision"))) == (["speech"], 9)


def test_in_the_example_priorities_do_not_count_between_teams_that_both_borrow(teams):
    sim = teams(*tenant("vision", 39, priority=9), *tenant("speech", 24), *tenant("students", 1))
    sim.add(*tenant("vision-next", 1, priority=9), *tenant("speech-next", 1))
    sim.run(60)
    sim.remove([each for each in sim.state.pods.values() if each.pod.namespace == "students"])
    sim.run()
    assert (sim.evicted, running(sim, "speech-next"), running(sim, "vision-next")) == ([], ["speech-next-0"], [])


def test_in_the_example_services_keep_their_budgets_and_do_not_borrow(teams):
    sim = teams(tenants_budget("serving"), *tenant("serving", 17, **WEB))
    sim.add(*tenant("serving-urgent", 1, priority=9), *tenant("vision", 24), *tenant("speech", 24))
    sim.run(3600)
    assert (sim.evicted, [len(running(sim, each)) for each in ("serving", "vision", "speech")]) == ([], [16, 24, 24])


def test_in_the_example_other_namespaces_evict_nobody_not_even_each_other(teams):
    sim = teams(*tenant("students", 32), *tenant("vision", 32))
    sim.add(*tenant("interns", 1, priority=10**6))
    sim.run(3600)
    assert sim.evicted == []
