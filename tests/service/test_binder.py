"""Binds and status writes, with every reply and watch event in a chosen order."""

import asyncio
import time

import pytest

from shim.cache.pod_info import ASSUMED, BOUND
from shim.sandbox.objects import node, pod
from shim.service import session as term
from shim.service.dispatch import binder
from tests.kube.running import until
from tests.numa.machines import machine
from tests.numa_hosts import host, pinned
from tests.volumes import builders as storage

DELETING = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


async def test_after_a_lost_reply_the_same_binding_is_resent_and_the_pod_counts_once(harness):
    harness.lead(node("n1", cpu=1), pod("a", 1))
    first = await harness.next("/a/binding")
    harness.patch("n1", "Node", spec={"unschedulable": True})  # too late to matter: it may be bound already
    first.hang_up()
    second = await harness.next("/a/binding")
    assert second.body == first.body
    second.refuse(409)
    (await harness.next("/pods/a")).reply(harness.get("a") | {"spec": harness.get("a")["spec"] | {"nodeName": "n1"}})
    await until(lambda: harness.events.about("a", "Scheduled"))
    await harness.settle()
    assert harness.entry("a").status is ASSUMED and not harness.unanswered("")


async def test_no_timer_frees_the_room_of_a_bind_that_takes_90_seconds(harness, monkeypatch):
    harness.lead(node("n1", cpu=1), pod("a", 1), pod("b", 1))
    await harness.next("/a/binding")
    await harness.told("b")
    await until(lambda: harness.events.about("b", "FailedScheduling"))
    for clock in (asyncio.get_running_loop(), time):
        monkeypatch.setattr(clock, "time", lambda real=clock.time: real() + 90)
    assert await harness.bind("a") == "n1"
    assert not harness.unanswered("/b/binding")


async def test_the_watch_may_show_a_bind_before_its_reply(harness):
    harness.lead(node("n1"), pod("a", 1))
    request = await harness.next("/a/binding")
    harness.patch("a", spec={"nodeName": "n1"})
    request.reply(status=201)
    await until(lambda: harness.events.about("a", "Scheduled"))
    assert (harness.entry("a").status, harness.state.nodes.by_name["n1"].used["pods"]) == (BOUND, 1)


@pytest.mark.parametrize(
    ("code", "metadata", "spec"),
    [(404, {}, {}), (409, DELETING, {}), (409, {"uid": "another"}, {}), (409, {}, {"nodeName": "n2"})],
    ids=["gone", "deleting", "another UID", "bound elsewhere"],
)
async def test_a_pod_that_can_no_longer_be_bound_frees_its_room_at_once(harness, code, metadata, spec):
    harness.lead(node("n1", cpu=1), pod("a", 1), pod("b", 1))
    await harness.told("b")
    (await harness.next("/a/binding")).refuse(code)
    if code == 409:
        known = harness.get("a")
        (await harness.next("/pods/a")).reply({"metadata": known["metadata"] | metadata, "spec": known["spec"] | spec})
    assert await harness.bind("b") == "n1"
    assert not harness.unanswered("/a/binding") and not harness.events.about("a", "Scheduled")


async def test_a_rejected_pod_is_told_why_and_is_planned_again(harness, monkeypatch):
    monkeypatch.setattr("shim.service.dispatch.failures._FIRST_DELAY", 60)
    harness.lead(node("n1", cpu=1), pod("a", 1))
    request = await harness.next("/a/binding")
    harness.add(node("n2", cpu=8))
    request.refuse(403, "denied by a webhook")
    assert await harness.told("a") == "SchedulerError: binding rejected: denied by a webhook"
    await until(lambda: harness.events.about("a", "FailedScheduling"))
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(loop, "time", lambda real=loop.time: real() + 60)
    assert await harness.bind("a") == "n2"
    assert not harness.state.nodes.by_name["n1"].entries


async def test_a_throttled_bind_waits_as_told_and_looks_at_its_node_again(harness):
    harness.lead(node("n1"), pod("a", 1))
    first = await harness.next("/a/binding")
    harness.add(node("n1", taints=[{"key": "broken", "effect": "NoSchedule"}]), node("n2"))
    first.throttle(0.2)
    second = await harness.next("/a/binding")
    assert second.time - first.time >= 0.19 and second.json()["target"]["name"] == "n2"
    await until(lambda: harness.metric("shim_bind_concurrency_limit") == binder.CONCURRENCY / 2)


