"""Two replicas, one Lease."""

import signal
import time

import pytest

from e2e.support import overcommitted, wait_for, why_waiting
from e2e.support.proxy import Fault
from e2e.support.scheduler import FOR_EVER, Scheduler
from shim.sandbox.objects import node, pod


def holder(api):
    return api.get("Lease", "shim-scheduler")["spec"]["holderIdentity"]


@pytest.mark.parametrize("own_pod", ["standby", ""], ids=["by its marker", "by a list"])
def test_a_standby_whose_watch_lags_catches_up_before_it_binds(api, proxy, scheduler, own_pod):
    api.create(pod("standby", scheduler="default-scheduler", nodeName="elsewhere"))
    api.create_many([node("n1", cpu=1, labels={"pool": "a"}), pod("late", 1, nodeSelector={"pool": "b"})])
    leader = scheduler(*FOR_EVER)
    standby = scheduler(*FOR_EVER, kubeconfig=proxy.kubeconfig, env={"POD_NAME": own_pod})
    assert (leader.leads(), standby.leads()) == (True, False)

    proxy.pause_watches("/pods")
    api.create(pod("unseen", 1))
    wait_for(lambda: "unseen" in api.placements())
    api.patch("Node", "n1", {"metadata": {"labels": {"pool": "b"}}})  # by the standby's cache, "late" now fits
    assert not proxy.seen("POST|PATCH|PUT")
    assert leader.stop() == 0
    if own_pod:
        wait_for(lambda: "shim-scheduler/term" in api.get("Pod", own_pod)["metadata"].get("labels", {}))
    else:
        wait_for(lambda: len(proxy.seen("GET", "/pods$")) == 2)
    proxy.resume_watches()

    api.create(pod("tiny"))
    wait_for(lambda: "tiny" in api.placements() and "Insufficient cpu" in why_waiting(api, "late"))
    assert not overcommitted(api)


def test_on_sigterm_the_leader_finishes_its_binds_and_then_hands_over(api, proxy, scheduler):
    api.create_many([node("n1", cpu=4), *(pod(f"p{i}", 1) for i in range(4))])
    held = proxy.inject(Fault.DELAY, path="/binding")
    leader = scheduler(*FOR_EVER, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: held.hits == 4)
    leader.signal(signal.SIGTERM)
    wait_for(lambda: "Stopping" in leader.logs())
    proxy.remove(held)
    assert leader.wait(60) == 0
    assert (len(api.placements()), holder(api)) == (4, "")
    assert proxy.seen("POST|PUT")[-1].path.endswith("/leases/shim-scheduler")


def test_a_leader_that_is_paused_past_its_lease_writes_nothing_more_and_can_lead_again(api, proxy, scheduler):
    api.create_many([node("n1", cpu=2), pod("first", 1)])
    throttled = proxy.inject(429, path="/binding", seconds=3)
    lease = ("--lease-seconds", 5, "--sweep-seconds", 0)
    old = scheduler(*lease, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: throttled.hits)
    old.signal(signal.SIGSTOP)
    new = scheduler(*FOR_EVER)
    api.create(pod("second", 1))
    wait_for(lambda: len(api.placements()) == 2)
    api.create(pod("third", 1))

    proxy.heal()
    resumed = time.monotonic()
    old.signal(signal.SIGCONT)
    wait_for(lambda: "No longer leading" in old.logs() and old.metric("scheduler_cache_size", type="pods") == 2)
    assert not [each for each in proxy.seen("POST|PATCH|DELETE") if each.time > resumed]

    assert new.stop() == 0
    api.delete("Pod", "first")
    wait_for(lambda: api.placements().keys() == {"second", "third"})


HANGS = """
import runpy, signal, time
from shim.planner.planner import Planner
from shim.service import loop_thread

def hang(*_, **__):
    print("planning hangs")
    signal.sigwait([signal.SIGUSR1])
    loop_thread.STUCK_SECONDS = 0
    time.sleep(600)

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
Planner.plan, loop_thread.STUCK_SECONDS = hang, 600
runpy.run_module("shim", run_name="__main__")
"""


def test_the_lease_and_the_probes_outlast_a_busy_planner_but_not_one_that_hangs(cluster, api, tmp_path):
    def renewed():
        return api.get("Lease", "shim-scheduler")["spec"]["renewTime"]

    api.create(pod("a"))
    leader = Scheduler(cluster.kubeconfig, tmp_path / "log", program=("-c", HANGS))
    try:
        leader.wait_until(lambda: "planning hangs" in leader.logs())
        before = renewed()
        wait_for(lambda: renewed() != before)
        assert leader.get("/healthz")[0] == 200 and leader.ready() and leader.leads()
        leader.signal(signal.SIGUSR1)
        wait_for(lambda: leader.get("/healthz")[0] == 503 and not leader.leads())
    finally:
        leader.kill()
