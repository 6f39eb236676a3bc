"""What the chart's default values give on a cluster that tenants share. The tests share one release."""

import json
from types import SimpleNamespace

import pytest

from e2e.support import wait_for, why_waiting
from e2e.support.release import Release, Site
from e2e.support.scheduler import Scheduler
from shim.doctor.examination import examine_source
from shim.kube.client import MERGE_PATCH, Client
from shim.kube.credentials import load_credentials
from shim.kube.errors import ApiError
from shim.kube.leader_records import read_name_leases
from shim.model.leader_record import RECORD, Record, find_record
from shim.model.membership import QUEUE, RECORDED_QUEUE, USER_INFO
from shim.model.pod import ALLOCATION_ANNOTATION
from shim.model.resources import PODS
from shim.sandbox.objects import config_map, manifest, namespace, node, pod
from tests.queues.files import file, queue

NAME, HOME, TENANT = "shim-scheduler", "shim-system", "tenant"
RBAC = "rbac.authorization.k8s.io"
QUEUES = f"""
partitions:
  - name: default
    queues:
      - name: root
        queues:
          - {{name: sue, submitacl: sue}}
          - {{name: robots, submitacl: "system:serviceaccount:{TENANT}:default"}}
          - {{name: small, submitacl: "*", resources: {{max: {{vcore: 1}}}}}}
"""
QUICK = ("--lease-seconds", 4)


def look_alike(name):
    record = Record(scheduler_names=(NAME,), namespace=TENANT, config_maps=("yunikorn-configs",))
    notes = {RECORD: record.encode(), "shim-scheduler/lease": f"{TENANT}/{name}"}
    spec = {"holderIdentity": "tenant", "leaseDurationSeconds": 3600, "renewTime": "2999-01-01T00:00:00.000000Z"}
    return manifest("coordination.k8s.io/v1", "Lease", name, namespace=TENANT, annotations=notes, spec=spec)


@pytest.fixture(scope="module")
def running():
    with Site() as site:
        site.api.create_many([namespace(HOME), namespace(TENANT), node("system"), node("n1", cpu=64)])
        site.api.create(config_map("yunikorn-configs", {"queues.yaml": QUEUES}, namespace=HOME))
        site.api.create(config_map("yunikorn-configs", {"queues.yaml": file(queue("a"))}, namespace=TENANT))
        site.api.create_many(map(look_alike, (NAME, f"shim-scheduler.{NAME}")))
        release = Release(site, NAME, HOME)
        notes = release.apply("install")
        replica = release.start("Deployment", NAME, "system").wait_until_ready()
        yield SimpleNamespace(site=site, release=release, replica=replica, notes=notes)


@pytest.fixture
def api(running):
    yield running.site.api
    print(running.replica.process.logs())


@pytest.fixture
def second(running, tmp_path):
    """Start `shim run` by hand, beside the release."""
    started = []

    def start(*args, kubeconfig=running.site.kubeconfig):
        started.append(process := Scheduler(kubeconfig, tmp_path / f"{len(started)}.log", args))
        process.wait_until(process.ready)
        return process

    yield start
    for process in started:
        process.stop()
        print(process.logs())


def in_queue(name, path, cpu=None, **keys):
    return pod(name, cpu, labels={QUEUE: path}, **keys)


def credentials_of(running, name, *cluster_roles):
    """A kubeconfig for a new account, with those roles and the Leases and ConfigMaps of the namespace `default`."""
    site = running.site
    own = {"apiGroups": ["coordination.k8s.io", ""], "resources": ["leases", "configmaps"], "verbs": ["*"]}
    site.api.create(manifest("v1", "ServiceAccount", name))
    site.api.create(manifest(f"{RBAC}/v1", "Role", name, rules=[own]))
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    for kind, role in (("Role", name), *(("ClusterRole", each) for each in cluster_roles)):
        reference = {"apiGroup": RBAC, "kind": kind, "name": role}
        site.api.create(manifest(f"{RBAC}/v1", f"{kind}Binding", f"{name}-own", roleRef=reference, subjects=subjects))
    return site.write_kubeconfig(token=site.service_account_token(name))


def test_a_pod_is_its_service_account_whatever_it_claims(api):
    claim = {USER_INFO: json.dumps({"user": "sue"})}
    for name in ("sue", "robots"):
        api.create(in_queue(name, f"root.{name}", namespace=TENANT, annotations=claim))
    wait_for(lambda: "robots" in api.placements(TENANT))
    conditions = wait_for(lambda: api.get("Pod", "sue", TENANT)["status"].get("conditions"))
    assert conditions[0]["reason"] == "ApplicationRejected"
    assert "sue" not in api.placements(TENANT)


