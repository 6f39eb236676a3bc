import pytest

from shim.sandbox.objects import config_map, node, pod
from tests.cli.scenes import member, queues, running
from tests.numa.machines import machine
from tests.numa_hosts import host, pinned
from tests.offline.builders import owned, template, workload
from tests.planner.builders import gang, members, pod_group, queued
from tests.queues.files import file, queue


def verdicts(shim, names="", **inputs):
    result = shim(f"explain -o json {names}", **inputs)
    assert result.code == 0, result.err
    return {each["pod"].removeprefix("default/"): each for each in result.json["pods"]}


def test_each_waiting_pod_is_judged_alone(shim):
    found = verdicts(shim, cluster=[node("n1", 2), node("n2", 1), pod("a", 2), pod("b", 2), pod("c", 3)])
    assert [list(found[name]["fits"]) for name in "abc"] == [["n1"], ["n1"], []]
    assert (found["a"]["message"], found["a"]["rejected"]) == ("", {"n2": ["Insufficient cpu"]})
    assert found["c"]["message"] == "0/2 nodes are available: 2 Insufficient cpu."
    fit = found["a"]["fits"]["n1"]
    assert fit["score"] == sum(fit["scores"].values()) > 0


def test_the_kubelets_pick_is_predicted_and_its_refusal_has_numbers(shim):
    cluster = [host(machine(4, 6)), pinned("a", 5), pinned("b", 8)]
    found = verdicts(shim, cluster=cluster)
    assert found["a"]["fits"]["n1"]["containers"] == {"main": {"cpus": "4-8", "numa": [1]}}
    words = shim("explain", cluster=cluster).words
    assert "main CPUs 4-8 in NUMA node 1" in words
    assert "n1 needs 8 CPUs in one NUMA node; free: 4 and 6" in words


def test_a_queue_can_hold_a_pod_that_fits(shim):
    cluster = [node("n1"), queues(default={"max": {"vcore": 3}}), running("old", 2), pod("a", 2)]
    verdict = verdicts(shim, cluster=cluster)["a"]
    assert (verdict["reason"], verdict["queue"], list(verdict["fits"])) == ("QuotaExceeded", "root.default", ["n1"])
    assert "queue root.default uses 2 cpu (max 3)" in shim("explain", cluster=cluster).words


def test_those_who_hold_a_quota_are_named_in_place_of_the_best_nodes(shim):
    train = [owned(running(f"train-{number}", 2), "Job", "train") for number in range(2)]
    others = running("elsewhere", 1, namespace="lab"), running("idle", None), running("small", 1)
    cluster = [node("n1", 16), queues(default={"max": {"vcore": 6}}, lab={}), *train, *others, *gang("g", 2)]
    holders = verdicts(shim, cluster=cluster)["g-0"]["quotaHolders"]
    assert [(each["job"], each["pods"], each["amount"]) for each in holders] == [
        ("job/train", 2, 4000),
        ("pod/small", 1, 1000),
    ]
    words = shim("explain g-0", cluster=cluster).words
    assert "Who holds the quota of queue root.default" in words and "Best nodes" not in words
    assert "default/job/train root.default nobody 2 4 default/pod/small" in words


@pytest.mark.parametrize("limit", [{"maxresources": {"vcore": 2}}, {"maxapplications": 1}])
def test_a_users_limit_is_held_by_that_users_jobs_alone(shim, limit):
    text = file(queue("a", limits=[{"limit": "each", "users": ["*"], **limit}]))
    pods = [queued(user, "a", 2, app=user, user=user, nodeName="n1") for user in ("ann", "bob")]
    cluster = [node("n1"), config_map("yunikorn-configs", {"queues.yaml": text}), *pods]
    (holder,) = verdicts(shim, cluster=[*cluster, queued("p", "a", app="p", user="ann")])["p"]["quotaHolders"]
    assert (holder["job"], holder["user"]) == ("app/ann", "ann")


