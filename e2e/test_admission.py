"""The real API server calls `shim admission`, installed from the manifests in its page and run with their rights."""

import json
import re
import subprocess
import sys
import urllib.error
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from e2e.support import wait_for
from e2e.support.api import Api
from e2e.support.wipe import DIRECT
from shim.kube.client import MERGE_PATCH, STRATEGIC_PATCH
from shim.kube.errors import ApiError
from shim.model.membership import APP_ID, QUEUE, USER_INFO, YUNIKORN
from shim.model.resources import PODS, Resource
from shim.sandbox.binaries import binary
from shim.sandbox.objects import config_map, manifest, namespace, pod
from shim.sandbox.process import free_port
from tests.queues.files import file, queue, rule

NAME, HOME = "shim-scheduler-admission", "shim-system"
MUTATING, VALIDATING = "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"
PAGE = (Path(__file__).parents[1] / "docs/admission.md").read_text()
MANIFESTS = {obj["kind"]: obj for obj in yaml.safe_load_all(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])}
SUE = "system:serviceaccount:default:sue"
BOB = {USER_INFO: '{"user": "bob"}'}
NAMES_US = {"schedulerName": "shim-scheduler"}


def plain(name="probe", **keys):
    return pod(name, scheduler="default-scheduler", **keys)


def user_of(obj):
    return json.loads(obj["metadata"]["annotations"][USER_INFO])["user"]


def tried(api, obj):
    """What the API server would store, or its refusal."""
    path = api.resource(obj["kind"]).path(obj["metadata"].get("namespace", "default"))
    try:
        return api.json("POST", path + "?dryRun=All", obj)
    except ApiError as error:
        return error


def scheduler_of(api, obj):
    stored = tried(api, obj)
    return stored if isinstance(stored, ApiError) else stored["spec"]["schedulerName"]


class Replica:
    def __init__(self, cluster, *args):
        self.port, self._probes = free_port(), f"127.0.0.1:{free_port()}"
        kubeconfig = cluster.write_kubeconfig(token=cluster.service_account_token(NAME, HOME), namespace=HOME)
        flags = [f"--kubeconfig={kubeconfig}", f"--listen={self._probes}", f"--webhook-listen=127.0.0.1:{self.port}"]
        self.process = cluster.spawn([sys.executable, "-m", "shim", "admission", *flags, *args])

    def get(self, path):
        try:
            with DIRECT.open(f"http://{self._probes}{path}", timeout=10) as reply:
                return reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.read().decode()
        except OSError:
            return ""

    def count(self, webhook, result):
        found = re.search(rf'reviews_total{{result="{result}",webhook="{webhook}"}} (\S+)', self.get("/metrics"))
        return float(found[1]) if found else 0


class Installation:
    def __init__(self, cluster):
        self.cluster, self.api, self.replicas = cluster, cluster.api, []
        self.api.create(namespace(HOME))
        for kind in MANIFESTS.keys() - {MUTATING, VALIDATING}:
            self.api.create(MANIFESTS[kind])

    def start(self, *args):
        self.replicas.append(Replica(self.cluster, *args))
        return self.replicas[-1]

    def remove_webhooks(self):
        for kind in (MUTATING, VALIDATING):
            if self.api.find(kind, NAME):
                self.api.delete(kind, NAME)

    def direct_to(self, replica, **mutating):
        """Make the webhook configurations afresh, with no caBundle, and wait until this replica answers both."""
        self.remove_webhooks()
        for kind, keys in ((MUTATING, mutating), (VALIDATING, {})):
            hooks = MANIFESTS[kind]["webhooks"]
            url = f"https://127.0.0.1:{replica.port}{hooks[0]['clientConfig']['service']['path']}"
            direct = keys | {"clientConfig": {"url": url}}
            self.api.create(MANIFESTS[kind] | {"webhooks": [hook | direct for hook in hooks]})
        replica.process.wait_until(lambda: replica.get("/readyz") == "ok\n")
        self.wait_until_called(replica)

    def wait_until_called(self, replica):
        probes = {
            ("mutate", "changed"): plain(),
            ("validate", "allowed"): config_map("yunikorn-configs", {}, namespace=HOME),
        }
        for outcome, obj in probes.items():
            before = replica.count(*outcome)
            wait_for(lambda o=outcome, x=obj, b=before: tried(self.api, x) and replica.count(*o) > b, what=outcome[0])

    def authority(self):
        return self.api.get("Secret", NAME, HOME).get("data", {}).get("ca.crt")