async def test_a_bind_that_keeps_failing_is_reported_once_and_ends_with_its_pod(harness):
    harness.lead(node("n1"), pod("a", 1))
    for _ in range(7):
        (await harness.next("/a/binding")).refuse(500, "failed calling webhook")
    last = await harness.next("/a/binding")
    (note,) = harness.events.about("a", "FailedScheduling")
    assert note.endswith("failed calling webhook") and harness.entry("a").status is ASSUMED
    harness.delete("a")
    last.refuse(500)
    harness.stop.set()
    assert await harness.session and not harness.unanswered("/binding")


async def test_a_placement_that_is_always_overtaken_does_not_spin(harness, monkeypatch):
    monkeypatch.setattr(binder, "pre_bind_check", lambda *_: "the node is gone")
    harness.lead(node("n1"), pod("a", 1))
    assert await harness.told("a") == "SchedulerError: its placement keeps being overtaken: the node is gone"


async def test_a_status_write_never_follows_the_bind(harness):
    names = [f"p{number}" for number in range(9)]
    harness.lead(*(pod(name, 1) for name in names))
    in_flight = [await harness.next("/status") for _ in range(8)]
    harness.add(node("n1", cpu=9))
    await harness.bind("p8")  # its write was still queued
    await harness.settle()
    assert not harness.unanswered("")
    for request in in_flight:
        request.reply()
    for name in names[:8]:
        await harness.bind(name)
    assert not harness.unanswered("")


async def test_gated_and_deleting_pods_are_left_alone(harness):
    deleting = pod("deleting", 1)
    deleting["metadata"] |= DELETING
    harness.lead(node("n1"), pod("gated", 1, schedulingGates=[{"name": "hold"}]), deleting, pod("plain", 1))
    await harness.bind("plain")
    await harness.settle()
    assert not harness.unanswered("")


async def test_planning_resumes_when_the_backlog_shrinks_though_the_watch_is_silent(harness):
    count = 2 * (binder.CONCURRENCY + binder.BACKLOG)
    harness.lead(node("n1", pods=count), *(pod(f"p{number}") for number in range(count)))
    await until(lambda: len(harness.unanswered("/binding")) == binder.CONCURRENCY)
    await harness.settle()
    assert harness.state.pending
    for _ in range(count):
        (await harness.next("/binding")).reply(status=201)
    assert not harness.state.pending


async def test_an_aligned_pod_waits_for_the_kubelet_to_take_a_different_one_before_it(harness, monkeypatch):
    monkeypatch.setattr("shim.service.dispatch.bind_order.ADMISSION_SECONDS", 600)
    harness.lead(host(machine(8, 8)), pinned("a", 2), pinned("b", 2), pinned("c", 4))
    await harness.list_no_failed_pods()
    await harness.bind("a")
    await harness.bind("b")
    await harness.settle()
    assert not harness.unanswered("/c/binding")
    for name in "ab":
        harness.patch(name, status={"startTime": "2030-01-01T00:00:00Z"})
    await harness.bind("c")


async def test_an_aligned_pod_does_not_overtake_one_that_waits_for_its_volume(harness):
    slow = storage.user("a", "data", cpu=2, memory="1Gi", guaranteed=True)
    harness.lead(
        host(machine(4, 3)), storage.dynamic_class(), storage.claim("data", storage.DYNAMIC), slow, pinned("b", 2)
    )
    await harness.list_no_failed_pods()
    await harness.settle()

    assert harness.entry("a").node == harness.entry("b").node == "n1"
    assert not harness.unanswered("/b/binding")


async def test_a_pod_is_nominated_while_its_volume_is_awaited_and_no_longer(harness):
    harness.lead(node("n1"), storage.dynamic_class(), storage.claim("data", storage.DYNAMIC), storage.user("a", "data"))
    nomination = await harness.next("/a/status")
    assert nomination.json()["status"] == {"nominatedNodeName": "n1"}
    nomination.reply()
    harness.patch("a", status={"nominatedNodeName": "n1"})
    assert harness.entry("a").status is ASSUMED

    (await harness.next("/data")).refuse(403)
    assert (await harness.next("/a/status")).json()["status"]["nominatedNodeName"] is None


async def test_a_stop_says_whether_a_bind_may_still_arrive(harness, monkeypatch):
    monkeypatch.setattr(term, "DRAIN_SECONDS", 0.05)
    harness.lead(node("n1"), pod("a", 1))
    await harness.next("/a/binding")
    harness.stop.set()
    assert await harness.session is False
