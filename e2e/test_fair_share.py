"""Usage outlives the scheduler, and the pods that caused it."""

import json

from e2e.support import wait_for, why_waiting
from e2e.support.scheduler import ALONE
from e2e.support.workloads import queue, queues
from e2e.test_queues import ask
from shim.sandbox.objects import GPU, node, pod


def job(name, team):
    return pod(name, requests={GPU: 1}, labels={"queue": f"root.{team}"})


def test_past_usage_orders_the_queues_after_a_restart_and_a_dry_run_agrees(api, cluster, scheduler, tmp_path):
    teams = (queue(name, {"fairshare.halflife": "24h"}) for name in "ab")
    api.create_many([node("n1", resources={GPU: 1}), queues(*teams), job("earlier", "a")])
    first = scheduler(*ALONE)
    wait_for(lambda: first.metric("shim_queue_gpu_hours_total", queue="root.a", resource=GPU))
    first.stop()
    api.delete("Pod", "earlier")
    api.create(job("a-older", "a"))
    api.create(job("b-younger", "b"))

    (dump := tmp_path / "dump.json").write_text(ask("dump", "--kubeconfig", cluster.kubeconfig).stdout)
    answer = json.loads(ask("dry-run", "-o", "json", "--cluster", dump).stdout)
    assert [each["pod"] for each in answer["placed"]] == ["default/b-younger"]
    second = scheduler(*ALONE)
    wait_for(lambda: why_waiting(api, "a-older") and api.placements().keys() == {"b-younger"})
    assert second.metric("shim_queue_gpu_hours_total", queue="root.a", resource=GPU) > 0
