"""A dry run against a real API server: it only reads, and it agrees with the scheduler that then runs."""

import json
import random

import pytest

from e2e.support import scheduled_condition, wait_for
from e2e.support.command import shim
from e2e.support.release import Release, Site
from shim.sandbox.objects import GPU, HOST, ZONE, manifest, namespace, node, pod, priority_class
from shim.sandbox.process import free_port
from tests.cli.scenes import queues
from tests.cli.test_answers import lease
from tests.offline.builders import template, workload


def test_a_dry_run_sends_only_get_requests_even_to_preempt(api, proxy):
    api.create_many([node("n1", 2), priority_class("high", 9)])
    api.create(pod("old", 2, nodeName="n1"))
    new = json.dumps(workload(pods=template(cpu=2, priorityClassName="high")))
    result = shim("dry-run", "--kubeconfig", proxy.kubeconfig, "-f", "-", "-o", "json", input=new)
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["placed"] == [
        {"pod": "default/web-0", "node": "n1", "victims": ["default/old"], "scheduler": "default-scheduler"}
    ]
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


def answer(*args):
    result = shim(*args, "-o", "json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def test_budgets_that_cannot_be_listed_leave_a_gap_in_the_answer_and_the_dump(api, proxy, tmp_path):
    api.create_many([node("n1", 2), priority_class("high", 9)])
    api.create_many([pod("old", 2, nodeName="n1"), pod("vip", 2, priorityClassName="high")])
    for command in (("dump", "-o", tmp_path / "dump.json"), ("dry-run", "-o", "json")):
        proxy.inject(403, path="/poddisruptionbudgets")
        result = shim(*command, "--kubeconfig", proxy.kubeconfig)
    assert result.returncode == 1
    for each in (json.loads(result.stdout), answer("dry-run", "--cluster", tmp_path / "dump.json")):
        assert [gap["kind"] for gap in each["missing"]] == ["PodDisruptionBudget"]
        assert (each["placed"], [wait["reason"] for wait in each["waiting"]]) == ([], ["Uncertain"])


def test_the_charts_release_gives_its_queues_and_flags_and_a_tenant_does_not(tmp_path):
    with Site() as site:
        api, release = site.api, Release(site, "shim-scheduler", "shim")
        api.create_many([namespace("shim"), namespace("tenant"), node("n1"), node("n2")])
        api.create_many([queues("shim", tenant={"max": {"vcore": 1}}), queues("tenant", tenant={})])
        api.create(lease(where="tenant", namespace="tenant"))
        (new := tmp_path / "new.json").write_text(json.dumps(pod("big", 2, namespace="tenant")))
        live = "--kubeconfig", site.write_kubeconfig(namespace="tenant")
        before = answer("dry-run", *live, "-f", new)
        assert (before["release"], before["queuesFrom"]) == (None, "ConfigMap tenant/yunikorn-configs")

        release.apply("install")
        replica = release.start("Deployment", "shim-scheduler", "n1").wait_until_ready()
        wait_for(lambda: answer("dry-run", *live)["release"], timeout=60)
        assert shim("dump", *live, "-o", tmp_path / "dump.json").returncode == 0
        for source in (live, ("--cluster", tmp_path / "dump.json")):
            for command, pods in (("dry-run", "waiting"), ("explain", "pods")):
                found = answer(command, *source, "-f", new)
                assert found["queuesFrom"] == "ConfigMap shim/yunikorn-configs"
                assert [each["reason"] for each in found[pods]] == ["QuotaExceeded"]

        def scores(*flags):
            return answer("explain", *live, "-f", new, *flags)["pods"][0]["fits"]

        assert scores() == scores("--scoring", "spread") != scores("--scoring", "pack")
        replica.process.stop()
        release.apply("upgrade", scheduler={"scoring": "pack"})
        release.start("Deployment", "shim-scheduler", "n1").wait_until_ready()
        wait_for(lambda: answer("dry-run", *live)["release"]["scoring"] == "pack", timeout=60)
        assert scores() == scores("--scoring", "pack") != scores("--scoring", "spread")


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
