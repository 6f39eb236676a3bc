"""No periodic sweep runs here: a pod is tried again only because of what has happened."""

import pytest

from shim.planner.decisions import Bind, Wait
from shim.sandbox.objects import ZONE, node, pod
from tests.evaluating import apart, spread, term, together
from tests.numa_hosts import exporter_zones, pinned
from tests.planner.builders import cores, gang, nodes, queued, replicas
from tests.queues.files import file, queue
from tests.volumes.builders import bound, user

TAINT = {"key": "new", "effect": "NoSchedule"}


def test_a_node_arrives_tainted_and_the_taint_goes_later(start):
    sim = start(pod("a", 1))
    assert sim.why("a") == ("Unschedulable", "no nodes available to schedule pods")
    sim.add(node("n1", taints=[TAINT]))
    sim.run()
    assert "untolerated taint" in sim.why("a")[1]
    sim.add(node("n1"))
    sim.run()
    assert sim.placements() == {"a": "n1"}


@pytest.mark.parametrize(
    ("spec", "change"),
    [
        ({}, {"tolerations": [{"key": "new", "operator": "Exists"}]}),
        ({"tolerations": [{"operator": "Exists"}], "schedulingGates": [{"name": "hold"}]}, {"schedulingGates": None}),
    ],
    ids=["gains a toleration", "loses its last gate"],
)
def test_a_waiting_pod_is_tried_again_when_it(start, spec, change):
    sim = start(node("n1", taints=[TAINT]), pod("a", 1, **spec))
    assert sim.placements() == {}
    sim.patch("a", spec=change)
    sim.run()
    assert sim.placements() == {"a": "n1"}


def test_room_that_is_freed_while_the_attempt_fails_is_not_missed(start):
    sim = start(node("n1", 1), pod("old", 1))
    sim.add(pod("a", 1))
    state, news = sim.context.take_changes()
    sim.planner.update(state, news, sim.now)
    sim.delete("old")
    assert [type(each) for each in sim.planner.plan(state, sim.now).decisions] == [Wait]
    sim.run()
    assert sim.placements() == {"a": "n1"}


@pytest.mark.parametrize(
    "event",
    [
        lambda sim: sim.patch("old", status={"phase": "Succeeded"}),
        lambda sim: sim.patch("old", spec={"containers": pod("old", 1)["spec"]["containers"]}),
        lambda sim: sim.add(node("n1", 3)),
    ],
    ids=["a pod finishes", "a pod shrinks", "the node grows"],
)
def test_waiting_pods_are_tried_when(start, event):
    sim = start(node("n1", 2), pod("old", 2, nodeName="n1"), pod("a", 1))
    assert "a" not in sim.placements()
    event(sim)
    sim.run()
    assert "a" in sim.placements()


def test_the_room_of_a_failed_bind_goes_to_another_pod_while_the_first_rests(start):
    sim = start(node("n1", 2))
    sim.add(pod("a", 2), pod("b", 1))
    bind, _ = sim.step()
    sim.planner.back_off(bind.entry.pod.uid, sim.now + 5)
    sim.context.forget([bind.entry.pod.uid])
    sim.run()
    sim.add(node("n2", 2))
    sim.run(4)
    assert sim.placements() == {"b": "n1"}
    sim.run(1)
    assert sim.placements() == {"a": "n2", "b": "n1"}


def test_a_gang_that_was_left_out_for_a_while_is_placed_afterwards(start):
    sim = start(*gang("g", 2))
    for uid in sim.state.pending:
        sim.planner.back_off(uid, sim.now + 5)
    sim.planner.update(sim.state, sim.state.pending, sim.now)
    sim.add(*nodes(2))
    sim.run(4)
    assert sim.placements() == {}
    sim.run(1)
    assert len(sim.placements()) == 2


def test_a_limit_rises(start):
    sim = start(node("n1"), *replicas("a", 3, "a"), queues=file(queue("a", max=cores(1))))
    sim.configure(file(queue("a", max=cores(2))))
    sim.run()
    assert sim.placements().keys() == {"a-0", "a-1"}


def test_a_claim_binds(start):
    sim = start(*nodes(2), user("a", "data"))
    assert sim.placements() == {}
    sim.add(*bound("data", "n2"))
    sim.run()
    assert sim.placements() == {"a": "n2"}


def test_topology_changes(start):
    sim = start(node("n1", 16), exporter_zones(3, 3), pinned("a", 4))
    assert sim.placements() == {}
    sim.add(exporter_zones(3, 4))
    sim.run()
    assert sim.placements() == {"a": "n1"}


def test_the_pod_that_it_must_be_near_arrives(start):
    sim = start(*nodes(2, 4), pod("a", 1, affinity=together(term("db"))))
    sim.add(pod("db", 1, labels={"app": "db"}, nodeName="n2"))
    sim.run()
    assert sim.placements()["a"] == "n2"


def test_a_pod_that_kept_it_out_of_the_zone_leaves_another_node(start):
    guard = pod("guard", 1, nodeName="small", affinity=apart(term("web", ZONE)))
    zone = {ZONE: "z"}
    sim = start(node("small", 1, labels=zone), node("large", labels=zone), guard, pod("a", 4, labels={"app": "web"}))
    assert "a" not in sim.placements()
    sim.delete("guard")
    sim.run()
    assert sim.placements() == {"a": "large"}


def test_the_zone_that_held_a_spread_back_goes(start):
    web = replicas("web", 2, labels={"app": "web"}, topologySpreadConstraints=[spread("web", ZONE)])
    sim = start(node("n1", labels={ZONE: "a"}), node("full", 0, labels={ZONE: "b"}), *web)
    assert len(sim.placements()) == 1
    sim.delete("full", kind="Node")
    sim.run()
    assert len(sim.placements()) == 2


def test_a_heartbeat_or_our_own_status_write_causes_no_retry_and_no_write(start):
    sim = start(node("n1", 1), pod("a", 2), *gang("g", 2))
    turns = sim.planner.requeuer.futile_turns
    sim.patch("n1", "Node", status={"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "x"}]})
    sim.patch("a", status={"conditions": [{"type": "PodScheduled", "status": "False", "message": "reworded"}]})
    assert sim.run(600) == []
    assert sim.planner.requeuer.futile_turns == turns


def test_pods_that_can_never_fit_are_not_tried_while_others_come_and_go(start):
    sim = start(node("n1", 4), *(pod(f"huge-{cpu}", cpu) for cpu in range(5, 25)))
    sim.add(pod("a", 1))
    assert [type(each) for each in sim.run()] == [Bind]
    sim.delete("a")
    assert sim.run() == []
    assert sim.planner.requeuer.futile_turns == 0


def test_a_pod_that_joins_its_waiting_replicas_is_told_why_without_an_attempt(start):
    sim = start(node("n1", 1), pod("a", 2))
    sim.add(pod("b", 2))
    assert [wait.entry.pod.name for wait in sim.run()] == ["b"]
    assert sim.why("b") == ("Unschedulable", "0/1 nodes are available: 1 Insufficient cpu.")
    assert sim.planner.requeuer.futile_turns == 0


def test_a_rejected_application_that_is_sent_again_to_a_real_queue_runs(start):
    sim = start(node("n1"), queued("a", "typo", app="job"), queues=file(queue("a")))
    sim.delete("a")
    sim.add(queued("b", "a", app="job"))
    state, news = sim.context.take_changes()
    sim.planner.update(state, reversed(list(news)), sim.now)
    sim.run()
    assert sim.placements() == {"b": "n1"}
