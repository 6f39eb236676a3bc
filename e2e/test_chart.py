"""The life of one release, taking over from YuniKorn. The tests share it, and each can also run alone."""

import json
import re
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from e2e.support import wait_for
from e2e.support.api import Api
from e2e.support.command import shim
from e2e.support.definitions import definition
from e2e.support.kubelet import Kubelet
from e2e.support.release import Release, Site
from shim.kube.errors import ApiError
from shim.model import membership
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.resources import NODE_RESOURCE_TOPOLOGIES, POD_GROUPS, Resource
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.plugins.predicates.volumes.objects import SELECTED_NODE
from shim.sandbox import devices, objects
from shim.sandbox.objects import GPU, HOST, config_map, manifest, namespace, node
from shim.service.metrics import Metrics
from shim.webhook.kinds import CUSTOM_RESOURCES
from tests.agent import configz
from tests.agent.nodes import Node
from tests.chart.rendering import EVERYTHING, OFF, ON, ROOT, HelmError, alert_rules, panels, render
from tests.queues.files import file, queue
from tests.volumes import builders as storage

HOME = "yunikorn"
SCHEDULER, AGENT, WEBHOOK, READER = (f"shim-scheduler{part}" for part in ("", "-agent", "-admission", "-dry-run"))
VALUES = {"schedulerNames": ["yunikorn"], "admission": ON | {"failurePolicy": "Fail"}}
QUEUES = file(queue("default"), queue("batch", guaranteed={"vcore": 50}, properties={"preemption.delay": "1ms"}))
BATCH = {membership.QUEUE: "root.batch", membership.APP_ID: "batch"}
ENFORCE = "pod-security.kubernetes.io/enforce"


def pod(name, cpu=None, on="numa", scheduler="yunikorn", **keys):
    return objects.pod(name, cpu, scheduler=scheduler, nodeSelector={HOST: on}, **keys)


def refusal(api, method, path, body):
    """Why the API server would refuse a write; empty if it would not."""
    try:
        api.request(method, f"{path}?dryRun=All", body, f"application/{'merge-patch+' * (method == 'PATCH')}json")
    except ApiError as error:
        return error.message
    return ""


def node_of(api, name):
    return wait_for(lambda: api.placements().get(name), what=f"the binding of {name}")


def annotation(obj, key):
    return obj["metadata"].get("annotations", {}).get(key)


def wait_for_webhook(api):
    wait_for(lambda: not refusal(api, "POST", "/api/v1/namespaces/default/pods", pod("probe")))


@pytest.fixture(scope="module")
def running():
    with Site() as site, tempfile.TemporaryDirectory() as root:
        api, machine = site.api, Node(Path(root))
        api.create_many([namespace(HOME), definition(POD_GROUPS), definition(NODE_RESOURCE_TOPOLOGIES)])
        api.create_many([node("system"), node("numa"), node("small", cpu=1), node("spare")])
        api.create(config_map("yunikorn-defaults", {"service.clusterId": "old"}, namespace=HOME))
        api.create(config_map("yunikorn-configs", {"queues.yaml": QUEUES}, namespace=HOME))
        release = Release(site, "shim-scheduler", HOME)
        notes = release.apply("install", **VALUES)
        https = configz.Server(configz.SELF_SIGNED, {"cpuManagerPolicy": "static"})
        with machine.kubelet(), https, Kubelet(api) as kubelet:
            # No webhook answers yet, and its policy is Fail: the release's own pods must not need it.
            parts = {
                SCHEDULER: release.start("Deployment", SCHEDULER, "system"),
                AGENT: release.start("DaemonSet", AGENT, "numa", f"--root={root}", f"--kubelet-url={https.url}"),
                WEBHOOK: release.start("Deployment", WEBHOOK, "system"),
            }
            for replica in parts.values():
                replica.wait_until_ready()
            wait_for_webhook(api)
            yield SimpleNamespace(site=site, release=release, parts=parts, kubelet=kubelet, https=https, notes=notes)


@pytest.fixture
def api(running):
    yield running.site.api
    for name, replica in running.parts.items():
        print(f"--- {name} ---\n{replica.process.logs()[-5000:]}")


