"""Preemption by priority, through the API server's eviction endpoint."""

from e2e.support import condition, events, overcommitted, wait_for, why_waiting
from e2e.support.proxy import Fault
from e2e.support.scheduler import ALONE
from e2e.support.workloads import budget
from shim.sandbox.objects import node, pod, priority_class


def urgent(name, cpu, **fields):
    return pod(name, cpu, priorityClassName="high", **fields)


def nominated(api, name):
    return api.get("Pod", name)["status"].get("nominatedNodeName")


def leaving(api):
    return {each["metadata"]["name"] for each in api.list("Pod") if "deletionTimestamp" in each["metadata"]}


def not_running(api):
    return api.list("Pod", fieldSelector="status.phase!=Running")


def test_a_victim_is_marked_and_evicted_within_its_budget_and_its_room_is_kept(api, kubelet, proxy, scheduler):
    guarded = pod("guarded", 2, labels={"app": "db"}, nodeName="n1")
    api.create_many([node("n1", cpu=4), priority_class("high", 100), guarded, pod("victim", 2, nodeName="n1")])
    api.create(budget("db", {"app": "db"}, allowed=0))
    wait_for(lambda: not not_running(api))
    kubelet.pause()
    running = scheduler(*ALONE, kubeconfig=proxy.kubeconfig)

    uid = api.create(urgent("urgent", 2))["metadata"]["uid"]
    (event,) = wait_for(lambda: events(api, "Preempted", "victim"))
    assert event["note"].startswith(f"Preempted by pod {uid} on node n1: pod default/urgent (queue root.default")
    assert condition(api.get("Pod", "victim"), "DisruptionTarget")["status"] == "True"
    wait_for(lambda: nominated(api, "urgent") == "n1")
    assert running.metric("scheduler_preemption_attempts_total") == 1

    running.kill()  # the nomination is all that the next one has
    scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    api.create(pod("lowly", 2))
    wait_for(lambda: why_waiting(api, "lowly"))
    kubelet.resume()
    wait_for(lambda: api.placements().keys() == {"guarded", "urgent"})

    api.create(urgent("second", 2))
    wait_for(lambda: why_waiting(api, "second"))
    assert len(proxy.seen("POST", "/eviction")) == 1
    api.patch("PodDisruptionBudget", "db", {"status": {"disruptionsAllowed": 1}}, subresource="status")
    wait_for(lambda: api.placements().keys() == {"second", "urgent"})


def test_a_stalled_eviction_holds_up_nothing_and_spares_a_new_pod_of_the_same_name(api, proxy, scheduler):
    here = {"nodeSelector": {"kubernetes.io/hostname": "n1"}}
    api.create_many([node("n1", cpu=2), priority_class("high", 100), pod("victim", 2, nodeName="n1")])
    scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    stall = proxy.inject(Fault.DELAY, path="/eviction")
    api.create(urgent("urgent", 2, **here))
    wait_for(lambda: stall.hits)

    for number in range(5):
        api.create(node(f"brief-{number}"))
        api.delete("Node", f"brief-{number}")
    api.create_many([node("n2", cpu=2, labels={"pool": "b"}), pod("bystander", 1, nodeSelector={"pool": "b"})])
    wait_for(lambda: "bystander" in api.placements())

    api.delete("Pod", "victim")
    api.create(pod("victim", 1, nodeName="n2"))
    proxy.remove(stall)
    wait_for(lambda: proxy.seen("POST", "/eviction")[0].status == 409 and "urgent" in api.placements())
    assert not condition(api.get("Pod", "victim"), "DisruptionTarget")
    assert not leaving(api) and not overcommitted(api)


def test_a_nomination_is_cleared_when_the_pod_no_longer_fits_there(api, scheduler):
    api.create_many([node("n1", cpu=2), priority_class("high", 100), pod("not-started", 2, nodeName="n1")])
    api.create(urgent("urgent", 2))
    scheduler(*ALONE)
    wait_for(lambda: nominated(api, "urgent") == "n1" and leaving(api) == {"not-started"})
    api.patch("Node", "n1", {"spec": {"unschedulable": True}})
    wait_for(lambda: not nominated(api, "urgent"))
    assert "unschedulable" in why_waiting(api, "urgent")
