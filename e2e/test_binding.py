"""Plain pods, from their creation to their binding, on a real API server."""

import asyncio
import json

import pytest

from e2e.support import events, overcommitted, scheduled_condition, wait_for, why_waiting
from e2e.support.proxy import Fault
from e2e.support.scheduler import ALONE
from shim.kube.client import Client, metadata_only
from shim.kube.credentials import load_credentials
from shim.kube.errors import ApiError
from shim.kube.protobuf import PROTOBUF
from shim.model.resources import EVENTS, PODS
from shim.sandbox.objects import node, pod
from shim.service.dispatch.binder import binding_body
from shim.service.status.events import Event, Subject


def binds_of(proxy, name):
    return proxy.seen("POST", f"/pods/{name}/binding")


def post(cluster, path, body, accept=PROTOBUF):
    async def send():
        async with Client(load_credentials(cluster.kubeconfig)) as client:
            await client.request("POST", path, body, content_type=PROTOBUF, accept=accept)

    asyncio.run(send())


def test_the_api_server_reads_every_field_of_a_binding_and_its_refusal_is_read(api, cluster):
    uid, notes = api.create(pod("a", 1))["metadata"]["uid"], {"example.com/empty": "", "example.com/long": "é" * 9000}
    with pytest.raises(ApiError, match=r"binding: 409 Conflict: Operation .* UID in precondition: another"):
        post(cluster, PODS.path("default", "a", "binding"), binding_body("a", "another", "n1", {}))
    post(cluster, PODS.path("default", "a", "binding"), binding_body("a", uid, "n1", notes))
    bound = api.get("Pod", "a")
    assert (bound["spec"]["nodeName"], bound["metadata"]["annotations"]) == ("n1", notes)


def test_the_api_server_reads_every_field_of_an_event_and_its_refusal_is_read(api, cluster):
    event = Event(Subject("v1", "Pod", "a", "uid-a", "default"), "Warning", "Reason", "Action", "a nöte", 2**32 + 0.25)
    request = EVENTS.path("default"), event.body("controller", "instance"), metadata_only(PROTOBUF)
    post(cluster, *request)
    with pytest.raises(ApiError, match=f'409 AlreadyExists: events.* "{event.name}" already exists'):
        post(cluster, *request)
    stored = api.get(EVENTS.key, event.name)
    del stored["metadata"]
    assert {key: value for key, value in stored.items() if value} == {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "eventTime": "2106-02-07T06:28:16.250000Z",
        "regarding": {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "uid-a", "namespace": "default"},
        "type": "Warning",
        "reason": "Reason",
        "action": "Action",
        "note": "a nöte",
        "reportingController": "controller",
        "reportingInstance": "instance",
    }


def test_a_pod_is_told_once_why_it_waits_and_is_bound_when_that_changes(api, proxy, scheduler):
    api.create(node("n1", cpu=2))
    running = scheduler(*ALONE, "--log-format", "json", "--log-level", "debug", kubeconfig=proxy.kubeconfig)
    api.create_many([pod("big", 4), pod("gated", 1, schedulingGates=[{"name": "example.com/hold"}])])
    (event,) = wait_for(lambda: events(api, "FailedScheduling", "big"))
    assert why_waiting(api, "big").startswith("Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.")
    assert why_waiting(api, "big") == f"Unschedulable: {event['note']}"
    assert (event["type"], event["action"], event["reportingController"]) == ("Warning", "Scheduling", "shim-scheduler")

    heartbeat = {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}]}
    api.patch("Node", "n1", {"status": heartbeat}, subresource="status")
    api.create(pod("small", 1))
    (event,) = wait_for(lambda: events(api, "Scheduled", "small"))
    assert (event["note"], event["action"]) == ("Successfully assigned default/small to n1", "Binding")
    assert running.metric("scheduler_pending_pods", queue="gated") == 1
    assert running.metric("scheduler_schedule_attempts_total", result="unschedulable") == 1

    assert running.stop() == 0
    assert all(json.loads(line).keys() == {"time", "level", "message"} for line in running.logs().splitlines())
    scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    assert not binds_of(proxy, "gated")
    api.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    wait_for(lambda: events(api, "Scheduled", "gated"))
    assert len(proxy.seen("PATCH", "/pods/big/status")) == len(events(api, "FailedScheduling")) == 1

    api.create(node("n2", cpu=4, taints=[{"key": "new", "effect": "NoSchedule"}]))
    wait_for(lambda: "untolerated taint" in why_waiting(api, "big"))
    api.patch("Node", "n2", {"spec": {"taints": None}})
    wait_for(lambda: api.placements().get("big") == "n2")
    assert scheduled_condition(api.get("Pod", "big"))["status"] == "True"


