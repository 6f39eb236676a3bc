"""A dump holds all that scheduling reads, and nothing else."""

import json

import pytest

from shim.model.errors import UserError
from shim.offline.dump import dump, save
from shim.sandbox.objects import config_map, container, manifest, node, pod
from tests.offline.builders import as_list, inventory_of, template, workload

SECRET = "hunter2"


def test_nothing_private_gets_in():
    main = container("main", 1, env=[{"name": "A", "value": SECRET}], command=[SECRET], args=[SECRET], novel=SECRET)
    spec = {
        "containers": [main],
        "imagePullSecrets": [{"name": SECRET}],
        "volumes": [
            {"name": "a", "secret": {"secretName": SECRET}},
            {"name": "b", "csi": {"driver": "d", "volumeAttributes": {"key": SECRET}}},
        ],
    }
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": SECRET, "yunikorn.apache.org/queue": "root.a"}
    status = {"conditions": [{"type": "Ready", "message": SECRET}], "podIP": SECRET}
    pods = template(**spec) | {"metadata": {"annotations": annotations}}
    inventory = inventory_of(
        pod("a", annotations=annotations, **spec) | {"status": status},
        workload(pods=pods),
        node("n1", annotations=annotations, providerID=SECRET),
        manifest("storage.k8s.io/v1", "StorageClass", "s", parameters={"password": SECRET}),
        config_map("yunikorn-configs", {"queues.yaml": "partitions: []", "ldap.password": SECRET}),
    )
    text = b"".join(dump(inventory)).decode()
    assert SECRET not in text
    assert (text.count("root.a"), text.count("partitions: []")) == (3, 1)


def test_the_format_is_a_plain_list():
    minimal = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}
    assert json.loads(b"".join(dump(inventory_of(minimal)))) == as_list(minimal)
    assert json.loads(b"".join(dump(inventory_of()))) == as_list()


def test_saving_replaces_a_file_whole_and_keeps_its_mode(tmp_path):
    path = tmp_path / "cluster.json"
    path.touch(0o600)
    save(inventory_of(node("n1")), path)
    assert len(json.loads(path.read_text())["items"]) == 1
    assert (path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [path])


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(UserError, match=r"cannot write .*/absent/c.json: No such file"):
        save(inventory_of(), tmp_path / "absent" / "c.json")
