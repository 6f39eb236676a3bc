"""What a dry run says of an edit of the queues, and of queues that are bad or missing."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from shim.model.errors import UserError
from shim.model.membership import RECORDED_QUEUE
from shim.offline.dump import dump
from shim.offline.sources import load_cluster
from shim.queues import last_good
from shim.sandbox.objects import node, pod
from tests.offline.builders import as_list
from tests.queues.files import config, config_map, file, queue, release, rule
from tests.queues.test_in_force import outcome

CASES = Path(__file__).parents[1] / "cases/queues"
SIZE = {"guaranteed": {"vcore": 2}, "max": {"vcore": 2}}
TEAM, OTHER = queue("a", **SIZE, properties={"preemption.policy": "disabled"}), queue("b")
RUNNING = [
    pod(name, 2, labels={"queue": f"root.{name}"}, annotations={RECORDED_QUEUE: f"root.{name}"}, nodeName="n1")
    for name in "ab"
]
CLUSTER = [node("n1"), release(), *RUNNING]
KEPT = config_map({}, last_good.last_good_name("shim-scheduler")) | last_good.encode(config(TEAM, OTHER))
NEXT = pod("next", 1, labels={"queue": "root.a"})

EDITS = {
    "nothing": (file(TEAM, OTHER, queue("c")), []),
    "is removed": (file(OTHER), ["Drains", "Closed"]),
    "is renamed to root.c": (file(TEAM | {"name": "c"}, OTHER), ["Drains", "Closed"]),
    "gets children": (file(TEAM | {"queues": [queue("dev")]}, OTHER), ["Drains", "Closed"]),
    "no submitacl": (file(TEAM, OTHER | {"submitacl": "*"}, root={}), ["Closed"]),
    "goes to root.b": (file(TEAM, OTHER, rules=[rule("fixed", "b")]), ["Rerouted"]),
    "from 2 to 0 cpu": (file(TEAM | {"resources": {}}, OTHER), ["Exposed"]),
    "loses preemption.policy": (file(queue("a", **SIZE), OTHER), ["Exposed"]),
    "2 of at most 1 cpu": (file(TEAM | {"resources": {"max": {"vcore": 1}}}, OTHER), ["Exposed", "OverLimit"]),
}


@pytest.mark.parametrize("says", EDITS)
def test_the_running_work_that_an_edit_touches_is_listed(shim, tmp_path, says):
    text, kinds = EDITS[says]
    (draft := tmp_path / "draft.yaml").write_text(text)
    cluster = [*CLUSTER, config_map({"queues.yaml": file(TEAM, OTHER)})]
    touched = shim(f"dry-run -o json --queues {draft}", cluster=cluster).json["touched"]
    listed = [(each["queue"], each["pods"], [effect["kind"] for effect in each["effects"]]) for each in touched]
    assert listed == ([("root.a", ["default/a"], kinds)] if kinds else [])
    assert (says in shim(f"dry-run --queues {draft}", cluster=cluster).out) == bool(kinds)


@pytest.mark.parametrize("text", [None, "", "partitions: [", file(queue("a", max={"gpu": 1}))])
def test_bad_or_missing_queues_leave_the_last_good_ones(shim, text):
    written = [] if text is None else [config_map({"queues.yaml": text})]
    result = shim("dry-run -o json", cluster=[*CLUSTER, KEPT, *written, NEXT])
    assert outcome(result) == ([], ["QuotaExceeded"], [])
    assert "the last good queues stay in force" in result.err


UNREADABLE = {
    "a later version": {"data": {"version": "2"}},
    "without its files": {"binaryData": {}},
    "without its queues": {"binaryData": KEPT["binaryData"] | {"queues.yaml.gz": ""}},
    "cut short": {"binaryData": {key: value[:20] for key, value in KEPT["binaryData"].items()}},
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_nobody_is_evicted_while_the_queues_are_missing_and_the_last_good_ones_unreadable(shim, case):
    cluster = [node("n1", 4), *CLUSTER[1:], KEPT | UNREADABLE[case], pod("urgent", 2, priority=9)]
    result = shim("dry-run -o json", cluster=cluster)
    assert outcome(result) == ([], ["Unschedulable"], [])
    assert "the last good queues cannot be read" in result.err
    assert outcome(shim("dry-run -o json", cluster=[*cluster, config_map({"queues.yaml": "none"})]))[2]


@pytest.mark.parametrize(
    "before",
    [file(OTHER | {"properties": {"preemption.inside": "priority"}}, preemption={"enabled": False}), file(OTHER)],
)
def test_an_edit_that_turns_on_preemption_exposes_running_work(shim, tmp_path, before):
    (draft := tmp_path / "draft.yaml").write_text(file(OTHER | {"properties": {"preemption.inside": "priority"}}))
    cluster = [node("n1"), release(), RUNNING[1], config_map({"queues.yaml": before})]
    (touched,) = shim(f"dry-run -o json --queues {draft}", cluster=cluster).json["touched"]
    assert [effect["kind"] for effect in touched["effects"]] == ["Exposed"]


def test_no_queues_can_be_asked_for(shim):
    result = shim("dry-run -o json", cluster=[*CLUSTER, KEPT, config_map({"queues.yaml": "none\n"}), NEXT])
    assert (outcome(result), result.json["warnings"]) == ((["default/next"], [], []), [])


def test_a_broken_config_map_among_the_manifests_is_bad_input(shim):
    result = shim("dry-run", cluster=[*CLUSTER, KEPT], new=[config_map({"queues.yaml": "partitions: ["}), NEXT])
    assert (result.code, "queues.yaml:" in result.err) == (2, True)


@pytest.mark.parametrize("case", ["queue-renamed", "queue-split"])
def test_running_pods_count_above_a_queue_that_is_gone_though_nothing_was_kept(shim, case):
    assert outcome(shim(f"dry-run -o json --cluster {CASES / case}.yaml")) == ([], ["QuotaExceeded"], [])


def test_a_dump_has_the_last_good_queues_without_their_notes(save):
    noted = config(TEAM | {"properties": {"token": "hunter2"}})
    stored = KEPT | last_good.encode(replace(noted, kept={"root.gone": noted.queues["root.a"]}))
    inventory = load_cluster(
        kubeconfig=None, context=None, cluster_file=Path(save(as_list(*CLUSTER, stored), "a.json"))
    )
    (found,) = (each for each in json.loads(b"".join(dump(inventory)))["items"] if each["kind"] == "ConfigMap")
    read = last_good.decode(found)
    assert (read.queues["root.a"].max, read.kept["root.gone"].max) == ({"cpu": 2000}, {"cpu": 2000})
    assert "hunter2" not in repr(read)


@pytest.mark.parametrize("case", UNREADABLE)
def test_a_dump_shows_that_the_last_good_queues_are_unreadable(save, case):
    saved = Path(save(as_list(*CLUSTER, KEPT | UNREADABLE[case]), "a.json"))
    items = json.loads(b"".join(dump(load_cluster(kubeconfig=None, context=None, cluster_file=saved))))["items"]
    (found,) = (each for each in items if each["kind"] == "ConfigMap")
    assert not found.get("binaryData")
    with pytest.raises(UserError, match="cannot be read"):
        last_good.decode(found)
