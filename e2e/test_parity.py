"""`shim explain` and the stored recordings against the real kube-scheduler."""

import gzip
import json
import random
from pathlib import Path

import pytest

from e2e.record.parity.recorder import evaluator, record
from e2e.support.command import shim
from shim.sandbox.objects import GPU, HOST, ZONE, container, node, pod

CASES = Path(__file__).parents[1] / "tests/cases/parity"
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


@pytest.mark.parametrize("seed", [1, 2])
def test_verdicts_and_messages_are_kube_schedulers(cluster, api, seed):
    draw = random.Random(seed)
    api.create_many([random_node(draw, f"n{n}") for n in range(NODES)])
    api.create_many([random_pod(draw, f"r{n}", 0.1, nodeName=f"n{draw.randrange(NODES)}") for n in range(RESIDENTS)])
    api.create_many([random_pod(draw, f"p{n}", 0.25) for n in range(PROBES)])
    verdicts = json.loads(shim("explain", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)["pods"]
    ours = {each["pod"]: sorted(each["fits"]) or each["message"] for each in verdicts}
    theirs = evaluator(cluster, PROBES, flags=[])
    if any("untolerated taint {" in each["message"] for each in theirs.values() if not each["fits"]):
        # This kube-scheduler still names each taint, so only the nodes can be compared.
        assert {each["pod"]: sorted(each["fits"]) for each in verdicts} == {
            name: theirs[name]["fits"] for name in theirs
        }
    else:
        assert ours == {name: verdict["fits"] or verdict["message"] for name, verdict in theirs.items()}
    assert len(ours) == PROBES
    assert 0 < sum(bool(verdict["fits"]) for verdict in theirs.values()) < PROBES


@pytest.mark.parametrize("family", ["node", "peers", "volumes"])
def test_the_recorder_gives_a_stored_case_again(cluster, api, family):
    if not api.serves("resource.k8s.io/v1"):
        pytest.skip("the recorder needs resource.k8s.io/v1")
    stored = json.loads(gzip.decompress((CASES / f"{family}-1.json.gz").read_bytes()))
    assert record(cluster, family, 1)["expected"] == stored["expected"]
