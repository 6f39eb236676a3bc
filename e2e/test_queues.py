"""Queues from a ConfigMap or a file, reloaded while the scheduler runs."""

import json
import re
import subprocess
import sys
import time

import pytest

from e2e.support import events, wait_for, why_waiting
from e2e.support.scheduler import ALONE
from e2e.support.workloads import queue, queues
from shim.queues import last_good
from shim.queues.namespace_quota import QUOTA
from shim.sandbox.objects import namespace, node, pod

KEPT = last_good.last_good_name("shim-scheduler")


def team(name, count, first=0):
    labels = {"queue": f"root.{name}"}
    return [pod(f"{name}-{number}", 1, labels=labels) for number in range(first, first + count)]


def running(api, name):
    return sum(each.startswith(f"{name}-") for each in api.placements())


def test_a_team_wins_back_its_guarantee_and_then_evictions_stop(api, kubelet, proxy, scheduler):
    prompt = {"preemption.delay": "1s"}
    api.create_many([node("n1", cpu=6), queues(queue("a", prompt, guaranteed=3), queue("b", prompt, guaranteed=3))])
    api.create_many(team("a", 6))
    scheduler("--no-leader-elect", "--sweep-seconds", 0.2, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: running(api, "a") == 6)
    api.create_many(team("b", 5))
    wait_for(lambda: (running(api, "a"), running(api, "b")) == (3, 3))

    api.create_many(team("a", 3, first=6))  # as their controller would
    wait_for(lambda: why_waiting(api, "a-8"))
    time.sleep(2)  # past the delay, after which they would evict if they could
    assert len(proxy.seen("POST", "/eviction")) == 3


def test_a_good_edit_of_the_config_map_applies_and_a_bad_one_leaves_the_old_queues(api, scheduler):
    def edit(config_map):
        api.patch("ConfigMap", "yunikorn-configs", {"data": config_map["data"]})

    api.create_many([node("n1"), queues(queue("a", max=1))])
    api.create(*team("a", 1))
    process = scheduler(*ALONE)
    wait_for(lambda: running(api, "a") == 1)
    api.create_many(team("a", 3, first=1))
    assert "root.a" in wait_for(lambda: why_waiting(api, "a-3"))
    assert why_waiting(api, "a-3").startswith("QuotaExceeded")

    edit(queues(queue("a", max=2)))
    wait_for(lambda: running(api, "a") == 2 and events(api, "QueuesLoaded", "yunikorn-configs"))

    edit(queues(queue("a", max="plenty")))
    (event,) = wait_for(lambda: events(api, "QueuesRefused", "yunikorn-configs"))
    assert re.search(r"queues\.yaml:\d+: error: .*plenty", event["note"])
    assert (process.metric("shim_queue_config_valid"), running(api, "a")) == (0, 2)

    edit(queues(queue("a", max=2)))
    wait_for(lambda: len(events(api, "QueuesLoaded", "yunikorn-configs")) == 2)
    assert process.metric("shim_queue_config_valid") == 1

    edit({"data": {"queues.yaml": "none"}})
    api.create(pod("plain", 1))
    wait_for(lambda: "plain" in api.placements())


def test_an_edit_with_a_slip_is_refused_and_the_old_limit_stays(api, scheduler):
    api.create_many([node("n1"), queues(queue("a", max=1)), *team("a", 2)])
    process = scheduler(*ALONE)
    wait_for(lambda: running(api, "a") == 1)
    slipped = queues(queue("a", {"preemption.policy": "disable"}, max=2))["data"]
    edits = [slipped, {"queues.yaml": None, "queues.yml": slipped["queues.yaml"]}]
    for count, data in enumerate(edits, 1):
        api.patch("ConfigMap", "yunikorn-configs", {"data": data})
        wait_for(lambda count=count: len(events(api, "QueuesRefused", "yunikorn-configs")) == count)
        assert (process.metric("shim_queue_config_valid"), running(api, "a")) == (0, 1)


def test_a_namespace_whose_quota_cannot_be_read_is_told_and_waits_until_it_is_mended(api, scheduler):
    api.create_many([node("n1"), namespace("typo", annotations={QUOTA: "cpu: 1"})])
    api.create(pod("held", 1, namespace="typo"))
    scheduler(*ALONE)
    (event,) = wait_for(lambda: [each for each in api.list("Event", "typo") if each["reason"] == "QueuesWarning"])
    assert (event["regarding"]["kind"], "write JSON" in event["note"]) == ("Namespace", True)
    wait_for(lambda: "cannot be read" in str(api.get("Pod", "held", "typo")["status"]))
    api.patch("Namespace", "typo", {"metadata": {"annotations": {QUOTA: '{"cpu": 1}'}}})
    wait_for(lambda: api.get("Pod", "held", "typo")["spec"].get("nodeName"))


def test_a_queue_file_is_followed_too(api, scheduler, tmp_path):
    def save(text):
        (tmp_path / "draft").write_text(text)
        return (tmp_path / "draft").replace(tmp_path / "queues.yaml")

    api.create_many([node("n1"), *team("a", 3)])
    process = scheduler(*ALONE, "--queues", save(queues(queue("a", max=1))["data"]["queues.yaml"]))
    wait_for(lambda: running(api, "a") == 1)
    save("")
    wait_for(lambda: events(api, "QueuesRefused"))
    assert (process.metric("shim_queue_config_valid"), running(api, "a")) == (0, 1)
    save(queues(queue("a", max=3))["data"]["queues.yaml"])
    wait_for(lambda: running(api, "a") == 3)


