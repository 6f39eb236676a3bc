"""A dry run against a real API server: it only reads, and it agrees with the scheduler that then runs."""

import json
import random

import pytest

from e2e.support import scheduled_condition, wait_for
from e2e.support.command import shim
from shim.sandbox.objects import GPU, HOST, ZONE, manifest, node, pod, priority_class
from shim.sandbox.process import free_port
from tests.cli.scenes import queues
from tests.offline.builders import template, workload


def test_a_dry_run_sends_only_get_requests_even_to_preempt(api, proxy):
    api.create_many([node("n1", 2), priority_class("high", 9)])
    api.create(pod("old", 2, nodeName="n1"))
    new = json.dumps(workload(pods=template(cpu=2, priorityClassName="high")))
    result = shim("dry-run", "--kubeconfig", proxy.kubeconfig, "-f", "-", "-o", "json", input=new)
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["placed"] == [{"pod": "default/web-0", "node": "n1", "victims": ["default/old"]}]
    assert {request.method for request in proxy.requests} == {"GET"}


def mixed_workload(seed):
    draw = random.Random(seed)
    for number in range(8):
        resources = {GPU: 4} if number % 3 == 0 else {}
        yield node(f"n{number}", draw.choice([4, 8, 16]), labels={ZONE: f"z{number % 3}"}, resources=resources)
    for number in range(60):
        app = draw.choice(["web", "db", "train", "batch"])
        selector = {"labelSelector": {"matchLabels": {"app": app}}}
        apart = {"requiredDuringSchedulingIgnoredDuringExecution": [selector | {"topologyKey": HOST}]}
        even = selector | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        rules = {
            "web": {"topologySpreadConstraints": [even]},
            "db": {"affinity": {"podAntiAffinity": apart}},
            "train": {"requests": {GPU: draw.choice([1, 2])}},
        }
        size = draw.choice(["500m", 1, 2, 3]), draw.choice(["1Gi", "4Gi"])
        yield pod(f"{app}-{number}", *size, labels={"app": app}, **rules.get(app, {}))


@pytest.mark.parametrize("scoring", ["spread", "pack"])
def test_the_scheduler_then_picks_the_same_nodes(cluster, api, scheduler, scoring):
    api.create_many(mixed_workload(seed=1))
    result = shim("dry-run", "--kubeconfig", cluster.kubeconfig, "--scoring", scoring, "-o", "json")
    forecast = json.loads(result.stdout)
    placed = {each["pod"].removeprefix("default/"): each["node"] for each in forecast["placed"]}
    assert (result.returncode, len(placed) > 20) == (1, True)

    scheduler("--scoring", scoring, "--no-leader-elect")
    wait_for(lambda: all(map(scheduled_condition, api.list("Pod"))))
    assert api.placements() == placed


def test_a_dump_gives_the_same_answer_as_the_cluster_with_its_queues(cluster, api, tmp_path):
    api.create_many([*mixed_workload(seed=2), queues("kube-system", default={"max": {"vcore": 20}})])
    assert shim("dump", "--kubeconfig", cluster.kubeconfig, "-o", tmp_path / "dump.json").returncode == 0
    live = shim("dry-run", "--kubeconfig", cluster.kubeconfig)
    assert "from ConfigMap kube-system/yunikorn-configs" in live.stdout
    assert shim("dry-run", "--cluster", tmp_path / "dump.json").stdout == live.stdout


@pytest.mark.parametrize("fault", ["missing", "broken", "unreachable", "forbidden"])
def test_no_cluster_gives_one_line_and_exit_code_2(cluster, api, tmp_path, fault):
    (tmp_path / "broken").write_text("clusters: [")
    api.create(manifest("v1", "ServiceAccount", "nobody"))
    kubeconfig, cause = {
        "missing": (tmp_path / "missing", "missing"),
        "broken": (tmp_path / "broken", "broken"),
        "unreachable": (cluster.write_kubeconfig(server=f"https://127.0.0.1:{free_port()}"), "127.0.0.1"),
        "forbidden": (cluster.write_kubeconfig(token=cluster.service_account_token("nobody")), "forbidden"),
    }[fault]
    result = shim("dry-run", "--kubeconfig", kubeconfig)
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("shim: ")
    assert cause in line
