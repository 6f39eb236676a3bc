"""`shim jobs`, `shim queues` and `shim nodes`, from a file."""

import json

import pytest
import yaml
from immutables import Map

from shim.cache import usage_record
from shim.cache.usage_history import Account, UsageHistory
from shim.model.membership import HOLD, MIN_MEMBERS, PLACEHOLDER
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.offline.listing.jobs import duration
from shim.sandbox.devices import device_class, device_slice, request
from shim.sandbox.objects import GPU, manifest, node, pod
from tests.control.test_edits import owned
from tests.numa.machines import machine
from tests.planner.builders import driver, executors, members, pod_group, queued, replicas
from tests.plugins.predicates.dra.cluster import allocated, claimant, with_uid
from tests.queues.files import config_map, file, queue, release

NOON = 1_800_014_400
"""2027-01-15 12:00 UTC."""
LEAF = "network.topology.nvidia.com/leaf"
TWO, FOUR = {GPU: 2}, {GPU: 4}


def notes(*missing):
    gaps = [{"kind": kind, "cause": "403 Forbidden", "consequence": "a dry run is unsure"} for kind in missing]
    return manifest("shim-scheduler/v1", "DumpNotes", "notes", taken=NOON, missing=gaps)


def told(made, reason, message):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return made | {"status": {"conditions": [condition]}}


def at(time, *objects):
    return [each | {"metadata": each["metadata"] | {"creationTimestamp": f"2027-01-15T{time}:00Z"}} for each in objects]


def table(result):
    assert result.code == 0, result.err
    return [" ".join(line.split()) for line in result.out.splitlines()]


ESTIMATE = "As of 2027-01-15 11:59 UTC it is number 1 in its queue, and will probably start by 2027-01-15 14:30 UTC."
QUEUES = file(
    queue("lab", queue("q2", guaranteed=FOUR), queue("q10"), max={GPU: 12}),
    queue("web", guaranteed={"vcore": 4}, properties={"queue.state": "paused"}),
)
CLUSTER = [
    notes(),
    release(trust_user_info=True),
    config_map({"queues.yaml": QUEUES}),
    *(node(f"n{number}", resources={GPU: 8}, labels={LEAF: f"r{number}"}) for number in (1, 2, 10)),
    *at(
        "09:00",
        *(owned(each, "Job", "j10") for each in replicas("a", 3, "lab.q2", user="sue", requests=TWO, nodeName="n1")),
    ),
    *at(
        "11:15",
        told(owned(queued("b", "lab.q10", requests={GPU: 8}), "Job", "j2"), "QuotaExceeded", f"Full. {ESTIMATE}"),
    ),
    pod_group("g", 4),
    *at("11:00", *(told(each, "WaitingForGang", "Too few.") for each in members("g", 3, "lab.q2", requests={GPU: 1}))),
    *at("11:59", queued("held", "web", annotations={HOLD: "true"}, namespace="other")),
    pod("foreign", 2, requests={GPU: 8}, scheduler="default-scheduler", nodeName="n2"),
]