def bind_an_aligned_pod_by_the_agent_s_report(api, _):
    assert wait_for(lambda: annotation(api.get("Node", "numa"), TOPOLOGY_ANNOTATION))
    api.create(pod("aligned", 2, memory="1Gi", guaranteed=True, labels=BATCH))
    assert node_of(api, "aligned") == "numa"
    assert annotation(api.get("Pod", "aligned"), membership.RECORDED_QUEUE) == "root.batch"


def reclaim_a_guarantee(api, _):
    api.create(pod("victim", 1, "small"))
    node_of(api, "victim")
    api.create(pod("urgent", 1, "small", labels=BATCH))
    assert (node_of(api, "urgent"), api.find("Pod", "victim")) == ("small", None)


def swap_a_placeholder(api, _):
    groups = [{"name": "work", "minMember": 2, "minResource": {"cpu": "1"}, "nodeSelector": {HOST: "spare"}}]
    notes = {membership.TASK_GROUPS: json.dumps(groups), membership.TASK_GROUP_NAME: "work"}
    for name, placeholders in (("driver", 1), ("executor", 0)):
        api.create(pod(name, 1, "spare", labels={membership.APP_ID: "job"}, annotations=notes))
        node_of(api, name)
        wait_for(lambda n=placeholders: len(api.list("Pod", labelSelector=membership.PLACEHOLDER)) == n)


def run_a_pod_group(api, _):
    api.create(manifest(POD_GROUPS.api_version, "PodGroup", "group", spec={"minMember": 1}))
    api.create(pod("member", labels={POD_GROUP: "group"}))
    wait_for(lambda: api.get("PodGroup", "group").get("status", {}).get("phase") == "Running")


def choose_volumes(api, _):
    api.create_many([storage.local_class(), storage.dynamic_class("spare"), storage.volume("disk", "spare")])
    api.create_many([storage.claim("old"), storage.claim("new", storage.DYNAMIC)])
    api.create(storage.user("database", "old", "new", scheduler="yunikorn"))
    wait_for(lambda: api.get("PersistentVolume", "disk")["spec"].get("claimRef"))
    assert wait_for(lambda: annotation(api.get("PersistentVolumeClaim", "new"), SELECTED_NODE)) == "spare"
    api.delete("Pod", "database")


def allocate_devices_and_take_them_back(api, _):
    """Without its feature gate, a claim for an extended resource is made, allocated, and then deleted."""
    if api.serves(devices.API):
        api.create_many([devices.device_class(), devices.device_slice("spare", 2), devices.device_claim("gpu")])
        api.create(pod("claimant", on="spare", resourceClaims=devices.claims("gpu")))
        node_of(api, "claimant")
        api.create(pod("extended", on="spare", requests={"deviceclass.resource.kubernetes.io/gpu": 1}))
        wait_for(lambda: any("deletionTimestamp" in each["metadata"] for each in api.list("ResourceClaim")))
        api.delete("Pod", "extended")


def notice_a_kubelet_s_refusal(api, running):
    running.kubelet.refuse("OutOfcpu", lambda each: each["metadata"]["name"] == "unlucky")
    api.create(pod("unlucky"))
    wait_for(lambda: "shim_kubelet_refusals_total{" in running.parts[SCHEDULER].get("/metrics"))


def warn_twice_of_a_setting(api, _):
    def edit_and_find_a_series():
        edit = {"service.volumeBindTimeout": "soon", "service.clusterId": uuid.uuid4().hex}
        api.patch("ConfigMap", "yunikorn-configs", {"data": edit}, HOME)
        return any("series" in each for each in api.list("Event", HOME))

    wait_for(edit_and_find_a_series)


def read_who_submitted_an_owner(api, _):
    def name_operators(pattern):
        edit = {"admissionController.accessControl.operatorUsers": pattern}
        api.patch("ConfigMap", "yunikorn-configs", {"data": edit}, HOME)

    def read(owner):
        child = pod("child")
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        child["metadata"]["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
        return refusal(api, "POST", "/api/v1/namespaces/default/pods", child)

    def create(kind):
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "owner"}}
        wait_for(lambda: not refusal(api, "POST", kind.path("default"), body))
        return json.loads(api.request("POST", kind.path("default"), body, "application/json"))

    kinds = [Resource(kind, f"{group}/v1", plural, True) for (group, kind), plural in CUSTOM_RESOURCES.items()]
    api.create_many([definition(kind) for kind in kinds])
    name_operators("^admin$")
    owners = [*map(create, kinds), api.get("Pod", "aligned")]
    assert {read(owner) for owner in owners} == {""}
    name_operators(None)


