"""The input side of a dry run against the real thing: the API server's defaults, its controllers, and its lists."""

import json
import subprocess
import sys

import msgspec
import pytest

from shim.kube.errors import ApiError
from shim.model.errors import UserError
from shim.model.pod import decode_pod
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests.apply import apply_manifests
from shim.offline.manifests.revisions import changes_template
from shim.offline.reading.kinds import known_kinds
from shim.offline.sources import load_cluster
from shim.sandbox.objects import config_map, container, manifest, node, pod, priority_class
from tests.offline.builders import claim_spec, limit_range, storage_class, template, workload

TERM = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app", "absent"], "mismatchLabelKeys": ["team"]}
SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
SIDECAR = container("proxy", "250m", "64Mi", restartPolicy="Always")
HUGE = {"hugepages-2Mi": "4Mi"}
KATA = {
    "handler": "kata",
    "overhead": {"podFixed": {"cpu": "250m"}},
    "scheduling": {"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm", "operator": "Exists"}]},
}
SURROUNDINGS = [
    manifest("v1", "Namespace", "ranged"),
    limit_range(
        max={"cpu": "4"}, min={"ephemeral-storage": "1Mi"}, default={"memory": "1Gi"}, defaultRequest={"cpu": "200m"}
    )
    | {"metadata": {"name": "sizes", "namespace": "ranged"}},
    priority_class("usual", 10, globalDefault=True),
    priority_class("polite", 99, preemptionPolicy="Never"),
    manifest("node.k8s.io/v1", "RuntimeClass", "kata", **KATA),
]
ACCEPTED = [
    pod("plain"),
    pod("limits", "500m", limits={"cpu": 2, "memory": "1Gi", "a.io/gpu": 1}),
    pod("ranged", namespace="ranged", initContainers=[SIDECAR]),
    pod("ranged-limits", namespace="ranged", limits={"cpu": 3}),
    pod("pod-limits", resources={"limits": {"cpu": "2", "memory": "1Gi"}}),
    pod("pod-and-containers", 1, initContainers=[SIDECAR], resources={"limits": {"cpu": "4", "memory": "1Gi"}}),
    pod("pod-requests", 1, resources={"requests": {"cpu": "2"}}),
    pod("pod-huge-pages", 1, requests=HUGE, resources={"limits": {"cpu": "2"}}),
    pod("pod-ranged", namespace="ranged", resources={"limits": {"cpu": "4", "memory": "2Gi"}}),
    pod("host", hostNetwork=True, containers=[container("main", ports=[{"containerPort": 80}])]),
    pod("tolerant", tolerations=[{"operator": "Exists"}]),
    pod("half-tolerant", tolerations=[{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]),
    pod("polite", priorityClassName="polite"),
    pod("critical", priorityClassName="system-node-critical"),
    pod("kata", 1, runtimeClassName="kata", nodeSelector={"zone": "a"}),
    pod(
        "label-keys",
        labels={"app": "web", "team": "a"},
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}},
        topologySpreadConstraints=[SPREAD | {"labelSelector": {}, "matchLabelKeys": ["app"]}],
    ),
]
REFUSED = [
    pod("no-class", priorityClassName="absent"),
    pod("own-priority", priority=5),
    pod("no-runtime", runtimeClassName="absent"),
    pod("conflict", runtimeClassName="kata", nodeSelector={"vm": "no"}),
    pod("above-default", None, "2Gi", namespace="ranged"),
    pod("above-max", namespace="ranged", limits={"cpu": 5}),
    pod("typo", requests={"memroy": "1Gi"}),
]


def live(kubeconfig):
    return load_cluster(kubeconfig=kubeconfig, context=None, cluster_file=None)


@pytest.fixture
def apply(tmp_path):
    def run(inventory, *objects):
        path = tmp_path / "manifest.json"
        path.write_text(json.dumps(objects))
        return apply_manifests(inventory, [str(path)], "default")

    return run


def as_scheduled(body):
    decoded = decode_pod(msgspec.json.encode(body))
    return decoded.signature, decoded.priority, decoded.priority_class, decoded.preempts, body["spec"]["tolerations"]


def test_defaults_and_refusals_are_the_api_servers(cluster, api, apply, wait_for):
    def on_server(body):
        return api.json("POST", api.resource("Pod").path(body["metadata"]["namespace"]) + "?dryRun=All", body)

    def refusal(body):
        try:
            on_server(body)
        except ApiError as error:
            return error.status
        return None

    for each in SURROUNDINGS:
        api.create(each)
    # Admission plugins learn of the new objects through their own watches.
    wait_for(lambda: not any(map(refusal, ACCEPTED)) and all(map(refusal, REFUSED)))
    wait_for(lambda: on_server(ACCEPTED[0])["spec"]["priority"] == 10)
    accepted = list(filter(api.keeps, ACCEPTED))
    assert all(each in accepted or each["metadata"]["name"].startswith(("pod-", "label-keys")) for each in ACCEPTED)

    for source, extra in ((lambda: live(cluster.kubeconfig), []), (Inventory, SURROUNDINGS)):
        inventory = source()
        workloads = apply(inventory, *accepted, *extra)
        assert inventory.warnings == []
        for body, ours in zip(accepted, workloads, strict=True):
            assert as_scheduled(ours.template) == as_scheduled(on_server(body)), ours.name
        assert not any(each.refusal for each in workloads)
        assert [bool(each.refusal) for each in apply(inventory, *REFUSED)] == [True] * len(REFUSED)