def test_jobs_show_what_runs_what_waits_why_and_until_when(shim):
    assert table(shim("jobs", cluster=CLUSTER)) == [
        "NAME STATE QUEUE USER PODS GPUS AGE START REASON",
        "podgroup/g Waiting root.lab.q2 - 0/4 3 1h - WaitingForGang",
        "job/j2 Waiting root.lab.q10 - 0/1 8 45m in 2h30m QuotaExceeded",
        "job/j10 Running root.lab.q2 sue 3/3 6 3h - -",
    ]
    assert table(shim("jobs j2 -o wide --no-headers", cluster=CLUSTER))[0].endswith("QuotaExceeded 0 1 0 - Full.")
    assert table(shim("jobs -A", cluster=CLUSTER))[-1] == "other pod/held Held root.web - 0/1 0 1m - NotTriedYet"


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("jobs -n other", "pod/held"),
        ("jobs j10 podgroup/g", "podgroup/g job/j10"),
        ("jobs pod/a-1", "job/j10"),
        ("jobs -l app=g", "podgroup/g"),
        ("jobs -A --queue lab.q2", "podgroup/g job/j10"),
        ("jobs -A --state held,running", "job/j10 pod/held"),
        ("jobs -u sue", "job/j10"),
        ("jobs --sort-by gpus", "podgroup/g job/j10 job/j2"),
        ("jobs --sort-by=-AGE", "job/j10 podgroup/g job/j2"),
        ("jobs --sort-by=-start", "job/j2 podgroup/g job/j10"),
        ("jobs --sort-by={.metadata.creationTimestamp}", "job/j10 podgroup/g job/j2"),
        ("queues lab", "root.lab root.lab.q2 root.lab.q10"),
        ("queues -n other", "root root.web"),
        ("queues -l app=g", "root root.lab root.lab.q2"),
        ("queues q2 q10 --sort-by used", "root.lab.q10 root.lab.q2"),
        ("nodes n10 n2", "n2 n10"),
        (f"nodes -l {LEAF}!=r2", "n1 n10"),
        ("nodes --sort-by=-free-gpus", "n10 n1 n2"),
        (f"nodes --sort-by=.free.{GPU}", "n2 n1 n10"),
    ],
)
def test_rows_are_chosen_and_sorted_as_with_kubectl(shim, command, names):
    assert shim(f"{command} -o name", cluster=CLUSTER).words == names


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("jobs job/j11x", "no waiting or running pod of job/j11x"),
        ("jobs jobset/j2", "did you mean job/j2?"),
        ("jobs j2 -A", "give -n"),
        ("jobs --state done", "takes Waiting, Held"),
        ("jobs --sort-by size", "takes a column (name, state"),
        ("jobs --sort-by .requests", "neither text nor a number"),
        ("jobs -l a(", "not a label selector"),
        ("jobs -w", "needs a live cluster"),
        ("queues webb", "no queue webb; did you mean web?"),
        ("nodes n3", "there is no node n3"),
        ("explain job/j22", "did you mean job/j2?"),
        ("explain j100", "did you mean j10?"),
    ],
)
def test_bad_input_is_named(shim, command, error):
    result = shim(command, cluster=CLUSTER)
    assert (result.code, result.out) == (2, "")
    assert error in result.err


def test_an_empty_list_is_said_only_on_standard_error(shim):
    assert shim("jobs -n none", cluster=CLUSTER) == (0, "", "No jobs found in namespace none.\n")
    assert shim("jobs -n none -o json", cluster=CLUSTER).json == {"jobs": [], "missing": [], "warnings": []}


def test_queues_show_use_against_the_guarantee_and_the_max_that_applies(shim):
    assert table(shim("queues", cluster=CLUSTER)) == [
        "NAME STATE RUNNING WAITING SHARE PAST RESOURCE USED GUARANTEED MAX PENDING",
        f"root Open 3 5 25% - {GPU} 6 - 24 11",
        f"root.lab Open 3 4 50% - {GPU} 6 - 12 11",
        f"root.lab.q2 Open 3 3 150% - {GPU} 6 4 12 3",
        f"root.lab.q10 Open 0 1 0% - {GPU} 0 - 12 8",
        f"root.web Paused 0 1 0% - {GPU} 0 - 24 0",
        "root.web Paused 0 1 0% - cpu 0 4 24 1",
    ]
    assert shim("queues q10 -o json", cluster=CLUSTER).json["queues"][0]["maxFrom"] == {GPU: "root.lab"}


def test_a_queue_with_a_half_life_shows_its_past_share(shim):
    queues = file(queue("a", guaranteed=FOUR, properties={"fairshare.halflife": "1h"}))
    history = UsageHistory(Map({("root.a", ""): Account(NOON - 3600, 3600, {GPU: 4.0})}), NOON - 3600)
    usage = config_map({}, usage_record.usage_name("shim-scheduler")) | usage_record.encode(history)
    cluster = [notes(), release(), config_map({"queues.yaml": queues}), usage, node("n1", resources={GPU: 8})]
    assert [each["pastShare"] for each in shim("queues -o json", cluster=cluster).json["queues"]] == [None, 0.5]


def test_nodes_show_what_all_schedulers_leave_free(shim):
    report = {TOPOLOGY_ANNOTATION: json.dumps(machine(4, 4))}
    more = [
        node("x1", annotations=report, unschedulable=True),
        node(
            "x2",
            annotations={TOPOLOGY_ANNOTATION: "{"},
            taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}],
        ),
        pod("nominated", 8) | {"status": {"nominatedNodeName": "n10"}},
    ]
    assert table(shim("nodes", cluster=[*CLUSTER, *more])) == [
        "NAME STATE FREE-GPUS FREE-CPUS FREE-MEMORY PODS REPORT RACK",
        "n1 Mixed 2/8 5/8 32Gi/32Gi 3 none r1",
        "n2 Full 0/8 6/8 32Gi/32Gi 1 none r2",
        "n10 Idle 8/8 8/8 32Gi/32Gi 0 none r10",
        "x1 Cordoned - 8/8 32Gi/32Gi 0 trusted -",
        "x2 NotReady - 8/8 32Gi/32Gi 0 unreadable -",
    ]


