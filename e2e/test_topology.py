"""Aligned pods, topology reports and the kubelet's refusals, on a real API server."""

import json
import time

from e2e.support import events, misallocated, wait_for, why_waiting
from e2e.support.proxy import Fault
from e2e.support.scheduler import ALONE
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.sandbox.objects import manifest, pod
from tests.numa.machines import machine
from tests.numa_hosts import host, pinned


def publish(api, name, report):
    api.patch("Node", name, {"metadata": {"annotations": {TOPOLOGY_ANNOTATION: json.dumps(report)}}})


def test_a_burst_against_reports_that_never_update_overfills_no_numa_node_across_a_restart(
    api, kubelet, proxy, scheduler
):
    def settled():
        waiting = api.list("Pod", fieldSelector="spec.nodeName=")
        return all("NUMA" in why_waiting(api, each["metadata"]["name"]) for each in waiting)

    api.create_many(host(machine(7, 7), f"n{number}") for number in range(4))
    api.create_many(pinned(f"p{number}", 2 + number % 3) for number in range(30))
    proxy.inject(Fault.DELAY, path="/binding", times=8, seconds=0)
    held = proxy.inject(Fault.DELAY, path="/binding")
    first = scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: held.hits and len(api.placements()) == 8)
    first.kill()

    scheduler(*ALONE)
    wait_for(lambda: len(api.placements()) >= 16 and settled())
    assert not misallocated(api)


def test_a_bad_report_keeps_only_aligned_pods_off_only_its_node(api, scheduler):
    api.create_many([host({"version": 99}, "bad"), host(machine(4), "good")])
    running = scheduler(*ALONE)
    api.create_many([pinned("a", 4), pinned("b", 4), pod("plain", 1, nodeSelector={"kubernetes.io/hostname": "bad"})])
    wait_for(lambda: sorted(api.placements().values()) == ["bad", "good"])
    (left,) = {"a", "b"} - api.placements().keys()
    wait_for(lambda: "report that cannot be read" in why_waiting(api, left))
    wait_for(lambda: events(api, "TopologyReportUnreadable", "bad"))
    assert running.metric("shim_topology_nodes", state="unreadable") == 1

    publish(api, "bad", machine(4))
    api.delete("Node", "good")
    wait_for(lambda: api.placements().get(left) == "bad")
    wait_for(
        lambda: running.metric("shim_topology_nodes") == running.metric("shim_topology_nodes", state="trusted") == 1
    )


def test_a_node_whose_kubelet_refuses_is_left_alone_until_its_report_changes(api, cluster, kubelet, scheduler):
    def phases():
        return [each["status"]["phase"] for each in api.list("Pod")]

    kubelet.refuse("TopologyAffinityError")
    cluster.start_controller_manager(["replicaset"])
    running = scheduler(*ALONE)
    template = {"metadata": {"labels": {"app": "a"}}, "spec": pinned("a", 2)["spec"]}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    api.create_many([host(machine(4, 4)), manifest("apps/v1", "ReplicaSet", "a", spec=spec)])

    wait_for(lambda: events(api, "AlignedPodsBackedOff", "n1") and events(api, "FailedScheduling"))
    assert running.metric("shim_kubelet_refusals_total", reason="TopologyAffinityError") >= 1
    assert phases().count("Failed") <= 3  # a successor or two may be bound while the reason is being read

    kubelet.admit_all()
    publish(api, "n1", machine(4, 4, reservedCpus="0"))
    wait_for(lambda: "Running" in phases())


def test_a_new_leader_keeps_off_a_node_that_has_refused_since_its_last_report(api, scheduler):
    api.create_many([host(machine(4, 4), name) for name in ("same", "changed")])
    time.sleep(1)  # the API server's times are whole seconds
    for name in ("same", "changed"):
        refused = pinned(f"refused-{name}", 2)
        refused["spec"]["nodeName"] = name
        api.create(refused)
        failed = {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}}
        api.patch("Pod", f"refused-{name}", failed, subresource="status")
    publish(api, "changed", machine(4, 4, reservedCpus="0"))
    api.create_many(pinned(name, 4) for name in "ab")
    scheduler(*ALONE)
    wait_for(lambda: "turned an aligned pod away" in why_waiting(api, "b"))
    wait_for(lambda: api.placements().get("a") == "changed")


def test_the_refusal_of_a_pod_that_is_not_aligned_keeps_nobody_off(api, scheduler):
    running = scheduler(*ALONE)
    api.create_many([host(machine(4, 4)), pod("plain", "500m")])
    wait_for(api.placements)
    failed = {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}}
    api.patch("Pod", "plain", failed, subresource="status")
    wait_for(lambda: running.metric("shim_kubelet_refusals_total", reason="UnexpectedAdmissionError") == 1)
    api.create(pinned("aligned", 2))
    wait_for(lambda: "aligned" in api.placements())
