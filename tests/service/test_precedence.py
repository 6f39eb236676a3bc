"""One namespace's statuses and events give way to another's binds."""

import pytest

from shim.sandbox.objects import node, pod
from shim.service import precedence
from shim.service.precedence import Precedence
from shim.service.status.events import NORMAL, Subject
from tests.kube.running import start, until
from tests.service.test_events import recorder_of


@pytest.fixture(autouse=True)
def _no_lull(monkeypatch):
    monkeypatch.setattr(precedence, "LULL_SECONDS", 3600)


def test_a_namespaces_own_binds_hide_no_others_and_do_not_count_against_it():
    order = Precedence()
    order.note_bind("a")
    assert (order.others_are_binding("a"), order.others_are_binding("b")) == (False, True)
    for _ in range(3):
        order.note_bind("b")
    assert (order.others_are_binding("a"), order.others_are_binding("b")) == (True, True)


async def test_a_burst_of_statuses_is_narrow_until_the_binds_have_stopped(harness, monkeypatch):
    harness.lead(node("n1", cpu=1), pod("fits"))
    await harness.bind("fits")
    harness.add(*(pod(f"p{number}", 2, namespace="noisy") for number in range(20)))
    await until(lambda: len(harness.unanswered("/status")) >= 2)
    await harness.settle()
    assert len(harness.unanswered("/status")) == 2
    monkeypatch.setattr(precedence, "LULL_SECONDS", 0)
    (await harness.next("/status")).reply()
    await until(lambda: len(harness.unanswered("/status")) == 8)


async def test_events_go_one_at_a_time_beside_another_namespaces_binds(harness):
    recorder = recorder_of(harness)
    harness.handle.writer.precedence.note_bind("quiet")
    for _ in range(20):
        recorder.record(Subject("v1", "Pod", "a", "uid", "noisy"), NORMAL, "Scheduled", "Binding", "note")
    start(recorder.run())
    await harness.next("/events")
    await harness.settle()
    assert not harness.unanswered("/events")
