"""`shim dry-run -f` on the operators' own manifests, and the examples of each."""

import json
from pathlib import Path

import pytest
import yaml

from shim.offline.manifests.operators.registry import OPERATORS, operator_of
from shim.sandbox.objects import node, pod
from tests.cli.conftest import shim  # noqa: F401

FOLDER = Path(__file__).parents[2] / "examples" / "operators"
EXAMPLES = {path.stem: yaml.safe_load(path.read_text()) for path in sorted(FOLDER.glob("*.yaml"))}
DRY_RUN = "dry-run -o json --scheduler-name shim-scheduler --scheduler-name yunikorn"
# Each needs four nodes. Its pods, and those that start on three.
PODS = {
    "job": (4, 0),
    "jobset": (5, 0),
    "leaderworkerset": (4, 2),
    "mpijob": (5, 0),
    "pytorchjob": (4, 0),
    "raycluster": (5, 0),
    "rayjob": (6, 1),
    "sparkapplication": (5, 0),
    "volcano-job": (5, 0),
}


def nodes(count):
    return [node(f"n{number}", 16, "64Gi", resources={"nvidia.com/gpu": 8}) for number in range(count)]


def edited(example, *changes):
    """Each change is a path and a value."""
    body = json.loads(json.dumps(EXAMPLES[example]))
    for path, value in changes:
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        parent = body
        for key in parents:
            parent = parent[key]
        parent[last] = value
    return body


def test_each_operator_has_an_example():
    assert EXAMPLES.keys() == PODS.keys()
    assert all(any(operator_of(body) is each for body in EXAMPLES.values()) for each in OPERATORS.values())


@pytest.mark.parametrize("example", PODS)
def test_an_example_starts_whole_or_not_at_all(example, shim):  # noqa: F811
    roomy, tight = (shim(f"{DRY_RUN} -f {FOLDER}/{example}.yaml", cluster=nodes(count)) for count in (4, 3))
    assert (roomy.code, tight.code, roomy.json["warnings"]) == (0, 1, [])
    assert (len(roomy.json["placed"]), len(tight.json["placed"])) == PODS[example]


WORKERS = "spec.workerGroupSpecs.0"


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (edited("raycluster", (f"{WORKERS}.numOfHosts", 2)), 9),
        (edited("raycluster", (f"{WORKERS}.replicas", 9)), 5),
        (edited("raycluster", (f"{WORKERS}.replicas", 0), (f"{WORKERS}.minReplicas", 0)), 1),
        (edited("rayjob", ("spec.submissionMode", "HTTPMode")), 5),
        (edited("rayjob", ("spec.clusterSelector", {"ray.io/cluster": "shared"})), 1),
        (edited("sparkapplication", ("spec.dynamicAllocation", {"enabled": True, "minExecutors": 6})), 7),
        (edited("jobset", ("spec.replicatedJobs.1.replicas", 0)), 1),
    ],
)
def test_pods_are_counted_as_the_operator_counts_them(body, count, shim):  # noqa: F811
    answer = shim(DRY_RUN, cluster=nodes(1), new=[body]).json
    assert len(answer["placed"] + answer["waiting"]) == count


def test_a_minimum_below_the_total_lets_a_part_start(shim):  # noqa: F811
    body = edited("pytorchjob", ("spec.runPolicy", {"schedulingPolicy": {"minAvailable": 2}}))
    answer = shim(DRY_RUN, cluster=nodes(3), new=[body])
    assert (answer.code, len(answer.json["placed"])) == (1, 3)


def test_kuberays_label_asks_for_a_gang(shim):  # noqa: F811
    plain = [(f"{group}.template.metadata", {}) for group in ("spec.headGroupSpec", WORKERS)]
    label = "metadata.labels", {"ray.io/gang-scheduling-enabled": "true"}
    answers = (shim(DRY_RUN, cluster=nodes(3), new=[edited("raycluster", *each)]) for each in (plain, [*plain, label]))
    assert [len(each.json["placed"]) for each in answers] == [4, 0]


@pytest.mark.parametrize(
    ("changes", "memory"),
    [
        ([], "27033Mi"),
        ([("spec.executor.memory", "512m")], "896Mi"),
        ([("spec.executor.memoryOverhead", "1g")], "25600Mi"),
        ([("spec.memoryOverheadFactor", "0.5")], "36864Mi"),
        ([("spec.type", "Python"), ("spec.sparkConf", {"spark.executor.pyspark.memory": "1g"})], "35430Mi"),
    ],
)
def test_a_spark_executor_asks_for_its_heap_and_its_overhead(changes, memory):
    body = edited("sparkapplication", ("metadata.namespace", "lab"), *changes)
    _, executors = operator_of(body).pod_sets(body)
    assert executors.template["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "8", "memory": memory}


def test_a_resource_that_runs_replaces_its_pods(shim):  # noqa: F811
    fields = {"labels": {"training.kubeflow.org/job-name": "train"}, "requests": {"nvidia.com/gpu": 8}}
    running = [pod(f"old-{number}", nodeName=f"n{number}", **fields) for number in range(4)]
    assert shim(DRY_RUN, cluster=[*nodes(4), *running], new=[EXAMPLES["pytorchjob"]]).code == 0


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            edited("jobset", ("spec.replicatedJobs.1.replicas", "two")),
            "spec.replicatedJobs[1].replicas must be a whole",
        ),
        (
            edited("mpijob", ("spec.mpiReplicaSpecs.Worker.template", {})),
            "no spec.mpiReplicaSpecs.Worker.template.spec",
        ),
        (edited("pytorchjob", ("spec", {})), "spec.pytorchReplicaSpecs is missing"),
        (edited("sparkapplication", ("spec.driver.memory", "2Gi")), "spec.driver.memory must be a size such as 512m"),
        (edited("volcano-job", ("spec.tasks.1.replicas", 10**9)), "the limit is"),
        (edited("leaderworkerset", ("spec.replicas", 0)), "every workload asks for 0"),
    ],
)
def test_a_malformed_manifest_is_refused_with_its_field(body, message, shim):  # noqa: F811
    answer = shim(DRY_RUN, cluster=nodes(1), new=[body])
    assert answer.code == 2 and message in " ".join(answer.err.split())
