"""Whom a dry run evicts. Each file in tests/cases/preemption says at its top what must happen."""

import json
import re
from pathlib import Path

import pytest
import yaml

from shim.kube.timestamps import rfc3339
from shim.offline.dump import dump
from shim.offline.sources import load_cluster

CASES = Path(__file__).parents[1] / "cases/preemption"


def objects_of(case):
    return list(yaml.safe_load_all((CASES / f"{case}.yaml").read_text()))


def named(objects, name):
    return next(each for each in objects if each["metadata"]["name"] == name)


def placed(result):
    return [(each["pod"], each["node"], sorted(each["victims"])) for each in result.json["placed"]]


@pytest.mark.parametrize(
    ("case", "pod", "node", "victims"),
    [
        ("guarantee-taken", "new", "n1", ["c-gpu"]),
        ("guarantee-unnamed", "train-0", "n1", ["etl-."]),
        ("victim-search", "owed", "n1", ["big-."]),
        ("victim-search-equal", "owed", "n1", ["two-a", "two-b"]),
        ("needless-victim", "owed", "n2", ["gpu-job"]),
        ("stuck-terminating", "urgent", "n2", ["low"]),
        ("budget-unready", "urgent", "n1", ["crashing"]),
    ],
)
def test_the_victims_are_lawful_and_none_is_needless(shim, case, pod, node, victims):
    result = shim(f"dry-run -o json --cluster {CASES / case}.yaml")
    ((name, where, evicted),) = placed(result)
    assert (result.code, name, where) == (0, f"lab/{pod}", node)
    assert re.fullmatch(" ".join(f"lab/{each}" for each in victims), " ".join(evicted))


def test_a_pod_that_was_leaving_on_time_when_it_was_dumped_is_not_overdue_later(shim, save):
    inventory = load_cluster(kubeconfig=None, context=None, cluster_file=CASES / "stuck-terminating.yaml")
    inventory.taken = 1_767_232_790
    assert rfc3339(inventory.taken + 10) == inventory.get("Pod", "stuck", "lab")["metadata"]["deletionTimestamp"]
    old = save(b"".join(dump(inventory)), "old.json")
    assert placed(shim(f"dry-run -o json --cluster {old}")) == [("lab/urgent", "n1", [])]


@pytest.mark.parametrize("case", ["budget-unready", "budget-unready-drain"], ids=["preemption", "drain"])
@pytest.mark.parametrize(
    ("phase", "ready", "policy", "healthy", "allowed", "budgets", "goes"),
    [
        pytest.param("Running", False, "AlwaysAllow", 0, 0, 1, True, id="unready, always allowed"),
        pytest.param("Running", False, "IfHealthyBudget", 1, 0, 1, True, id="unready, healthy budget"),
        pytest.param("Running", False, "IfHealthyBudget", 0, 0, 1, False, id="unready, unhealthy budget"),
        pytest.param("Running", True, "AlwaysAllow", 1, 0, 1, False, id="ready, none allowed"),
        pytest.param("Running", True, "IfHealthyBudget", 2, 1, 1, True, id="ready, one allowed"),
        pytest.param("Running", False, "AlwaysAllow", 2, 1, 2, False, id="two budgets"),
        pytest.param("Pending", False, "IfHealthyBudget", 0, 0, 2, True, id="not started"),
    ],
)
def test_budgets_count_as_the_eviction_api_counts_them(
    shim, case, phase, ready, policy, healthy, allowed, budgets, goes
):
    objects = objects_of(case)
    budget, (pod,) = named(objects, "web"), [each for each in objects if each.get("spec", {}).get("nodeName")]
    pod["status"] = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
    budget["spec"]["unhealthyPodEvictionPolicy"] = policy
    budget["status"] |= {"currentHealthy": healthy, "disruptionsAllowed": allowed}
    objects += [budget | {"metadata": {"name": "other", "namespace": "lab"}}] * (budgets - 1)
    result = shim(f"dry-run -o json {'--drain n1' if 'drain' in case else ''}", cluster=objects)
    assert (result.code, len(placed(result))) == ((0, 1) if goes else (1, 0))
    assert ("budget" in json.dumps(result.json).lower()) is not goes
