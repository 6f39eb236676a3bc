"""Mistakes that break no rule, and so would pass without a word; and inputs as people have them."""

import shutil
from pathlib import Path

import pytest

from shim.model.membership import QUEUE
from shim.sandbox.objects import GPU, HOST, config_map, node, pod
from tests.cli.test_dry_run import JSON, nodes_of, reasons_of
from tests.offline.builders import template, workload
from tests.offline.test_operators import DRY_RUN, EXAMPLES, nodes
from tests.planner.builders import gang, queued
from tests.queues.files import file, queue, rule

CASES = Path(__file__).parents[1] / "cases" / "reports"
OURS = {"schedulerName": "shim-scheduler"}


@pytest.fixture
def cases(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CASES, tmp_path / "cases"))


def configured(*children, **keys):
    return config_map("yunikorn-configs", {"queues.yaml": file(*children, **keys)})


def warnings_of(result):
    """But for the one that no release has published its settings."""
    return [each for each in result.json["warnings"] if "release" not in each]


@pytest.mark.parametrize(
    ("asked", "rules", "warning"),
    [
        ("root.vison", [rule("provided")], "root.vison, but was put in root.default; did you mean root.ml.vision?"),
        ("root.vision", [rule("provided")], "root.vision, but was put in root.default; did you mean root.ml.vision?"),
        ("root.ml", [rule("provided")], "root.ml, but was put in root.default"),
        (
            "root.ml.vison",
            [rule("provided", create=True)],
            "root.ml.vison, which is not configured and was made for it; did you mean root.ml.vision?",
        ),
        ("root.ML.Vision", [rule("provided")], None),
        ("vision", [rule("provided", parent=rule("fixed", "root.ml"))], None),
        ("root.team-2", [rule("provided", create=True)], None),
        ("emails", [rule("fixed", "root.default")], None),
    ],
)
def test_a_pod_that_misses_its_queue_is_warned(shim, asked, rules, warning):
    queues = configured(queue("default"), queue("team-1"), queue("ml", queue("vision"), parent=True), rules=rules)
    result = shim(JSON, cluster=[node("n1"), queues], new=[pod("p", labels={QUEUE: asked})])
    assert warnings_of(result) == ([f"Pod default/p: it names the queue {warning}"] if warning else [])


@pytest.mark.parametrize("kind", ["Job", "CronJob", "Deployment"])
def test_a_queue_on_a_workload_and_not_on_its_template_is_warned_of(shim, kind):
    body = workload(kind, pods=(pods := template(**OURS)))
    body["metadata"]["labels"] = {"queue": "root.a"}
    (warning,) = warnings_of(shim(JSON, cluster=[node("n1")], new=[body]))
    assert f"{kind} default/web names the queue root.a, but its pods do not" in warning
    pods["metadata"]["annotations"] = {QUEUE: "root.a"}
    assert not warnings_of(shim(JSON, cluster=[node("n1")], new=[body]))


