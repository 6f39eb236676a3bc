"""Taking over, resigning, and surviving a fault of our own."""

import asyncio

import pytest

from shim.kube.election import Elector
from shim.planner.planner import Planner
from shim.planner.queue.scheduling_queue import SchedulingQueue
from shim.sandbox.objects import node, pod
from shim.service import leadership
from shim.service import session as term
from shim.service.leadership import MARKER, Leadership
from shim.service.loop_thread import Heartbeat
from tests.kube.running import start, until


def lead(harness, elector=None):
    made = Leadership(harness.handle, elector, harness.stop, Heartbeat(), asyncio.create_task)
    start(made.campaign())
    return made


async def test_a_marker_that_comes_in_an_unfinished_list_proves_nothing(harness, monkeypatch):
    monkeypatch.setattr(leadership, "_MARKER_SECONDS", 600)
    harness.add(node("n1", cpu=1), pod("me", nodeName="n0"), pod("waiting", 1))
    start(harness.handle.informers.by_kind["Pod"].run())
    start(lead(harness).serve())
    request = await harness.next("/me/status")
    request.reply(harness.get("me"))
    marked = harness.get("me") | {"metadata": harness.get("me")["metadata"] | request.json()["metadata"]}
    (await harness.next("/v1/pods")).page(marked, more="token")
    await until(lambda: MARKER in harness.entry("me").pod.labels)
    await harness.settle()
    assert not harness.unanswered("/binding")
    (await harness.next("/v1/pods")).page(pod("unseen", 1, nodeName="n1"))
    assert "Insufficient cpu" in await harness.told("waiting")


async def test_a_marker_that_cannot_be_written_is_replaced_by_a_list(harness):
    harness.add(node("n1"), pod("waiting", 1))
    start(harness.handle.informers.by_kind["Pod"].run())
    (await harness.next("/v1/pods")).page()
    (await harness.next("/v1/pods")).send()
    start(lead(harness).serve())
    (await harness.next("/me/status")).refuse(403)
    listing = await harness.next("/v1/pods")
    assert not harness.unanswered("/binding")
    listing.page()
    await harness.bind("waiting")


async def test_a_leader_whose_bind_has_no_answer_does_not_hand_the_lease_over(harness, monkeypatch):
    monkeypatch.setattr(term, "DRAIN_SECONDS", 0.05)
    harness.add(node("n1"), pod("a", 1))
    leader = lead(harness, Elector(harness.server.client, "default", "shim", "me", 900, 600, 300))
    (await harness.next("/leases/shim")).refuse(404)
    claim = await harness.next("/leases")
    claim.reply(claim.json())
    await leader.before_first_list()
    serving = start(leader.serve())
    await harness.next("/a/binding")
    harness.stop.set()
    await serving
    await asyncio.wait_for(leader.resign(), 60)
    assert not harness.unanswered("/leases/shim")


def poisoned(method, uids_of):
    def fragile(self, state, subject, *rest):
        names = {state.pods[uid].pod.name for uid in uids_of(subject) if uid in state.pods}
        result = method(self, state, subject, *rest)
        assert "poison" not in names
        return result

    return fragile


@pytest.mark.parametrize(
    ("owner", "method", "uids_of"),
    [
        (Planner, "_allocate", lambda group: list(group.pods.keys)),
        (Planner, "_fail", lambda group: list(group.pods.keys)),
        (SchedulingQueue, "_file", lambda uid: [uid]),
    ],
    ids=["as it is placed", "after it is marked unschedulable", "as it is queued"],
)
async def test_a_pod_that_breaks_the_planner_is_told_so_and_stops_nobody_else(
    harness, monkeypatch, owner, method, uids_of
):
    async def caught_up(_):
        pass

    monkeypatch.setattr(owner, method, poisoned(getattr(owner, method), uids_of))
    monkeypatch.setattr(Leadership, "_catch_up", caught_up)
    monkeypatch.setattr(leadership, "_PAUSE_AFTER_FAULT", 0)
    harness.add(node("n1"), pod("before", 1, priority=3), pod("poison", 200, priority=2), pod("after", 3, priority=1))
    start(lead(harness).serve())
    assert (await harness.told("poison")).startswith("SchedulerError: the scheduler failed")
    await harness.bind("before")
    await harness.bind("after")
    assert harness.metric("shim_internal_errors_total") == 1
