"""Events as the API server wants them."""

import re

from shim.service.status import events
from shim.service.status.events import NORMAL, WARNING, Recorder, Subject
from tests.kube.running import start, until
from tests.kube.server import as_json

POD = Subject("v1", "Pod", "a", "uid-a", "ns")


def recorder_of(harness):
    return Recorder(harness.handle.writer, harness.handle.metrics, "shim-scheduler", "me")


async def test_a_repeated_warning_becomes_a_series_until_it_has_expired_or_its_note_changes(harness):
    recorder = recorder_of(harness)
    start(recorder.run())

    async def warn(nodes):
        await recorder.flush(60)
        recorder.record(POD, WARNING, "FailedScheduling", "Scheduling", f"0/{nodes} nodes are available")
        return await harness.next("")

    first = await warn(1)
    first.reply()
    second = await warn(1)
    assert second.path == f"{first.path}/{first.json()['metadata']['name']}"
    assert second.json()["series"]["count"] == 2
    assert re.fullmatch(r".*:\d\d\.\d{6}Z", second.json()["series"]["lastObservedTime"])
    second.refuse(404)
    anew = await harness.next("/events")
    assert anew.json()["note"] == "0/1 nodes are available"
    anew.reply()
    assert (await warn(2)).json()["note"] == "0/2 nodes are available"


def test_a_note_cannot_steer_a_terminal():
    event = events.Event(POD, WARNING, "FailedScheduling", "Scheduling", "a\x1b[2J\ud800b", 0)
    note = as_json(event.body("c", "i"))["note"]
    assert note.isprintable() and (note[0], note[-1]) == ("a", "b")


async def test_a_full_backlog_drops_the_oldest_and_a_long_note_is_cut_between_characters(harness, monkeypatch):
    monkeypatch.setattr(events, "_BACKLOG", 1)
    recorder = recorder_of(harness)
    for note in ("dropped", "€" * 1000):
        recorder.record(POD, NORMAL, "Scheduled", "Binding", note)
    start(recorder.run())
    assert (await harness.next("/events")).json()["note"] == "€" * 341
    assert harness.metric("shim_events_dropped_total") == 1


async def test_a_backlog_gets_many_writers_only_once_no_more_events_come(harness, monkeypatch):
    monkeypatch.setattr(events, "_LULL_SECONDS", 3600)
    recorder = recorder_of(harness)
    for _ in range(100):
        recorder.record(POD, NORMAL, "Scheduled", "Binding", "note")
    start(recorder.run())
    await until(lambda: len(harness.unanswered("/events")) >= 8)
    await harness.settle()
    assert len(harness.unanswered("/events")) == 8
    monkeypatch.setattr(events, "_LULL_SECONDS", 0)
    (await harness.next("/events")).reply()
    await until(lambda: len(harness.unanswered("/events")) == 96)
