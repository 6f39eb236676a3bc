"""What a scheduler does at start with the limits and protections that it finds, as the dry run tells."""

import json
from pathlib import Path

import pytest

from shim.model.membership import USER_INFO
from shim.queues.namespace_quota import QUOTA
from shim.sandbox.objects import namespace, node, pod
from tests.queues.files import config_map, file, queue, release, rule

CASES = Path(__file__).parents[1] / "cases/queues"


def outcome(result):
    """Who is placed, why the others wait, and who is evicted."""
    answer = result.json
    victims = [victim for each in answer["placed"] + answer["waiting"] for victim in each["victims"]]
    return [each["pod"] for each in answer["placed"]], [each["reason"] for each in answer["waiting"]], victims


@pytest.mark.parametrize(
    ("case", "flags", "reason"),
    [
        ("gpu-zero", "", "QuotaExceeded"),
        ("cpu-max", "", "QuotaExceeded"),
        ("ns-quota", "", "QuotaExceeded"),
        ("policy-disable", "", "Unschedulable"),
        ("wrong-key", "", "Unschedulable"),
        ("yk-switch", "--scheduler-name yunikorn", "Unschedulable"),
    ],
)
def test_the_pod_waits_and_evicts_nobody(shim, case, flags, reason):
    assert outcome(shim(f"dry-run -o json --cluster {CASES / case}.json {flags}")) == ([], [reason], [])


def test_a_filter_denies_in_any_case(shim):
    result = shim(f"dry-run -o json --cluster {CASES / 'deny.json'}")
    assert outcome(result) == (["lab/sue"], ["ApplicationRejected"], [])


def test_a_quota_that_cannot_be_read_holds_only_its_namespace(shim):
    cluster = [node("n1"), namespace("lab", annotations={QUOTA: "cpu=2"}), pod("a", 1, namespace="lab"), pod("b", 1)]
    result = shim("dry-run -o json", cluster=cluster)
    assert outcome(result) == (["default/b"], ["ApplicationRejected"], [])
    assert f"{QUOTA} cannot be read" in result.json["waiting"][0]["message"]


def test_proposed_queues_with_a_slip_are_refused(shim, tmp_path):
    (draft := tmp_path / "draft.yaml").write_text(file(queue("a", properties={"preemption.policy": "disable"})))
    result = shim(f"dry-run --queues {draft}", cluster=[node("n1")])
    assert (result.code, "draft.yaml:9: error: preemption.policy" in result.err) == (2, True)


def test_a_queue_above_a_max_of_zero_keeps_its_pods_and_its_turn(shim):
    objects = json.loads((CASES / "gpu-zero.json").read_text())["items"]
    objects[-1]["spec"]["nodeName"] = "n1"
    new = [pod(name, 1, namespace="lab", labels={"queue": "root.a"}) for name in "xy"]
    assert outcome(shim("dry-run -o json", cluster=objects + new)) == (["lab/x", "lab/y"], [], [])
    assert shim("dry-run", cluster=objects + new).code == 0


@pytest.mark.parametrize(
    "annotations",
    [{QUOTA: '{"memory": "8Gi"}', "yunikorn.apache.org/namespace.max.cpu": "1"}, {QUOTA: '{"requests.cpu": "1"}'}],
    ids=["beside a quota", "as in a ResourceQuota"],
)
def test_a_namespaces_plain_limit_counts(shim, annotations):
    cluster = [node("n1"), namespace("default", annotations=annotations), pod("a", 1), pod("b", 1)]
    assert outcome(shim("dry-run -o json", cluster=cluster)) == (["default/a"], ["QuotaExceeded"], [])


@pytest.mark.parametrize("earlier", [{}, {"queues.yaml": file(queue("a"))}], ids=["alone", "over the defaults"])
def test_the_limits_of_a_file_under_a_wrong_key_count(shim, earlier):
    maps = config_map(earlier, "yunikorn-defaults"), config_map({"queues.yml": file(queue("a", max={"vcore": 1}))})
    result = shim("dry-run -o json", cluster=[node("n1"), *maps, pod("a", 2, labels={"queue": "root.a"})])
    assert outcome(result) == ([], ["QuotaExceeded"], [])


def limiting(**who):
    return file(queue("a", limits=[{**who, "maxresources": {"vcore": 1}}]))


def denying(**who):
    return file(queue("a"), rules=[rule("provided", filter={"type": "deny", **who}), rule("fixed", "root.a")])


@pytest.mark.parametrize(
    ("queues", "named"),
    [
        (limiting(users=["bob"]), "user bob"),
        (limiting(groups=["dev"]), "group dev"),
        (denying(users=["^bob.*"]), "user ^bob.*"),
        (denying(groups=["dev"]), "group dev"),
        (limiting(users=["*"]), None),
        (limiting(groups=["system:serviceaccounts:lab"]), None),
        (denying(users=["system:serviceaccount:lab:default"]), None),
    ],
)
def test_without_a_webhook_a_limit_or_denial_of_a_person_is_pointed_out(shim, queues, named):
    warnings = shim("dry-run -o json", cluster=[node("n1"), release(), config_map({"queues.yaml": queues})]).json[
        "warnings"
    ]
    assert [f"of {named} hold only" in each for each in warnings] == ([True] if named else [])


@pytest.mark.parametrize(
    ("queues", "reason"),
    [
        (limiting(users=["bob"]), "QuotaExceeded"),
        (limiting(groups=["dev"]), "QuotaExceeded"),
        (denying(users=["bob"]), "ApplicationRejected"),
        (denying(groups=["dev"]), "ApplicationRejected"),
    ],
)
def test_a_pod_is_held_to_the_limit_or_denial_of_whom_it_claims_to_be(shim, queues, reason):
    claims = {"ann": '{"user": "ann"}', "bob": '{"user": "bob", "groups": ["dev"]}'}
    pods = [pod(name, 2, labels={"queue": "root.a"}, annotations={USER_INFO: claim}) for name, claim in claims.items()]
    result = shim("dry-run -o json", cluster=[node("n1"), release(), config_map({"queues.yaml": queues}), *pods])
    assert outcome(result) == (["default/ann"], [reason], [])


def test_a_claim_cannot_use_up_a_service_accounts_limit(shim):
    account = "system:serviceaccount:default:robot"
    forger = pod("a", 1, labels={"queue": "root.a"}, annotations={USER_INFO: json.dumps({"user": account})})
    robot = pod("b", 1, labels={"queue": "root.a"}, serviceAccountName="robot")
    cluster = [node("n1"), release(), config_map({"queues.yaml": limiting(users=[account])}), forger, robot]
    assert outcome(shim("dry-run -o json", cluster=cluster)) == (["default/a", "default/b"], [], [])