def count_gpu_hours(api, running):
    """The leader saves them as it stops."""
    api.create_many([node("accelerated", resources={GPU: 1}), pod("trainer", on="accelerated", requests={GPU: 1})])
    wait_for(lambda: GPU in running.parts[SCHEDULER].get("/gpu-hours.csv"))


def hand_over_to_a_standby(api, running):
    standby = running.release.start("Deployment", SCHEDULER, "system").wait_until_ready()
    leader, running.parts[SCHEDULER] = running.parts[SCHEDULER], standby
    assert leader.process.stop() == 0
    api.create(pod("afterwards"))
    node_of(api, "afterwards")
    assert "shim-scheduler/term" in api.get("Pod", standby.name, HOME)["metadata"]["labels"]


def test_the_doctor_finds_nothing_wrong_with_the_scheduler_the_agent_and_the_webhook(api, running):
    wait_for(lambda: annotation(api.get("Node", "numa"), TOPOLOGY_ANNOTATION))
    wait_for(lambda: api.get("ConfigMap", "yunikorn-last-good-queues", HOME).get("data"))
    wait_for(lambda: all(each["status"]["phase"] == "Running" for each in api.list("Pod", HOME)))
    result = shim("doctor", f"--kubeconfig={running.site.kubeconfig}")
    assert (result.returncode, result.stderr, result.stdout.splitlines()[-1]) == (0, "", "ok: 7"), result.stdout
    assert re.search("trusted on 1 node.* 1 ready replica", " ".join(result.stdout.split()))


def test_every_feature_works_with_the_granted_rights_and_every_right_is_used(api, running):
    for feature in (
        bind_an_aligned_pod_by_the_agent_s_report,
        reclaim_a_guarantee,
        swap_a_placeholder,
        run_a_pod_group,
        choose_volumes,
        allocate_devices_and_take_them_back,
        notice_a_kubelet_s_refusal,
        warn_twice_of_a_setting,
        read_who_submitted_an_owner,
        count_gpu_hours,
        hand_over_to_a_standby,
    ):
        feature(api, running)
    site, installed = running.site, running.release.objects()
    for account in running.parts:
        user = running.release.user(account)
        roles = [obj for (kind, name), obj in installed.items() if name == account and kind.endswith("Role")]
        assert roles
        roles += [installed["Role", f"{SCHEDULER}-names"]] * (account == SCHEDULER)
        site.wait_until_all_used(user, *roles)
        assert site.forbidden(user) == []


def test_a_self_signed_kubelet_is_shown_a_token_that_is_good_for_configz_alone(api, running):
    token = running.https.shown[0].removeprefix("Bearer ")
    user = api.create(manifest("authentication.k8s.io/v1", "TokenReview", "", spec={"token": token}))["status"]["user"]

    def may(verb, subresource):
        asked = {"verb": verb, "resource": "nodes", "subresource": subresource, "name": "numa"}
        spec = {"user": user["username"], "groups": user["groups"], "resourceAttributes": asked}
        return api.create(manifest("authorization.k8s.io/v1", "SubjectAccessReview", "", spec=spec))["status"][
            "allowed"
        ]

    assert [may("get", "configz"), may("get", "proxy"), may("watch", ""), may("patch", "")] == [True, *[False] * 3]


def test_the_api_server_calls_the_webhook_through_its_service(api):
    stored = api.create(pod("plain", scheduler="default-scheduler"))
    assert stored["spec"]["schedulerName"] == "yunikorn"
    assert json.loads(annotation(stored, membership.USER_INFO))["user"] == "admin"
    assert node_of(api, "plain") == "numa"
    path, bad = f"/api/v1/namespaces/{HOME}/configmaps/yunikorn-configs", file(queue("a", max={"vcore": "lots"}))
    assert "lots" in wait_for(lambda: refusal(api, "PATCH", path, {"data": {"queues.yaml": bad}}))