@pytest.mark.parametrize("key", [RECORDED_QUEUE, ALLOCATION_ANNOTATION])
def test_only_a_binding_writes_what_the_scheduler_believes_of_a_bound_pod(api, key):
    name, forged = key.partition("/")[2], {key: "root.sue"}
    api.create(in_queue(name, "root.small"))
    wait_for(lambda: name in api.placements())
    with pytest.raises(ApiError, match="only the scheduler writes"):
        api.create(pod("placed", nodeName="n1", annotations=forged))
    for subresource in ("", "status"):
        with pytest.raises(ApiError, match="only the scheduler writes"):
            api.request(
                "PATCH", PODS.path("default", name, subresource), {"metadata": {"annotations": forged}}, MERGE_PATCH
            )
    assert api.patch("Pod", name, {"metadata": {"annotations": {"a": "b"}}})["metadata"]["annotations"]["a"] == "b"


@pytest.mark.parametrize("rights", [(f"{NAME}-dry-run",), ()], ids=["the dry-run role", "none"])
async def test_a_reader_finds_the_release_s_record_and_no_look_alike(running, rights):
    kubeconfig = credentials_of(running, f"reader-{len(rights)}", *rights)
    async with Client(load_credentials(kubeconfig), read_only=True) as client:
        leases = await read_name_leases(client, [NAME])
    maps, agents_nodes = ("yunikorn-defaults", "yunikorn-configs"), "kubernetes.io/os=linux"
    expected = Record(scheduler_names=(NAME,), namespace=HOME, config_maps=maps, require_topology=agents_nodes)
    assert find_record([*running.site.api.list("Lease", TENANT), *leases], NAME) == expected


def unwell(kubeconfig):
    """The release's queues have a warning, of an ACL that YuniKorn would ignore."""
    findings = examine_source(kubeconfig, None, None, ())
    return {each.check: each for each in findings if each.status != "ok" and "in an ACL" not in str(each.details)}


def test_the_doctor_passes_the_release_and_notices_a_right_that_is_taken_away(api, running):
    wait_for(lambda: api.get("ConfigMap", f"{NAME}-last-good-queues", HOME).get("data"))
    assert unwell(running.site.kubeconfig) == {}
    rules = api.get("ClusterRole", NAME)["rules"]
    api.patch("ClusterRole", NAME, {"rules": [each for each in rules if "pods/eviction" not in each["resources"]]})
    try:
        lacking = wait_for(lambda: unwell(running.site.kubeconfig).get("rights"))
    finally:
        api.patch("ClusterRole", NAME, {"rules": rules})
    assert (lacking.status, lacking.details) == ("failed", ("create pods/binding", "create pods/eviction"))


@pytest.mark.parametrize(
    ("rights", "unchecked"),
    [((f"{NAME}-dry-run",), "rights webhook"), ((), "rights queues reports pods webhook crds")],
    ids=["the dry-run role", "none"],
)
def test_the_doctor_says_what_its_user_may_not_see(running, rights, unchecked):
    kubeconfig = credentials_of(running, f"doctor-{len(rights)}", *rights)
    wait_for(lambda: list(unwell(kubeconfig)) == unchecked.split())
    assert all(each.status == "unchecked" and "you may not" in each.summary for each in unwell(kubeconfig).values())


def test_the_notes_say_how_to_let_a_scraper_in(api, running):
    assert "networkPolicy.allowedNamespaces={NAMESPACE}" in running.notes
    assert api.get("NetworkPolicy", NAME, HOME)["spec"]["policyTypes"] == ["Ingress"]


def test_a_second_scheduler_says_where_the_first_is_and_binds_nothing(api, running, second):
    others = [
        second(),
        second("--lease=mine", "--scheduler-name=another", f"--scheduler-name={NAME}", *QUICK),
        second("--lease=limited", *QUICK, kubeconfig=credentials_of(running, "limited", NAME)),
    ]
    api.create_many([in_queue("over-quota", "root.small", 2), pod("of-another", scheduler="another")])
    wait_for(lambda: why_waiting(api, "over-quota"))

    old, running.replica = running.replica, running.release.start("Deployment", NAME, "system").wait_until_ready()
    assert old.process.stop() == 0
    api.create(in_queue("after-handover", "root.small"))
    wait_for(lambda: "after-handover" in api.placements())
    assert api.get("Lease", f"shim-scheduler.{NAME}", "kube-system")["spec"]["holderIdentity"].startswith(
        running.replica.name
    )
    for other in others:
        assert f"the Lease {HOME}/{NAME}, and its leader is {old.name}" in other.logs()
        assert "Leading" not in other.logs()
    assert not api.placements().keys() & {"over-quota", "of-another"}


def test_a_scheduler_without_rights_in_kube_system_schedules_under_a_name_of_its_own(api, running, second):
    alone = second("--scheduler-name=own", kubeconfig=credentials_of(running, "own", NAME))
    api.create(pod("own", scheduler="own"))
    wait_for(lambda: "own" in api.placements())
    assert "allow get, create and update of the Lease kube-system/shim-scheduler.own" in alone.logs()


def test_a_second_scheduler_takes_over_once_the_first_has_gone(api, running, second):
    """Last, because it stops the release."""
    successor = second(*QUICK)
    assert running.replica.process.stop() == 0
    api.create(pod("orphan"))
    wait_for(lambda: "orphan" in api.placements() and successor.leads())
