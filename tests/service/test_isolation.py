"""Slow or failing writes in one namespace hold up no other, and a busy main loop costs neither Lease nor probe."""

import asyncio
import dataclasses
import logging
import random
import threading
from collections import Counter

import pytest

from e2e.support.workloads import member
from shim.kube.borrowed_credentials import BorrowedCredentials
from shim.kube.errors import ApiError
from shim.sandbox.objects import node, pod
from shim.service import slots
from shim.service.dispatch import binder
from shim.service.loop_thread import LoopThread
from shim.service.slots import OVERDRAFT, RetryBudget, Slots
from shim.service.status import events
from shim.service.status.events import NORMAL, Recorder, Subject
from shim.service.status.pods import PodStatuses
from shim.service.tenant_log import WARNINGS_PER_MINUTE, TenantLog
from tests.kube.running import start, until


async def turns():
    for _ in range(5):
        await asyncio.sleep(0)


@pytest.mark.parametrize("seed", range(10))
async def test_slots_are_bounded_and_nobody_waits_below_an_equal_share(seed):
    size, chance = 4, random.Random(seed)
    shared, inside, requests = Slots(size), Counter(), {}

    async def request(namespace, answer):
        async with shared.of(namespace):
            inside[namespace] += 1
            try:
                await answer.wait()
            finally:
                inside[namespace] -= 1

    for _ in range(200):
        for _ in range(chance.randint(1, 3)):
            if not requests or chance.random() < 0.6:
                namespace, answer = chance.choice("aaaabbcd"), asyncio.Event()
                requests[start(request(namespace, answer))] = namespace, answer
            else:
                task = chance.choice(list(requests))
                chance.choice([task.cancel, requests[task][1].set])()
        await turns()
        await turns()
        assert all(task.cancelled() or not task.exception() for task in requests if task.done())
        requests = {task: each for task, each in requests.items() if not task.done()}
        asking = Counter(namespace for namespace, _ in requests.values())
        assert min(size, asking.total()) <= inside.total() <= OVERDRAFT * size
        assert shared.waiting == asking.total() - inside.total()
        assert all(min(wanted, size // len(asking)) <= inside[each] <= size for each, wanted in asking.items())


async def test_a_429_slows_only_its_own_namespace():
    shared = Slots(4)
    with pytest.raises(ApiError):
        async with shared.of("throttled"):
            raise ApiError(429)
    for namespace in ["throttled"] * 4 + ["other"] * 2:
        start(shared.acquire(namespace))
    await turns()
    assert (shared.waiting_in("throttled"), shared.waiting_in("other")) == (2, 0)


async def test_a_namespace_has_a_sixth_of_the_slots_while_it_gives_way():
    giving_way = {"busy"}
    shared = Slots(12, giving_way.__contains__)
    for _ in range(14):
        start(shared.acquire("busy"))
    await turns()
    assert shared.waiting == 12
    giving_way.clear()
    shared.release("busy", None)
    assert shared.waiting == 1


async def test_retries_wait_for_their_own_namespaces_budget_which_successes_refill(monkeypatch):
    monkeypatch.setattr(slots, "RETRIES_AT_ONCE", 3)
    monkeypatch.setattr(slots, "RETRIES_PER_SECOND", 0.001)
    budget = RetryBudget()
    failing = [start(budget.spend("failing", lambda number=number: number != 3)) for number in range(9)]
    await budget.spend("other", lambda: True)
    await turns()
    assert sum(each.done() for each in failing) == 3
    budget.note_success("failing")
    await turns()
    assert sum(each.done() for each in failing) == 3 + 2 + 1  # the one that was no longer wanted cost nothing


async def test_a_full_backlog_of_unanswered_binds_holds_up_no_other_namespace(harness):
    count = 2 * (binder.CONCURRENCY + binder.BACKLOG)
    harness.lead(node("n1", pods=count + 1), *(pod(f"p{number}", namespace="slow") for number in range(count)))
    await until(lambda: len(harness.unanswered("/binding")) == binder.CONCURRENCY)
    harness.add(pod("a"))
    assert await harness.bind("a") == "n1"


async def test_denied_binds_are_repeated_only_within_the_budget(harness, monkeypatch):
    monkeypatch.setattr("shim.service.dispatch.failures._FIRST_DELAY", 0.001)
    monkeypatch.setattr(slots, "RETRIES_AT_ONCE", 3)
    monkeypatch.setattr(slots, "RETRIES_PER_SECOND", 0.001)
    monkeypatch.setattr(PodStatuses, "report", lambda *_: None)  # a write that succeeds would refill the budget
    harness.lead(node("n1"), pod("a"), pod("b"))
    for _ in range(2 + 3):
        (await harness.next("/binding")).refuse(403)
    await harness.settle()
    assert not harness.unanswered("/binding") and len(harness.state.pending) == 2


async def test_unanswered_statuses_hold_up_no_other_namespace(harness):
    harness.lead(*(pod(f"p{number}", namespace="slow") for number in range(20)))
    await until(lambda: len(harness.unanswered("/status")) == 8)
    harness.add(pod("a"))
    assert (await harness.told("a")).startswith("Unschedulable")


async def test_unanswered_placeholders_hold_up_no_other_namespace(harness, monkeypatch):
    monkeypatch.setattr("shim.planner.gang.absent_members.SETTLE_SECONDS", 0)
    groups = {"driver": (1, 1), "executor": (1, 1)}
    drivers = [member(f"d{number}", f"job{number}", "driver", groups) for number in range(41)]
    for each in drivers[1:]:
        each["metadata"]["namespace"] = "slow"
    harness.lead(node("n1"), *drivers[1:])
    await until(lambda: len(harness.unanswered("/slow/pods")) == 32)
    harness.add(drivers[0])
    assert (await harness.next("/default/pods")).method == "POST"


async def test_a_flood_of_events_neither_delays_nor_displaces_another_namespaces(harness, monkeypatch):
    monkeypatch.setattr(events, "_BACKLOG", 20)
    recorder = Recorder(harness.handle.writer, harness.handle.metrics, "shim-scheduler", "me")
    for namespace in ["flood"] * 30 + ["quiet"] + ["flood"] * 30:
        recorder.record(Subject("v1", "Pod", "a", "uid", namespace), NORMAL, "Scheduled", "Binding", namespace)
    start(recorder.run())
    assert (await harness.next("/quiet/events")).json()["note"] == "quiet"


def test_a_namespace_causes_few_warnings(caplog):
    log = TenantLog(logging.getLogger("tenants"))
    for namespace in ["flood"] * 100 + ["quiet"]:
        log.warning(namespace, "in %s", namespace)
    assert (caplog.messages.count("in flood"), caplog.messages[-1]) == (WARNINGS_PER_MINUTE, "in quiet")


async def test_a_request_that_gives_up_does_not_cancel_the_renewal_that_another_waits_for(harness, monkeypatch):
    owner, renewed = harness.server.credentials, asyncio.Event()
    monkeypatch.setattr(owner, "_access", dataclasses.replace(owner._access, expires=0))
    monkeypatch.setattr(owner, "current", renewed.wait)
    borrowed = BorrowedCredentials(owner)
    impatient, patient = start(borrowed.current()), start(borrowed.current())
    await turns()
    impatient.cancel()
    await turns()
    renewed.set()
    assert await patient


async def test_a_loop_thread_has_credentials_while_the_main_loop_is_held(harness):
    borrowed, held, got = BorrowedCredentials(harness.server.credentials), threading.Event(), threading.Event()

    async def fetch():
        held.wait(60)
        await borrowed.current()
        got.set()

    async with LoopThread() as beside:
        fetching = start(beside.run(fetch()))
        await turns()
        held.set()
        assert got.wait(60)
        await fetching