@pytest.fixture
def installation(cluster):
    installed = Installation(cluster)
    yield installed
    for replica in installed.replicas:
        print(replica.process.logs())
    # The API server drops a webhook a moment after its deletion, and the next test must not meet it.
    installed.remove_webhooks()
    wait_for(lambda: scheduler_of(cluster.api, plain()) == "default-scheduler")
    wait_for(lambda: scheduler_of(cluster.api, pod("probe")) == "shim-scheduler")
    for replica in installed.replicas:
        assert not re.search("ERROR|Forbidden", replica.process.logs())


@contextmanager
def account(cluster, name):
    """A client that may do anything, so that only the webhook refuses it."""
    cluster.api.create(manifest("v1", "ServiceAccount", name, namespace="default"))
    group, subject = "rbac.authorization.k8s.io", {"kind": "User", "name": f"system:serviceaccount:default:{name}"}
    role = {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"}
    cluster.api.create(manifest(f"{group}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=[subject]))
    client = Api(cluster.server, cluster.authority.certificate, cluster.service_account_token(name))
    wait_for(lambda: not isinstance(tried(client, plain()), ApiError))
    yield client
    client.close()


@pytest.fixture
def sue(cluster, api):
    with account(cluster, "sue") as client:
        yield client


def test_pods_are_routed_and_keep_their_true_user(installation, api, sue):
    installation.direct_to(installation.start("--scheduler-name=yunikorn", "--trusted-user=admin"))
    made = sue.create(plain("p"))
    assert (made["spec"]["schedulerName"], user_of(made)) == ("yunikorn", SUE)
    assert made["metadata"]["labels"][APP_ID] == "yunikorn-default-autogen"

    assert f"user {SUE} may not set the annotation" in str(tried(sue, plain("forged", annotations=BOB)))
    large = plain("large", annotations=BOB)
    large["spec"]["containers"][0]["args"] = ["x" * 1_200_000]
    assert "may not set the annotation" in str(tried(sue, large))
    assert user_of(api.create(plain("placeholder", annotations=BOB))) == "bob"
    with pytest.raises(ApiError, match="cannot be changed"):
        sue.patch("Pod", "p", {"metadata": {"annotations": BOB}})
    assert user_of(sue.patch("Pod", "p", {"metadata": {"annotations": {"note": "fine"}}})) == SUE

    if api.keeps(claiming := plain("claims", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])):
        assert scheduler_of(sue, claiming) != "default-scheduler"
    assert scheduler_of(sue, pod("third", scheduler="volcano")) == "volcano"
    api.create(namespace("out", annotations={"yunikorn.apache.org/namespace.enableYuniKorn": "false"}))
    assert scheduler_of(sue, plain(namespace="out")) == "default-scheduler"

    api.create(
        config_map("yunikorn-configs", {"admissionController.filtering.bypassNamespaces": "^def"}, namespace=HOME)
    )
    wait_for(lambda: scheduler_of(sue, plain("later")) == "default-scheduler")
    api.delete("ConfigMap", "yunikorn-configs", HOME)
    wait_for(lambda: scheduler_of(sue, plain("later")) == "yunikorn")


def patch_status(api, name, patch):
    return json.loads(api.request("PATCH", PODS.path("default", name, "status"), patch, MERGE_PATCH))


def workload(kind, name, annotations=None, **spec):
    template = {"metadata": {"labels": {"of": name}, "annotations": annotations}, "spec": plain()["spec"] | spec}
    if kind.endswith("Job"):
        job = {"template": template | {"spec": template["spec"] | {"restartPolicy": "Never"}}}
        cron = {"schedule": "@daily", "jobTemplate": {"spec": job}}
        return manifest("batch/v1", kind, name, spec=job if kind == "Job" else cron)
    if kind == "ReplicationController":
        return manifest("v1", kind, name, spec={"template": template})
    return manifest("apps/v1", kind, name, spec={"selector": {"matchLabels": {"of": name}}, "template": template})


def test_real_controllers_hand_the_user_on(installation, cluster, api, sue):
    api.create(workload("Deployment", "older"))
    installation.direct_to(installation.start())
    certificate, key = cluster.authority.issue("system:kube-controller-manager", "system:masters")
    kubeconfig = cluster.write_kubeconfig(user={"client-certificate": str(certificate), "client-key": str(key)})
    flags = ["--controllers=deployment,replicaset,job", "--leader-elect=false", "--secure-port=0"]
    cluster.spawn([binary("kube-controller-manager"), f"--kubeconfig={kubeconfig}", *flags])
    sue.create(workload("Deployment", "web"))
    sue.create(workload("Job", "job"))

    wait_for(lambda: len(api.list("Pod")) == 3)
    pods = {one["metadata"]["labels"]["of"]: (one["spec"]["schedulerName"], user_of(one)) for one in api.list("Pod")}
    assert pods == {
        "web": ("shim-scheduler", SUE),
        "job": ("shim-scheduler", SUE),
        "older": ("shim-scheduler", "system:kube-controller-manager"),
    }
    assert len(api.list("ReplicaSet")) == 2
    replaced = api.json("PUT", api.resource("Deployment").path("default", "web"), workload("Deployment", "web"))
    assert user_of(replaced["spec"]["template"]) == SUE
    with pytest.raises(ApiError, match="may not set"):
        sue.patch("Deployment", "web", {"spec": {"template": {"metadata": {"annotations": BOB}}}})


def test_kubectl_shows_the_faults_and_warnings_of_a_queue_file(installation, cluster):
    installation.direct_to(installation.start())

    def apply(maximum, name="yunikorn-configs"):
        obj = config_map(name, {"queues.yaml": file(queue("a", max=maximum))}, namespace=HOME)
        command = [binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cluster.folder}/cache"]
        result = subprocess.run(
            [*command, "apply", "--validate=false", "-f-"], input=json.dumps(obj), capture_output=True, text=True
        )
        return result.returncode, result.stderr

    code, message = apply({"cpu": 1, "vcore": 2})
    assert (code, message.startswith("Warning: queues.yaml, line 10: vcore is given too")) == (0, True)
    code, message = apply({"vcore": 0.5})
    assert (code, "line 10: vcore: '0.5' is not a whole number" in message) == (1, True)
    assert apply({"vcore": 0.5}, "unrelated") == (0, "")


def test_trust_outlasts_races_upgrades_restarts_and_a_new_authority(installation, api):
    first, second = installation.start(), installation.start()
    wait_for(lambda: all("waiting for a webhook configuration" in one.get("/readyz") for one in (first, second)))
    assert first.get("/healthz") == "ok\n"
    authority = installation.authority()
    installation.direct_to(first)
    installation.direct_to(second)

    assert first.process.stop() == 0
    restarted = installation.start()
    installation.direct_to(restarted)
    assert installation.authority() == authority

    api.patch("Secret", NAME, {"data": None}, HOME)
    wait_for(lambda: installation.authority() not in (None, authority))
    installation.direct_to(second)
    installation.direct_to(restarted)


def test_even_a_failing_webhook_blocks_neither_kube_system_nor_its_own_pods(installation, api):
    replica = installation.start()
    installation.direct_to(replica, failurePolicy="Fail")
    replica.process.kill()
    own = {"app.kubernetes.io/name": "shim-scheduler"}
    assert "failed calling webhook" in str(tried(api, plain(labels=own)))
    assert scheduler_of(api, plain(namespace="kube-system")) == "default-scheduler"
    assert scheduler_of(api, plain(namespace=HOME, labels=own)) == "default-scheduler"


def test_while_no_replica_answers_nothing_gets_in_that_could_bring_a_claim_to_the_scheduler(installation, api):
    replica = installation.start()
    installation.direct_to(replica)
    api.create_many([pod("ours"), workload("Deployment", "stamped"), workload("Deployment", "named", **NAMES_US)])
    api.create(workload("Deployment", "third", schedulerName="volcano", annotations=BOB))
    replica.process.kill()

    kinds = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController")
    for kind in kinds:
        assert "failed calling webhook" in str(tried(api, workload(kind, "w", **NAMES_US))), kind
        assert "failed calling webhook" in str(tried(api, workload(kind, "w", annotations=BOB))), kind
        assert tried(api, workload(kind, "w"))["kind"] == kind
    assert "failed calling webhook" in str(tried(api, pod("p", annotations=BOB)))
    assert "failed calling webhook" in str(tried(api, pod("p")))
    assert scheduler_of(api, plain(annotations=BOB)) == "default-scheduler"

    claim = {"metadata": {"annotations": BOB}}
    for kind, name, patch in (
        ("Pod", "ours", claim),
        ("Deployment", "stamped", {"spec": {"template": claim}}),
        ("Deployment", "third", {"spec": {"template": {"spec": {"schedulerName": "default-scheduler"}}}}),
    ):
        with pytest.raises(ApiError, match="failed calling webhook"):
            api.patch(kind, name, patch)
    api.patch("Deployment", "named", {"spec": {"replicas": 3}})
    api.patch("Deployment", "stamped", {"spec": {"template": {"metadata": {"labels": {"new": "x"}}}}})
    api.patch("Pod", "ours", {"metadata": {"labels": {"new": "x"}}})
    assert patch_status(api, "ours", {"status": {"phase": "Running"}})["status"]["phase"] == "Running"


def test_a_claim_gets_in_neither_by_the_status_nor_by_a_namespace_that_is_not_routed(installation, api, sue):
    installation.direct_to(installation.start())
    sue.create(pod("p"))
    for edit in (BOB, {USER_INFO: None}):
        with pytest.raises(ApiError, match="cannot be changed"):
            patch_status(sue, "p", {"metadata": {"annotations": edit}})
    api.patch("Namespace", "default", {"metadata": {"annotations": {f"{YUNIKORN}namespace.enableYuniKorn": "false"}}})
    wait_for(lambda: scheduler_of(sue, plain()) == "default-scheduler")
    for obj in (pod("named", annotations=BOB), workload("CronJob", "later", annotations=BOB)):
        assert "may not set the annotation" in str(tried(sue, obj))
    assert "annotations" not in tried(sue, workload("Deployment", "plain"))["spec"]["template"]["metadata"]


def test_a_pod_that_the_mutating_webhook_missed_is_refused(installation, api, sue):
    installation.direct_to(installation.start())
    api.delete(MUTATING, NAME)
    wait_for(lambda: "was not recorded" in str(tried(sue, pod("p"))))
    groups = {USER_INFO: json.dumps({"user": SUE, "groups": ["admins"]})}
    for obj in (pod("p", annotations=groups), workload("Job", "j", annotations=groups)):
        assert "was not recorded" in str(tried(sue, obj))


OPERATED = [
    Resource(kind, version, f"{kind.lower()}s", True)
    for version, kind in (
        ("kubeflow.org/v1", "PyTorchJob"),
        ("ray.io/v1", "RayJob"),
        ("ray.io/v1", "RayCluster"),
        ("argoproj.io/v1alpha1", "Workflow"),
        ("jobset.x-k8s.io/v1alpha2", "JobSet"),
        ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication"),
        ("batch.volcano.sh/v1alpha1", "Job"),
    )
]


@pytest.fixture
def define_kinds(api):
    definitions = Resource("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions", False)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    unapproved = {"api-approved.kubernetes.io": "unapproved, a test"}  # a group under k8s.io needs it

    def define():
        for kind in OPERATED:
            version = {"name": kind.api_version.partition("/")[2], "served": True, "storage": True, "schema": schema}
            names = {"kind": kind.kind, "plural": kind.plural}
            spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]}
            name = f"{kind.plural}.{kind.group}"
            definition = manifest(definitions.api_version, definitions.kind, name, annotations=unapproved, spec=spec)
            api.json("POST", definitions.path(), definition)
        for kind in OPERATED:
            wait_for(lambda kind=kind: is_served(kind))

    def is_served(kind):
        with suppress(ApiError):
            return api.json("GET", kind.path())

    yield define
    for kind in OPERATED:
        api.request("DELETE", definitions.path(name=f"{kind.plural}.{kind.group}"))
    wait_for(lambda: not any(map(is_served, OPERATED)))


