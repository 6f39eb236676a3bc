import pytest

from shim.framework.settings import Settings
from shim.model.membership import ALLOW_PREEMPTION
from shim.planner.recheck import pre_bind_check
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import ZONE, container, node, pod
from tests.evaluating import apart, term, together
from tests.numa.machines import machine
from tests.numa_hosts import host, pinned
from tests.planner.builders import budget, gang, nodes, replicas
from tests.simulation import Simulation
from tests.volumes import builders as storage

WEB = {"app": "web"}


def running(name, node="n1", cpu=1, **fields):
    return pod(name, cpu, nodeName=node, **fields)


def urgent(cpu=1, name="urgent", **fields):
    return pod(name, cpu, priority=10, **fields)


def nomination(sim, name="urgent"):
    return sim.entry(name).pod.nominated


def test_the_least_important_pod_goes_even_if_it_is_still_in_phase_pending(start):
    low = [running("five", priority=5), running("one", "n2", priority=1), running("three", "n2", priority=3)]
    sim = start(node("n1", 1), node("n2", 2), *low, urgent())
    assert sim.evicted == ["one"]
    assert sim.placements()["urgent"] == "n2"


def test_one_large_victim_is_better_than_two_small_ones(start):
    sim = start(*nodes(2, 2), running("a"), running("b"), running("large", "n2", 2), urgent(2))
    assert sim.evicted == ["large"]


def test_a_victim_that_is_not_needed_after_all_is_spared(start):
    sim = start(node("n1", 4), running("small"), running("large", cpu=3, priority=1), urgent(3))
    assert sim.evicted == ["large"]


def test_a_pod_that_opts_out_goes_last(start):
    shy = running("shy", annotations={ALLOW_PREEMPTION: "false"})
    sim = start(*nodes(2), shy, running("other", "n2", priority=5), urgent())
    assert sim.evicted == ["other"]
    sim.add(urgent(name="second"))
    sim.run()
    assert sim.evicted == ["other", "shy"]


def owned_by(kind):
    manifest = running("old", namespace="kube-system")
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": "x", "uid": "x", "controller": True}]
    return manifest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(running("old", priority=10), urgent(), id="of equal priority"),
        pytest.param(running("old"), urgent(preemptionPolicy="Never"), id="for a pod that never preempts"),
        pytest.param(running("old"), urgent(2), id="for a pod that still would not fit"),
        pytest.param(running("old"), urgent(nodeSelector={"disk": "ssd"}), id="from an unsuitable node"),
        pytest.param(running("old", scheduler="other"), urgent(), id="of another scheduler"),
        pytest.param(owned_by("DaemonSet"), urgent(), id="of a DaemonSet"),
        pytest.param(
            running("old", namespace="kube-system", annotations={"kubernetes.io/config.mirror": "x"}),
            urgent(),
            id="that is static",
        ),
        pytest.param(running("old", labels=WEB), urgent(affinity=together(term("web"))), id="that must be near"),
    ],
)
def test_no_pod_is_evicted(start, old, new):
    sim = start(node("n1", 1), old, new)
    assert (sim.evicted, nomination(sim), sim.why("urgent")[0]) == ([], "", "Unschedulable")


def test_a_setting_makes_other_schedulers_pods_victims_but_never_a_daemon(start):
    settings = Settings(preempt_foreign=True)
    old = [owned_by("DaemonSet"), running("foreign", "n2", scheduler="other")]
    sim = start(*nodes(2), *old, urgent(), urgent(name="second"), settings=settings)
    assert sim.evicted == ["foreign"]


def test_a_disruption_budget_holds_until_it_allows_more(start):
    sim = start(node("n1", 2), *replicas("web", 2, labels=WEB), budget("web", 1))
    sim.add(urgent(2))
    sim.run()
    assert sim.evicted == []
    assert sim.why("urgent")[1].endswith("pod default/web-1 is protected by the disruption budget default/web.")
    sim.add(budget("web", 2))
    sim.run()
    assert sorted(sim.evicted) == ["web-0", "web-1"]


