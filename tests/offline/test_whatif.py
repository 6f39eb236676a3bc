import json

import pytest

from shim.model.errors import UserError
from shim.offline.whatif import add_nodes, drain
from shim.sandbox.objects import manifest, node, pod
from tests.offline.builders import budget, ephemeral_volume, inventory_of, owned, replica, storage_class

TOPOLOGY = "shim-scheduler/topology"
DEDICATED = {"key": "gpu", "effect": "NoSchedule"}
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def residents():
    static = pod("etcd", nodeName="n1", annotations={"kubernetes.io/config.mirror": "abc"})
    return [owned(pod("logs", nodeName="n1"), "DaemonSet", "logs"), static]


def test_copies_are_fresh_nodes_with_their_daemons_and_drivers():
    report = {"version": 1, "cpus": [], "allocations": [{"pod": "x"}]}
    labels = {"zone": "a", "topology.lvm.io/node": "n1"}
    annotations = {TOPOLOGY: json.dumps(report)}
    original = node("n1", labels=labels, annotations=annotations, unschedulable=True, taints=[DEDICATED, CORDON])
    drivers = manifest("storage.k8s.io/v1", "CSINode", "n1", spec={"drivers": [{"name": "disk"}]})
    inventory = inventory_of(original, drivers, replica("web"), *residents())

    assert add_nodes(inventory, "2:n1") == ["n1-copy-1", "n1-copy-2"]

    copy = inventory.get("Node", name := "n1-copy-2")
    assert copy["metadata"]["labels"] == {"kubernetes.io/hostname": name, "topology.lvm.io/node": name, "zone": "a"}
    assert copy["spec"] == {"taints": [DEDICATED]}
    assert json.loads(copy["metadata"]["annotations"][TOPOLOGY]) == report | {"allocations": []}
    assert inventory.get("CSINode", name)["spec"] == drivers["spec"]
    on_copy = [each["metadata"]["name"] for each in inventory.objects("Pod") if each["spec"]["nodeName"] == name]
    assert on_copy == [f"logs-{name}", f"etcd-{name}"]
    assert inventory.get("Node", "n1") == original
    assert add_nodes(inventory, "1:n1") == ["n1-copy-3"]


def test_copies_have_the_numa_zones_of_the_original_with_nothing_taken():
    zones = [{"name": "node-0", "resources": [{"name": "cpu", "allocatable": "8", "available": "1"}]}]
    inventory = inventory_of(
        node("n1"), manifest("topology.node.k8s.io/v1alpha2", "NodeResourceTopology", "n1", zones=zones)
    )
    add_nodes(inventory, "1:n1")
    assert inventory.get("NodeResourceTopology", "n1-copy-1")["zones"][0]["resources"][0]["available"] == "8"


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ("worker-1", "takes COUNT:NODE"),
        ("0:worker-1", "takes COUNT:NODE"),
        ("5001:worker-1", "limit of 5,000"),
        ("1:wroker-1", "there is no node wroker-1; did you mean worker-1"),
    ],
)
def test_bad_requests_for_nodes(request_, message):
    with pytest.raises(UserError, match=message):
        add_nodes(inventory_of(node("worker-1")), request_)


def test_a_drain_cordons_the_node_and_gives_back_the_pods_that_move():
    leaving = replica("leaving")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    done = replica("done") | {"status": {"phase": "Succeeded"}}
    running = replica("web") | {"status": {"phase": "Running"}}
    inventory = inventory_of(node("n1"), running, replica("far", node="n2"), leaving, done, *residents())

    (moved,) = (each.pod for each in drain(inventory, "n1"))

    assert (moved["metadata"]["name"], moved["status"]) == ("web", {"phase": "Pending"})
    assert "nodeName" not in moved["spec"]
    assert inventory.names("Pod") == ["far", "done", "logs", "etcd"]
    assert inventory.get("Node", "n1")["spec"] == {"unschedulable": True, "taints": [CORDON]}
    assert inventory.warnings == []


def denials(*objects):
    return [each.denial and each.denial.reason for each in drain(inventory_of(node("n1"), *objects), "n1")]


def test_no_pod_under_two_budgets_is_evicted():
    lenient = budget() | {"status": {"disruptionsAllowed": 2}}
    second = lenient | {"metadata": lenient["metadata"] | {"name": "second"}}
    assert denials(replica("web"), lenient) == [None]
    assert denials(replica("web"), lenient, second) == ["EvictionRefused"]


UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}


@pytest.mark.parametrize(
    ("status", "spec", "healthy", "denial"),
    [
        ({"phase": "Pending"}, {}, 0, None),
        ({"phase": "Running"}, {"unhealthyPodEvictionPolicy": "AlwaysAllow"}, 1, "EvictionRefused"),
        (UNREADY, {}, 0, "EvictionRefused"),
        (UNREADY, {}, 1, None),
        (UNREADY, {"unhealthyPodEvictionPolicy": "AlwaysAllow"}, 0, None),
    ],
)
def test_a_spent_budget_may_let_a_pod_go_that_is_not_ready(status, spec, healthy, denial):
    spent = budget(**spec) | {"status": {"disruptionsAllowed": 0, "currentHealthy": healthy, "desiredHealthy": 1}}
    assert denials(replica("web") | {"status": status}, spent) == [denial]


def test_an_ephemeral_volume_does_not_tie_a_drained_pod_to_its_node():
    bound = owned(manifest("v1", "PersistentVolumeClaim", "web-scratch", spec={"volumeName": "local"}), "Pod", "web")
    inventory = inventory_of(node("n1"), replica("web", volumes=[ephemeral_volume()]), bound, storage_class())
    drain(inventory, "n1")
    assert "volumeName" not in inventory.get("PersistentVolumeClaim", "web-scratch")["spec"]
