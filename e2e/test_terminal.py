"""`shim jobs`, `queues`, `nodes` and `explain` against a real API server: a tenant's rights, watches and kubectl."""

import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from e2e.support import scheduled_condition, wait_for
from e2e.support.command import SHIM, shim
from e2e.test_control import account
from shim.cli.main import app
from shim.kube.timestamps import micro_time
from shim.model.errors import UserError
from shim.offline import live_source
from shim.sandbox.binaries import binary
from shim.sandbox.objects import GPU, config_map, manifest, namespace, node, pod
from tests.cli.test_listing import ESTIMATE, told
from tests.control.test_edits import owned
from tests.planner.builders import queued
from tests.queues.files import file, queue, release
from tests.test_docs import ROOT

RBAC = "rbac.authorization.k8s.io"


def run(kubeconfig, command):
    return CliRunner().invoke(app, [*command.split(), f"--kubeconfig={kubeconfig}"], catch_exceptions=False)


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()[1:]]


def in_job(made, name):
    owned(made, "Job", name)["metadata"]["ownerReferences"][0]["apiVersion"] = "batch/v1"
    return made


def queues(most):
    return {"queues.yaml": file(queue("a", guaranteed={GPU: 2}, max={GPU: most}))}


def grant_everywhere(api, name, *plurals):
    rules = [{"apiGroups": [""], "resources": plurals, "verbs": ["list"]}]
    api.create(manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules))
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    api.create(manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=subjects))


def test_a_tenant_sees_their_namespace_and_no_partial_total_as_whole(cluster, api, scheduler):
    api.create_many([namespace("other"), node("n1", resources={GPU: 8}), config_map("yunikorn-configs", queues(6))])
    api.create_many(
        [queued("mine", "a", requests={GPU: 2}), queued("secret", "a", requests={GPU: 3}, namespace="other")]
    )
    tenant = account(cluster, "tenant", "list")
    scheduler()
    wait_for(lambda: api.placements() and api.placements("other"))
    api.create(in_job(queued("train-0", "a", requests={GPU: 2}), "train"))
    message = wait_for(lambda: scheduled_condition(api.get("Pod", "train-0")))["message"]

    assert rows(run(cluster.kubeconfig, "queues a")) == [f"root.a Open 2 1 250% - {GPU} 5 2 6 2"]
    assert rows(run(cluster.kubeconfig, "nodes")) == ["n1 Mixed 3/8 6/8 32Gi/32Gi 2 none -"]
    assert run(cluster.kubeconfig, "jobs -A -o name").stdout.split() == ["pod/mine", "job/train", "pod/secret"]

    jobs = run(tenant, "jobs -A")
    assert [row.split()[1:4] for row in rows(jobs)] == [
        ["pod/mine", "Running", "root.a"],
        ["job/train", "Waiting", "root.a?"],
    ]
    assert "only the jobs of namespace default are shown" in jobs.stderr
    assert "other namespaces" not in run(tenant, "jobs").stderr
    assert rows(run(tenant, "queues")) == [f"root ? 1+ 1+ ? ? {GPU} 2+ ? ? 2+", f"root.a ? 1+ 0+ ? ? {GPU} 2+ ? ? 0+"]
    assert rows(run(tenant, "nodes")) == ["n1 ? ? ? ? 1+ ? ?"]
    for noun in ("queues", "nodes"):
        result = run(tenant, f"{noun} -o json")
        answer = json.loads(result.stdout)
        assert {(each["used"], each["seen"]["used"][GPU]) for each in answer[noun]} == {(None, 2)}
        assert {"Pod", "Node"} <= {gap["kind"] for gap in answer["missing"]}
        assert "cannot read the pods of other namespaces (403 Forbidden)" in result.stderr
    explained = run(tenant, "explain job/train")
    assert f"default/train-0 waits: {message}" in " ".join(explained.stdout.split())
    assert "no node is judged" in explained.stderr
    with pytest.raises(UserError, match=r"cannot list the pods of namespace other: .*403"):
        run(tenant, "jobs -n other")

    grant_everywhere(api, "tenant", "nodes", "configmaps", "namespaces")
    wait_for(lambda: rows(run(tenant, "nodes")) == ["n1 Ready ?/8 ?/8 ?/32Gi 1+ none -"])
    assert rows(run(tenant, "queues a")) == [f"root.a Open 1+ 1+ ? ? {GPU} 2+ 2 6 2+"]
    answer = json.loads(run(tenant, "explain train -o json").stdout)  # by what it sees, the pod would fit
    assert [(each["reason"], each["queue"], each["fits"]) for each in answer["pods"]] == [
        ("QuotaExceeded", "root.a", None)
    ]
    assert "Pod" in {gap["kind"] for gap in answer["missing"]}
    with pytest.raises(UserError, match="cannot list all pods"):
        run(tenant, "explain --drain n1")