def test_a_budget_is_counted_across_the_preemptors_of_one_slice(start):
    sim = start(*nodes(3), *replicas("web", 3, labels=WEB), budget("web", 2))
    sim.add(*replicas("urgent", 3, priority=10))
    sim.step()
    assert len(sim.state.leaving) == 2


def test_the_holder_of_a_host_port_goes_although_there_is_room(start):
    listening = {"containers": [container("main", 1, ports=[{"containerPort": 80, "hostPort": 80}])]}
    sim = start(node("n1"), running("idle"), running("holder", priority=5, **listening), urgent(**listening))
    assert sim.evicted == ["holder"]


@pytest.mark.parametrize("whose", ["the victim's", "the preemptor's"])
def test_a_pod_goes_that_anti_affinity_puts_in_the_way(start, whose):
    shun, label = {"affinity": apart(term("web"))}, {"labels": WEB}
    theirs, ours = (shun, label) if whose == "the victim's" else (label, shun)
    sim = start(node("n1"), running("idle"), running("rival", priority=5, **theirs), urgent(**ours))
    assert sim.evicted == ["rival"]


def test_nobody_goes_while_a_stronger_pod_elsewhere_in_the_zone_is_in_the_way(start):
    old = [running("low"), running("web", "n2", labels=WEB, priority=20)]
    sim = start(*nodes(2, labels={ZONE: "z"}), *old, urgent(affinity=apart(term("web", ZONE))))
    assert sim.evicted == []


@pytest.mark.parametrize(("cpus", "victims"), [(4, 1), (9, 0)])
def test_victims_must_clear_one_numa_node(start, cpus, victims):
    sim = start(host(machine(8, 8)), pinned("a", 5), pinned("b", 5))
    assert len(sim.placements()) == 2
    sim.add(pinned("urgent", cpus, priority=10))
    sim.run()
    assert (len(sim.evicted), "urgent" in sim.placements()) == (victims, bool(victims))


@pytest.fixture
def nominated(start):
    """Two victims are terminating on n1, and two more pods could be evicted from n2."""
    old = [running("a"), running("b"), running("c", "n2", priority=1), running("d", "n2", priority=1)]
    sim = start(*nodes(2, 2), *old, urgent(2), slow_victims=True)
    assert (sorted(sim.evicted), nomination(sim)) == (["a", "b"], "n1")
    return sim


@pytest.mark.parametrize("restarts", [False, True])
def test_while_victims_terminate_no_more_are_chosen_and_the_room_is_kept(nominated, restarts):
    sim = nominated
    sim.add(pod("small", 1))
    sim.delete("a")
    if restarts:
        sim.restart()
    sim.run(600)
    assert (len(sim.evicted), nomination(sim), "small" in sim.placements()) == (2, "n1", False)
    sim.delete("b")
    sim.run()
    assert sim.placements() == {"urgent": "n1", "c": "n2", "d": "n2"}


def test_the_room_is_released_when_the_preemptor_is_deleted(nominated):
    nominated.add(pod("small", 1))
    nominated.delete("a", "urgent")
    nominated.run()
    assert nominated.placements()["small"] == "n1"


def test_the_room_is_released_when_the_preemptor_fits_elsewhere(nominated):
    nominated.add(node("n3", 2))
    nominated.run()
    assert (nominated.placements()["urgent"], len(nominated.state.holds)) == ("n3", 0)


@pytest.mark.parametrize(
    "event",
    [lambda sim: sim.add(node("n1", 2, unschedulable=True)), lambda sim: sim.delete("n1", kind="Node")],
    ids=["is cordoned", "is deleted"],
)
def test_the_nomination_is_cleared_when_its_node(nominated, event):
    nominated.add(budget("web", 0))
    nominated.patch("c", metadata={"labels": WEB}, status={"phase": "Running"})
    event(nominated)
    nominated.run()
    assert (nomination(nominated), len(nominated.state.holds)) == ("", 0)


