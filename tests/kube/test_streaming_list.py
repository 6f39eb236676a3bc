"""An informer lists by a stream where the server can, and in pages wherever the stream fails."""

import pytest

from shim.kube import streaming_list
from shim.kube.streaming_list import END_ANNOTATION
from tests.kube.running import start, until
from tests.kube.server import item
from tests.kube.test_informer import EXPIRED, Follower, synced

END = ("BOOKMARK", {"metadata": {"resourceVersion": "300", "annotations": {END_ANNOTATION: "true"}}})


@pytest.fixture(autouse=True)
def _a_page_for_each_chunk(monkeypatch):
    monkeypatch.setattr(streaming_list, "PAGE_BYTES", 1)


async def test_objects_are_delivered_as_they_come_and_the_watch_starts_from_the_bookmark(server):
    server.streams_lists = True
    follower = Follower(server)
    stream = await server.next()
    assert (stream.query["fieldSelector"], stream.query.get("resourceVersion")) == ("status.phase!=Failed", None)
    stream.send(("ADDED", item("a", version="7")))
    await until(lambda: follower.log == "+a")
    assert not follower.informer.synced.is_set()
    stream.send(("ADDED", item("b", version="5")), END, ("ADDED", item("later", version="301")))
    watch = await server.next()
    assert (watch.query["resourceVersion"], watch.query.get("sendInitialEvents")) == ("300", None)
    assert (follower.log, follower.informer.synced.is_set()) == ("+a +b", True)


async def test_a_streamed_relist_finds_what_was_deleted_or_replaced_unseen(server):
    follower, watch = await synced(server, item("gone"), item("reused", "old"))
    server.streams_lists = True
    watch.reply(EXPIRED, 410)
    (await server.next()).send(("ADDED", item("reused", "new")), END)
    await server.next()
    assert follower.log == "-old +new -gone"


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda stream: stream.end(), id="it ends"),
        pytest.param(lambda stream: stream.hang_up(), id="it is cut"),
        pytest.param(lambda stream: stream.send(("ERROR", {"code": 500, "message": "no"})), id="an error"),
        pytest.param(lambda stream: stream.send(("DELETED", item("brief")), END), id="a change"),
        pytest.param(lambda stream: stream.send(("BOOKMARK", item("", version="9"))), id="a plain bookmark"),
        pytest.param(lambda stream: stream.send_bytes(b"<html>\n"), id="garbage"),
    ],
)
async def test_a_stream_that_breaks_before_its_bookmark_deletes_nothing_and_pages_take_over(server, spoil):
    follower, watch = await synced(server, item("kept"))
    watch.send()
    server.streams_lists = True
    relisted = start(follower.informer.relist())
    (stream := await server.next()).send(("ADDED", item("brief")))
    await until(lambda: follower.log)
    spoil(stream)
    paged = await server.next()
    assert (follower.log, follower.informer.is_behind, relisted.done()) == ("+brief", True, False)
    paged.page(item("kept"))
    await relisted
    assert (follower.log, follower.informer.error) == ("+brief +kept -brief", None)


async def test_a_throttled_stream_is_asked_for_again(server):
    server.streams_lists = True
    Follower(server)
    (await server.next()).throttle(0)
    assert "sendInitialEvents" in (await server.next()).query
