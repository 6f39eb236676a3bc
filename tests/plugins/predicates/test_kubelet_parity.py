"""The kubelet's recorded admissions along the whole path: manifests, the Context, and `explain`."""

import json

import pytest

from shim.cache.numa_occupancy import predicted_allocation
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.numa.refusal import CPU_BUG
from shim.sandbox.objects import HOST, node
from tests.evaluating import CASES, EvaluatedCluster, case_name, read_case
from tests.numa.test_recordings import Recording, Step


def manifest_of(step, **spec):
    added = step["add"]
    spec = added["spec"] | {"nodeName": None, "schedulerName": "shim-scheduler"} | spec
    return added | {"kind": "Pod", "metadata": added["metadata"] | {"namespace": "default"}, "spec": spec}


def host(case, reported):
    held = [{"pod": s["add"]["metadata"]["uid"], **each} for s in reported for each in s.get("allocations", [])]
    report = json.dumps({**case["topology"], "podLevelManagers": False, "allocations": held})
    return node("n1", resources=case["allocatable"], annotations={TOPOLOGY_ANNOTATION: report})


def check_verdict(cluster, recording, step, running):
    newcomer = Step(step)
    explanation = cluster.explain(newcomer.name)
    assert cluster.best(newcomer.name) == next(iter(explanation.fits), None)
    if recording.steals(newcomer, list(map(Step, running))):
        assert explanation.rejected == {"n1": [CPU_BUG]}, newcomer.name
        return
    assert bool(explanation.fits) == newcomer.admitted, (newcomer.name, newcomer.reason, explanation)
    if newcomer.admitted:
        allocation = predicted_allocation(explanation.fits["n1"].choices)
        predicted = {grant.container: grant.cpus for grant in allocation.grants if grant.cpus} if allocation else {}
        assert predicted == {name: cpus for name in newcomer.allocations if (cpus := newcomer.cpus(name))}


@pytest.mark.parametrize("path", sorted((CASES / "kubelet").glob("*.json.gz")), ids=case_name)
def test_a_pod_fits_where_the_kubelet_admitted_it_whether_the_report_is_fresh_or_a_step_behind(path):
    case, recording, cluster = read_case(path), Recording(path), EvaluatedCluster()
    running, behind = [], None
    for step in case["steps"]:
        if "delete" in step:
            behind, running = running, [s for s in running if s["add"]["metadata"]["name"] != step["delete"]]
            if ("Pod", f"default/{step['delete']}") in cluster.objects:
                cluster.delete(step["delete"])
            continue
        cluster.add(manifest_of(step, nodeSelector={HOST: "n1"}))
        for reported in (running,) if behind is None else (behind, running):
            cluster.add(host(case, reported))
            check_verdict(cluster, recording, step, running)
        if step["admitted"]:
            cluster.add(manifest_of(step, nodeName="n1"))
            random_draw = any("devices" in each for each in step.get("allocations", []))
            behind, running = None if random_draw else running, [*running, step]
    cluster.check()
