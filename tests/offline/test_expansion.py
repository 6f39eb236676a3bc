"""Which pods a manifest asks for, and which it replaces."""

import pytest

from shim.model.errors import UserError
from shim.sandbox.objects import manifest, node, pod, priority_class
from tests.offline.builders import budget, owned, replica, workload

COUNTS = {
    "a pod": (pod("web"), ["web"]),
    "one replica by default": (workload(), ["web-0"]),
    "a ReplicaSet": (workload("ReplicaSet", replicas=2), ["web-0", "web-1"]),
    "a StatefulSet's ordinals": (workload("StatefulSet", replicas=2, ordinals={"start": 5}), ["web-5", "web-6"]),
    "a Job runs one at a time": (workload("Job", completions=9), ["web-0"]),
    "no more than its completions": (workload("Job", parallelism=9, completions=2), ["web-0", "web-1"]),
    "a CronJob is one Job": (workload("CronJob", parallelism=2), ["web-0", "web-1"]),
}


@pytest.mark.parametrize("case", COUNTS)
def test_pods_asked_for(apply, case):
    body, names = COUNTS[case]
    (only,), inventory = apply(body)
    assert (only.kind, only.name, only.names, inventory.warnings) == (body["kind"], "web", names, [])


def test_the_given_namespace_is_for_objects_that_name_none(apply):
    workloads, inventory = apply(workload(), pod("a", namespace="own"), namespace="given")
    assert [each.template["metadata"]["namespace"] for each in workloads] == ["given", "own"]
    assert inventory.names("Namespace") == ["given", "own"]


def test_names_in_use_are_stepped_over(apply):
    workloads, _ = apply(workload(replicas=2), workload("StatefulSet"), live=[pod("web-2")])
    assert [each.names for each in workloads] == [["web-1", "web-3"], ["web-0"]]


def test_generated_names_do_not_collide(apply):
    job = workload("Job") | {"metadata": {"generateName": "run-"}}
    workloads, inventory = apply(job, job)
    assert ([each.name for each in workloads], inventory.warnings) == (["run-generated", "run-generated-1"], [])


def test_a_deployments_pods_belong_to_a_replica_set_that_selects_only_them(apply):
    (web,), inventory = apply(workload())
    metadata = web.template["metadata"]
    replica_set = inventory.get("ReplicaSet", metadata["ownerReferences"][0]["name"])
    assert replica_set["spec"]["selector"] == {"matchLabels": metadata["labels"]}
    assert metadata["labels"].keys() == {"app", "pod-template-hash"}


def test_the_limit_on_pods_is_for_all_manifests_together(apply):
    (web,), _ = apply(workload(replicas=150_000))
    assert len(web.names) == 150_000
    with pytest.raises(UserError, match="Pod default/a makes it 150,001 pods; the limit is 150,000"):
        apply(workload(replicas=150_000), pod("a"))


REPLACED = {
    "by the hash in its owner's name": (workload(), [replica("old")]),
    "through its ReplicaSet": (
        workload(),
        [owned(pod("old"), "ReplicaSet", "adopted"), owned(workload("ReplicaSet", "adopted"), "Deployment", "web")],
    ),
    "of a StatefulSet": (workload("StatefulSet"), [owned(pod("old"), "StatefulSet", "web")]),
    "of a Job": (workload("Job"), [owned(pod("old"), "Job", "web")]),
    "of a CronJob": (workload("CronJob"), [owned(pod("old"), "Job", "web-29345678")]),
    "of the same name": (pod("old"), [pod("old")]),
}


@pytest.mark.parametrize("case", REPLACED)
def test_a_manifest_replaces_its_own_pods_only(apply, case):
    body, live = REPLACED[case]
    others = [replica("api", "web-api"), replica("far", namespace="far"), pod("alike", labels={"app": "web"})]
    (only,), inventory = apply(body, live=live + others)
    assert [each["metadata"]["name"] for each in only.replaced] == ["old"]
    assert sorted(inventory.names("Pod")) == ["alike", "api", "far"]


def test_without_replicas_the_live_count_stays(apply):
    pods = [replica("a"), replica("b"), replica("evicted") | {"status": {"phase": "Failed"}}]
    assert len(apply(workload(), live=pods)[0][0].names) == 2
    assert len(apply(workload(), live=[*pods, workload(replicas=5)])[0][0].names) == 5
    assert len(apply(workload(replicas=3), live=[*pods, workload(replicas=5)])[0][0].names) == 3


