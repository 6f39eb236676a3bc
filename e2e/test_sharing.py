"""Teams that share GPUs: what a preemption does to a Job and to a budget, and what it leaves on record."""

import json
from pathlib import Path

import pytest
import yaml

from e2e.support import condition, events, wait_for, why_waiting
from e2e.support.scheduler import ALONE
from e2e.support.workloads import budget, queues
from shim.model.membership import USER_INFO
from shim.sandbox.objects import GPU, node, pod, priority_class

JOB = Path(__file__).parents[1] / "examples/preemptible-job.yaml"
BEST_EFFORT, RECLAIM = {"preemption.budgets": "best-effort"}, {"preemption.reclaim": "any"}


def teams(vision=None, speech=None):
    """Speech only borrows. The arguments are properties."""
    properties = {"preemption.delay": "1ms", **(vision or {})}
    owed = {"name": "vision", "resources": {"guaranteed": {GPU: 8}}, "properties": properties}
    return queues(owed, {"name": "speech", "properties": speech or {}})


def edit(api, config_map):
    api.patch("ConfigMap", "yunikorn-configs", {"data": config_map["data"]})


def gpu_pod(name, team, user="ann", gpus=1, **fields):
    labels, identity = {"queue": f"root.{team}", "team": team}, {USER_INFO: json.dumps({"user": user})}
    return pod(name, requests={GPU: gpus}, labels=labels, annotations=identity, **fields)


def running(api):
    return {each["metadata"]["name"] for each in api.list("Pod", fieldSelector="status.phase=Running")}


def example_job(name):
    job = yaml.safe_load(JOB.read_text())
    job["metadata"] |= {"name": name, "namespace": "default"}
    job["spec"]["template"]["metadata"] = {"labels": {"queue": "root.speech", "team": "speech"}}
    return job


def kill(api, victim):
    """As a kubelet reports it. The time is long past, so that the Job controller's back-off is over."""
    ended = {"terminated": {"exitCode": 143, "finishedAt": "2020-01-01T00:00:00Z"}}
    containers = [
        each | {"ready": False, "started": False, "state": ended} for each in victim["status"]["containerStatuses"]
    ]
    status = {"phase": "Failed", "containerStatuses": containers}
    api.patch("Pod", victim["metadata"]["name"], {"status": status}, subresource="status")


@pytest.mark.parametrize("reason", ["EvictionByEvictionAPI", "PreemptionByScheduler"], ids=["evicted", "deleted"])
def test_a_preempted_job_loses_no_retry_if_it_has_the_examples_policy(api, cluster, kubelet, scheduler, reason):
    cluster.start_controller_manager(["job"])
    plain = example_job("plain")
    del plain["spec"]["podFailurePolicy"]
    api.create_many([node("n1", resources={GPU: 2}), teams(speech=BEST_EFFORT), example_job("train"), plain])
    if reason == "PreemptionByScheduler":
        api.create(budget("speech", {"team": "speech"}, allowed=0))
    scheduler(*ALONE)
    wait_for(lambda: len(running(api)) == 2)
    first = running(api)

    api.create(gpu_pod("owed", "vision", gpus=2))
    wait_for(lambda: len(events(api, "Preempted")) == 2)
    for victim in api.list("Pod", labelSelector="job-name=train"):
        assert condition(victim, "DisruptionTarget")["reason"] == reason
        kill(api, victim)
    # Without a policy the controller counts a terminating pod as failed, and lets go of it at once.
    wait_for(lambda: condition(api.get("Job", "plain"), "Failed").get("reason") == "BackoffLimitExceeded")
    wait_for(lambda: running(api) == {"owed"})

    api.delete("Pod", "owed")
    (second,) = wait_for(lambda: running(api) - first - {"owed"})
    status = api.get("Job", "train")["status"]
    assert second.startswith("train-")
    assert not (status.get("failed") or status.get("conditions"))


def test_a_budget_holds_until_its_queue_is_best_effort(api, cluster, kubelet, scheduler):
    cluster.start_controller_manager(["disruption"])
    guard = budget("speech", {"team": "speech"}, allowed=0)
    del guard["status"]
    api.create_many([node("n1", resources={GPU: 1}), teams(), guard, gpu_pod("borrower", "speech")])
    scheduler(*ALONE)
    wait_for(lambda: api.get("PodDisruptionBudget", "speech")["status"]["currentHealthy"] == 1)

    api.create(gpu_pod("owed", "vision"))
    told = "pod default/borrower is protected by the disruption budget default/speech; preemption.budgets: best-effort"
    wait_for(lambda: f"{told} on root.speech" in why_waiting(api, "owed"))
    assert "deletionTimestamp" not in api.get("Pod", "borrower")["metadata"]

    edit(api, teams(speech=BEST_EFFORT))
    wait_for(lambda: running(api) == {"owed"})
    (event,) = wait_for(lambda: events(api, "Preempted", "borrower"))
    assert event["note"].endswith("; preemption.budgets: best-effort breaks its disruption budget")


def test_a_starved_guarantee_shows_until_it_is_collected_and_the_eviction_leaves_one_record(api, kubelet, scheduler):
    api.create_many([node("n1", resources={GPU: 1}), teams(), priority_class("high", 100)])
    api.create(gpu_pod("borrower", "speech", user="bob", priorityClassName="high", terminationGracePeriodSeconds=86400))
    process = scheduler(*ALONE, "--trust-user-info")
    wait_for(lambda: running(api) == {"borrower"})

    api.create(gpu_pod("hopeful", "speech"))
    uid = api.create(gpu_pod("owed", "vision"))["metadata"]["uid"]
    wait_for(lambda: process.metric("shim_guarantee_starved", queue="root.vision") == 1)
    assert process.metric("shim_guarantee_starved") == 1

    kubelet.pause()
    edit(api, teams(vision=RECLAIM))
    assert wait_for(lambda: api.get("Pod", "borrower")["metadata"].get("deletionGracePeriodSeconds")) == 600
    kubelet.resume()
    wait_for(lambda: running(api) == {"owed"} and process.metric("shim_guarantee_starved") == 0)
    (event,) = wait_for(lambda: events(api, "Preempted"))
    note = (
        f"Preempted by pod {uid} on node n1: pod default/owed (queue root.vision, user ann) evicts pod default/borrower"
        f" (queue root.speech, user bob), because its queue is below its guarantee of {GPU}, and has"
        " preemption.reclaim: any"
    )
    assert (event["regarding"]["name"], event["note"], event.get("series")) == ("borrower", note, None)
    assert [note in line for line in process.logs().splitlines() if "Preempted" in line] == [True]
    assert process.metric("shim_queue_evictions_total", queue="root.speech", law="guarantee") == 1
    assert process.metric("shim_queue_preemptions_total", queue="root.vision", law="guarantee") == 1


def test_a_borrower_that_its_owner_deletes_with_days_of_grace_is_cut_short(api, kubelet, scheduler):
    api.create_many([node("n1", resources={GPU: 1}), teams(), gpu_pod("borrower", "speech")])
    scheduler(*ALONE, "--trust-user-info")
    wait_for(lambda: running(api) == {"borrower"})
    kubelet.pause()
    api.delete("Pod", "borrower", grace=3 * 86400)
    api.create(gpu_pod("owed", "vision"))
    wait_for(lambda: api.get("Pod", "borrower")["metadata"]["deletionGracePeriodSeconds"] == 600)
    kubelet.resume()
    wait_for(lambda: running(api) == {"owed"})
