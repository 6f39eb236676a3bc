import json
import os

import pytest

from shim.kube import informer
from tests.kube.running import pytest_pyfunc_call  # noqa: F401
from tests.kube.server import Server


@pytest.fixture
def server():
    return Server()


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(informer, "FIRST_PAUSE", 0.001)


@pytest.fixture(autouse=True)
def _no_outside_cluster(monkeypatch, tmp_path):
    """No test may find this machine's own kubeconfig, cluster or proxy."""
    for name in list(os.environ):
        if name.startswith(("KUBECONFIG", "KUBERNETES_", "KUBERC", "KUBECTL_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("shim.kube.credentials.SERVICE_ACCOUNT", tmp_path / "serviceaccount")


@pytest.fixture
def kubeconfig(tmp_path):
    def write(server="https://127.0.0.1:1", user=None, cluster=None, name="config", context="main"):
        document = {
            "current-context": context,
            "contexts": [{"name": context, "context": {"cluster": context, "user": context, "namespace": context}}],
            "clusters": [{"name": context, "cluster": {"server": server, **(cluster or {})}}],
            "users": [{"name": context, "user": user or {}}],
        }
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(document, indent=1))
        return path

    return write
