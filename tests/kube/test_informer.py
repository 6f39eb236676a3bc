"""Each way in which a list or a watch can go wrong, and what the informer must deliver."""

import json
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from shim.kube import informer, listing, watching
from shim.kube.errors import UnreachableError
from shim.kube.informer import Informer
from shim.model.resources import PODS
from tests.kube.running import start, until
from tests.kube.server import item, line

EXPIRED = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}


LARGE = "x" * informer.LARGE_BYTES
DECODING, MAY_FINISH = threading.Event(), threading.Event()


def decode(raw):
    fields = json.loads(bytes(raw))
    if fields.get("slow"):
        DECODING.set()
        assert threading.current_thread() is not threading.main_thread() and MAY_FINISH.wait(60)
    if fields.get("broken"):
        raise ValueError("cpu: 1K is not a quantity")
    return SimpleNamespace(key=f"ns/{fields['metadata']['name']}", uid=fields["metadata"]["uid"], fields=fields)


class Follower:
    """A running informer. `log` reads "+uid" for an object that came or changed, and "-uid" for one that went."""

    def __init__(self, server, resource=PODS):
        self.batches = []
        self.failures = 0
        self.informer = Informer(server.client, resource, decode, self._deliver)
        start(self.informer.run())

    def _deliver(self, changes):
        if self.failures:
            self.failures -= 1
            raise RuntimeError("a fault in the handler")
        self.batches.append(changes)

    @property
    def log(self):
        return " ".join(("+" if change.value else "-") + change.uid for batch in self.batches for change in batch)


async def synced(server, *items, resource=PODS):
    """A follower that has listed `items`, with its log cleared, and its open watch."""
    follower = Follower(server, resource)
    (await server.next()).page(*items)
    watch = await server.next()
    follower.batches.clear()
    return follower, watch


async def resumed(server, watch):
    """End a watch and return the next request; by then everything sent has been delivered."""
    watch.end()
    return await server.next()


async def test_pages_are_delivered_as_they_come_and_an_empty_one_does_not_end_the_list(server):
    follower = Follower(server)
    first = await server.next()
    first.page(item("a"), more="t1")
    (await server.next()).page(more="t2")
    last = await server.next()
    await until(lambda: follower.log == "+a")
    assert not follower.informer.synced.is_set()
    assert last.query == first.query | {"continue": "t2"}
    assert "resourceVersion" not in first.query
    last.page(item("b"))
    await follower.informer.synced.wait()
    assert follower.log == "+a +b"


async def test_the_watch_starts_from_the_lists_own_version_with_the_same_selector(server):
    _, watch = await synced(server, item("new", version="90"), item("old", version="3"))
    assert watch.query["resourceVersion"] == "100"
    assert watch.query["fieldSelector"] == "status.phase!=Failed"


async def test_the_events_of_one_chunk_are_one_batch_and_the_watch_resumes_after_the_last(server):
    follower, watch = await synced(server)
    watch.send(("ADDED", item("a", version="101")), ("MODIFIED", item("a", version="102")))
    assert (await resumed(server, watch)).query["resourceVersion"] == "102"
    assert [[(each.kind, each.key) for each in batch] for batch in follower.batches] == [[("Pod", "ns/a")] * 2]


async def test_a_bookmark_moves_the_resume_point_and_runs_no_handler(server):
    follower, watch = await synced(server)
    watch.send(("BOOKMARK", {"metadata": {"resourceVersion": "250"}}))
    assert (await resumed(server, watch)).query["resourceVersion"] == "250"
    assert follower.batches == []


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda watch: watch.reply(EXPIRED, 410), id="410 as a status"),
        pytest.param(lambda watch: watch.send(("ERROR", EXPIRED)), id="410 as an event"),
        pytest.param(lambda watch: watch.refuse(504, "Timeout: Too large resource version: 100"), id="etcd restored"),
        pytest.param(lambda watch: watch.send_bytes(b"<html>\n"), id="garbage"),
    ],
)
async def test_a_relist_finds_what_was_deleted_or_replaced_unseen(server, spoil):
    follower, watch = await synced(server, item("kept"), item("gone"), item("reused", "old"))
    spoil(watch)
    (await server.next()).page(item("kept"), item("reused", "new"), version="200")
    assert (await server.next()).query["resourceVersion"] == "200"
    assert follower.log == "+kept -old +new -gone"
    assert follower.informer.error is None


async def test_events_before_an_error_event_are_delivered(server):
    follower, watch = await synced(server)
    watch.send(("ADDED", item("a", version="101")), ("ERROR", {"code": 500, "message": "etcd is away"}))
    assert (await server.next()).query["resourceVersion"] == "101"
    assert follower.log == "+a"
    assert follower.informer.error.status == 500


@pytest.mark.parametrize("code", [410, 500])
async def test_a_list_that_fails_halfway_starts_again_and_deletes_nothing(server, code):
    follower, watch = await synced(server, item("a"), item("b"))
    watch.reply(EXPIRED, 410)
    (await server.next()).page(item("a"), item("brief"), more="t1")
    (await server.next()).reply({"code": code, "message": "no", "metadata": {"continue": "inconsistent"}}, code)
    again = await server.next()
    assert "continue" not in again.query
    assert follower.log == "+a +brief"
    again.page(item("a"), item("b"))
    await server.next()
    assert follower.log == "+a +brief +a +b -brief"


