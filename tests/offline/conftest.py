import json
from pathlib import Path

import pytest

from shim.offline.manifests.apply import apply_manifests
from shim.offline.sources import load_cluster
from tests.offline.builders import as_list, inventory_of


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Write text, bytes or an object to the current folder, so that messages hold a short name."""
    monkeypatch.chdir(tmp_path)

    def write(content, name="in.yaml"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def load(save):
    return lambda content: load_cluster(kubeconfig=None, context=None, cluster_file=Path(save(content)))


@pytest.fixture
def apply(save):
    """Apply objects to a cluster of the `live` ones. Gives the workloads and the inventory."""

    def run(*objects, live=(), namespace="default"):
        inventory = inventory_of(*live)
        return apply_manifests(inventory, [save(as_list(*objects))], namespace), inventory

    return run
