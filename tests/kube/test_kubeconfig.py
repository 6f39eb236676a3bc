"""Which credentials are found, and what is said when none can be."""

import json
import os

import pytest
import yaml

from shim.kube.connection import choose_proxy
from shim.kube.credentials import load_credentials
from shim.model.errors import UserError
from tests.kube.authority import Authority


async def headers(credentials):
    return dict((await credentials.current()).headers)


def test_the_flag_beats_the_variable_which_beats_the_home_folder(kubeconfig, monkeypatch):
    kubeconfig(name=".kube/config", context="home")
    assert load_credentials().namespace == "home"
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig(name="listed", context="listed")))
    assert load_credentials().namespace == "listed"
    assert load_credentials(kubeconfig(name="named", context="named")).namespace == "named"


async def test_in_a_list_the_first_file_wins_and_paths_are_relative_to_their_own(kubeconfig, monkeypatch, tmp_path):
    first, second = kubeconfig(name="a/config", context="a"), kubeconfig(user={"tokenFile": "t"}, name="b/config")
    (tmp_path / "b/t").write_text("beside-b\n")
    (tmp_path / "empty").touch()
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "no", tmp_path / "empty", first, second])))
    assert load_credentials().namespace == "a"
    assert await headers(load_credentials(context="main")) == {"Authorization": "Bearer beside-b"}


async def test_without_a_kubeconfig_a_pod_uses_its_service_account(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    with pytest.raises(UserError, match="no usable service account"):
        load_credentials()
    (account := tmp_path / "serviceaccount").mkdir()
    Authority(account)
    (account / "token").write_text("first")
    (account / "namespace").write_text("scheduling")
    credentials = load_credentials()
    assert (credentials.server, credentials.namespace) == ("https://[::1]:6443", "scheduling")
    (account / "token").write_text("rotated")
    await credentials.replace(await credentials.current())
    assert (await headers(credentials))["Authorization"].split()[1] == "rotated"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_file_saved_on_windows_reads_the_same(kubeconfig, encoding):
    path = kubeconfig(user={"token": "t"})
    path.write_text(yaml.safe_dump(json.loads(path.read_text())), encoding=encoding, newline="\r\n")
    assert await headers(load_credentials(path)) == {"Authorization": "Bearer t"}


async def test_impersonation_is_not_ignored(kubeconfig):
    credentials = load_credentials(kubeconfig(user={"as": "viewer", "as-groups": ["team"]}))
    assert await headers(credentials) == {"Impersonate-User": "viewer", "Impersonate-Group": "team"}


def test_no_kubeconfig_anywhere():
    with pytest.raises(UserError, match=r"no kubeconfig at ~/\.kube/config, and not inside a cluster"):
        load_credentials()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file or directory"),
        ("", "no current context"),
        ("just words", "not a kubeconfig"),
        ("users:\n- token: s3cret: [", "line 2 is not valid YAML"),
        ("current-context: prod", "there is no context named 'prod'"),
        ("current-context: a\ncontexts: [{name: a, context: {}}]", "lacks its 'cluster' field"),
        ("current-context: a\ncontexts: 5", "wrong shape"),
    ],
)
def test_a_broken_file_gives_one_line_that_names_it(tmp_path, text, cause):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(UserError, match=f"^kubeconfig {path}: .*{cause}") as caught:
        load_credentials(path)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"server": "ftp://127.0.0.1"}, "not an http or https URL"),
        ({"server": "https://127.0.0.1:port"}, "Port"),
        ({"cluster": {"certificate-authority": "gone.crt"}}, "cannot read .*gone.crt"),
        ({"cluster": {"certificate-authority-data": "aGk="}}, "not a PEM certificate"),
        ({"cluster": {"certificate-authority-data": "aGk"}}, "not valid base64"),
        ({"cluster": {"proxy-url": "socks4://127.0.0.1:1"}}, "socks4 proxy is not supported"),
        ({"user": {"client-certificate-data": "aGk=", "client-key-data": "aGk="}}, "not a matching"),
        ({"user": {"tokenFile": "gone"}}, "cannot read .*gone"),
        ({"user": {"token": "a\nb"}}, "line break"),
        ({"user": {"auth-provider": {"name": "azure"}}}, "auth-provider 'azure' is gone from kubectl"),
        ({"cluster": {"certificate-authority-data": "aGk=", "insecure-skip-tls-verify": True}}, "cannot have both"),
    ],
)
def test_a_broken_entry_is_named(kubeconfig, fields, cause):
    with pytest.raises(UserError, match=cause):
        load_credentials(kubeconfig(**fields))


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("https://api.example.com", "", True),
        ("https://api.example.com", "other, example.com", False),
        ("https://api.example.com", ".EXAMPLE.com", False),
        ("https://api.example.com", "*.example.com", False),
        ("https://api.example.com", "ample.com", True),
        ("https://api.example.com", "*", False),
        ("https://api.example.com:6443", "api.example.com:6443", False),
        ("https://api.example.com:6443", "api.example.com:443", True),
        ("https://192.0.2.1", "192.0.2.0/24", False),
        ("https://127.0.0.1:6443", "", False),
        ("http://api.example.com", "", False),
    ],
)
def test_the_environments_proxy_follows_gos_rules(monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert choose_proxy(server) == ("http://127.0.0.1:3128" if proxied else None)