def test_a_stronger_pod_takes_the_room_over_without_more_victims(nominated):
    sim = nominated
    sim.add(pod("strongest", 2, priority=20))
    sim.run()
    assert (nomination(sim, "strongest"), nomination(sim)) == ("n1", "n2")
    assert sorted(sim.evicted) == ["a", "b", "c", "d"]


def test_planning_leaves_the_snapshot_unchanged(start):
    sim = start(*nodes(4), *replicas("low", 3))
    sim.add(urgent(), *gang("g", 2, priority=5), pod("large", 2))
    base, news = sim.context.take_changes()
    before = dict(base.pods), base.nodes.free["cpu"].tolist(), dict(base.quotas.usage)
    sim.planner.update(base, news, sim.now)
    sim.planner.requeue(base, sim.now)
    assert len(sim.planner.plan(base, sim.now).state.leaving) == 2
    assert (dict(base.pods), base.nodes.free["cpu"].tolist(), dict(base.quotas.usage)) == before


def test_an_aligned_pod_beside_a_nominee_is_predicted_as_the_kubelet_will_find_the_node():
    nominee = pinned("nominee", 4, scheduler="other") | {"status": {"nominatedNodeName": "n1"}}
    cluster = Simulation(host(machine(8, 8)), nominee, pinned("small", 1))

    (bind,) = cluster.step()

    assert pre_bind_check(cluster.planner.evaluator, cluster.state, bind.entry) == ""
    cluster.check()


def test_an_aligned_pod_may_not_take_the_numa_node_that_a_preemptor_waits_for():
    cluster = Simulation(host(machine(4, 4)), slow_victims=True)
    for each in (pinned("victim", 3), pinned("other", 3, priority=9)):
        cluster.add(each)
        cluster.run(1)
    cluster.add(pinned("urgent", 4, priority=9))
    cluster.run()
    cluster.add(pinned("small", 1))
    cluster.run()
    assert "keeping the NUMA node for a waiting pod" in cluster.why("small")[1]

    cluster.delete("victim")
    cluster.run()

    assert cluster.placements().keys() == {"other", "urgent", "small"}
    cluster.check()


def test_a_gang_does_not_evict_the_pod_that_one_of_its_members_must_be_near(start):
    sim = start(node("n1", 4), pod("cache", 1, labels={"app": "cache"}))
    sim.add(*gang("g", 1, cpu=1, minimum=2, priority=5))
    sim.add(pod("reader", 3, labels={POD_GROUP: "g"}, priority=5, affinity=together(term("cache"))))
    sim.run(5)
    assert (sim.evicted, sim.placements()) == ([], {"cache": "n1"})


def test_a_replica_does_not_evict_far_from_the_nominee_that_it_must_be_near(start):
    sim = start(*nodes(2), *replicas("low", 2), slow_victims=True)
    sim.add(*replicas("web", 2, priority=5, labels=WEB, affinity=together(term("web"))))
    sim.run(5)
    assert len(sim.evicted) == 1


def test_a_replica_evicts_beside_its_peer_once_that_one_runs(start):
    zones = [node(f"n{number}", 1, labels={ZONE: zone}) for number, zone in enumerate("aba")]
    sim = start(*zones, *replicas("low", 3), slow_victims=True)
    sim.add(*replicas("web", 2, priority=5, labels=WEB, affinity=together(term("web", ZONE))))
    for victim in ("low-0", "low-2"):
        sim.run(5)
        sim.delete(victim)
    sim.run()
    assert sim.placements() == {"web-0": "n0", "low-1": "n1", "web-1": "n2"}
    assert sim.evicted == ["low-0", "low-2"]


def test_two_pods_do_not_both_evict_for_the_one_free_volume():
    wanting = [storage.user(name, name, cpu=1, priority=9) for name in "ab"]
    shelf = [storage.local_class(), storage.volume("last"), storage.claim("a"), storage.claim("b")]
    cluster = Simulation(*nodes(2, 1), *shelf, running("x"), running("y", "n2"), *wanting, slow_victims=True)

    cluster.run()

    assert len(cluster.evicted) == 1
    cluster.check()
