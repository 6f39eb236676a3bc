"""Whatever is wrong with any one value, the outcome is a message or pods that the model can read, never a traceback."""

import copy
import json

import msgspec
import pytest

from shim.model.errors import UserError
from shim.model.node import decode_node
from shim.model.pod import decode_pod
from shim.offline.dump import dump
from shim.offline.manifests.apply import apply_manifests
from shim.offline.reading import objects
from shim.offline.whatif import add_nodes, drain
from shim.sandbox.objects import container, manifest, node, priority_class
from tests.offline import builders as b

ABSENT = object()
DAMAGE = (ABSENT, None, "x", -1, [[]], {}, {"x": {}})

TERM = {"topologyKey": "zone", "labelSelector": {"matchExpressions": []}, "matchLabelKeys": ["app"]}
PODS = b.template(
    containers=[container("main", 1, limits={"cpu": 1}, ports=[{"containerPort": 80}])],
    hostNetwork=True,
    runtimeClassName="kata",
    resources={"limits": {"cpu": "2"}},
    tolerations=[{"key": "a"}],
    affinity={
        "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": TERM}]}
    },
    volumes=[b.ephemeral_volume()],
)
SCOPES = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["usual"]}]}
OBJECTS = [
    node("n1", taints=[{"key": "a", "effect": "NoSchedule"}], annotations={"shim-scheduler/topology": "{}"}),
    b.replica("old"),
    b.owned(b.replica("logs"), "DaemonSet", "logs"),
    b.workload(pods=PODS, strategy={"rollingUpdate": {"maxSurge": 1}}),
    b.workload("StatefulSet", "db", volumeClaimTemplates=[{"metadata": {"name": "d"}, "spec": b.claim_spec()}]),
    b.workload("CronJob", "nightly"),
    b.budget(minAvailable=1),
    b.limit_range(max={"cpu": "4"}, maxLimitRequestRatio={"cpu": "2"}),
    b.storage_class(mode="Immediate", allowedTopologies=[{"matchLabelExpressions": [{"key": "z", "values": ["a"]}]}]),
    priority_class("usual", 1, globalDefault=True),
    manifest("node.k8s.io/v1", "RuntimeClass", "kata", overhead={"podFixed": {"cpu": "1"}}),
    manifest("v1", "ResourceQuota", "q", spec={"hard": {"cpu": "1"}, "scopeSelector": SCOPES}),
    manifest("v1", "PersistentVolume", "v", spec={"storageClassName": "standard", "capacity": {"storage": "1Gi"}}),
]


def damaged(value):
    """Copies of the value, each with one part of it replaced or taken out."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for part in (*DAMAGE, *damaged(value[key])):
            changed = copy.copy(value)
            if part is ABSENT:
                del changed[key]
            else:
                changed[key] = part
            yield changed


@pytest.mark.parametrize("index", range(len(OBJECTS)), ids=[each["kind"] for each in OBJECTS])
@pytest.mark.parametrize("role", ["cluster", "manifest"])
def test_damage_ends_in_a_message_or_in_readable_pods(load, save, monkeypatch, index, role):
    monkeypatch.setattr(objects, "LARGE_BYTES", 0)
    outcomes = set()
    for broken in damaged(OBJECTS[index]):
        cluster, manifests = list(OBJECTS), [OBJECTS[3] if index > 5 else b.workload()]
        if role == "cluster":
            cluster[index] = broken
        else:
            manifests.append(broken)
        try:
            inventory = load(json.dumps(b.as_list(*cluster)))
            b"".join(dump(inventory))
            add_nodes(inventory, "1:n1")
            workloads = apply_manifests(inventory, [save(json.dumps(manifests), "f.json")], "default")
            pods = [each.template for each in workloads] + [each.pod for each in drain(inventory, "n1")]
        except UserError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        for raw in (*map(msgspec.json.encode, pods), *inventory.raw("Pod")):
            assert decode_pod(raw).signature.unsupported == ""
        assert all(decode_node(raw).fault == "" for raw in inventory.raw("Node"))
    assert outcomes == {"refused", "read"}