def test_in_a_large_cluster_explain_reads_only_the_pods_that_bear_on_the_verdict(api, proxy, monkeypatch):
    lease = release() | {"spec": {"holderIdentity": "leader", "renewTime": micro_time(time.time())}}
    bound, nominated = pod("bound", 4, namespace="other", nodeName="n1"), pod("nominated", 2, namespace="other")
    api.create_many([namespace("other"), node("n1"), lease])
    api.create_many([bound, nominated | {"status": {"nominatedNodeName": "n1"}}, pod("waits", namespace="other")])
    api.create(told(in_job(pod("big", 3), "train"), "Unschedulable", f"No room. {ESTIMATE}"))

    def explained(name):
        (verdict,) = json.loads(run(proxy.kubeconfig, f"explain {name} -o json").stdout)["pods"]
        return verdict

    whole = explained("job.batch/train")
    assert whole["rejected"] == {"n1": ["Insufficient cpu"]}
    monkeypatch.setattr(live_source, "MANY_PODS", 3)
    proxy.requests.clear()
    estimate = {"startEstimate": "2027-01-15T14:30:00Z", "placeInQueue": 1}
    wait_for(lambda: explained("job.batch/train") == whole | estimate, timeout=20)
    assert explained("other/waits")["node"] == "n1"
    lists = [each.query for each in proxy.seen("GET", "^/api/v1/pods$") if each.query.get("limit") != "1"]
    assert all("spec.nodeName" in each["fieldSelector"] for each in lists)


@contextmanager
def watching(kubeconfig, command):
    arguments = [*SHIM, *command.split(), "--watch", f"--kubeconfig={kubeconfig}"]

    def hear_ctrl_c():  # a shell's background job ignores it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(arguments, text=True, preexec_fn=hear_ctrl_c, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_watch_prints_changes_without_listing_again_and_ends_on_ctrl_c(api, proxy):
    api.create_many([node("n1"), pod("a"), pod("still")])
    with watching(proxy.kubeconfig, "jobs") as watch:

        def row():
            return watch.stdout.readline().split()[:2]

        assert [row(), row(), row()] == [["NAME", "STATE"], ["pod/a", "Waiting"], ["pod/still", "Waiting"]]
        lists = len(proxy.seen("GET", "/pods$"))
        api.bind("a", "n1")
        assert row() == ["pod/a", "Running"]
        wait_for(lambda: proxy.seen("WATCH", "/pods$"))
        outage = proxy.inject(503, path="/pods$")
        proxy.cut_watches("/pods$")
        assert "the rows may be old" in watch.stderr.readline()
        api.delete("Pod", "a")
        proxy.remove(outage)
        assert row() == ["pod/a", "Gone"]
        assert len(proxy.seen("GET", "/pods$")) == lists
        assert not proxy.seen(path="/nodes$|^/api/v1/pods$")
        watch.send_signal(signal.SIGINT)
        assert (watch.wait(), watch.stderr.read()) == (130, "warning: the API server answers again\n")


def test_a_watch_follows_the_queue_file_and_ends_when_its_reader_does(cluster, api):
    api.create_many([node("n1", resources={GPU: 8}), config_map("yunikorn-configs", queues(6))])
    with watching(cluster.kubeconfig, "queues a -o json") as watch:

        def changed():
            (record,) = json.loads(watch.stdout.readline())["queues"]
            return record["used"].get(GPU), record["max"][GPU]

        assert changed() == (None, 6)
        api.create(queued("p", "a", requests={GPU: 1}, nodeName="n1"))
        assert changed() == (1, 6)
        api.patch("ConfigMap", "yunikorn-configs", {"data": queues(4)})
        assert changed() == (1, 4)
        watch.stdout.close()
        assert (watch.wait(), watch.stderr.read()) == (0, "")


def test_a_watch_needs_the_right_to_watch(cluster):
    reader = account(cluster, "reader", "list")
    error = wait_for(lambda: "cannot list" not in (said := shim("jobs", "-w", "--kubeconfig", reader).stderr) and said)
    assert "shim: cannot watch pods" in error


def test_kubectl_runs_the_plugin_and_bash_completes_both(cluster, api, tmp_path):
    for name, target in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"].items():
        module, function = target.split(":")
        (tmp_path / name).write_text(f"#!{sys.executable}\nfrom {module} import {function}\n{function}()\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "kubectl").symlink_to(binary("kubectl"))
    api.create(namespace("other"))
    api.create_many([in_job(pod("t", namespace="other"), "train"), queued("x", app="$(id)", namespace="other")])
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "KUBECONFIG": str(cluster.kubeconfig), "PYTHONPATH": str(ROOT)}

    def bash(script):
        command = ["bash", "--norc", "-c", script]
        return subprocess.run(command, env=os.environ | env, stdout=subprocess.PIPE, text=True, check=True).stdout

    assert bash("kubectl shim jobs -n other -o name").split() == ["app/$(id)", "job/train"]
    assert bash("kubectl shim --help").startswith("Usage: kubectl shim [OPTIONS] COMMAND")
    assert bash("kubectl __complete shim explain -n other ''").split() == ["job/train", ":4"]
    assert bash("kubectl __complete shim jobs --output=w; kubectl __complete shim no").split() == [
        "wide",
        ":4",
        "nodes",
        ":4",
    ]
    script = """
        eval "$(shim --show-completion)"
        complete=$(complete -p shim | grep -o '_\\w*')
        tab() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); "$complete" shim; echo "${COMPREPLY[@]}"; }
        tab shim qu; tab shim nodes --sort; tab shim hold -n other job/"""
    assert bash(script).split() == ["queues", "--sort-by", "job/train"]