@pytest.mark.parametrize(
    ("replicas", "strategy", "kept"),
    [
        (3, {}, 3),
        (4, {}, 3),
        (10, {"rollingUpdate": {"maxSurge": "50%", "maxUnavailable": 1}}, 9),
        (2, {"rollingUpdate": {"maxSurge": 9, "maxUnavailable": 0}}, 2),
        (3, {"type": "Recreate"}, 0),
    ],
)
def test_a_rolling_update_keeps_all_but_max_unavailable(apply, replicas, strategy, kept):
    body = workload(replicas=replicas, strategy=strategy)
    assert apply(body, live=[replica("old")])[0][0].min_available == kept
    assert apply(body)[0][0].min_available == 0


def test_the_output_of_get_all_counts_once(apply):
    replica_set = owned(workload("ReplicaSet", "web-5d4f"), "Deployment", "web")
    workloads, _ = apply(replica("a"), replica_set, workload())
    assert [each.kind for each in workloads] == ["Deployment"]


def test_a_pod_with_a_node_name_is_tried_there_alone(apply):
    (only,), inventory = apply(pod("a", nodeName="n1"))
    spec = only.template["spec"]
    terms = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert terms == [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]
    assert "nodeName" not in spec
    assert "bypasses schedulers" in inventory.warnings[0]


def test_other_objects_join_the_inventory_wherever_they_stand(apply):
    pool = manifest("v1", "Node", "new", status={"capacity": {"cpu": "4", "pods": "110"}})
    (only,), inventory = apply(pod("a", priorityClassName="high"), priority_class("high", 7), pool)
    added = inventory.get("Node", "new")
    assert only.template["spec"]["priority"] == 7
    assert added["metadata"]["labels"] == {"kubernetes.io/hostname": "new"}
    assert added["status"]["allocatable"] == {"cpu": "4", "pods": "110"}


def test_a_live_node_keeps_what_its_manifest_leaves_out(apply):
    _, inventory = apply(pod("a"), manifest("v1", "Node", "n1", labels={"gpu": "a100"}), live=[node("n1", 8)])
    merged = inventory.get("Node", "n1")
    assert (merged["metadata"]["labels"]["gpu"], merged["status"]["allocatable"]["cpu"]) == ("a100", "8")


@pytest.mark.parametrize(("spec", "allowed"), [({"minAvailable": "50%"}, 1), ({"maxUnavailable": 2}, 2)])
def test_a_new_budget_gets_the_status_that_its_controller_would_write(apply, spec, allowed):
    _, inventory = apply(pod("new"), budget(**spec), live=[replica(name) for name in "abc"])
    assert inventory.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"] == allowed


WARNED = {
    "not planned: Job (example.com/v1)": manifest("example.com/v1", "Job", "train"),
    "Deployment default/web asks for no pods": workload(replicas=0),
    "Job default/web is suspended": workload("Job", suspend=True),
    "Pod default/a replaces the one at in.yaml:5": pod("a"),
    "Node n1 takes no pods": manifest("v1", "Node", "n1", status={"capacity": {"cpu": "4"}}),
}


@pytest.mark.parametrize("message", WARNED)
def test_warnings(apply, message):
    harmless = manifest("v1", "ServiceAccount", "s"), manifest("rbac.authorization.k8s.io/v1", "Role", "r")
    (warning,) = apply(pod("a"), WARNED[message], *harmless)[1].warnings
    assert message in warning


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], "no pod to plan in in.yaml: expected one of Pod, "),
        ([manifest("ray.io/v1", "RayService", "a")], "no pod to plan in in.yaml: these cannot be expanded: RayService"),
        ([workload(replicas=0)], "every workload asks for 0"),
        ([workload(pods={"spec": {}})], "in.yaml:5: Deployment default/web has no spec.template.spec.containers"),
        ([workload("StatefulSet"), pod("web-0")], "needs the name of another pod, web-0"),
    ],
)
def test_refusals(apply, objects, message):
    with pytest.raises(UserError, match=message):
        apply(*objects)
