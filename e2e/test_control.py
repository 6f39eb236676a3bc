"""`shim hold`, `release`, `move` and `promote`, and a dry run's user, against a real API server."""

import json

import pytest
from typer.testing import CliRunner

from e2e.support import scheduled_condition, wait_for
from e2e.support.command import shim
from e2e.support.workloads import pod_group_definition
from shim.cli.main import app
from shim.model.errors import UserError
from shim.model.membership import HOLD, QUEUE, RECORDED_QUEUE
from shim.model.resources import POD_GROUPS
from shim.sandbox.objects import config_map, manifest, node, pod
from tests.planner.builders import members, pod_group, queued, replicas
from tests.queues.files import file, queue

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def run(cluster):
    """In this process, which saves a start-up for each command."""

    def invoke(*arguments, kubeconfig=cluster.kubeconfig):
        return CliRunner().invoke(app, [*arguments, f"--kubeconfig={kubeconfig}"], catch_exceptions=False).stdout

    return invoke


def reasons(api):
    return {each["metadata"]["name"]: (scheduled_condition(each) or {}).get("reason") for each in api.list("Pod")}


def annotations(api):
    return {each["metadata"]["name"]: each["metadata"].get("annotations", {}) for each in api.list("Pod")}


def account(cluster, name, *verbs):
    """The kubeconfig of a service account that may do this to the pods of its namespace."""
    api, roles = cluster.api, f"/apis/{RBAC}/v1/namespaces/default"
    api.create(manifest("v1", "ServiceAccount", name, namespace="default"))
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": verbs}]
    api.json("POST", f"{roles}/roles", {"metadata": {"name": name}, "rules": rules})
    binding = {"roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name}}
    binding["subjects"] = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    api.json("POST", f"{roles}/rolebindings", {"metadata": {"name": name}, **binding})
    return cluster.write_kubeconfig(token=cluster.service_account_token(name))


def test_a_hold_and_a_promotion_survive_a_restart(cluster, api, scheduler, run):
    first = scheduler("--no-leader-elect")
    cluster.start_controller_manager("job")
    spec = {"parallelism": 2, "template": {"spec": pod("any", 1, restartPolicy="Never")["spec"]}}
    api.create(manifest("batch/v1", "Job", "train", namespace="default", spec=spec))
    wait_for(lambda: len(api.list("Pod")) == 2)
    api.create_many([pod("x", 1), pod("y", 1)])
    assert run("hold", "job/train", "--dry-run").count("held (dry run)") == 2
    assert not any(annotations(api).values())
    assert run("hold", "job/train").count(" held\n") == 2
    assert run("promote", "pod/y") == "pod/y promoted\n"
    wait_for(lambda: list(reasons(api).values()).count("Suspended") == 2)
    first.kill()
    api.create(node("n1", 1))
    scheduler("--no-leader-elect")
    assert wait_for(api.placements) == {"y": "n1"}
    assert run("release", "train").count(" released\n") == 2
    api.create(node("n2", 3))
    wait_for(lambda: len(api.placements()) == 4)


def test_jobs_move_out_of_a_paused_queue_under_the_acl_of_the_new_one(api, scheduler, run, tmp_path):
    paused = queue("a", submitacl="*", properties={"queue.state": "paused"})
    (path := tmp_path / "queues.yaml").write_text(file(paused, queue("b", submitacl="sue"), root={}))
    api.create(pod_group_definition())
    wait_for(lambda: api.lists(POD_GROUPS))
    api.create_many([node("n1"), pod_group("g", 2), *members("g", 2, "a", user="sue")])
    api.create_many([*replicas("p", 2, "a", app="spark", user="sue"), queued("eves", "a", user="eve")])
    scheduler("--trust-user-info", "--queues", path)
    wait_for(lambda: set(reasons(api).values()) == {"Suspended"})
    with pytest.raises(UserError, match="moves only whole"):
        run("move", "pod/p-0", "root.b")
    wait_for(lambda: any("last-good" in each["metadata"]["name"] for each in api.list("ConfigMap")))
    for job, path, error in (("spark", "root.bb", "root.bb does not exist"), ("eves", "b", "admits user eve")):
        with pytest.raises(UserError, match=error):
            run("move", job, path)
    run("move", "podgroup/g", "spark", "root.b")
    api.patch("Pod", "eves", {"metadata": {"labels": {QUEUE: "root.b"}}})
    wait_for(lambda: len(api.placements()) == 4 and reasons(api)["eves"] == "ApplicationRejected")
    notes = [each for name, each in annotations(api).items() if name != "eves"]
    assert {(each[RECORDED_QUEUE], HOLD in each, QUEUE in each) for each in notes} == {("root.b", False, False)}


def test_the_commands_have_only_the_callers_rights(cluster, api, run):
    api.create_many([pod("p"), pod("theirs", schedulerName="default-scheduler")])
    reader, tenant = account(cluster, "reader", "list"), account(cluster, "tenant", "list", "patch")
    wait_for(lambda: shim("hold", "p", "--dry-run", "--kubeconfig", tenant).returncode == 0)
    for extra in ([], ["--dry-run"]):
        with pytest.raises(UserError, match=r"403 Forbidden.*nothing was changed"):
            run("hold", "p", *extra, kubeconfig=reader)
    with pytest.raises(UserError, match="403 Forbidden"):
        run("hold", "p", "-n", "kube-system", kubeconfig=tenant)
    with pytest.raises(UserError, match="waits for default-scheduler"):
        run("hold", "p", "theirs", kubeconfig=tenant)
    assert not any(annotations(api).values())
    assert [run("hold", "p", kubeconfig=tenant) for _ in range(2)] == ["pod/p held\n", "pod/p unchanged\n"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [([], []), (["--as", "eve"], ["ApplicationRejected"]), (["--as", "eve", "--as-group", "dev"], [])],
)
def test_a_dry_run_plans_as_the_caller_or_as_someone(cluster, api, flags, reason):
    queues = file(queue("a", submitacl=" system:masters,dev"), root={})
    api.create_many([node("n1"), config_map("yunikorn-configs", {"queues.yaml": queues}, namespace="default")])
    arguments = "dry-run", "--kubeconfig", cluster.kubeconfig, "-f", "-", "-o", "json", *flags
    answer = json.loads(shim(*arguments, input=json.dumps(queued("p", "a"))).stdout)
    assert ([each["reason"] for each in answer["waiting"]], len(answer["placed"])) == (reason, 1 - len(reason))
