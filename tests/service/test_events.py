"""Events as the API server wants them."""

import re

from shim.service.status import events
from shim.service.status.events import NORMAL, WARNING, Recorder, Subject
from tests.kube.running import start

POD = Subject("v1", "Pod", "a", "uid-a", "ns")


def recorder_of(harness):
    return Recorder(harness.handle.writer, harness.handle.metrics, "shim-scheduler", "me")


async def test_a_repeated_warning_becomes_a_series_and_is_made_anew_once_it_has_expired(harness):
    recorder = recorder_of(harness)
    start(recorder.run())

    async def warn(nodes):
        await recorder.flush(60)
        recorder.record(POD, WARNING, "FailedScheduling", "Scheduling", f"0/{nodes} nodes are available")
        return await harness.next("")

    first = await warn(1)
    assert re.fullmatch(r".*:\d\d\.\d{6}Z", first.json()["eventTime"])
    first.reply()
    second = await warn(2)
    assert second.path == f"{first.path}/{first.json()['metadata']['name']}"
    assert second.json()["series"]["count"] == 2
    second.refuse(404)
    assert (await harness.next("/events")).json()["note"] == "0/2 nodes are available"


async def test_a_full_backlog_drops_the_oldest_and_a_long_note_is_cut_between_characters(harness, monkeypatch):
    monkeypatch.setattr(events, "_BACKLOG", 1)
    recorder = recorder_of(harness)
    for note in ("dropped", "€" * 1000):
        recorder.record(POD, NORMAL, "Scheduled", "Binding", note)
    start(recorder.run())
    assert (await harness.next("/events")).json()["note"] == "€" * 341
    assert harness.metric("shim_events_dropped_total") == 1
