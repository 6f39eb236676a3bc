"""Clusters as newer Kubernetes and YuniKorn releases write them. Each file's header says what it shows."""

from pathlib import Path

import pytest

from shim.offline.dump import dump
from tests.cli.conftest import shim  # noqa: F401

FOLDER = Path(__file__).parents[1] / "cases" / "upstream"

# For each file and its flags, what becomes of each pending pod: "on NODE", or how "REASON: MESSAGE" begins.
CASES = {
    "autoscaler-node-pool": {"lab/next": "on general-1"},
    "autoscaler-node-pool --node-selector pool=batch": {
        "lab/next": "Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were outside this "
        "scheduler's node selector. No autoscaler will add a node for this pod: none sees the node pool unless"
    },
    "autoscaler-numa-only": {
        "lab/sim": "Unschedulable: 0/1 nodes are available: 1 node(s) cannot align the pod on NUMA nodes. "
        "No autoscaler will add a node for this pod: none sees NUMA alignment."
    },
    "autoscaler-numa-only --add-nodes 1:n1": {"lab/sim": "on n1-"},
    "csi-driver-missing": {"lab/db": "on ready"},
    "declared-features": {"lab/worker": "on new-kubelet"},
    "dra-extended-resource": {"lab/train": "on gpu-1"},
    "dra-node-allocatable": {"lab/new": "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu."},
    "many-numa-nodes": {"lab/train": "on gb200"},
    "native-gang": {"lab/train-0": "on n1", "lab/train-1": "on n1"},
    "native-gang-victim --preempt-foreign": {"lab/urgent": "on n1"},
    "new-policy-option": {"lab/sim": "on n1"},
    "nominated-by-kube-scheduler": {"lab/urgent": "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu."},
    "pod-level-managers": {"lab/sim": "Unschedulable: 0/1 nodes are available: 1 node(s) cannot align the pod"},
    "pod-level-resize": {"lab/new": "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu."},
    "task-group-case": dict.fromkeys(("lab/w0", "lab/w1"), "Unschedulable: only 1 of the 2 pods"),
    "toleration-gt": {"lab/web": "on n1"},
    "volcano-gang": {f"lab/train-{number}": "Unschedulable: only 2 of the 3 pods" for number in range(3)},
    "yunikorn-placeholders --scheduler-name yunikorn": {"lab/exec-0": "on n1", "lab/exec-1": "on n1"},
    "yunikorn-user-label --scheduler-name yunikorn": {"lab/job": "on n1"},
}


@pytest.mark.parametrize("source", ["file", "dump"])
@pytest.mark.parametrize("case", CASES)
def test_each_pod_gets_what_the_header_wants(case, source, shim, save, load):  # noqa: F811
    name, _, flags = case.partition(" ")
    content = (FOLDER / f"{name}.yaml").read_bytes()
    if source == "dump":
        content = b"".join(dump(load(content)))
    answer = shim(f"dry-run --cluster {save(content)} -o json {flags}").json
    fates = {each["pod"]: f"on {each['node']}" for each in answer["placed"]}
    fates |= {each["pod"]: f"{each['reason']}: {each['message']}" for each in answer["waiting"]}
    assert fates.keys() == CASES[case].keys()
    assert {pod: fates[pod][: len(wanted)] for pod, wanted in CASES[case].items()} == CASES[case]


@pytest.mark.parametrize(("mode", "victims"), [("all", 2), ("single", 1)])
def test_another_schedulers_group_is_evicted_as_its_disruption_mode_says(mode, victims, shim, save):  # noqa: F811
    content = (FOLDER / "native-gang-victim.yaml").read_text().replace("all: {}", f"{mode}: {{}}")
    (urgent,) = shim(f"dry-run --cluster {save(content)} -o json --preempt-foreign").json["placed"]
    assert len(urgent["victims"]) == victims


@pytest.mark.parametrize("flags", ["", "--all"], ids=["kube-scheduler's", "ours"])
def test_a_job_that_asks_for_a_gang_waits_whole(flags, shim):  # noqa: F811
    answer = shim(f"dry-run --cluster {FOLDER}/one-node.yaml -f {FOLDER}/job-gang.yaml -o json {flags}").json
    assert (answer["placed"], answer["warnings"], len(answer["waiting"])) == ([], [], 3)
