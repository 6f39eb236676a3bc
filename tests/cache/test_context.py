"""Events, assumptions and the lock."""

import pytest

from shim.cache.pod_info import ASSUMED, BOUND, WAITING
from shim.model.change import Change
from shim.model.pod import Pod
from shim.sandbox.objects import ZONE, namespace, node, pod, priority_class
from tests.evaluating import EvaluatedCluster, apart, service, spread, term
from tests.queues.files import file, queue

DELETING = {"deletionTimestamp": "2027-01-01T00:00:00Z"}
IN_TEAM = {"queue": "root.team"}


def two_nodes(*objects, **options):
    return EvaluatedCluster(*(node(name, labels={ZONE: "a"}) for name in ("n1", "n2")), *objects, **options)


def queue_cpu(cluster):
    return cluster.state.quotas.usage_of("root").used.get("cpu", 0)


def test_a_failed_bind_refunds_the_node_and_the_queue_exactly_once():
    cluster = two_nodes(pod("a", 2), pod("resident", 1, nodeName="n1"))
    cluster.assume("a", "n1")
    assert (cluster.used("n1"), queue_cpu(cluster)) == (3000, 3000)
    cluster.forget("a")
    cluster.forget("a")
    assert (cluster.used("n1"), queue_cpu(cluster), cluster.entry("a").status) == (1000, 1000, WAITING)
    cluster.assume("a", "n2")
    assert (cluster.used("n1"), cluster.used("n2"), queue_cpu(cluster)) == (1000, 2000, 3000)
    cluster.check()


def test_a_pod_assumed_on_one_node_and_bound_to_another_is_charged_to_that_one_only():
    cluster = two_nodes(pod("a", 2))
    cluster.assume("a", "n1")
    cluster.bind("a", "n2")
    cluster.forget("a")  # the 409 comes later
    assert (cluster.used("n1"), cluster.used("n2"), cluster.entry("a").status) == (0, 2000, BOUND)
    cluster.check()


def test_an_event_that_still_shows_an_assumed_pod_unbound_keeps_the_assumption():
    cluster = two_nodes(pod("a", 2))
    cluster.assume("a", "n2")
    cluster.patch("a", metadata={"labels": {"new": "label"}})
    assert (cluster.used("n2"), cluster.entry("a").status) == (2000, ASSUMED)
    cluster.check()


def test_an_assumed_pod_that_is_being_deleted_counts_until_it_is_forgotten():
    cluster = two_nodes(pod("a", 2))
    cluster.assume("a", "n1")
    cluster.patch("a", metadata=DELETING)
    assert cluster.used("n1") == 2000
    cluster.forget("a")
    assert not cluster.state.pods
    cluster.check()


def test_a_node_deleted_before_its_pods_leaves_at_once_and_they_still_count_if_it_returns():
    cluster = EvaluatedCluster(node("n1"), pod("resident", 7, nodeName="n1"), pod("small", 1), pod("large", 2))
    assert cluster.best("small") == "n1"
    cluster.delete("n1", kind="Node")
    assert (cluster.best("small"), cluster.explain("small").message) == (None, "no nodes available to schedule pods")
    cluster.check()
    cluster.add(node("n1"))
    assert (cluster.best("small"), cluster.best("large")) == ("n1", None)
    cluster.check()


def test_a_bound_pod_that_arrives_before_its_node_counts_once_the_node_appears():
    cluster = EvaluatedCluster(pod("resident", 7, nodeName="n1", scheduler="other"), pod("a", 2))
    cluster.add(node("n1"))
    assert cluster.explain("a").message == "0/1 nodes are available: 1 Insufficient cpu."
    cluster.check()


def test_a_node_replaced_by_a_smaller_one_shows_in_the_next_snapshot_only():
    cluster = EvaluatedCluster(node("n1", 8), pod("a", 4))
    before = cluster.state
    assert cluster.best("a") == "n1"
    cluster.delete("n1", kind="Node")
    cluster.add(node("n1", 2))
    assert cluster.best("a") is None
    assert cluster.evaluator.select(before, cluster.entry("a")).node == "n1"
    cluster.check()


def test_the_same_event_twice_changes_totals_once():
    cluster = two_nodes()
    for cpu in (2, 3):
        cluster.add(*[pod("a", cpu, nodeName="n1")] * 2)
        assert cluster.used("n1") == queue_cpu(cluster) == cpu * 1000
    pod_gone, node_gone = Change("Pod", "default/a", cluster.entry("a").pod.uid, None), Change("Node", "n2", "", None)
    cluster.context.apply([pod_gone, node_gone] * 2)
    assert (cluster.used("n1"), queue_cpu(cluster), cluster.state.nodes.count) == (0, 0, 1)
    cluster.check()


def test_a_handler_that_raises_releases_the_lock_and_applies_nothing():
    cluster = two_nodes(pod("a", 2, nodeName="n1"))
    before, good = cluster.state, cluster.entry("a").pod
    cluster.context.take_changes()
    shapeless = Pod("default/b", "b", "default", good.labels, None, good.membership, node="n1")
    with pytest.raises(AttributeError):
        cluster.context.apply([Change("Pod", good.key, good.uid, None), Change("Pod", "default/b", "b", shapeless)])
    assert cluster.context.take_changes() == (before, {})
    cluster.check()
    cluster.delete("a")
    assert cluster.used("n1") == 0


