"""What a request sends, what it refuses to send, and how it fails."""

import asyncio
import random
import ssl
from types import SimpleNamespace

import pytest
import uvloop

from shim.kube import pool_size, write_pool
from shim.kube.client import JSON, STRATEGIC_PATCH, Client
from shim.kube.connector import Connector
from shim.kube.credentials import load_credentials
from shim.kube.errors import ApiError, NotLeaderError, UnreachableError
from shim.kube.protobuf import MAGIC, encode
from shim.kube.timestamps import micro_time, rfc3339
from shim.kube.write_pool import HANDSHAKES_PER_NAMESPACE
from shim.model.resources import BY_KEY, LEASES, NODES, PODS
from shim.sandbox.process import free_port
from tests.kube.authority import Authority
from tests.kube.running import start, until
from tests.kube.server import Server

BINDING = PODS.path("ns", "a", "binding")


def test_paths():
    assert BINDING == "/api/v1/namespaces/ns/pods/a/binding"
    assert NODES.path("ignored", "n1") == "/api/v1/nodes/n1"
    assert LEASES.within("ns").path() == "/apis/coordination.k8s.io/v1/namespaces/ns/leases"
    assert BY_KEY["Event.events.k8s.io"].path() == "/apis/events.k8s.io/v1/events"


def test_a_whole_second_still_has_six_fractional_digits():
    assert (micro_time(60), rfc3339(60.9)) == ("1970-01-01T00:01:00.000000Z", "1970-01-01T00:01:00Z")


async def test_a_write_carries_its_body_type_and_query(server):
    params = {"fieldSelector": "a!=b,c=d e&f"}
    reply = start(server.client.request("PATCH", "/x", {"é": 1}, params=params, content_type=STRATEGIC_PATCH))
    request = await server.next()
    request.reply(b"done", 201)
    assert (request.json(), request.query, request.headers["Content-Type"]) == ({"é": 1}, params, STRATEGIC_PATCH)
    assert await reply == b"done"


@pytest.fixture
def handshakes(monkeypatch):
    """Those for writes begin, and then wait for `go_on`."""
    held, connect = SimpleNamespace(begun=0, go_on=asyncio.Event()), Connector.open

    async def slowly(self, req, *rest, **named):
        if req.headers["Content-Type"] == JSON:
            held.begun += 1
            await held.go_on.wait()
        return await connect(self, req, *rest, **named)

    monkeypatch.setattr(Connector, "open", slowly)
    return held


async def test_a_burst_opens_few_connections_at_a_time_and_none_in_another_namespaces_way(server, handshakes):
    binds = [start(server.client.request("POST", PODS.path(each, "a", "binding"))) for each in [*["ns"] * 9, "other"]]
    await until(lambda: handshakes.begun)
    assert handshakes.begun == HANDSHAKES_PER_NAMESPACE + 1
    handshakes.go_on.set()
    for request in [await server.next() for _ in binds]:  # all are in flight together
        request.reply()
    await asyncio.gather(*binds)


async def test_a_throttled_bind_reports_retry_after_and_is_not_repeated(server):
    bind = start(server.client.request("POST", BINDING, b"{}"))
    (await server.next()).throttle(7)
    with pytest.raises(ApiError, match=r"429 .*Too many requests, please try again later\.$") as caught:
        await bind
    assert (caught.value.retry_after, server.pending.qsize()) == (7, 0)


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", MAGIC, MAGIC + b"\xff", b"\xff\x1b[2J\nbad\ngateway" * 1000, b'{"message": "a\\nb", "details": 1}'],
)
def test_any_error_body_becomes_one_short_printable_line(body):
    text = str(ApiError.from_reply("GET /x", 502, "Bad Gateway", body, "Wed, 21 Oct 2015 07:28:00 GMT"))
    assert text.startswith("GET /x: 502 Bad Gateway")
    assert text.isprintable()
    assert len(text) < 700


def test_a_status_in_protobuf_gives_its_reason_and_its_message_even_if_that_is_not_utf_8():
    body = encode("v1", "Status", reason="Invalid", message="refusé".encode("latin-1"))
    assert str(ApiError.from_reply("POST /x", 422, "Unprocessable", body)) == "POST /x: 422 Invalid: refus\ufffd"


@pytest.mark.parametrize(
    ("status", "body"), [(204, b""), (200, b""), (200, b"x" * 2**21)], ids=["none", "empty", "large"]
)
async def test_a_reply_is_read_whole_and_its_connection_serves_the_next_write(server, status, body):
    for _ in range(2):
        write = start(server.client.request("POST", "/x"))
        (await server.next()).reply(body, status)
        assert await write == body


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
async def test_a_write_whose_reply_is_lost_is_not_repeated(server, method):
    write = start(server.client.request(method, "/x", b"{}", timeout=5))
    (await server.next()).hang_up()
    with pytest.raises(UnreachableError, match="the connection was lost"):
        await write
    assert server.pending.empty()


