"""`shim explain` against the real kube-scheduler, on a random cluster.

An extender notes the nodes that pass kube-scheduler's own filters and then turns them all down. So nothing is bound,
and every probe is judged against the same cluster.
"""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from e2e.support import scheduled_condition, wait_for
from e2e.support.command import shim
from shim.sandbox.binaries import binary
from shim.sandbox.objects import GPU, HOST, ZONE, container, node, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
APPS, ZONES, TEAMS = ("web", "db", "cache"), ("a", "b", "c"), ("ml", "ops")
NODES, RESIDENTS, PROBES = 10, 20, 80


def random_node(draw, name):
    labels = {ZONE: draw.choice(ZONES)} if draw.random() < 0.9 else {}
    taint = {"key": "team", "value": draw.choice(TEAMS), "effect": draw.choice(["NoSchedule", "PreferNoSchedule"])}
    state = {"taints": [taint] * (draw.random() < 0.3), "unschedulable": draw.random() < 0.1}
    return node(name, draw.choice([4, 8, 16]), labels=labels, resources={GPU: draw.choice([0, 2])}, **state)


def random_pod(draw, name, rules, **spec):
    def peers():
        return {"labelSelector": {"matchLabels": {"app": draw.choice(APPS)}}, "topologyKey": draw.choice([HOST, ZONE])}

    zones = {"key": ZONE, "operator": draw.choice(["In", "NotIn"]), "values": draw.sample(ZONES, 2)}
    affinities = {
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [zones]}]}},
        "podAffinity": {REQUIRED: [peers()]},
        "podAntiAffinity": {REQUIRED: [peers()]},
    }
    others = {
        "tolerations": [{"key": "team", "value": draw.choice(TEAMS)}],
        "nodeSelector": {ZONE: draw.choice(ZONES)},
        "topologySpreadConstraints": [peers() | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
        "initContainers": [container("first", 2, **draw.choice([{}, {"restartPolicy": "Always"}]))],
        "requests": {GPU: 1},
    }
    spec |= {key: value for key, value in others.items() if draw.random() < rules}
    affinity = {key: value for key, value in affinities.items() if draw.random() < rules}
    body = pod(name, draw.choice(["500m", 1, 3]), "1Gi", labels={"app": draw.choice(APPS)}, affinity=affinity, **spec)
    body["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}] * (draw.random() < 0.2)
    return body


@pytest.fixture
def extender():
    passed = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            passed[asked["Pod"]["metadata"]["name"]] = sorted(asked["NodeNames"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"FailedNodes": dict.fromkeys(asked["NodeNames"], "noted")}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", passed
        server.shutdown()


def start_kube_scheduler(cluster, extender_url, path):
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(cluster.kubeconfig), "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
        "extenders": [{"urlPrefix": extender_url, "filterVerb": "filter", "nodeCacheCapable": True}],
        "profiles": [{"schedulerName": "shim-scheduler", "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
    }
    path.write_text(json.dumps(configuration))
    cluster.spawn([binary("kube-scheduler"), f"--config={path}", "--secure-port=0"])


@pytest.mark.parametrize("seed", [1, 2])
def test_verdicts_and_messages_are_kube_schedulers(cluster, api, extender, tmp_path, seed):
    draw, (url, passed) = random.Random(seed), extender
    api.create_many([random_node(draw, f"n{n}") for n in range(NODES)])
    api.create_many([random_pod(draw, f"r{n}", 0.1, nodeName=f"n{draw.randrange(NODES)}") for n in range(RESIDENTS)])
    api.create_many([random_pod(draw, f"p{n}", 0.25) for n in range(PROBES)])
    start_kube_scheduler(cluster, url, tmp_path / "kube-scheduler.json")
    verdicts = json.loads(shim("explain", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)["pods"]
    ours = {each["pod"].removeprefix("default/"): sorted(each["fits"]) or each["message"] for each in verdicts}

    def conditions():
        probes = api.list("Pod", fieldSelector="spec.nodeName=")
        return {probe["metadata"]["name"]: scheduled_condition(probe) for probe in probes}

    wait_for(lambda: all(conditions().values()))
    assert ours == {name: passed.get(name) or condition["message"] for name, condition in conditions().items()}
    assert len(ours) == PROBES
    assert 0 < len(passed) < PROBES
