"""A dump holds all that scheduling reads, and nothing else."""

import base64
import gzip
import json
import re

import pytest

from shim.model.errors import UserError
from shim.model.membership import TASK_GROUPS, USER_INFO
from shim.offline.cluster_objects import Gap
from shim.offline.dump import dump, keep_private, save
from shim.queues.configmaps import merge_config_maps
from shim.queues.loading import load_queues
from shim.sandbox.objects import config_map, container, manifest, node, pod
from tests.cli.test_answers import case, lease
from tests.offline.builders import as_list, inventory_of, template, workload

SECRET = "hunter2"
GROUP = '[{"name": "w", "minMember": 1, "minResource": {}, '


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


def dumped(*objects):
    return b"".join(dump(inventory_of(*objects))).decode()


def test_secrets_beside_what_scheduling_reads_stay_out():
    text = dumped(*case("dump-in")["cluster"])
    assert ("FAKE" in text, "ldap" in text, "minMember" in text, "submitacl" in text) == (False, False, True, True)


@pytest.mark.parametrize(
    "annotations",
    [
        {"yunikorn.apache.org/token": SECRET, "shim-scheduler/token": SECRET},
        {
            "yunikorn.apache.org/task-groups": json.dumps(
                [{"name": "w", "minMember": 1, "minResource": {}, "env": SECRET}]
            )
        },
        {"yunikorn.apache.org/task-groups": '[{"annotations": {"token": "hunter2"},]'},
        {USER_INFO: json.dumps({"user": "ann", "token": SECRET})},
        {USER_INFO: SECRET},
        {TASK_GROUPS: GROUP + '"annotations": {"a": "hunter2"}, "annotations": {}}]'},
        {TASK_GROUPS: GROUP + '"affinity": {"x": "hunter2", "nodeAffinity": {"y": "hunter2"}}}]'},
        {TASK_GROUPS: GROUP + '"affinity": {"nodeAffinity": "hunter2", "podAffinity": ["hunter2"]}}]'},
        {TASK_GROUPS: GROUP + '"tolerations": [{"x": "hunter2", "key": {"y": "hunter2"}}]}]'},
    ],
)
def test_only_known_annotations_get_in_and_only_their_known_fields(annotations):
    assert SECRET not in dumped(pod("a", annotations=annotations))


def test_only_the_queue_file_in_force_gets_in():
    defaults = config_map("yunikorn-defaults", {"service.policyGroup": "gpu", "gpu.yaml": SECRET}, namespace="shim")
    data = {"gpu.yaml": "partitions: [{name: in force}]", "queues.yaml": SECRET, "service.token": SECRET}
    text = dumped(
        lease(config_maps=("yunikorn-defaults", "yunikorn-configs")),
        defaults,
        config_map("yunikorn-configs", data, namespace="shim"),
        config_map("yunikorn-configs", {"queues.yaml": SECRET}, namespace="tenant"),
    )
    assert (SECRET in text, "in force" in text, "service.policyGroup" in text) == (False, True, True)


@pytest.mark.parametrize("key", ["queues.yml", "teams.yaml", "admissionController.filtering.procesNamespaces"])
def test_a_misspelt_key_has_the_same_effect_in_a_dump_without_its_value(key):
    live = config_map("yunikorn-configs", {key: f"partitions: {SECRET}"})
    (saved,) = json.loads(dumped(live))["items"]
    assert SECRET not in str(saved)
    assert merge_config_maps(saved).slips == merge_config_maps(live).slips != {}


QUEUES = """\
# hunter2, naïve 🙂
partitions:  # hunter2
- name: default
  queues:
  - name: a  # hunter2
    submitacl: 'zoë #1'
    adminacl: >-  # hunter2
      ann
    resources: {max: &most {vcore: 1, nvidia.com/gpu: 2}}
    properties:
      name: hunter2
      note: |
        hunter2
        hunter2
      preemption.policy: fence
  - {name: b, resources: {max: {<<: *most}}, limits: [{users: [bob], maxapplications: 1}], properties: {a: hunter2}}
"""


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        QUEUES,
        "\ufeff---\n---\n" + QUEUES.replace("\n", "\r\n"),
        QUEUES + "---\nhunter2: hunter2\n",
        QUEUES + "---\n@hunter2\n",
        QUEUES + "  - {name: c, properties: {preemption.polcy: hunter2, maxapplications: hunter2}}\n",
        QUEUES + "  - {name: c, name: d, token: {name: hunter2, list: [hunter2]}}\n",
    ],
    ids=["notes", "windows", "second document", "broken second document", "slips", "faults"],
)
def test_a_queue_file_keeps_its_meaning_and_its_findings_but_no_unread_text(text, packed):
    live = config_map("yunikorn-configs", {"queues.yaml": text})
    if packed:
        live |= {"data": {}, "binaryData": {"queues.yaml.gz": base64.b64encode(gzip.compress(text.encode())).decode()}}
    (saved,) = json.loads(dumped(live))["items"]
    kept = merge_config_maps(saved).queues_text
    before, after = load_queues(text), load_queues(kept)
    assert SECRET not in kept
    assert (after.faults, after.slips, after.warnings) == (before.faults, before.slips, before.warnings)
    assert repr(after.config).replace(repr(kept), "") == re.sub(
        r"hunter2(\\nhunter2\\n)?", "withheld", repr(before.config).replace(repr(text), "")
    )


def test_a_queue_file_that_is_not_yaml_stays_unreadable():
    (saved,) = json.loads(dumped(config_map("yunikorn-configs", {"queues.yaml": QUEUES + "@hunter2"})))["items"]
    kept = saved["data"]["queues.yaml"]
    assert SECRET not in kept
    assert load_queues(kept).faults == load_queues(QUEUES + "@hunter2").faults != ()


def test_what_could_not_be_read_is_recorded(load):
    inventory = inventory_of(node("n1"))
    inventory.missing.append(Gap("PodDisruptionBudget", "403 Forbidden", "no eviction is certain"))
    assert load(b"".join(dump(inventory))).missing == inventory.missing


def test_a_file_that_the_shell_has_made_is_kept_private(tmp_path):
    path = tmp_path / "cluster.json"
    path.touch(0o644)
    with path.open("w") as stream:
        keep_private(stream.fileno())
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_format_is_a_plain_list():
    minimal = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}
    assert json.loads(b"".join(dump(inventory_of(minimal)))) == as_list(minimal)
    assert json.loads(b"".join(dump(inventory_of()))) == as_list()


def test_saving_replaces_a_file_whole_and_for_its_owner_alone(tmp_path):
    path = tmp_path / "cluster.json"
    path.touch(0o644)
    save(inventory_of(node("n1")), path)
    assert len(json.loads(path.read_text())["items"]) == 1
    assert (path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [path])


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(UserError, match=r"cannot write .*/absent/c.json: No such file"):
        save(inventory_of(), tmp_path / "absent" / "c.json")