def test_manifests_that_run_replace_the_pods_of_the_real_controllers(cluster, api, apply, wait_for):
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec()}]
    manifests = [
        workload(replicas=3),
        workload("StatefulSet", "db", replicas=2, podManagementPolicy="Parallel", volumeClaimTemplates=claims),
        workload("Job", "batch", template("batch", restartPolicy="Never"), parallelism=2),
    ]
    api.create(storage_class())
    for each in (*manifests, pod("other", labels={"app": "web"})):
        api.create(each)
    cluster.start_controller_manager(["deployment", "replicaset", "statefulset", "job"])
    wait_for(lambda: len(api.list("Pod")) == 8, timeout=60)

    inventory = live(cluster.kubeconfig)
    workloads = apply(inventory, workload(), *manifests[1:])

    assert inventory.names("Pod") == ["other"]
    assert [len(each.names) for each in workloads] == [3, 1, 1, 2]
    assert [len(each.replaced) for each in workloads] == [3, 2, 0, 2]
    assert inventory.names("PersistentVolumeClaim") == ["data-db-0", "data-db-1"]
    for each in workloads:
        for real in each.replaced[:1]:
            per_pod = {"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"}
            assert each.template["metadata"]["labels"].keys() == real["metadata"]["labels"].keys() - per_pod
            assert as_scheduled(each.template) == as_scheduled(real)


def test_a_template_is_unchanged_exactly_where_the_server_says_so(cluster, api):
    def deployment(**main):
        probe = {"readinessProbe": {"httpGet": {"port": 80}}, "ports": [{"containerPort": 80}]}
        env = [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]
        volumes = [{"name": "a", "configMap": {"name": "a"}}, {"name": "b", "hostPath": {"path": "/b"}}]
        main = container("main", "0.5", "1024Mi", env=env, **probe) | main
        return workload(pods=template(containers=[main], volumes=volumes, serviceAccountName="default"))

    api.create(deployment(args=["a"]))
    stored = live(cluster.kubeconfig).get("Deployment", "web")
    edits = [{"args": ["a"]}, {}, {"args": ["b"]}, {"args": ["a"], "env": []}, {"args": ["a"], "image": "other"}]
    for new in (deployment(**edit) for edit in edits):
        updated = json.loads(api.request("PUT", "/apis/apps/v1/namespaces/default/deployments/web?dryRun=All", new))
        assert changes_template(new, stored) == (updated["spec"]["template"] != stored["spec"]["template"])
    assert not changes_template(deployment(**edits[0]), stored)


def test_a_daemon_set_gets_the_nodes_that_the_real_controller_picks(cluster, api, apply, wait_for):
    pool, taint = {"pool": "a"}, {"key": "mine", "effect": "NoExecute"}
    api.create_many([node("plain"), node("open", labels=pool), node("cordoned", labels=pool, unschedulable=True)])
    api.create(node("tainted", labels=pool, taints=[taint]))
    api.create(node("shy", labels=pool, taints=[taint | {"effect": "PreferNoSchedule"}]))
    daemons = workload("DaemonSet", pods=template(nodeSelector=pool))
    ours = [as_scheduled(each.template)[0].placement for each in apply(live(cluster.kubeconfig), daemons)]

    api.create(daemons)
    cluster.start_controller_manager(["daemonset"])
    wait_for(lambda: len(api.list("Pod")) >= len(ours) == 3, timeout=60)
    theirs = [as_scheduled(each)[0].placement for each in api.list("Pod")]
    assert {(p.required, frozenset(p.tolerations)) for p in ours} == {
        (p.required, frozenset(p.tolerations)) for p in theirs
    }


def test_a_dump_takes_only_gets_and_reads_back_as_the_live_cluster(api, proxy, tmp_path):
    secret = container("main", 1, env=[{"name": "PASSWORD", "value": "hunter2"}])
    maps = config_map("yunikorn-configs", {"queues.yaml": "partitions: []"}), config_map("other", {"a": "hunter2"})
    for each in (node("n1"), *SURROUNDINGS, *ACCEPTED[:2], pod("bound", containers=[secret], nodeName="n1"), *maps):
        api.create(each)
    path = tmp_path / "cluster.json"

    subprocess.run([sys.executable, "-m", "shim", "dump", "--kubeconfig", proxy.kubeconfig, "-o", path], check=True)

    saved, real = load_cluster(kubeconfig=None, context=None, cluster_file=path), live(proxy.kubeconfig)
    assert proxy.seen() == proxy.seen("GET") != []
    assert "hunter2" not in path.read_text()
    assert saved.warnings == real.warnings == []
    assert saved.names("ConfigMap") == ["yunikorn-configs"]
    assert {kind: saved.names(kind) for kind in known_kinds()} == {kind: real.names(kind) for kind in known_kinds()}
    assert list(map(decode_pod, saved.raw("Pod"))) == list(map(decode_pod, real.raw("Pod")))


def test_a_list_that_is_forbidden_is_never_passed_over(proxy):
    proxy.inject(403, path="/limitranges")
    assert live(proxy.kubeconfig).warnings == [
        "cannot list limitranges (403 Forbidden), so new pods lack their namespace's default requests"
    ]
    proxy.inject(403, path="/pods")
    with pytest.raises(UserError, match=r"cannot list all pods: .*403"):
        live(proxy.kubeconfig)
