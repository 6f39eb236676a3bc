"""`shim agent` as a process, with only the rights that docs/agent.md names, against a real API server."""

import json
import re
import sys
import tempfile
import urllib.error
from pathlib import Path

import pytest

from e2e.support import wait_for
from e2e.support.process import Process
from e2e.support.wipe import DIRECT
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.report import parse_report
from tests.agent.nodes import CPU_STATE, Node

RBAC = "rbac.authorization.k8s.io"


class Agent(Process):
    def __init__(self, root, kubeconfig, log):
        flags = ["--root", root, "--kubeconfig", kubeconfig, "--listen", "127.0.0.1:0"]
        super().__init__([sys.executable, "-m", "shim", "agent", *flags], log, {"NODE_NAME": "n1"})
        self.wait_until(self.port)

    def port(self):
        return "".join(re.findall(r"listening on \S+ port (\d+)", self.logs()))

    def get(self, path):
        try:
            reply = DIRECT.open(f"http://127.0.0.1:{self.port()}{path}", timeout=10)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.read().decode()

    def ready(self):
        return self.get("/readyz")[0] == 200

    def blames(self, cause):
        status, text = self.get("/readyz")
        return status == 503 and cause in text

    def patches(self):
        return float(re.search(r"^shim_agent_patches_total (\S+)", self.get("/metrics")[1], re.MULTILINE)[1])


@pytest.fixture
def node():
    with tempfile.TemporaryDirectory() as folder:
        yield Node(Path(folder))


@pytest.fixture
def start(cluster, api, node, tmp_path):
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "agent"}})
    kubeconfig = cluster.write_kubeconfig(token=cluster.service_account_token("agent"))
    started = []

    def start_agent():
        started.append(Agent(node.root, kubeconfig, tmp_path / f"agent-{len(started)}.log"))
        return started[-1]

    yield start_agent
    for agent in started:
        agent.kill()
        print(agent.logs())


def grant(api, subject=None):
    named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "agent"}}
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["watch", "patch"], "resourceNames": ["n1"]}
    api.create({**named, "kind": "ClusterRole", "rules": [rule]})
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "agent"}
    account = {"kind": "ServiceAccount", "name": "agent", "namespace": "default"}
    api.create({**named, "kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject or account]})


def create_node(api):
    api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1", "annotations": {"other": "kept"}}})


def annotations(api):
    return api.get("Node", "n1")["metadata"]["annotations"]


def held_cpus(api):
    text = annotations(api).get(TOPOLOGY_ANNOTATION)
    return text and {held.pod: held.cpus for held in parse_report(text).allocations}


def test_the_annotation_follows_the_kubelet_and_is_put_back(api, node, start):
    grant(api)
    create_node(api)
    with node.kubelet():
        agent = start()
        wait_for(agent.ready)
        assert (held_cpus(api), annotations(api)["other"]) == ({}, "kept")

        node.assign_cpus({"a": "2-3"})
        wait_for(lambda: held_cpus(api) == {"a": "2-3"})

        for tampered in (None, '{"version": 1, "cpus": [{"cores": ["0"]}]}'):
            api.patch("Node", "n1", {"metadata": {"annotations": {TOPOLOGY_ANNOTATION: tampered}}})
            wait_for(lambda: held_cpus(api) == {"a": "2-3"})

        api.delete("Node", "n1")
        wait_for(lambda: agent.blames('nodes "n1" not found'))
        create_node(api)
        wait_for(lambda: held_cpus(api) == {"a": "2-3"})
        assert agent.stop() == 0
        assert "Traceback" not in agent.logs()


def test_a_restarted_agent_writes_nothing_on_a_cluster_where_only_other_things_changed(api, node, start):
    grant(api)
    create_node(api)
    node.assign_cpus({"a": "2-3"})
    with node.kubelet():
        agent = start()
        wait_for(lambda: held_cpus(api) == {"a": "2-3"})
        agent.stop()
        api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "newer-than-any-node"}})

        successor = start()
        wait_for(successor.ready)
        assert successor.patches() == 0
        assert "cannot watch" not in successor.logs()


def test_the_agent_reads_credentials_as_the_scheduler_does(cluster, api, node, tmp_path):
    """The administrator's certificate comes from an exec plugin, and only the second impersonated group has rights."""
    create_node(api)
    certificate, key = (path.read_text() for path in cluster.authority.issue("admin", "system:masters"))
    (output := tmp_path / "output").write_text(
        json.dumps({"status": {"clientCertificateData": certificate, "clientKeyData": key}})
    )
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [str(output)]}
    user = {"exec": plugin, "as": "someone", "as-groups": ["a", "system:serviceaccounts:default", "z"]}
    with node.kubelet():
        agent = Agent(node.root, cluster.write_kubeconfig(user=user), tmp_path / "agent.log")
        try:
            wait_for(lambda: agent.blames('User "someone" cannot patch'))
            grant(api, {"apiGroup": RBAC, "kind": "Group", "name": "system:serviceaccounts:default"})
            wait_for(agent.ready)
        finally:
            agent.kill()
    assert held_cpus(api) == {}


def test_trouble_fails_readiness_and_if_it_lasts_withdraws_the_report(api, node, start):
    create_node(api)
    with node.kubelet():
        agent = start()
        wait_for(lambda: agent.blames("cannot patch node n1: 403") and agent.blames("cannot watch node n1: 403"))
        grant(api)
        wait_for(agent.ready)

        node.write(CPU_STATE, '{"policyName": "sta')
        wait_for(lambda: agent.blames("cpu_manager_state"))
    wait_for(lambda: agent.blames("kubelet.sock"))
    node.assign_cpus({"a": "4-5"})
    assert agent.get("/healthz")[0] == 200
    assert "shim_agent_ready 0.0" in agent.get("/metrics")[1]
    wait_for(lambda: "kubelet.sock" in json.loads(annotations(api)[TOPOLOGY_ANNOTATION]).get("problem", ""))

    with node.kubelet():
        wait_for(lambda: agent.ready() and "4-5" in annotations(api)[TOPOLOGY_ANNOTATION])
