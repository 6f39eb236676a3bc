"""What the API server would refuse. Its defaults are compared with the real one's in e2e/test_manifests.py."""

import pytest

from shim.sandbox.objects import manifest, node, pod, priority_class
from tests.offline.builders import ephemeral_volume, limit_range, replica, storage_class, template, workload


def quota(hard, **spec):
    return manifest("v1", "ResourceQuota", "team", spec={"hard": hard, **spec})


def test_limits_become_requests_before_a_limit_range_fills_in_the_rest(apply):
    defaults = limit_range(defaultRequest={"cpu": "100m"}, max={"memory": "1Gi"})
    (only,), inventory = apply(pod("a", limits={"cpu": 2}), live=[defaults])
    assert only.template["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "2", "memory": "1Gi"}
    assert inventory.warnings == []


RUNTIME = manifest("node.k8s.io/v1", "RuntimeClass", "kata", scheduling={"nodeSelector": {"vm": "yes"}})
GOING = manifest("v1", "Namespace", "default")
GOING["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
REFUSED = {
    "namespace default is being deleted": [pod("a"), GOING],
    "selector does not match": [workload(pods=template("other"))],
    '"My_Pod" is not a name': [pod("My_Pod")],
    "there is no PriorityClass gold": [pod("a", priorityClassName="gold")],
    "priority must be left to the PriorityClass, which gives 0": [pod("a", priority=5)],
    "there is no RuntimeClass kata": [pod("a", runtimeClassName="kata")],
    "conflicts with that of RuntimeClass kata": [pod("a", runtimeClassName="kata", nodeSelector={"vm": "no"}), RUNTIME],
    "requests more cpu (2) than its limit (1)": [pod("a", 2), limit_range(default={"cpu": "1"})],
    "needs a limit of a.io/gpu": [pod("a", containers=[{"name": "c", "resources": {"requests": {"a.io/gpu": "1"}}}])],
    "asks for memroy": [pod("a", requests={"memroy": "1Gi"})],
    "a cpu limit of at most 1 per container": [pod("a", limits={"cpu": 2}), limit_range(max={"cpu": "1"})],
    "a cpu request of at least 1 per container": [pod("a", "500m"), limit_range(min={"cpu": "1"})],
    "at most 2 times the request": [pod("a", 1, limits={"cpu": 3}), limit_range(maxLimitRequestRatio={"cpu": "2"})],
    "team: requests.cpu would reach 3, and may be 2": [
        workload(pods=template(cpu=1), replicas=3),
        quota({"requests.cpu": "2"}),
    ],
    "team: count/pods would reach 2": [pod("a"), workload(), quota({"count/pods": "1"})],
    "every container must state limits.memory": [pod("a", 1, "1Gi"), quota({"limits.memory": "9Gi"})],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_the_server_would_refuse_has_its_reason(apply, message):
    assert message in apply(*REFUSED[message])[0][-1].refusal


def test_a_quota_counts_live_pods_but_not_those_replaced(apply):
    live = [quota({"cpu": "3"}), replica("old", cpu=2), pod("other", 1)]
    assert apply(workload(pods=template(cpu=2), strategy={"type": "Recreate"}), live=live)[0][0].refusal == ""
    assert "cpu would reach 3500m" in apply(workload(pods=template(cpu="2.5")), live=live)[0][0].refusal


@pytest.mark.parametrize(
    "hard",
    [
        {"requests.storage": "2500Mi"},
        {"persistentvolumeclaims": "2"},
        {"standard.storageclass.storage.k8s.io/requests.storage": "2Gi"},
    ],
)
def test_a_pod_whose_claim_a_quota_refuses_cannot_run(apply, hard):
    new = workload(pods=template(volumes=[ephemeral_volume()]), replicas=3)
    workloads, _ = apply(new, live=[quota(hard), storage_class()])
    assert [each.names for each in workloads if each.refusal] == [["web-2"]]


ONLY_HIGH = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ({"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 60}, {}),
        ({"scopes": ["BestEffort"]}, {}, {"cpu": 1}),
        ({"scopeSelector": ONLY_HIGH}, {"priorityClassName": "high"}, {}),
    ],
)
def test_a_quota_keeps_to_its_scope(apply, scope, inside, outside):
    live = [quota({"pods": "0"}, **scope), priority_class("high", 1)]
    workloads, _ = apply(pod("inside", **inside), pod("outside", **outside), live=live)
    assert [each.name for each in workloads if each.refusal] == ["inside"]


@pytest.mark.parametrize("key", ["count/deployments.apps", "count/replicasets.apps"])
def test_a_quota_on_object_counts_admits_as_many_as_it_says(apply, key):
    workloads, _ = apply(workload(name="a"), workload(name="b"), live=[quota({key: "1"})])
    assert [key in each.refusal for each in workloads] == [False, True]


def test_a_full_count_refuses_only_an_object_that_is_new(apply):
    workloads, _ = apply(workload(), workload(name="b"), live=[quota({"count/deployments.apps": "1"}), workload()])
    assert [bool(each.refusal) for each in workloads] == [False, True]


def test_objects_that_are_not_read_are_counted_by_the_quotas_status(apply):
    full = quota({"count/daemonsets.apps": "2"}) | {"status": {"used": {"count/daemonsets.apps": "2"}}}
    assert "another DaemonSet" in apply(workload("DaemonSet"), live=[full, node("n1")])[0][0].refusal
