"""Credentials on the wire: tokens that rotate, plugins, certificates and proxies."""

import asyncio
import base64
import json
import shutil
import ssl
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from shim.kube.client import Client
from shim.kube.credentials import find_credentials, load_credentials
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.timestamps import rfc3339
from shim.model.errors import UserError
from tests.kube.authority import Authority
from tests.kube.running import start
from tests.kube.server import Server

READS_AND_WRITES = pytest.mark.parametrize("method", ["GET", "POST"])


async def sent(client, server, method="GET"):
    """The request as the server gets it."""
    reply = start(client.request(method, "/version"))
    request = await server.next()
    request.reply()
    await reply
    return request


async def token(client, server, method="GET"):
    return (await sent(client, server, method)).headers["Authorization"].removeprefix("Bearer ")


def shell(script, **fields):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}
    return {"exec": plugin | {"interactiveMode": "Never"} | fields}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr("shim.kube.credentials.time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def plugin(tmp_path):
    """A plugin that prints what it was last told to give, and notes each run."""
    output, runs = tmp_path / "output", tmp_path / "runs"
    return SimpleNamespace(
        user=shell('echo "$KUBERNETES_EXEC_INFO" >> "$RUNS"; cat "$OUTPUT"', provideClusterInfo=True, env=[
            {"name": "RUNS", "value": str(runs)}, {"name": "OUTPUT", "value": str(output)},
        ]),
        give=lambda **status: output.write_text(json.dumps({"kind": "ExecCredential", "status": status})),
        fail=output.unlink,
        runs=lambda: [json.loads(each) for each in runs.read_text().splitlines()],
    )  # fmt: skip


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def secure(authority):
    """A TLS server whose certificate names only `api.test`."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.certificate)
    tls.load_cert_chain(*authority.issue("server", hosts=("api.test",)))
    tls.verify_mode = ssl.CERT_OPTIONAL
    return Server(tls)


GIVE_TOKEN = """echo '{"status": {"token": "t"}}'"""
TRUSTING = {"certificate-authority": "ca.crt", "tls-server-name": "api.test"}


def common_name(request):
    return dict(pair for [pair] in request.peer_certificate["subject"])["commonName"]


@READS_AND_WRITES
async def test_a_rotated_token_file_is_picked_up_within_a_minute(secure, kubeconfig, tmp_path, clock, method):
    (tmp_path / "token").write_text("first")
    async with Client(
        load_credentials(kubeconfig(secure.url, {"tokenFile": "token", "token": "stale"}, TRUSTING))
    ) as client:
        (tmp_path / "token").write_text("second")
        assert await token(client, secure, method) == "first"
        clock.now += 60
        while await token(client, secure, method) != "second":
            pass


async def test_a_burst_of_401s_runs_the_plugin_once_and_each_request_is_retried(secure, kubeconfig, plugin):
    plugin.give(token="revoked")
    async with Client(load_credentials(kubeconfig(secure.url, plugin.user, TRUSTING))) as client:
        plugin.give(token="fresh")
        binds = [start(client.request("POST", "/bind", b"{}")) for _ in range(5)]
        for _ in range(10):
            request = await secure.next()
            request.reply(status=201 if request.headers["Authorization"] == "Bearer fresh" else 401)
        await asyncio.gather(*binds)
    assert [run["spec"]["cluster"]["server"] for run in plugin.runs()] == [secure.url] * 2


async def test_a_second_401_is_an_error(server):
    read = start(server.client.get("/x"))
    for _ in range(2):
        (await server.next()).refuse(401, "Unauthorized", "Unauthorized")
    with pytest.raises(ApiError, match=f"^GET {server.url}/x: 401 Unauthorized$"):
        await read


@READS_AND_WRITES
async def test_a_plugins_token_is_cached_until_it_expires(secure, kubeconfig, plugin, clock, method):
    plugin.give(token="first", expirationTimestamp=rfc3339(clock.now + 240))
    async with Client(load_credentials(kubeconfig(secure.url, plugin.user, TRUSTING))) as client:
        plugin.give(token="second")
        assert [await token(client, secure, method) for _ in range(3)] == ["first"] * 3
        assert len(plugin.runs()) == 1
        clock.now += 240
        assert await token(client, secure, method) == "second"


@READS_AND_WRITES
async def test_a_failing_plugin_matters_only_once_the_token_has_expired(secure, kubeconfig, plugin, clock, method):
    plugin.give(token="first", expirationTimestamp=rfc3339(clock.now + 240))
    async with Client(load_credentials(kubeconfig(secure.url, plugin.user, TRUSTING))) as client:
        plugin.fail()
        clock.now += 200
        assert await token(client, secure, method) == "first"
        clock.now += 40
        with pytest.raises(UnreachableError, match=r"cannot renew the credentials.*exited with code 1"):
            await client.request(method, "/x")
        plugin.give(token="second")
        clock.now += 5
        assert await token(client, secure, method) == "second"


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (shell("", command="./absent", installHint="Install it\nfirst."), "cannot run .*absent.* Install it first"),
        (shell("exit 3"), "exited with code 3"),
        (shell("", interactiveMode="Always"), "needs a terminal"),
        (shell("echo hello"), "did not print an ExecCredential"),
        (shell("""echo '{"status": {}}'"""), "neither a token nor a client certificate"),
    ],
)
def test_a_broken_plugin_is_named(kubeconfig, user, cause):
    with pytest.raises(UserError, match=cause):
        load_credentials(kubeconfig(user=user))


def test_only_a_renewal_that_hangs_is_ended(kubeconfig, monkeypatch):
    monkeypatch.setattr("shim.kube.exec_plugin.TIMEOUT", 0.02)
    read = find_credentials(kubeconfig(user=shell(f"sleep 0.1; {GIVE_TOKEN}")))
    assert read().headers == (("Authorization", "Bearer t"),)
    kubeconfig(user=shell("exec sleep 60"))
    with pytest.raises(UserError, match=r"gave no answer in 0\.02 s"):
        read()


def test_a_plugins_prompt_is_shown_without_a_terminal(kubeconfig, capfd):
    load_credentials(kubeconfig(user=shell(f"echo enter the code ABCD >&2; {GIVE_TOKEN}")))
    assert capfd.readouterr() == ("", "enter the code ABCD\n")


@pytest.mark.parametrize(
    ("policy", "allowlist", "runs"),
    [
        (None, None, True),
        ("AllowAll", None, True),
        ("DenyAll", None, False),
        ("Allowlist", [{"name": "sh"}], True),
        ("Allowlist", [{"command": "other"}, {"command": shutil.which("sh")}], True),
        ("Allowlist", [{"command": "/elsewhere/sh"}], False),
        ("Allowlist", "sh", False),
        ("Denyall", None, False),
        (None, [{"command": "other"}], False),
    ],
)
def test_a_plugin_runs_only_if_the_kuberc_allows_it(kubeconfig, tmp_path, monkeypatch, policy, allowlist, runs):
    path = kubeconfig(user=shell(f"touch {tmp_path}/ran; {GIVE_TOKEN}"), name=".kube/config")
    preferences = {"kind": "Preference", "credentialPluginPolicy": policy, "credentialPluginAllowlist": allowlist}
    path.with_name("kuberc").write_text(json.dumps(preferences))
    with nullcontext() if runs else pytest.raises(UserError, match=r"\.kube/kuberc"):
        load_credentials()
    assert (tmp_path / "ran").exists() == runs
    monkeypatch.setenv("KUBERC", "off")
    assert load_credentials().server == "https://127.0.0.1:1"


@pytest.mark.parametrize("secret", [{"token": "s3cret"}, {"username": "me", "password": "s3cret"}, shell("exit 1")])
async def test_plain_http_gets_the_impersonation_and_no_secret(server, kubeconfig, secret):
    user = secret | {"as": "sue", "as-user-extra": {"example.com/a b%": ["x"]}}
    async with Client(load_credentials(kubeconfig(server.url, user))) as client:
        headers = (await sent(client, server)).headers
    assert "Authorization" not in headers
    assert (headers["Impersonate-User"], headers["Impersonate-Extra-example.com%2Fa%20b%25"]) == ("sue", "x")


def test_only_true_switches_verification_off(kubeconfig):
    access = find_credentials(kubeconfig(cluster={"insecure-skip-tls-verify": "false"}))()
    assert access.tls.verify_mode == ssl.CERT_REQUIRED


@READS_AND_WRITES
async def test_another_clusters_token_is_never_sent_to_ours(secure, kubeconfig, method):
    async with Client(load_credentials(kubeconfig(secure.url, {"token": "ours"}, TRUSTING))) as client:
        kubeconfig("https://127.0.0.1:1", {"token": "theirs"})
        read = start(client.request(method, "/x"))
        (await secure.next()).refuse(401)
        with pytest.raises(UnreachableError, match="restart to change cluster"):
            await read
        assert await token(client, secure, method) == "ours"


@pytest.mark.parametrize("embedded", [True, False])
@READS_AND_WRITES
async def test_a_client_certificate_is_presented(secure, authority, kubeconfig, embedded, method):
    files = dict(zip(("client-certificate", "client-key"), authority.issue("alice"), strict=True))
    data = {f"{key}-data": base64.b64encode(path.read_bytes()).decode() for key, path in files.items()}
    user = data if embedded else {key: path.name for key, path in files.items()}
    credentials = load_credentials(kubeconfig(secure.url, user, TRUSTING))
    async with Client(credentials) as client:
        assert common_name(await sent(client, secure, method)) == "alice"
    before = await credentials.current()
    assert (await credentials.replace(before)).tls is before.tls  # or every reading would drop the pooled connections


@READS_AND_WRITES
async def test_a_plugins_renewed_certificate_replaces_open_connections(
    secure, authority, kubeconfig, plugin, clock, method
):
    def give(name):
        certificate, key = (path.read_text() for path in authority.issue(name))
        plugin.give(clientCertificateData=certificate, clientKeyData=key, expirationTimestamp=rfc3339(clock.now + 99))

    give("first")
    async with Client(load_credentials(kubeconfig(secure.url, plugin.user, TRUSTING))) as client:
        assert common_name(await sent(client, secure, method)) == "first"
        clock.now += 99
        give("second")
        assert common_name(await sent(client, secure, method)) == "second"


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [({"tls-server-name": "api.test"}, "issuer|self-signed"), ({"certificate-authority": "ca.crt"}, "mismatch")],
)
@READS_AND_WRITES
async def test_an_untrusted_server_gets_no_request(secure, kubeconfig, cluster, cause, method):
    async with Client(load_credentials(kubeconfig(secure.url, {"token": "t"}, cluster))) as client:
        with pytest.raises(UnreachableError, match=f"its certificate is not trusted: .*({cause})"):
            await client.request(method, "/x")
    assert secure.pending.empty()


@pytest.mark.parametrize("preamble", [b"\xef\xbb\xbf", "# Autorité\n".encode(), "# Autorité\n".encode("cp1252")])
@READS_AND_WRITES
async def test_an_authority_with_a_byte_order_mark_or_a_comment_is_trusted(
    secure, authority, kubeconfig, preamble, method
):
    authority.certificate.write_bytes(preamble + authority.certificate.read_bytes().replace(b"\n", b"\r\n"))
    async with Client(load_credentials(kubeconfig(secure.url, {"token": "t"}, TRUSTING))) as client:
        assert await token(client, secure, method) == "t"


@READS_AND_WRITES
async def test_verification_can_be_switched_off(secure, kubeconfig, method):
    path = kubeconfig(secure.url, {"token": "t"}, {"insecure-skip-tls-verify": True})
    async with Client(load_credentials(path)) as client:
        assert await token(client, secure, method) == "t"


async def relay(reader, writer, server):
    async def pump(source, sink):
        while data := await source.read(2**16):
            sink.write(data)
        sink.close()

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(server.url.rpartition(":")[2]))
    start(pump(reader, far_writer))
    start(pump(far_reader, writer))


async def socks_proxy(server, asked):
    """The proxy, and its part of a kubeconfig."""

    async def tunnel(reader, writer):
        for reply in b"\5\2", b"\1\0", b"\5\0\0\1" + bytes(6):  # to the greeting, the password and the request
            asked.append(await reader.read(512))
            writer.write(reply)
        await relay(reader, writer, server)

    proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    return proxy, {"proxy-url": f"socks5://me:pw@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"}


@READS_AND_WRITES
async def test_a_plain_server_never_sees_the_password_of_a_socks_proxy(server, kubeconfig, method):
    proxy, cluster = await socks_proxy(server, [])
    async with Client(load_credentials(kubeconfig("http://localhost:1", cluster=cluster))) as client:
        for _ in ("a new connection", "the same again"):
            reply = start(client.request(method, "/x"))
            (request := await server.next()).reply()
            await reply
            assert "Proxy-Authorization" not in request.headers
    proxy.close()


@READS_AND_WRITES
async def test_a_socks_proxy_resolves_the_name_and_the_server_is_still_verified(secure, kubeconfig, method):
    proxy, cluster = await socks_proxy(secure, asked := [])
    async with Client(
        load_credentials(kubeconfig("https://localhost:1", {"token": "t"}, cluster | TRUSTING))
    ) as client:
        assert await token(client, secure, method) == "t"
    assert asked[1:] == [b"\1\2me\2pw", b"\5\1\0\3\11localhost\0\1"]
    async with Client(load_credentials(kubeconfig("https://localhost:1", {"token": "t"}, cluster))) as client:
        with pytest.raises(UnreachableError, match="certificate verify failed"):
            await client.request(method, "/x")
    proxy.close()


@READS_AND_WRITES
async def test_a_proxy_tunnels_the_request_and_never_sees_the_token(secure, kubeconfig, method):
    heads = []

    async def tunnel(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await relay(reader, writer, secure)

    proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    cluster = TRUSTING | {"proxy-url": f"http://me:pw@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"}
    async with Client(load_credentials(kubeconfig(secure.url, {"token": "s3cret"}, cluster))) as client:
        assert await token(client, secure, method) == "s3cret"
    proxy.close()
    [head] = heads
    assert head.startswith(f"CONNECT {secure.url.removeprefix('https://')} ")
    assert "Proxy-Authorization: Basic bWU6cHc=" in head
    assert "s3cret" not in head


async def test_a_proxys_refusal_does_not_show_its_password(server, kubeconfig):
    path = kubeconfig(cluster={"proxy-url": server.url.replace("//", "//me:s3cret@")})
    async with Client(load_credentials(path)) as client:
        read = start(client.get("/x"))
        (await server.next()).refuse(407)
        with pytest.raises(UnreachableError, match="the proxy answered 407") as caught:
            await read
    assert "s3cret" not in str(caught.value)
