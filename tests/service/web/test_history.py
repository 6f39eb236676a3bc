"""The history: what it keeps, its bounds, and YuniKorn's routes for it."""

import json
import time

import pytest

from shim.model.membership import APP_ID
from shim.queues.paths import ROOT
from shim.sandbox.objects import node, pod
from shim.service.web import yunikorn_history
from shim.service.web.history import timeline
from shim.service.web.history.event_log import APP_ADDED, EventLog
from shim.service.web.history.keeper import HistoryKeeper
from tests.planner.builders import queued
from tests.queues.files import file, queue, rule
from tests.service.web.server import client_for, observed
from tests.simulation import Simulation

BATCH, STREAM = "/ws/v1/events/batch", "/ws/v1/events/stream"


@pytest.fixture
def cluster():
    return Simulation(queues=file(queue("a"), queue("z"), rules=[rule("provided", create=True)]))


@pytest.fixture
def client(cluster):
    return client_for(cluster)


async def test_a_pods_life_is_told_in_yunikorns_events(cluster, client):
    observed(cluster, client.endpoints.history)
    cluster.add(queued("p", "a", 2, app="train"))
    cluster.run()
    cluster.add(node("n1"))
    cluster.run(5)
    uid = cluster.entry("p").pod.uid
    cluster.patch("n1", "Node", spec={"unschedulable": True})
    cluster.delete("p")
    cluster.delete("n1", kind="Node")
    batch = await client.json(BATCH)
    fields = "type", "eventChangeType", "eventChangeDetail", "objectID", "referenceID"
    assert [tuple(map(each.get, fields)) for each in batch["EventRecords"]] == [
        (2, 2, 203, "train", None),
        (2, 2, 201, "train", uid),
        (1, None, None, uid, "train"),
        (3, 2, None, "n1", None),
        (2, 2, 200, "train", uid),
        (3, 2, 303, "n1", uid),
        (3, 1, 302, "n1", None),
        (2, 3, 500, "train", uid),
        (3, 3, 303, "n1", uid),
        (2, 3, None, "train", None),
        (3, 3, 300, "n1", None),
    ]
    assert (batch["LowestID"], batch["HighestID"]) == (0, 10)
    assert batch["EventRecords"][1]["resource"]["resources"]["vcore"] == {"value": 2000}
    assert batch["EventRecords"][2]["message"]
    assert (await client.json(BATCH, start=4, count=2))["EventRecords"] == batch["EventRecords"][4:6]
    assert (await client.json(BATCH, start=11))["EventRecords"] is None
    for bad in ({"count": 0}, {"count": -1}, {"start": "x"}):
        await client.json(BATCH, 400, **bad)


async def test_a_stream_gives_the_latest_events_and_then_new_ones(client, monkeypatch):
    log = client.endpoints.history.events
    monkeypatch.setattr(yunikorn_history, "MOST_STREAMS", 1)
    for name in ("old", "latest"):
        log.add(1, APP_ADDED, name)
    async with client.get(STREAM, params={"count": 1}) as reply:
        assert json.loads(await reply.content.readline()) == {"InstanceUUID": log.instance}
        assert json.loads(await reply.content.readline())["objectID"] == "latest"
        await client.json(STREAM, 503)
        log.add(2, APP_ADDED, "new")
        assert json.loads(await reply.content.readline())["objectID"] == "new"
        for _ in range(60_000):
            log.add(3, APP_ADDED, "too many")
        assert await reply.content.readline() == b""


def test_a_flood_of_large_pods_does_not_grow_the_events(cluster):
    history = HistoryKeeper()
    history.events = EventLog(capacity=10)
    observed(cluster, history)
    asks = {f"example.com/r{number}": 1 for number in range(40)}
    cluster.add(*(pod(f"p{n}", annotations={APP_ID: f"{n}" * 9000}, requests=asks) for n in range(20)))
    kept = history.events.read(history.events.lowest_id, 1000)
    assert [each.id for each in kept] == list(range(30, 40))
    assert max(len(each.subject) for each in kept) == 320 and max(len(each.amounts) for each in kept) == 16
    assert history.events.read(29, 5) == []