@pytest.mark.timeout(10)
def test_a_source_of_events_that_stalls_does_so_outside_the_lock():
    cluster = two_nodes()

    def stalling():
        yield Change("Node", "n1", "", None)
        cluster.add(node("n3"))  # would never return if the lock were held

    cluster.context.apply(stalling())
    assert set(cluster.state.nodes.by_name) == {"n2", "n3"}
    cluster.check()


STALE = {
    "its node fills": lambda cluster: cluster.add(pod("other", 7, nodeName="n1", scheduler="other")),
    "its node is cordoned": lambda cluster: cluster.patch("n1", "Node", spec={"unschedulable": True}),
    "its node goes": lambda cluster: cluster.delete("n1", kind="Node"),
    "the pod goes": lambda cluster: cluster.delete("a"),
    "the pod is bound": lambda cluster: cluster.bind("a", "n2"),
    "a pod that it avoids lands in the zone": lambda cluster: cluster.patch("far", metadata={"labels": {"app": "db"}}),
    "a pod that avoids it lands in the zone": lambda cluster: cluster.add(
        pod("other", nodeName="n2", scheduler="other", affinity=apart(term("web", ZONE)))
    ),
    "another node joins the zone": lambda cluster: cluster.patch("n3", "Node", metadata={"labels": {ZONE: "a"}}),
    "its queue fills": lambda cluster: cluster.add(pod("other", 3, labels=IN_TEAM, nodeName="n2")),
    "its queue shrinks": lambda cluster: cluster.configure(file(queue("team", max={"vcore": 1}))),
}


def picky_cluster():
    return two_nodes(
        node("n3", labels={ZONE: "b"}),
        pod("db", labels={"app": "db"}, nodeName="n3", scheduler="other"),
        pod("far", nodeName="n2", scheduler="other"),
        pod("a", 2, labels={"app": "web", **IN_TEAM}, affinity=apart(term("db", ZONE))),
        queues=file(queue("team", max={"vcore": 4})),
    )


@pytest.mark.parametrize("change", STALE)
def test_a_plan_is_refused_whole_once_something_that_it_relied_on_has_changed(change):
    cluster = picky_cluster()
    plan = cluster.plan("a", "n1")
    STALE[change](cluster)
    before = cluster.state
    assert not cluster.context.assume(*plan)
    assert cluster.state is before
    cluster.check()


def test_a_plan_survives_changes_that_it_did_not_rely_on_but_is_taken_only_once():
    cluster = picky_cluster()
    plan = cluster.plan("a", "n1")
    cluster.add(pod("other", 1, nodeName="n2", scheduler="other"), node("n1", labels={ZONE: "a"}))
    assert [cluster.context.assume(*plan) for _ in range(2)] == [True, False]
    assert (cluster.used("n1"), cluster.used("n2")) == (2000, 1000)
    cluster.check()


def test_a_forgotten_pod_catches_up_with_namespaces_and_priority_classes():
    avoids_prod = apart(term("db", ZONE, namespaceSelector={"matchLabels": {"tier": "prod"}}))
    cluster = two_nodes(namespace("shop"), pod("a", affinity=avoids_prod, priorityClassName="high"))
    cluster.assume("a")
    cluster.add(namespace("shop", labels={"tier": "prod"}), priority_class("high", 10))
    cluster.forget("a")
    plan = cluster.plan("a", "n1")
    cluster.add(pod("db", namespace="shop", labels={"app": "db"}, nodeName="n2", scheduler="other"))
    assert not cluster.context.assume(*plan)
    assert cluster.entry("a").priority == 10
    cluster.check()


def test_selector_counts_are_shared_and_dropped_with_the_last_pod_that_uses_them():
    rules = {"affinity": apart(term("web")), "topologySpreadConstraints": [spread("web", ZONE)]}
    replicas = [pod(name, labels={"app": "web"}, **rules) for name in ("a", "b")]
    cluster = two_nodes(*replicas, service("db"), pod("c", labels={"app": "db"}))
    cluster.bind("a", cluster.assume("a"))
    assert sorted(tally.total for tally in cluster.state.affinity.tracked.values()) == [0, 1, 1]
    cluster.delete("b", "c")
    assert len(cluster.state.affinity.tracked) == 2
    cluster.patch("a", status={"phase": "Succeeded"})
    peers = cluster.state.affinity
    assert not (peers.tracked or peers.users or peers.existing_terms or peers.label_groups)
    cluster.check()


def test_counts_stay_right_when_a_selector_spans_hundreds_of_nodes():
    names = [f"n{number:03}" for number in range(200)]
    cluster = EvaluatedCluster(*map(node, names), pod("a", affinity=apart(term("web"))))
    cluster.add(*(pod(name, labels={"app": "web"}, nodeName=name) for name in names))
    assert cluster.best("a") is None
    cluster.add(*(node(f"later-{number}", unschedulable=True) for number in range(20)))
    cluster.delete("n150")
    assert list(cluster.explain("a").fits) == ["n150"]
    cluster.check()