@pytest.mark.parametrize("headers_sent", [True, False])
async def test_a_silent_socket_is_given_up(server, monkeypatch, headers_sent):
    monkeypatch.setattr(watching, "WATCH_SECONDS", 0)
    monkeypatch.setattr(watching, "GRACE_SECONDS", 0.2)
    follower, watch = await synced(server)
    if headers_sent:
        watch.send()
    assert (await server.next()).query["resourceVersion"] == "100"
    assert isinstance(follower.informer.error, UnreachableError)


async def test_an_event_of_a_megabyte_split_inside_a_character_is_decoded_whole(server):
    follower, watch = await synced(server)
    data = line(("ADDED", item("big", note="é" * 2**19)))
    for start_at in range(0, len(data), 100_001):
        watch.send_bytes(data[start_at : start_at + 100_001])
    await until(lambda: follower.batches)
    assert [change.value.fields["note"] for [change] in follower.batches] == ["é" * 2**19]


@pytest.mark.parametrize("ending", ["end", "hang_up"])
async def test_a_stream_that_ends_in_mid_line_drops_the_fragment(server, ending):
    follower, watch = await synced(server)
    watch.send_bytes(line(("ADDED", item("a", version="101"))) + line(("ADDED", item("b", version="102")))[:30])
    await until(lambda: follower.log)
    getattr(watch, ending)()
    watch = await server.next()
    assert watch.query["resourceVersion"] == "101"
    watch.send(("ADDED", item("b", version="102")))
    await resumed(server, watch)
    assert follower.log == "+a +b"


async def test_a_pod_that_leaves_the_selector_is_gone_though_it_shows_running(server):
    follower, watch = await synced(server, item("a"))
    watch.send(*[("DELETED", item("a", status={"phase": "Running"}))] * 2)
    await resumed(server, watch)
    assert follower.log == "-a"


async def test_a_throttled_page_or_watch_waits_for_retry_after_and_goes_on(server):
    Follower(server)
    (await server.next()).page(more="t1")
    for answer in (lambda page: page.page(), lambda watch: watch.send()):
        throttled = await server.next()
        throttled.throttle(0.1)
        again = await server.next()
        assert again.time - throttled.time >= 0.099
        assert (again.query.get("continue"), again.path) == (throttled.query.get("continue"), throttled.path)
        answer(again)


async def test_an_unreadable_object_keeps_its_last_state_and_is_logged_once(server, caplog):
    follower, watch = await synced(server, item("a"), item("reused", "old"))
    broken = item("a", broken=True)
    watch.send(("MODIFIED", broken), ("MODIFIED", broken), ("ADDED", item("b")), ("ERROR", EXPIRED))
    (await server.next()).page(broken, item("b"), item("reused", "new", broken=True), {"metadata": 7})
    watch = await server.next()
    assert follower.log == "+b +b -old"
    watch.send(("DELETED", broken))
    await resumed(server, watch)
    assert follower.log == "+b +b -old -a"
    assert caplog.text.count("Cannot read Pod ns/a: cpu: 1K is not a quantity") == 1


async def test_an_object_counts_as_unreadable_until_it_is_mended_or_gone(server):
    follower, watch = await synced(server, item("a", broken=True), item("b", broken=True))
    assert follower.informer.unreadable == {"a", "b"}
    watch.send(("MODIFIED", item("a")), ("DELETED", item("b", broken=True)))
    await resumed(server, watch)
    assert follower.informer.unreadable == set()


async def test_an_optional_resource_that_becomes_forbidden_keeps_its_objects(server):
    follower, watch = await synced(server, item("a"), resource=replace(PODS, optional=True))
    (await resumed(server, watch)).refuse(403)
    await server.next()
    assert (follower.log, follower.informer.unavailable) == ("", "forbidden")


async def test_a_handler_that_raises_loses_no_change(server):
    follower, watch = await synced(server, item("gone"), item("reused", "old"))
    follower.failures = 1
    watch.send(("DELETED", item("gone")), ("DELETED", item("reused", "old")), ("ADDED", item("reused", "new")))
    relist = await server.next()
    assert isinstance(follower.informer.error, RuntimeError)
    relist.page(item("reused", "new"))
    await server.next()
    assert follower.log == "-old +new -gone"


async def test_a_refusal_shows_in_error_until_it_is_mended(server):
    follower = Follower(server)
    (await server.next()).refuse(403, "pods is forbidden", "Forbidden")
    retry = await server.next()
    assert str(follower.informer.error) == f"GET {server.url}/api/v1/pods: 403 Forbidden: pods is forbidden"
    retry.page()
    await follower.informer.synced.wait()
    assert follower.informer.error is None