async def test_a_write_keeps_the_servers_prefix_and_reads_past_an_interim_reply_to_a_chunked_one(server, kubeconfig):
    async with Client(load_credentials(kubeconfig(f"{server.url}/clusters/c1"))) as client:
        write = start(client.request("DELETE", "/x"))
        request = await server.next()
        request.raw(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        request.raw(b"2\r\ndo\r\n2\r\nne\r\n0\r\n\r\n")
        assert (request.method, request.path, request.body, await write) == ("DELETE", "/clusters/c1/x", b"", b"done")


@pytest.mark.parametrize("reply", [b"<html>\r\n\r\n", b"HTTP/1.1 201 Created\r\nContent-Length: 9\r\n\r\nhalf"])
async def test_a_broken_reply_leaves_the_outcome_unknown(server, reply):
    write = start(server.client.request("POST", BINDING, b"{}"))
    (request := await server.next()).raw(reply)
    request.hang_up()
    with pytest.raises(UnreachableError):
        await write


@pytest.mark.parametrize("body", [b"", b"try later"])
async def test_a_reply_without_a_length_ends_with_its_connection(server, body):
    write = start(server.client.request("POST", BINDING, b"{}"))
    (request := await server.next()).raw(b"HTTP/1.0 503 Busy\r\nretry-after: 2\r\n\r\n" + body)
    request.hang_up()
    with pytest.raises(ApiError) as caught:
        await write
    assert vars(caught.value).items() >= {"status": 503, "message": body.decode(), "retry_after": 2}.items()


async def test_a_late_reply_is_never_taken_for_the_next_writes(server):
    abandoned = start(server.client.request("POST", "/first", b"{}"))
    first = await server.next()
    abandoned.cancel()
    await until(abandoned.done)
    write = start(server.client.request("POST", "/second", b"{}"))
    second = await server.next()
    first.reply(b"first")
    second.reply(b"second")
    assert await write == b"second"


async def test_closing_the_client_ends_a_write_that_is_in_flight(server):
    async with Client(server.credentials) as client:
        write = start(client.request("POST", "/x"))
        await server.next()
    with pytest.raises(UnreachableError, match="the connection was lost"):
        await write


async def test_a_write_is_not_sent_if_the_client_closes_during_its_handshake(server, monkeypatch):
    async def open_and_close(*arguments, opened=Connector.open):
        transport = await opened(*arguments)
        await server.client.__aexit__()
        return transport

    monkeypatch.setattr(Connector, "open", open_and_close)
    with pytest.raises(UnreachableError, match="the connection was lost"):
        await server.client.request("POST", "/x")
    await until(lambda: not server.open_connections)
    assert server.pending.empty()


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("size", [500, 15_000, 2**20])
def test_a_reply_in_several_tls_records_is_read_whole_though_the_server_closes_at_once(tmp_path, run, size):
    """Binds are sent on uvloop, and the Lease's renewals on asyncio's own loop."""
    tls, body = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), random.Random(size).randbytes(size)
    tls.load_cert_chain(*Authority(tmp_path).issue("server"))

    async def write():
        async with Server(tls) as server:
            reply = asyncio.create_task(server.client.request("PUT", "/x"))
            (request := await server.next()).reply(body)
            request.hang_up()
            return await reply

    assert run(write()) == body


async def test_a_line_break_in_a_path_is_not_sent(server):
    with pytest.raises(ValueError, match="injection"):
        await server.client.request("POST", "/x HTTP/1.1\r\nImpersonate-User: admin", b"{}")
    assert server.pending.empty()


async def test_plain_writes_through_a_proxy_name_the_server_and_each_carry_the_password(server, kubeconfig):
    path = kubeconfig("http://127.0.0.1:1", cluster={"proxy-url": server.url.replace("//", "//me:pw@")})
    async with Client(load_credentials(path)) as client:
        for content_type in ("a/b", "c/d"):
            write = start(client.request("PATCH", "/x", b"{}", content_type=content_type))
            (request := await server.next()).reply()
            await write
            assert request.target == "http://127.0.0.1:1/x"
            assert request.headers["Proxy-Authorization"] == "Basic bWU6cHc="


async def test_a_reply_that_never_comes_times_out(server):
    with pytest.raises(UnreachableError, match=rf"{server.url}: no answer in 0.05 s \(POST {BINDING}\)"):
        await server.client.request("POST", BINDING, b"{}", timeout=0.05)