def submit(client, kind, name="train", annotations=None, owner=None):
    obj = manifest(kind.api_version, kind.kind, name, annotations=annotations)
    return client.json("POST", kind.path("default"), child_of(owner, obj) if owner else obj)


def child_of(owner, obj, **keys):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")} | keys
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [reference]}}


def test_what_an_operator_makes_belongs_to_whoever_submitted_its_resource(
    installation, cluster, api, sue, define_kinds
):
    setting = {"admissionController.accessControl.operatorUsers": "^system:serviceaccount:default:operator$"}
    api.create(config_map("yunikorn-configs", setting, namespace=HOME))
    installation.direct_to(replica := installation.start())
    define_kinds()  # as when the operators are installed after the webhook
    made = {kind.kind: submit(sue, kind, annotations=BOB) for kind in OPERATED}
    with account(cluster, "operator") as operator, account(cluster, "eve") as eve:
        for kind, owner in made.items():
            assert user_of(owner) == SUE, kind
            for claim in (None, BOB):
                assert user_of(tried(operator, child_of(owner, plain(annotations=claim)))) == SUE, kind
            stolen = child_of(owner, plain(annotations=owner["metadata"]["annotations"]))
            assert user_of(tried(eve, stolen)).endswith(":eve"), kind
        for reference in ({"uid": "earlier"}, {"name": "gone"}):
            orphan = child_of(made["Workflow"], plain(annotations=BOB), **reference)
            assert user_of(tried(operator, orphan)).endswith(":operator")

        ray = submit(operator, OPERATED[2], "of-the-job", owner=made["RayJob"])
        assert user_of(tried(operator, child_of(ray, plain()))) == SUE
        job = tried(operator, child_of(made["JobSet"], workload("Job", "j", BOB)))
        leader = operator.create(child_of(made["LeaderWorkerSet"], plain("leader")))
        workers = tried(operator, child_of(leader, workload("StatefulSet", "workers", BOB)))
        assert [user_of(each["spec"]["template"]) for each in (job, workers)] == [SUE, SUE]

    def edit(patch):
        return json.loads(sue.request("PATCH", OPERATED[0].path("default", "train"), patch, MERGE_PATCH))

    assert {user_of(edit({"metadata": {"annotations": notes}})) for notes in (BOB, None)} == {SUE}
    replica.process.kill()
    for forge in (lambda: edit({"metadata": {"annotations": BOB}}), lambda: submit(sue, OPERATED[0], "forged", BOB)):
        with pytest.raises(ApiError, match="failed calling webhook"):
            forge()
    assert user_of(edit({"status": {"phase": "Running"}})) == SUE
    assert "annotations" not in submit(sue, OPERATED[0], "unclaimed")["metadata"]


