"""Binds beside kube-scheduler, whose moves the test makes."""

from itertools import count
from types import SimpleNamespace

import pytest

from shim.planner.contention import contender
from shim.sandbox.objects import node, pod
from shim.service.dispatch import give_way
from tests.planner.builders import members, pod_group
from tests.planner.test_beside_kube_scheduler import TRIED, theirs


@pytest.fixture(autouse=True)
def _no_time_limits(monkeypatch):
    monkeypatch.setattr(give_way, "REACTION_SECONDS", 3600)
    monkeypatch.setattr(give_way, "LONGEST_WAIT_SECONDS", 3600)


async def test_its_pod_goes_first_for_room_that_comes_free(harness):
    harness.lead(node("n1", 4), pod("old", 4, nodeName="n1"), theirs("web", 4), pod("ours", 4))
    await harness.told("ours")
    harness.delete("old")
    await harness.settle()
    assert not harness.unanswered("/binding")
    harness.patch("web", spec={"nodeName": "n1"})
    await harness.settle()
    assert not harness.unanswered("/binding")
    harness.delete("web")
    assert await harness.bind("ours") == "n1"


@pytest.mark.parametrize("verdict", [{"spec": {"nodeName": "elsewhere"}}, {"status": TRIED}])
async def test_no_member_of_a_gang_is_bound_until_it_is_done_with_a_new_pod(harness, verdict):
    gang = [pod_group("train", 2), *members("train", 2, cpu=4)]
    harness.lead(node("n1", 4), node("n2", 5), theirs("web", 1, status={}), *gang)
    await harness.settle()
    assert not harness.unanswered("/binding")
    harness.patch("web", **verdict)
    assert {await harness.bind("train-0"), await harness.bind("train-1")} == {"n1", "n2"}


@pytest.mark.parametrize(
    "other",
    [theirs("shares", 1, status={}), theirs("large", 5, status={}), theirs("tried", 4), pod("x", 4, scheduler="other")],
    ids=lambda each: each["metadata"]["name"],
)
async def test_a_pod_that_will_not_take_the_room_holds_up_no_bind(harness, other):
    harness.lead(node("n1", 4), other, pod("ours", 3))
    assert await harness.bind("ours") == "n1"


@pytest.mark.parametrize("limit", ["REACTION_SECONDS", "LONGEST_WAIT_SECONDS"])
async def test_the_wait_ends_if_it_does_nothing(harness, monkeypatch, limit):
    monkeypatch.setattr(give_way, limit, 0.05)
    harness.lead(node("n1", 4), theirs("web", 4, status={}), pod("ours", 4))
    assert await harness.bind("ours") == "n1"


async def test_a_waiting_bind_does_not_judge_the_same_pod_again(harness, monkeypatch):
    asked = []
    monkeypatch.setattr(give_way, "contender", lambda *args: asked.append(args) or contender(*args))
    harness.lead(node("n1", 8), theirs("web", 8, status={}), *(pod(f"ours-{each}", 1) for each in range(8)))
    await harness.settle()
    asked.clear()
    harness.add(theirs("next", 9, status={}))
    await harness.settle()
    assert not (asked or harness.unanswered("/binding"))


async def test_binds_stop_giving_way_once_its_pods_have_cost_their_share_of_time(harness, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 1.0, thread_time=count(step=2 * give_way.CPU_BURST_SECONDS).__next__)
    monkeypatch.setattr(give_way, "time", clock)
    harness.lead(node("n1", 4), theirs("web", 4, status={}), pod("first", 1))
    assert await harness.bind("first") == "n1"
    clock.thread_time = lambda: 0.0
    harness.add(theirs("next", 3, status={}), pod("second", 1))
    assert await harness.bind("second") == "n1"
    clock.monotonic = lambda: 60.0
    harness.add(pod("third", 1))
    harness.add(theirs("last", 2, status={}))
    await harness.settle()
    assert not harness.unanswered("/binding")