@pytest.mark.parametrize(("key", "most"), [(GPU, 16), (f"{GPU}@model=a", 8)])
def test_guarantees_beyond_the_cluster_are_warned_of(shim, key, most):
    def warnings(last):
        half = {key: most // 2}
        queues = (
            queue("x", queue("x1", guaranteed=half), guaranteed=half),
            queue("y", queue("y1", guaranteed={key: last})),
        )
        fleet = [node(model, resources={GPU: 8}, labels={"model": model}) for model in "ab"]
        return warnings_of(shim(JSON, cluster=[*fleet, configured(*queues)]))

    assert not warnings(most // 2)
    (warning,) = warnings(most)
    assert warning.startswith(f"the queues are guaranteed {most * 3 // 2} {key} in all, which is more than the nodes")


@pytest.mark.parametrize("asking", [[queued("p", "a", 6)], gang("g", 3, "a", 2)], ids=["pod", "gang"])
def test_a_job_that_is_larger_than_its_guarantee_is_told_so(shim, asking):
    queues = configured(queue("a", guaranteed={"vcore": 4}), queue("b"))
    result = shim(JSON, cluster=[node("n1", 8), queues, queued("borrower", "b", 8, nodeName="n1"), *asking])
    remark = "preemption: it can only borrow, since it asks for 6 cpu and root.a is guaranteed 4."
    assert result.json["waiting"][0]["message"].endswith(remark)


def test_a_spark_application_is_planned_beside_other_manifests(shim, cases):
    result = shim(f"{JSON} -f spark-unseen.yaml")
    assert (result.code, len(reasons_of(result))) == (1, 49)


def test_a_rolling_update_that_also_scales_up_can_stall(shim, cases):
    result = shim(f"{JSON} --cluster rollout-warning.yaml -f rollout-warning.apply.yaml")
    assert (result.code, set(reasons_of(result).values())) == (1, {"RolloutStalled"})


def test_a_refused_resize_is_read_from_the_older_status(shim, cases):
    assert nodes_of(shim(f"{JSON} --cluster resize-status-old.yaml")) == {"lab/new": "n1"}


@pytest.mark.parametrize(("name", "pods"), [("replica-labels", 2), ("replica-labels-job", 3)])
def test_a_rule_can_select_one_replica(shim, cases, name, pods):
    result = shim(f"{JSON} -f {name}.yaml")
    assert (result.code, len(nodes_of(result))) == (0, pods)


def avoiding(labels, **fields):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": labels}, **fields}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def test_a_running_pod_keeps_one_replica_away(shim):
    guard = pod("guard", nodeName="n1", affinity=avoiding({"apps.kubernetes.io/pod-index": "6"}))
    new = workload("StatefulSet", "db", template("db", **OURS), replicas=3, ordinals={"start": 5})
    assert reasons_of(shim(JSON, cluster=[node("n1"), guard], new=[new])) == {"default/db-6": "Unschedulable"}


def test_match_label_keys_can_name_an_index(shim):
    apart = avoiding({}, matchLabelKeys=["apps.kubernetes.io/pod-index"])
    new = [workload("StatefulSet", name, template(name, affinity=apart, **OURS), replicas=2) for name in "ab"]
    assert set(reasons_of(shim(JSON, cluster=[node("n1")], new=new))) == {"default/b-0", "default/b-1"}


@pytest.mark.parametrize(
    ("example", "label"),
    [
        ("jobset", "batch.kubernetes.io/job-completion-index"),
        ("leaderworkerset", "leaderworkerset.sigs.k8s.io/worker-index"),
        ("pytorchjob", "training.kubeflow.org/replica-index"),
        ("volcano-job", "volcano.sh/task-index"),
    ],
)
def test_an_operators_pods_have_their_indexes(shim, example, label):
    guards = [pod(f"guard-{n}", nodeName=f"n{n}", affinity=avoiding({label: "1"})) for n in range(4)]
    codes = [shim(DRY_RUN, cluster=[*nodes(4), *each], new=[EXAMPLES[example]]).code for each in ([], guards)]
    assert codes == [0, 1]


def test_the_queues_in_yunikorns_helm_values_are_checked(shim, cases):
    values = Path("helm-values.yaml")
    assert "is valid: 2 queues" in shim(f"check {values}").out
    text = values.read_text().replace("submitacl", "submitacls")
    values.write_text(f"{text}image: {{tag: latest}}\n")
    assert shim(f"check {values}").out.startswith(f"{values}:{len(text.splitlines())}: error: unknown key 'submitacls'")


@pytest.mark.parametrize("text", ["queues: |\n  partitions: []\n", "image: {}\nqueues:\n  partitions: [{name: a}]\n"])
def test_the_charts_own_values_are_named_as_such(shim, cases, text):
    Path("values.yaml").write_text(text)
    result = shim("check values.yaml")
    assert (result.code, "these are Helm values; give what is under queues" in result.out) == (2, True)