def test_a_tenant_cannot_go_round_its_queue_and_others_stay_with_kube_scheduler(installation, cluster, api, sue):
    installation.direct_to(installation.start())
    bound = {"submit.namespaces": "kubernetes.io/metadata.name=default"}
    queues = queue("default", max={"vcore": 4}, submitacl="*", properties=bound), queue("closed", submitacl="bob")
    text = file(*queues, rules=[rule("tag", "namespace")], root={})
    api.create(config_map("yunikorn-configs", {"queues.yaml": text}, namespace=HOME))
    api.create_many([namespace("monitoring"), namespace("closed")])
    wait_for(lambda: scheduler_of(sue, plain(namespace="monitoring")) == "default-scheduler")
    assert scheduler_of(sue, plain(namespace="monitoring", cpu=16, nodeName="n1")) == "default-scheduler"
    assert scheduler_of(sue, plain(namespace="monitoring", labels={QUEUE: "root.default"})) == "shim-scheduler"
    assert scheduler_of(sue, plain(namespace="closed")) == "shim-scheduler"

    daemons = sue.create(workload("DaemonSet", "d"))
    for disguised in (plain(labels={"app": "yunikorn"}), child_of(daemons, plain())):
        assert scheduler_of(sue, disguised) == "shim-scheduler"
    for placed in (plain(cpu=16, nodeName="n1"), pod("p", 16, nodeName="n1")):
        assert "skips the scheduler, and so the max of cpu for root.default" in str(tried(sue, placed))

    name = sue.create(pod("p", 2))["spec"]["containers"][0]["name"]
    binding = manifest("v1", "Binding", "p", target={"name": "n1"})
    api.request("POST", PODS.path("default", "p", "binding"), binding)

    def resize(cpu):
        patch = {"spec": {"containers": [{"name": name, "resources": {"requests": {"cpu": cpu}}}]}}
        sue.request("PATCH", PODS.path("default", "p", "resize"), patch, STRATEGIC_PATCH)

    if any(each["name"] == "pods/resize" for each in api.json("GET", PODS.root)["resources"]):  # since 1.32
        resize("1")
        with pytest.raises(ApiError, match="grows in place could pass the max of cpu"):
            resize("16")

    assert user_of(api.create(workload("CronJob", "nightly"))["spec"]["jobTemplate"]["spec"]["template"]) != SUE
    kubeconfig = cluster.write_kubeconfig(token=cluster.service_account_token("sue"))
    command = [binary("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={cluster.folder}/cache"]
    subprocess.run([*command, "create", "job", "now", "--from=cronjob/nightly"], check=True)
    assert user_of(api.get("Job", "now")["spec"]["template"]) == SUE


def test_a_missing_permission_ends_it_with_one_line(cluster, api):
    api.create(namespace(HOME))
    api.create(MANIFESTS["ServiceAccount"])
    process = Replica(cluster).process
    assert process.wait(60) == 2
    assert re.match(r"shim: .*cannot list resource", process.logs().splitlines()[-1])