def test_an_agent_may_change_only_its_annotation_and_only_on_its_own_node(api, running):
    site, release = running.site, running.release
    api.create(manifest("v1", "Node", "bare", annotations={"other": "kept"}))
    own = api.create(release.pod_of("DaemonSet", AGENT, "bare"))["metadata"]["name"]
    agent, unbound = (
        Api(site.server, site.authority.certificate, site.service_account_token(AGENT, HOME, name))
        for name in (own, "")
    )
    report = {"metadata": {"annotations": {TOPOLOGY_ANNOTATION: "{}"}}}
    assert "only its own node" in wait_for(lambda: refusal(agent, "PATCH", "/api/v1/nodes/spare", report))
    assert "only its own node" in refusal(unbound, "PATCH", "/api/v1/nodes/bare", report)
    assert refusal(agent, "PATCH", "/api/v1/nodes/bare", report) == ""
    for patch in (
        {"spec": {"unschedulable": True}},
        {"metadata": {"labels": {"pool": "gpu"}}},
        {"metadata": {"finalizers": ["example.com/hold"]}},
        {"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "1"}]}},
        *({"metadata": {"annotations": edit}} for edit in ({"new": "x"}, {"other": "x"}, {"other": None})),
    ):
        assert "only the annotation" in refusal(agent, "PATCH", "/api/v1/nodes/bare", patch)


def test_scheduler_and_webhook_pass_the_restricted_pod_security_level(api, running):
    api.create(namespace("strict", labels={ENFORCE: "restricted"}))

    def verdict(kind, name):
        candidate = running.release.pod_of(kind, name, "system")
        candidate["metadata"]["namespace"] = "strict"
        del candidate["spec"]["nodeName"]  # outside the release's namespace, the webhook would refuse that first
        return refusal(api, "POST", "/api/v1/namespaces/strict/pods", candidate)

    assert "hostPath" in wait_for(lambda: verdict("DaemonSet", AGENT))
    assert (verdict("Deployment", SCHEDULER), verdict("Deployment", WEBHOOK)) == ("", "")


def test_the_lease_is_renewed_at_the_priority_of_leader_election(running):
    served = rf'dispatched_requests_total{{flow_schema="{SCHEDULER}",priority_level="leader-election"}} [1-9]'
    assert wait_for(lambda: re.search(served, running.site.api.request("GET", "/metrics").decode()))


def test_the_dry_run_role_grants_what_a_dry_run_lists_and_no_more(api, running):
    site, role = running.site, api.get("ClusterRole", READER)
    api.create(manifest("v1", "ServiceAccount", "reader"))
    subjects = [{"kind": "ServiceAccount", "name": "reader", "namespace": "default"}]
    reference = {"kind": "ClusterRole", "name": READER}
    api.create(manifest(role["apiVersion"], "ClusterRoleBinding", "reader", roleRef=reference, subjects=subjects))
    token, user = site.service_account_token("reader"), "system:serviceaccount:default:reader"
    wait_for(lambda: not refusal(Api(site.server, site.authority.certificate, token), "GET", "/api/v1/nodes", None))
    command = [sys.executable, "-m", "shim", "dry-run", f"--kubeconfig={site.write_kubeconfig(token=token)}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode in (0, 1), result.stderr
    site.wait_until_all_used(user, role)
    assert site.forbidden(user) == []


def labels_served_by(replica):
    """By metric. A counter has no series before it first counts, so there the labels are those that it declares."""
    made = Metrics("").registry._collector_to_names
    declared = {getattr(each, "_name", ""): getattr(each, "_labelnames", ()) for each in made}
    served = {"up": set()}
    for family in text_string_to_metric_families(replica.get("/metrics")):
        if not family.name.endswith("_created"):
            labels = {label for sample in family.samples for label in sample.labels}
            unseen = {*declared.get(family.name, ()), *["le"] * (family.type == "histogram")}
            served[family.name + "_total" * (family.type == "counter")] = labels or unseen
    return served


def labels_named_in(query, legend):
    groupings = ",".join(re.findall(r"\bby \((.*?)\)", query))
    shown = re.findall(r"{{ ?(?:\$labels\.)?(\w+) ?}}", legend)
    assert not groupings or set(shown) <= set(re.findall(r"\w+", groupings)), f"{query} drops a label of {legend}"
    return {*re.findall(r"\w+", groupings), *re.findall(r'(\w+)(?:!?=|=~)"', query), *shown}


def test_alerts_and_panels_name_real_metrics_and_labels_and_the_manual_names_all(api, running):
    api.create_many([node("metered", resources={GPU: 1}), pod("metered", on="metered", requests={GPU: 1})])
    api.create(pod("homeless", on="nowhere"))
    if has_dra := api.serves(devices.API):
        api.create(devices.device_slice("metered", 1))
    sampled = ["shim_queue_gpu_hours_total", "shim_queue_waiting_pods", *["shim_devices"] * has_dra]
    wait_for(lambda: all(map(labels_served_by(running.parts[SCHEDULER]).get, sampled)))
    served = {job: labels_served_by(replica) for job, replica in running.parts.items()}

    rendered = render(**EVERYTHING)
    queries = [(rule["expr"], rule["annotations"]["summary"]) for rule in alert_rules(rendered)]
    queries += [(target["expr"], target["legendFormat"]) for panel in panels(rendered) for target in panel["targets"]]
    for query, legend in queries:
        selectors = re.findall(r'(\w+){namespace="[^"]+",job="([^"]+)"', query)
        assert len(selectors) == len(re.findall(r"\b(?:up|[a-z]+_\w+)\b(?!\(|\])", query)), query
        for series, job in selectors:
            labels = served[job][re.sub("_(bucket|sum|count)$", "", series)] | {"namespace", "job", "pod", "node"}
            assert labels_named_in(query, legend) <= labels or (series == "shim_devices" and not has_dra), query

    manual = (ROOT / "docs/operations.md").read_text()
    documented = set(re.findall(r"`((?:shim|scheduler|yunikorn|leader)_\w+)[`{]", manual))
    assert documented == {name for names in served.values() for name in names if not re.match("up$|process_", name)}


def test_a_second_release_needs_its_own_scheduler_name_and_keeps_to_its_pool(api, running):
    api.create_many([node("gpu-1", labels={"pool": "gpu"}), node("roomy", cpu=64)])
    second = Release(running.site, "gpu", HOME)
    values = {"agent": OFF, "configMaps": ["gpu-queues"], "scheduler": {"nodePool": "pool=gpu"}}
    with pytest.raises(HelmError, match='shim-scheduler already schedules the pods of "yunikorn"'):
        second.apply("install", schedulerNames=["gpu", "yunikorn"], **values)
    second.apply("install", schedulerNames=["gpu"], queues=file(queue("train")), **values)
    replica = second.start("Deployment", "gpu-shim-scheduler", "system").wait_until_ready()
    api.create(objects.pod("training", 1, scheduler="gpu", labels={membership.QUEUE: "root.train"}))
    api.create(pod("serving"))
    assert (node_of(api, "training"), node_of(api, "serving")) == ("gpu-1", "numa")
    assert replica.process.stop() == 0
    second.helm("uninstall")


def test_an_upgrade_keeps_the_certificates_and_an_uninstall_leaves_the_user_s_config_maps(api, running):
    """Last, because it ends the release."""

    def certificates():
        hooks = [api.get(f"{kind}WebhookConfiguration", WEBHOOK)["webhooks"][0] for kind in ("Mutating", "Validating")]
        return api.get("Secret", WEBHOOK, HOME)["data"], [hook["clientConfig"]["caBundle"] for hook in hooks]

    release, before = running.release, certificates()
    assert "schedulerName: yunikorn" in running.notes
    running.parts[WEBHOOK].process.stop()  # or it would put them back
    release.apply("upgrade", **VALUES, scheduler={"replicas": 3, "scoring": "pack"}, grafanaDashboard=ON)
    assert (certificates(), api.get("Deployment", SCHEDULER, HOME)["spec"]["replicas"]) == (before, 3)
    running.parts[WEBHOOK] = release.start("Deployment", WEBHOOK, "system").wait_until_ready()
    wait_for_webhook(api)

    installed = release.objects()
    release.helm("uninstall")
    assert [(kind, name) for kind, name in installed if api.find(kind, name, HOME)] == []
    assert api.get("ConfigMap", "yunikorn-configs", HOME)["data"]["queues.yaml"] == QUEUES
    wait_for_webhook(api)  # its policy was Fail, yet pods are let in
