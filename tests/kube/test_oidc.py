"""An OIDC refresh saves the new tokens, and cannot damage the kubeconfig."""

import base64
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
import yaml

from shim.kube.credentials import find_credentials
from shim.model.errors import UserError
from tests.kube.authority import Authority


def jwt(expires):
    return "e30." + base64.urlsafe_b64encode(json.dumps({"exp": expires}).encode()).decode().rstrip("=") + ".c2ln"


FRESH = jwt(int(time.time()) + 86400)
HEADERS = (("Authorization", f"Bearer {FRESH}"),)


@pytest.fixture
def issuer(tmp_path):
    """An identity provider that notes the refresh tokens that it gets."""
    authority = Authority(tmp_path)
    state = SimpleNamespace(requests=0, spent=[], during_refresh=lambda: None, authority=authority.certificate)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(token_endpoint=f"{state.url}/token")

        def do_POST(self):
            state.spent += parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["refresh_token"]
            state.during_refresh()
            self.reply(access_token="unused", id_token=FRESH, refresh_token="second")

        def reply(self, **fields):
            state.requests += 1
            body = json.dumps(fields).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue("issuer", hosts=("127.0.0.1",)))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        state.url = f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        server.shutdown()


@pytest.fixture
def settings(issuer):
    return {
        "idp-issuer-url": issuer.url,
        "idp-certificate-authority": str(issuer.authority),
        "client-id": "shim",
        "client-secret": "s3cret",
        "id-token": jwt(1),
        "refresh-token": "first",
    }


@pytest.fixture
def path(kubeconfig, settings):
    return kubeconfig(user={"auth-provider": {"name": "oidc", "config": settings}}, name="kube/config")


def saved(path):
    return yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]


def test_new_tokens_are_saved_and_the_file_keeps_its_mode_and_its_link(path, settings, issuer, tmp_path):
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    assert [find_credentials(link)().headers for _ in range(2)] == [HEADERS] * 2
    assert issuer.spent == ["first"]
    assert saved(path) == settings | {"id-token": FRESH, "refresh-token": "second"}
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)
    assert list(path.parent.iterdir()) == [path]
    assert not list(tmp_path.glob("*.lock"))


def test_what_kubectl_writes_during_a_refresh_is_kept(path, issuer):
    issuer.during_refresh = lambda: path.write_text(json.dumps(json.loads(path.read_text()) | {"current-context": "b"}))
    find_credentials(path)()
    assert yaml.safe_load(path.read_text())["current-context"] == "b"
    assert saved(path)["refresh-token"] == "second"


def test_a_write_that_fails_halfway_leaves_the_file_whole(path, monkeypatch, caplog):
    def fill_the_disk(document, file, **_):
        file.write(b"clusters:")
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(yaml, "safe_dump", fill_the_disk)
    assert find_credentials(path)().headers == HEADERS
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
    assert "No space left" in caplog.text


def test_a_locked_file_is_left_alone_and_the_refresh_token_is_not_spent_twice(path, issuer, monkeypatch, caplog):
    monkeypatch.setattr("shim.kube.safe_edit.LOCK_SECONDS", 0.02)
    (lock := path.with_suffix(".lock")).touch()
    before, read = path.read_bytes(), find_credentials(path)
    assert [read().headers for _ in range(2)] == [HEADERS] * 2
    assert (path.read_bytes(), lock.exists(), issuer.spent) == (before, True, ["first"])
    assert "config.lock" in caplog.text


def test_an_issuer_is_verified_even_if_the_kubeconfig_names_no_authority(kubeconfig, settings, issuer):
    del settings["idp-certificate-authority"]
    with pytest.raises(UserError, match="CERTIFICATE_VERIFY_FAILED"):
        find_credentials(kubeconfig(user={"auth-provider": {"name": "oidc", "config": settings}}))()
    assert issuer.requests == 0