@pytest.mark.parametrize("added", [0, 255, 256, 257, 600, 768, 3000])
def test_any_run_of_the_last_events_can_be_read(added):
    log = EventLog(capacity=600)
    for number in range(added):
        log.add(number, APP_ADDED, f"é\n{number}", amounts=(("cpu", 2**70),))
    for start in (added - 601, added - 600, added - 256, added - 1, added):
        kept = range(start, min(start + 300, added)) if start >= max(added - 600, 0) else ()
        assert [(each.subject, each.amounts) for each in log.read(start, 300)] == [
            (f"é\n{number}", (("cpu", 2**70),)) for number in kept
        ]


async def test_a_flood_of_queues_neither_grows_the_samples_nor_displaces_a_queue_in_use(cluster, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_QUEUES", 6)
    monkeypatch.setattr(timeline, "MOST_SAMPLES", 3)
    history = HistoryKeeper()
    cluster.add(node("n1"), queued("steady", "made", nodeName="n1"))
    await history.take_sample(cluster.state, 0)
    for minute in range(1, 6):
        cluster.add(*(queued(f"p{n}-{minute}", f"flood{n}-{minute}", requests={f"a.b/r{n}": 1}) for n in range(5)))
        await history.take_sample(cluster.state, 60 * minute)
    kept = history.timeline
    assert kept.times == (180, 240, 300) and len(kept.series) == len(kept.last_seen) == 6
    assert kept.series.keys() > {ROOT, "root.a", "root.z", "root.made"}
    assert kept.values("root.made", "cpu").tolist() == [1000] * 3
    assert {len(each) for each in kept.series.values()} == {8}


async def test_the_plots_and_yunikorns_history_have_the_same_samples(cluster, client):
    history, now = client.endpoints.history, time.time()
    observed(cluster, history)
    cluster.now = now - 600
    cluster.add(node("n1"), queued("first", "a", 2), queued("second", "a", 1), queued("large", "z", 99))
    await history.take_sample(cluster.state, now - 120)
    cluster.run()
    await history.take_sample(cluster.state, now - 60)
    cluster.delete("first")

    plots = (await client.view("overview"))["plots"]
    assert (plots["layers"], plots["use"][0]["layers"]) == (["root.a", "root.z"], [[0, 3000, 1000], [0, 0, 0]])
    assert (plots["use"][0]["total"], plots["waiting"]) == ([0, 3000, 1000], [3, 1, 1])
    assert plots["longest"][:2] == pytest.approx([480, 540], abs=1)
    before, waited, since = plots["waited"]
    assert before is since is None and 600 <= waited <= time.time() - cluster.now + 2
    assert [each["totalContainers"] for each in await client.json("/ws/v1/history/containers")] == ["0", "2"]
    assert (await client.json("/ws/v1/history/apps"))[1] == {
        "timestamp": pytest.approx((now - 60) * 1e9, abs=1e6),
        "totalApplications": "1",
    }


async def test_a_days_samples_are_thinned_without_losing_a_peak(cluster, client):
    history, now = client.endpoints.history, time.time()
    await history.take_sample(cluster.state, now)
    series = {name: each.repeat(1440) for name, each in history.timeline.series[ROOT].items()}
    series[timeline.WAITING][700] = 9
    times = tuple(now - 60 * ago + 59 for ago in range(1440, 0, -1))
    history.timeline = timeline.Timeline(times, {ROOT: series})
    day, hour = [(await client.view("overview", hours=hours))["plots"] for hours in (24, 1)]
    assert (len(day["times"]), max(day["waiting"]), max(hour["waiting"])) == (121, 9, 0)
