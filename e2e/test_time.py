"""Run times on a real API server. The test ends each pod, and run times are hours, so no clock decides anything."""

import json

from e2e.support import wait_for, why_waiting
from e2e.support.checks import scheduled_condition
from e2e.support.command import shim
from e2e.support.scheduler import ALONE
from shim.model.pod import RUN_TIME_ANNOTATION
from shim.planner.reservations import RESERVED_NOTE
from shim.sandbox.objects import GPU, node, pod

TRACE = {
    # submitted at, runs for, GPUs, run time in hours
    "job-1": (0, 100, 6, 10),
    "job-2": (1, 50, 8, 5),
    "job-3": (2, 10, 2, 20),
    "job-4": (3, 20, 2, 4),
    "job-5": (4, 20, 2, 3),
    "job-6": (5, 20, 2, 1),
}


def job(name):
    *_, gpus, hours = TRACE[name]
    return pod(name, requests={GPU: gpus}, annotations={RUN_TIME_ANNOTATION: f"{hours}h"}, restartPolicy="Never")


def simulated(cluster, path):
    rows = (
        f"{name},{at},{seconds},{gpus},default,{hours * 3600}\n" for name, (at, seconds, gpus, hours) in TRACE.items()
    )
    path.write_text("job,submit_s,duration_s,gpus,team,limit_s\n" + "".join(rows))
    result = shim("simulate", "--kubeconfig", cluster.kubeconfig, "--trace", path, "-o", "json", check=True)
    return json.loads(result.stdout)["jobs"]


def test_a_trace_starts_in_the_same_order_as_in_the_simulator(cluster, api, scheduler, tmp_path):
    api.create(node("n1", resources={GPU: 8}))
    jobs = sorted(simulated(cluster, tmp_path / "trace.csv"), key=lambda each: each["start"])
    # 2 reserves the node, 3 is too long for the gap, and the others backfill: of those that wait, the shortest first.
    assert [each["job"] for each in jobs] == ["job-1", "job-4", "job-6", "job-5", "job-2", "job-3"]
    scheduler(*ALONE)
    started = {}

    def has_caught_up(time):
        pods = api.list("Pod")
        started.update((each["metadata"]["name"], None) for each in pods if each["spec"].get("nodeName"))
        return all(map(scheduled_condition, pods)) and len(started) >= sum(each["start"] <= time for each in jobs)

    for time, event, name in sorted((each[event], event, each["job"]) for each in jobs for event in ("submit", "end")):
        if event == "submit":
            api.create(job(name))
        else:
            api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, subresource="status")
        wait_for(lambda: has_caught_up(time))  # noqa: B023
        assert list(started) == [each["job"] for each in jobs if each["start"] <= time]


def test_a_waiting_pod_says_when_it_will_start(api, scheduler):
    api.create(node("n1", resources={GPU: 8}))
    api.create(job("job-1"))
    api.bind("job-1", "n1")
    api.create(job("job-2"))
    scheduler(*ALONE)
    wait_for(lambda: "it is number 1 in its queue, and will probably start by" in why_waiting(api, "job-2"))
    condition = scheduled_condition(api.get("Pod", "job-2"))
    assert condition["message"].endswith(f" UTC. {RESERVED_NOTE}")
    assert (condition["reason"], bool(condition["lastTransitionTime"])) == ("Unschedulable", True)