async def test_watches_that_end_at_once_are_reopened_ever_more_slowly(server):
    _, watch = await synced(server)
    for _ in range(8):
        before, watch = watch, await resumed(server, watch)
    assert watch.time - before.time >= informer.FIRST_PAUSE * 2**6 * 0.9


async def test_relist_interrupts_the_watch_and_is_not_served_by_a_list_under_way(server):
    follower, watch = await synced(server)
    watch.send()
    first = start(follower.informer.relist())
    under_way = await server.next()
    second = start(follower.informer.relist())
    under_way.page(item("a"))
    await first
    while "watch" in (later := await server.next()).query:
        pass
    assert not second.done()
    later.page(item("a"), item("b"))
    await second
    assert follower.log == "+a +a +b"


async def test_an_optional_resource_is_empty_while_its_definition_is_absent(server, monkeypatch):
    monkeypatch.setattr(informer, "ABSENT_POLL_SECONDS", 0.001)
    follower = Follower(server, replace(PODS, optional=True))
    (await server.next()).reply(b"404 page not found", 404)
    await follower.informer.synced.wait()
    (await server.next()).page(item("a"))
    for _ in ("the watch", "the list"):
        (await server.next()).refuse(404)
    await server.next()
    assert (follower.log, follower.informer.error) == ("+a -a", None)


async def test_a_required_resource_that_is_absent_is_an_error(server):
    follower = Follower(server)
    (await server.next()).refuse(404)
    await server.next()
    assert (follower.informer.error.status, follower.informer.synced.is_set()) == (404, False)


async def test_list_all_starts_again_when_its_token_expires(server):
    items = start(listing.list_all(server.client, PODS.within("ns")))
    (await server.next()).page(item("stale"), more="t1")
    (await server.next()).reply(EXPIRED, 410)
    again = await server.next()
    again.page(item("a"), more="t2")
    (await server.next()).reply({"metadata": {}, "items": None})
    assert [decode(raw).key for raw in await items] == ["ns/a"]
    assert again.path == "/api/v1/namespaces/ns/pods"


async def test_list_all_gives_up_on_endless_throttling(server):
    items = start(listing.list_all(server.client, PODS))
    for _ in range(listing.THROTTLED_TRIES):
        (await server.next()).throttle(0)
    await until(items.done)
    assert items.exception().status == 429


async def test_list_all_comes_back_when_a_restarting_server_says_when(server):
    items = start(listing.list_all(server.client, PODS))
    (await server.next()).reply(b"starting", 503, Retry_After=0)
    (await server.next()).refuse(500)
    await until(items.done)
    assert items.exception().status == 500


async def test_list_all_names_a_server_that_is_not_kubernetes(server):
    items = start(listing.list_all(server.client, PODS))
    (await server.next()).reply(b"<html>Please sign in</html>")
    with pytest.raises(UnreachableError, match="did not answer as an API server does"):
        await items


@pytest.fixture
def slow():
    """A large object whose decoding lasts until the test lets it finish."""
    DECODING.clear()
    MAY_FINISH.clear()
    yield item("large", slow=True, size=LARGE, edition=1)
    MAY_FINISH.set()


@pytest.mark.parametrize(
    ("meanwhile", "editions"),
    [
        ([], [1]),
        ([("MODIFIED", item("large", size=LARGE, edition=n)) for n in (2, 3)], [1, 3]),
        ([("MODIFIED", item("large", edition=2))], [2]),
        ([("DELETED", item("large", size=LARGE))], []),
        ([("DELETED", item("large")), ("ADDED", item("large", "new", size=LARGE, edition=2))], [2]),
    ],
    ids=["nothing", "it changes", "it shrinks", "it goes", "it is replaced"],
)
async def test_a_large_object_holds_up_no_other_and_its_own_events_keep_their_order(server, slow, meanwhile, editions):
    follower, watch = await synced(server)
    watch.send(("ADDED", slow))
    await until(DECODING.is_set)
    watch.send(*meanwhile, ("ADDED", item("last", size=LARGE)), ("ADDED", item("small")))
    await until(lambda: follower.log.endswith("+small"))
    assert follower.informer.is_behind
    MAY_FINISH.set()
    await until(lambda: not follower.informer.is_behind)
    changes = [change for batch in follower.batches for change in batch if change.key == "ns/large"]
    assert ([change.value.fields["edition"] for change in changes], "+last" in follower.log) == (editions, True)


async def test_a_large_object_outlasts_the_watch_that_showed_it(server, slow):
    follower, watch = await synced(server)
    watch.send(("ADDED", slow))
    await resumed(server, watch)
    MAY_FINISH.set()
    await until(lambda: not follower.informer.is_behind)
    assert follower.log == "+large"


async def test_a_list_waits_for_its_large_objects_and_skips_one_that_cannot_be_read(server, slow):
    follower = Follower(server)
    (await server.next()).page(slow, item("bad", size=LARGE, broken=True), item("small"))
    await until(DECODING.is_set)
    assert not follower.informer.synced.is_set()
    MAY_FINISH.set()
    await follower.informer.synced.wait()
    assert (follower.log, follower.informer.unreadable) == ("+large +small", {"bad"})