def claiming(*missing):
    claim, user = claimant("p", request())
    user["spec"]["nodeName"] = "n1"
    claims = [] if missing else [allocated(claim, "n1", "gpu-0", users=["p"])]
    return [notes(*missing), node("n1"), device_class(), device_slice("n1", 4), with_uid(user), *claims]


def test_claimed_gpus_count(shim):
    assert shim("jobs -o json", cluster=claiming()).json["jobs"][0]["gpus"] == 1
    assert " 3/4 " in shim("nodes", cluster=claiming()).out
    assert table(shim("queues default", cluster=claiming()))[1].endswith("/gpu 1 - 4 0")


@pytest.mark.parametrize(("noun", "field"), [("jobs", "gpus"), ("nodes", "freeGpus"), ("queues", "used")])
def test_without_the_claims_no_total_is_given(shim, noun, field):
    result = shim(f"{noun} -o json", cluster=claiming("ResourceClaim"))
    assert {each[field] for each in result.json[noun]} == {None}
    assert [gap["kind"] for gap in result.json["missing"]] == ["ResourceClaim"]
    assert result.err.startswith("warning: cannot read resourceclaims (403 Forbidden), so ")
    assert "dry run" not in result.err


def test_a_gang_whose_group_is_unread_has_no_size(shim):
    result = shim("jobs", cluster=[notes("PodGroup"), node("n1"), *members("g", 3)])
    assert " 0/3? " in result.out
    assert "the sizes of their gangs are not known" in result.err


MPI = {"training.kubeflow.org/operator-name": "mpi-operator", "training.kubeflow.org/job-name": "x"}
OWNED = {
    "job/x": [
        owned(pod("a", annotations={MIN_MEMBERS: "2"}), "Job", "x"),
        owned(pod("b", annotations={MIN_MEMBERS: "2"}), "Job", "x"),
    ],
    "deployment/x": [owned(pod(h, labels={"pod-template-hash": h}), "ReplicaSet", f"x-{h}") for h in "ab"],
    "jobset/x": [owned(pod(n, labels={"jobset.sigs.k8s.io/jobset-name": "x"}), "Job", f"x-{n}-0") for n in "ab"],
    "leaderworkerset/x": [
        owned(pod(n, labels={"leaderworkerset.sigs.k8s.io/name": "x"}), "StatefulSet", n) for n in "ab"
    ],
    "mpijob/x": [owned(pod("a", labels=MPI), "MPIJob", "x"), owned(pod("b", labels=MPI), "Job", "x-launcher")],
    "pytorchjob/x": [
        pod_group("g", 2),
        *(owned(pod(n, labels={"scheduling.x-k8s.io/pod-group": "g"}), "PyTorchJob", "x") for n in "ab"),
    ],
    "podgroup/g": [
        pod_group("g", 2),
        *(owned(pod(n, labels={"scheduling.x-k8s.io/pod-group": "g"}), "Job", n) for n in "ab"),
    ],
    "app/x/y": [queued("a", app="x/y"), owned(queued("b", app="x/y"), "Pod", "a")],
}


@pytest.mark.parametrize("name", OWNED)
def test_a_job_has_one_row_and_its_name_is_what_explain_takes(shim, name):
    cluster = [node("n1"), *OWNED[name], pod("z")]
    assert {job["name"]: job["pods"] for job in shim("jobs -o json", cluster=cluster).json["jobs"]} == {
        name: ["a", "b"],
        "pod/z": ["z"],
    }
    explained = shim(f"explain {name} -o json", cluster=cluster).json["pods"]
    assert [each["pod"] for each in explained] == ["default/a", "default/b"]


def test_a_pods_name_wins_over_a_jobs_and_a_running_job_is_explained_once(shim):
    cluster = [node("n1"), pod("x", namespace="job"), *(owned(pod(n, nodeName="n1"), "Job", "x") for n in "ab")]
    for name, key in {"job/x": "job/x", "jobs/x": "default/a", "x": "default/a"}.items():
        assert [each["pod"] for each in shim(f"explain {name} -o json", cluster=cluster).json["pods"]] == [key]