def test_without_a_webhook_a_limit_for_a_person_raises_the_alert_at_start_and_on_an_edit(api, scheduler):
    def limiting(user):
        return queues(queue("a") | {"limits": [{"users": [user], "maxapplications": 1}]})

    api.create(limiting("bob"))
    process = scheduler(*ALONE)
    for user, valid in (("bob", 0), ("*", 1), ("sue", 0)):
        api.patch("ConfigMap", "yunikorn-configs", {"data": limiting(user)["data"]})
        wait_for(lambda valid=valid: process.metric("shim_queue_config_valid") == valid)
    wait_for(lambda: len(events(api, "QueuesInDoubt", "yunikorn-configs")) == 2)


def kept(api):
    return last_good.decode(api.find("ConfigMap", KEPT))


def ask(*args):
    return subprocess.run([sys.executable, "-m", "shim", *map(str, args)], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("data", [{"queues.yaml": None}, {"queues.yaml": "partitions: ["}], ids=["missing", "bad"])
def test_the_last_good_queues_outlive_a_restart_and_a_dry_run_agrees(api, cluster, scheduler, tmp_path, data):
    api.create_many([node("n1"), queues(queue("a", max=1)), *team("a", 1)])
    first = scheduler(*ALONE)
    wait_for(lambda: running(api, "a") == 1 and kept(api))
    api.patch("ConfigMap", "yunikorn-configs", {"data": data})
    wait_for(lambda: first.metric("shim_queue_config_valid") == 0)
    first.stop()

    api.create_many(team("a", 1, first=1))
    second = scheduler(*ALONE)
    assert wait_for(lambda: why_waiting(api, "a-1")).startswith("QuotaExceeded")
    assert second.metric("shim_queue_config_valid") == 0
    (dump := tmp_path / "dump.json").write_text(ask("dump", "--kubeconfig", cluster.kubeconfig).stdout)
    for source in (("--kubeconfig", cluster.kubeconfig), ("--cluster", dump)):
        answer = json.loads(ask("dry-run", "-o", "json", *source).stdout)
        assert [each["reason"] for each in answer["waiting"]] == ["QuotaExceeded"]
        assert KEPT in answer["queuesFrom"]


@pytest.mark.parametrize("stopped", [False, True], ids=["before it", "while no scheduler runs"])
def test_a_queue_drains_across_a_restart_if_it_is_renamed(api, scheduler, stopped):
    api.create_many([node("n1"), queues(queue("a", max=2)), *team("a", 2)])
    first = scheduler(*ALONE)
    wait_for(lambda: running(api, "a") == 2 and kept(api))
    if stopped:
        first.stop()
    api.patch("ConfigMap", "yunikorn-configs", {"data": queues(queue("b", max=2))["data"]})
    if not stopped:
        wait_for(lambda: kept(api).kept)
        first.stop()

    api.create_many(team("b", 1))
    second = scheduler(*ALONE)
    assert "root.b uses 2 of at most 2" in wait_for(lambda: why_waiting(api, "b-0"))
    assert not second.discrepancies()
    for name in ("a-0", "a-1"):
        api.delete("Pod", name)
    wait_for(lambda: running(api, "b") == 1 and not kept(api).kept)


def test_last_good_queues_of_a_later_version_are_left_alone_while_no_others_are_written(api, scheduler):
    api.create_many([node("n1"), queues(queue("a")) | {"metadata": {"name": KEPT}, "data": {"version": "2"}}])
    process = scheduler(*ALONE)
    api.create(queues(queue("a")) | {"data": {"service.clusterId": "other"}})
    wait_for(lambda: "the old queues stay in force" in process.logs())
    assert process.metric("shim_queue_config_valid") == 0
    assert api.get("ConfigMap", KEPT)["data"] == {"version": "2"}
    api.patch("ConfigMap", "yunikorn-configs", {"data": {"queues.yaml": "none"}})
    wait_for(lambda: api.get("ConfigMap", KEPT)["data"] == {"version": "1"})
    assert process.metric("shim_queue_config_valid") == 1


def test_last_good_queues_that_cannot_be_read_stop_nothing_and_are_written_anew(api, scheduler):
    damaged = {"metadata": {"name": KEPT}, "data": {"version": "1"}, "binaryData": {"queues.yaml.gz": "AAAA"}}
    api.create_many([node("n1"), queues(queue("a")) | damaged, queues(queue("a")), *team("a", 1)])
    process = scheduler(*ALONE)
    wait_for(lambda: running(api, "a") == 1 and "draining.json.gz" in api.get("ConfigMap", KEPT)["binaryData"])
    assert "it lacks draining.json.gz" in process.logs() and "root.a" in kept(api).queues


def test_a_limit_by_label_follows_a_relabelled_node_and_a_label_that_no_node_has_is_reported(api, scheduler):
    limits = {"vcore@model=x": 1, "vcore@model=y": 2, "vcore@modle=z": 1}
    nodes = [node(name, labels={"model": name}) for name in "xy"]
    api.create_many([*nodes, queues({"name": "a", "resources": {"max": limits}})])
    scheduler(*ALONE)
    (event,) = wait_for(lambda: events(api, "QueuesWarning", "yunikorn-configs"))
    assert "no node has the label modle; did you mean model?" in event["note"]
    api.create_many(team("a", 4))
    wait_for(lambda: sorted(api.placements().values()) == ["x", "y", "y"])
    api.patch("Node", "x", {"metadata": {"labels": {"model": "unlimited"}}})
    wait_for(lambda: sorted(api.placements().values()) == ["x", "x", "y", "y"])