def test_a_bind_survives_a_lost_reply_a_throttle_and_a_new_pod_of_the_same_name(api, proxy, scheduler):
    api.create(node("n1", cpu=3))
    scheduler(*ALONE, kubeconfig=proxy.kubeconfig)

    proxy.inject(Fault.LOSE_REPLY, path="/lost/binding", times=1)
    proxy.inject(429, path="/throttled/binding", times=1, seconds=1)
    api.create_many([pod("lost", 1), pod("throttled", 1)])
    wait_for(lambda: len(events(api, "Scheduled")) == 2)
    first, second = binds_of(proxy, "throttled")
    assert second.time - first.time >= 0.99

    held = proxy.inject(Fault.DELAY, path="/again/binding", times=1)
    api.create(pod("again", 1))
    wait_for(lambda: held.hits)
    proxy.pause_watches("/pods")
    api.delete("Pod", "again")
    successor = api.create(pod("again", 1))["metadata"]["uid"]
    proxy.remove(held)
    wait_for(lambda: binds_of(proxy, "again")[0].status == 409)
    assert "again" not in api.placements()
    proxy.resume_watches()
    (event,) = wait_for(lambda: events(api, "Scheduled", "again"))
    assert event["regarding"]["uid"] == successor
    assert not overcommitted(api)


def test_pods_that_went_while_the_watch_was_down_free_their_room(api, proxy, scheduler):
    api.create_many([node("n1", cpu=2), pod("old", 1, nodeName="n1")])
    scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    held = proxy.inject(Fault.DELAY, path="/unseen/binding")
    api.create(pod("unseen", 1))
    wait_for(lambda: held.hits)
    api.create(pod("next", 2))
    wait_for(lambda: why_waiting(api, "next"))

    proxy.pause_watches("/pods")
    proxy.remove(held)
    wait_for(lambda: "unseen" in api.placements())
    api.delete("Pod", "unseen")
    api.delete("Pod", "old")
    proxy.inject(Fault.EXPIRE, method="WATCH", path="/pods", times=1)
    proxy.cut_watches("/pods")
    wait_for(lambda: api.placements() == {"next": "n1"})


def test_a_kill_and_an_api_server_restart_in_mid_burst_lose_no_pod(api, cluster, proxy, scheduler):
    api.create_many([*(node(f"n{i}", cpu=10) for i in range(15)), *(pod(f"p{i}", 1) for i in range(160))])

    def pass_only(count):
        proxy.heal()
        proxy.inject(Fault.DELAY, path="/binding", times=count, seconds=0)
        return proxy.inject(Fault.DELAY, path="/binding")

    held = pass_only(40)
    first = scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: held.hits and len(api.placements()) == 40)
    first.kill()
    wait_for(lambda: not proxy.in_flight)

    held = pass_only(40)
    second = scheduler("--lease-seconds", 6, "--sweep-seconds", 0, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: held.hits)  # not a count of pods: on a busy machine the short Lease may lapse and cancel binds
    cluster.stop_apiserver()
    proxy.heal()
    wait_for(lambda: second.metric("shim_informers_failing"))
    assert second.get("/healthz")[0] == 200
    cluster.start_apiserver()

    wait_for(lambda: len(api.placements()) == 150)
    assert not overcommitted(api)
    waiting = api.list("Pod", fieldSelector="spec.nodeName=")
    wait_for(lambda: all("Insufficient cpu" in why_waiting(api, each["metadata"]["name"]) for each in waiting))


def test_beside_kube_scheduler_each_binds_only_its_own_pods_and_ours_counts_the_others(
    api, cluster, kubelet, proxy, scheduler
):
    api.create(node("n1", cpu=4))
    cluster.start_kube_scheduler()
    running = scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    theirs = {"scheduler": "default-scheduler"}
    api.create_many([pod("theirs", 3, **theirs), pod("theirs-big", 9, **theirs)])
    wait_for(lambda: running.metric("scheduler_cache_size", type="pods") == 1 and why_waiting(api, "theirs-big"))
    api.create(pod("ours-big", 2))
    wait_for(lambda: "Insufficient cpu" in why_waiting(api, "ours-big"))

    kubelet.refuse("OutOfcpu", lambda pod: pod["metadata"]["name"] == "unlucky")
    api.create(pod("unlucky", 1))
    wait_for(lambda: running.metric("shim_kubelet_refusals_total", reason="OutOfResource") == 1)
    api.create(pod("ours", 1))
    wait_for(lambda: events(api, "Scheduled", "ours"))

    assert not proxy.seen("POST|PATCH|DELETE", "/pods/theirs")
    for event in api.list("Event"):
        assert (event["reportingController"] == "default-scheduler") == event["regarding"]["name"].startswith("theirs")
    assert not overcommitted(api)