def test_replicas_that_differ_only_in_their_index_are_judged_once(shim):
    indexed = [pod(f"p{n}", 9 + n // 3, labels={"batch.kubernetes.io/job-completion-index": str(n)}) for n in range(4)]
    result = shim("explain job/x", cluster=[node("n1"), *(owned(each, "Job", "x") for each in indexed)])
    assert result.words.count(" waits: ") == 2
    assert "likewise p1, p2 " in result.words


def placeholder(name):
    made = executors("s", 1, nodeName="n1")[0]
    made["metadata"] |= {"name": name, "annotations": made["metadata"]["annotations"] | {PLACEHOLDER: "true"}}
    return made


def leaving(made):
    return made | {"metadata": made["metadata"] | {"deletionTimestamp": "2027-01-15T12:00:00Z"}}


@pytest.mark.parametrize(
    ("objects", "state", "pods"),
    [
        ([pod_group("g", 3), *members("g", 2, nodeName="n1")], "Degraded", "2/3"),
        ([driver("s", 2, nodeName="n1")], "Degraded", "1/3"),
        ([driver("s", 2, nodeName="n1"), placeholder("p1"), placeholder("p2")], "Running", "1/3"),
        ([queued("a", app="x", nodeName="n1"), queued("b", app="x")], "Partial", "1/2"),
        ([told(pod("a"), "ApplicationRejected", "No queue.")], "Rejected", "0/1"),
        ([leaving(pod("a", nodeName="n1"))], "Terminating", "0/0"),
    ],
)
def test_a_jobs_state(shim, objects, state, pods):
    (row,) = table(shim("jobs --no-headers", cluster=[node("n1"), *objects]))
    assert (row.split()[1], row.split()[4]) == (state, pods)


HOSTILE = '=1+[bold red]x[/]:smile:\x1b[2J\x7f\x9b\u202e\n\U000e0001"\\ #: \u754c'
NAMED = [
    node(HOSTILE, labels={LEAF: HOSTILE, HOSTILE: "1", "no": "", "1e3": "y"}),
    told(queued("a", cpu=99, app=HOSTILE, user=HOSTILE), HOSTILE, HOSTILE),
    queued("b", app=HOSTILE, user=HOSTILE, nodeName=HOSTILE),
]


@pytest.mark.parametrize("command", ["jobs", "nodes", "explain"])
def test_names_stay_text_in_every_form(shim, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "140")
    forms = ["text", "json"] if command == "explain" else ["wide", "name", "json", "yaml"]
    shown = {form: shim(f"{command} -o {form}", cluster=NAMED).out for form in forms}
    assert all(line.isprintable() for text in shown.values() for line in text.split("\n"))
    assert "=1+[bold" in shown[forms[0]] and "red]x[/]:smile:\\x1b[2J" in shown[forms[0]]
    assert json.dumps(HOSTILE)[1:-1] in json.dumps(json.loads(shown["json"]))
    if "yaml" in shown:
        assert yaml.safe_load(shown["yaml"]) == json.loads(shown["json"])


def test_columns_stay_straight_after_wide_characters(shim):
    assert shim("nodes", cluster=[node("\u754c\u754c\u754c"), node("abcdef")]).out.count("\u754c   Idle") == 1


def test_one_long_name_does_not_widen_every_row(shim):
    lines = shim("jobs", cluster=[node("n1"), queued("a", app="x" * 5000), pod("b")]).out.splitlines()
    assert [len(line) > 200 for line in lines] == [False, False, True]


def test_a_file_without_pods_is_not_taken_for_an_idle_cluster(shim):
    assert "holds no pods, so every node looks free" in shim("nodes", cluster=[node("n1")]).err


def test_durations_are_short():
    spelt = [duration(seconds) for seconds in (-5, 59, 60, 90, 660, 12_000, 40_000, 90_000, 10**7)]
    assert spelt == ["0s", "59s", "1m", "1m30s", "11m", "3h20m", "11h", "1d1h", "115d"]


def test_made_up_resources_add_few_lines_to_the_queues(shim):
    made_up = queued("odd", "lab.q2", requests={f"a{number}.example/gpu": 1 for number in range(200)})
    lines = [line for line in table(shim("queues", cluster=[*CLUSTER, made_up])) if line.startswith("root ")]
    assert (len(lines), GPU in "".join(lines)) == (5, True)