def test_a_gang_can_hold_a_pod_that_fits(shim):
    cluster = [node("n1", 3), member("a", 2, 2), member("b", 2, 2)]
    assert verdicts(shim, "a", cluster=cluster)["a"]["message"].startswith("only 1 of the 2 pods that the gang needs")
    assert (
        "gang application default/job: needs 2 pods at once; 0 placed, 2 waiting"
        in shim("explain", cluster=cluster).words
    )


def test_a_gang_below_its_minimum_is_degraded_and_its_succeeded_members_count(shim):
    done, runs = members("g", 2, nodeName="n1")
    cluster = [node("n1", 2), pod_group("g", 3), done | {"status": {"phase": "Succeeded"}}, runs]
    for each in (done, runs):
        each["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "g", "uid": "job", "controller": True}]
    assert "1 succeeded; degraded: it runs without 1 of the 3 members" in shim("explain g-1", cluster=cluster).words


def test_victims_are_named_as_if_no_other_pod_waited(shim):
    cluster = [node("n1", 2), running("old", 2), pod("a", 2, priority=5), pod("b", 2, priority=9)]
    assert [each["victims"] for each in verdicts(shim, cluster=cluster).values()] == [["default/old"]] * 2
    assert shim("explain a", cluster=cluster).out.startswith("default/a would go to n1 by evicting default/old.\n")


def test_a_pod_that_runs_or_is_not_ours_can_be_named(shim):
    cluster = [node("n1", 2), running("old", 2), pod("theirs", 1, scheduler="other")]
    assert shim("explain old", cluster=cluster).words.startswith("default/old is on n1. Made anew, it would fit on 1")
    assert "scheduler other; judged with no queue" in shim("explain theirs", cluster=cluster).words
    assert "scheduler other; judged as if it were ours" in shim("explain theirs --all", cluster=cluster).words


def test_replicas_are_explained_once_to_people_and_each_to_scripts(shim):
    inputs = {"cluster": [node("n1")], "new": [workload(pods=template(cpu=1), replicas=3)]}
    assert list(verdicts(shim, **inputs)) == ["web-0", "web-1", "web-2"]
    words = shim("explain", **inputs).words
    assert words.count("would go to") == 1
    assert "likewise web-1, web-2" in words


def test_a_missing_label_is_named(shim):
    cluster = [node("n1", labels={"os": "linux"}), pod("a", nodeSelector={"os": "linux", "disk": "ssd"})]
    assert shim("explain", cluster=cluster).words.endswith("n1 has room, but lacks the label disk=ssd")


def test_a_wrong_name_gets_a_suggestion(shim):
    cluster = [node("n1"), pod("web", namespace="shop")]
    assert shim("explain web", cluster=cluster) == (
        2,
        "",
        "shim: there is no pod default/web; did you mean shop/web?\n",
    )
    assert shim("explain web -n shop", cluster=cluster).code == 0


def test_people_see_the_verdict_then_the_reasons_then_the_nearest_misses(shim):
    tainted = node("n3", taints=[{"key": "team", "value": "ml", "effect": "NoSchedule"}])
    cluster = [node("n1", 2), node("n2", 4), tainted, running("old", "1500m", "n2"), pod("a", 3)]
    assert shim("explain", cluster=cluster).out == (
        """\
default/a waits: 0/3 nodes are available: 1 node(s) had untolerated taint(s), 2
Insufficient cpu.
  requests  3 cpu
  queue     root.default

Refused
  2  Insufficient cpu                  n1, n2
  1  node(s) had untolerated taint(s)  n3

Nearest misses
  n2  needs 3 cpu, 2.5 of 4 free
  n1  needs 3 cpu, 2 of 2 free
  n3  has room, but the pod does not tolerate team=ml:NoSchedule
"""
    )


def test_a_pod_that_would_fit_shows_what_the_live_scheduler_has_told_it(shim):
    told = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "its kubelet said no"}
    waiting = pod("a", 2) | {"status": {"conditions": [told]}}
    assert "status says its kubelet said no" in shim("explain", cluster=[node("n1", 2), waiting]).words
    assert "status says" not in shim("explain", cluster=[node("n1", 1), waiting]).words
