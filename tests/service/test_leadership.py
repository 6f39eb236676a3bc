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
from tests.kube.running import start, until


def lead(stage, elector=None):
    made = Leadership(stage.handle, elector, stage.stop)
    start(made.campaign())
    return made


async def test_a_marker_that_comes_in_an_unfinished_list_proves_nothing(stage, monkeypatch):
    monkeypatch.setattr(leadership, "_MARKER_SECONDS", 600)
    stage.add(node("n1", cpu=1), pod("me", nodeName="n0"), pod("waiting", 1))
    start(stage.handle.informers.by_kind["Pod"].run())
    start(lead(stage).serve())
    request = await stage.next("/me/status")
    request.reply(stage.get("me"))
    marked = stage.get("me") | {"metadata": stage.get("me")["metadata"] | request.json()["metadata"]}
    (await stage.next("/v1/pods")).page(marked, more="token")
    await until(lambda: MARKER in stage.entry("me").pod.labels)
    await stage.settle()
    assert not stage.unanswered("/binding")
    (await stage.next("/v1/pods")).page(pod("unseen", 1, nodeName="n1"))
    assert "Insufficient cpu" in await stage.told("waiting")


async def test_a_marker_that_cannot_be_written_is_replaced_by_a_list(stage):
    stage.add(node("n1"), pod("waiting", 1))
    start(stage.handle.informers.by_kind["Pod"].run())
    (await stage.next("/v1/pods")).page()
    (await stage.next("/v1/pods")).send()
    start(lead(stage).serve())
    (await stage.next("/me/status")).refuse(403)
    listing = await stage.next("/v1/pods")
    assert not stage.unanswered("/binding")
    listing.page()
    await stage.bind("waiting")


async def test_a_leader_whose_bind_has_no_answer_does_not_hand_the_lease_over(stage, monkeypatch):
    monkeypatch.setattr(term, "DRAIN_SECONDS", 0.05)
    stage.add(node("n1"), pod("a", 1))
    leader = lead(stage, Elector(stage.server.client, "default", "shim", "me", 900, 600, 300))
    (await stage.next("/leases/shim")).refuse(404)
    claim = await stage.next("/leases")
    claim.reply(claim.json())
    await leader.before_first_list()
    serving = start(leader.serve())
    await stage.next("/a/binding")
    stage.stop.set()
    await serving
    await asyncio.wait_for(leader.resign(), 60)
    assert not stage.unanswered("/leases/shim")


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
    stage, monkeypatch, owner, method, uids_of
):
    async def caught_up(_):
        pass

    monkeypatch.setattr(owner, method, poisoned(getattr(owner, method), uids_of))
    monkeypatch.setattr(Leadership, "_catch_up", caught_up)
    monkeypatch.setattr(leadership, "_PAUSE_AFTER_FAULT", 0)
    stage.add(node("n1"), pod("before", 1, priority=3), pod("poison", 200, priority=2), pod("after", 3, priority=1))
    start(lead(stage).serve())
    assert (await stage.told("poison")).startswith("SchedulerError: the scheduler failed")
    await stage.bind("before")
    await stage.bind("after")
    assert stage.metric("shim_internal_errors_total") == 1
