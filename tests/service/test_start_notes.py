import asyncio

import pytest

from shim.planner.reservations import RESERVED_NOTE
from shim.sandbox.objects import node, pod
from shim.service.status import start_estimator
from shim.simulator.start_estimates import StartEstimate
from shim.views.start_notes import StartNote, note_of, with_note, without_note
from tests.cluster import EPOCH, Cluster
from tests.planner.test_backfill import timed


@pytest.fixture(autouse=True)
def _quick_rounds(monkeypatch):
    monkeypatch.setattr(start_estimator, "_SHORTEST_PAUSE", 0.01)
    monkeypatch.setattr(start_estimator, "_PAUSE_PER_SECOND", 0)


def status(told):
    reason, _, message = told.partition(": ")
    return {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason, "message": message}]}


async def tell(harness, name):
    harness.patch(name, status=status(told := await harness.told(name)))
    return told


async def test_an_estimate_is_written_once_before_the_word_on_the_reservation(harness):
    harness.lead(node("n1", 4), timed("a", 4, "1h", nodeName="n1"), timed("b", 4, "1h"))
    first, second = await tell(harness, "b"), await tell(harness, "b")
    assert "it is number 1 in its queue, and will probably start by" in second
    assert (without_note(second), second.endswith(RESERVED_NOTE)) == (first, True)
    harness.add(node("tiny", 1))
    await harness.settle()
    assert not harness.unanswered("/b/status")
    assert len(harness.events.about("b", "FailedScheduling")) == 1


async def test_a_new_leader_leaves_an_estimate_as_it_is_and_takes_it_from_a_held_pod(harness):
    cause = f"0/1 nodes are available: 1 Insufficient cpu. {RESERVED_NOTE}"
    message = with_note(cause, StartNote.of(StartEstimate(1, harness.now + 3600), "default", harness.now))
    waiting = timed("b", 4, "1h") | {"status": status(f"Unschedulable: {message}")}
    harness.lead(node("n1", 4), timed("a", 4, "1h", nodeName="n1"), waiting)
    await harness.settle()
    harness.patch("b", metadata={"annotations": {"shim-scheduler/hold": "true"}})
    assert await harness.told("b") == "Suspended: it is held by the annotation shim-scheduler/hold"


async def test_without_run_times_only_the_first_round_looks_at_the_pods(harness, monkeypatch):
    rounds = []
    monkeypatch.setattr(start_estimator, "has_run_times", lambda state: bool(rounds.append(state)))
    harness.lead(node("n1", 4), pod("a", 4, nodeName="n1"), pod("b", 4))
    await tell(harness, "b")
    while not rounds:
        await asyncio.sleep(0.01)
    harness.add(node("tiny", 1))
    await harness.settle()
    assert len(rounds) == 1
    harness.add(timed("c", 4, "1h"))
    await tell(harness, "c")
    assert "1 pod in its way has no run time, namely default/a." in await harness.told("b")


@pytest.mark.parametrize(
    ("minute", "start", "outdates"),
    [(1, 900, False), (10, 150, False), (10, 200, True), (10, 30, True), (10, None, True), (121, 125, True)],
)
def test_only_a_large_change_or_a_missed_time_outdates_an_estimate(minute, start, outdates):
    told = StartNote.of(StartEstimate(9, EPOCH + 120 * 60), "default", EPOCH)
    note = StartNote.of(StartEstimate(2, start and EPOCH + start * 60), "default", EPOCH + minute * 60)
    assert note.outdates(told) == outdates


@pytest.mark.parametrize("ending", ["", ".", f". {RESERVED_NOTE}"])
def test_every_kind_of_note_is_read_back_from_a_message(ending):
    cluster = Cluster(pod("a.b-0"), pod("waiting"))
    for estimate in (StartEstimate(1), StartEstimate(2, EPOCH + 60), StartEstimate(3, None, (cluster.entry("a.b-0"),))):
        note = StartNote.of(estimate, "default", EPOCH)
        cluster.patch("waiting", status=status(f"Unschedulable: {with_note(f'no room{ending}', note)}"))
        assert note_of(cluster.entry("waiting").pod) == note