async def test_a_refused_connection_names_the_server(kubeconfig):
    url = f"https://127.0.0.1:{free_port()}"
    async with Client(load_credentials(kubeconfig(url))) as client:
        with pytest.raises(UnreachableError, match=f"^cannot reach {url}: connection refused"):
            await client.get("/version")


async def test_a_redirect_is_not_followed(server):
    read = start(server.client.get("/x"))
    (await server.next()).reply(status=302, Location=f"{server.url}/login")
    with pytest.raises(ApiError, match="302"):
        await read


async def test_a_read_only_client_sends_no_write(server):
    async with Client(server.credentials, read_only=True) as client:
        for guarded in (True, False):
            with pytest.raises(RuntimeError, match="read-only"):
                await client.request("POST", BINDING, b"{}", guarded=guarded)
    assert server.pending.empty()


async def test_the_guard_is_asked_after_the_wait_for_a_connection(server, handshakes):
    bind = start(server.client.request("POST", BINDING, b"{}"))
    await until(lambda: handshakes.begun)
    server.client.guard = lambda: False
    handshakes.go_on.set()
    with pytest.raises(NotLeaderError, match=BINDING):
        await bind
    assert server.pending.empty()


async def test_the_guard_is_asked_again_before_the_retry_after_a_401(server):
    bind = start(server.client.request("POST", BINDING, b"{}"))
    refused = await server.next()
    server.client.guard = lambda: False
    refused.refuse(401)
    with pytest.raises(NotLeaderError):
        await bind


async def test_reads_and_the_lease_pass_the_handshakes_of_binds_and_the_guard(server, handshakes):
    client, lease = server.client, LEASES.path("ns", "a")
    for _ in range(HANDSHAKES_PER_NAMESPACE + 1):
        start(client.request("POST", BINDING, b"{}"))
    await until(lambda: handshakes.begun)
    client.guard = lambda: False
    renewal = client.request("PATCH", lease, b"{}", content_type=STRATEGIC_PATCH, guarded=False)
    others = [start(client.get("/pods")), start(renewal)]
    for _ in others:
        request = await server.next()
        request.reply(request.path.encode())
    assert await asyncio.gather(*others) == [b"/pods", lease.encode()]


async def exchange(server, method, count, **headers):
    """So many requests at once, each answered."""
    replies = [start(server.client.request(method, "/x")) for _ in range(count)]
    requests = [await server.next() for _ in replies]
    for request in requests:
        request.reply(**headers)
    await asyncio.gather(*replies)
    return requests


async def test_after_a_burst_of_reads_the_spare_connections_are_closed_and_a_few_are_kept(server, monkeypatch):
    async def reads(count):
        return [request.headers["Connection"] for request in await exchange(server, "GET", count)]

    monkeypatch.setattr(pool_size, "CALM_SECONDS", 3600)
    assert {*await reads(pool_size.KEPT + 2), *await reads(1)} == {"keep-alive"}
    monkeypatch.setattr(pool_size, "CALM_SECONDS", 0)
    assert [await reads(1) for _ in range(3)] == [["close"], ["close"], ["keep-alive"]]


async def test_after_a_burst_of_writes_the_spare_connections_are_closed_and_later_all(server, monkeypatch):
    for name, seconds in {"SWEEP_SECONDS": 0.001, "CALM_SECONDS": 3600, "IDLE_SECONDS": 3600}.items():
        monkeypatch.setattr(write_pool, name, seconds)
    await exchange(server, "POST", pool_size.KEPT + 2)
    trickle = [request for _ in range(3) for request in await exchange(server, "POST", 1)]
    assert len({request.peer for request in trickle}) == 1
    assert server.open_connections == pool_size.KEPT + 2
    monkeypatch.setattr(write_pool, "CALM_SECONDS", 0)
    await until(lambda: server.open_connections == pool_size.KEPT)
    assert (await exchange(server, "POST", 1))[0].peer == trickle[0].peer
    monkeypatch.setattr(write_pool, "IDLE_SECONDS", 0)
    await until(lambda: not server.open_connections)


@pytest.mark.parametrize("announced", [True, False])
async def test_a_connection_that_the_server_ends_carries_no_more_writes(server, announced):
    [first] = await exchange(server, "POST", 1, **({"Connection": "close"} if announced else {}))
    if not announced:
        first.hang_up()
    await until(lambda: not server.open_connections)
    await exchange(server, "GET", 1)  # by now the client has seen the end too
    [second] = await exchange(server, "POST", 1)
    assert second.peer != first.peer


async def test_a_stray_reply_on_an_idle_connection_is_not_taken_for_the_next_writes(server):
    [first] = await exchange(server, "POST", 1)
    first.reply(status=408)
    await exchange(server, "GET", 1)  # by now the client has read it
    [second] = await exchange(server, "POST", 1)
    assert second.peer != first.peer
