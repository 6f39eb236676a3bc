"""Objects with the kinds and fields that the recordings lack."""

from shim.model import membership
from shim.model.mounts import EBS
from shim.model.pod import ALLOCATION_ANNOTATION
from shim.model.signature import NUMA_ANNOTATION
from shim.sandbox.objects import ZONE, manifest, namespace, node, pod, priority_class
from tests.volumes.builders import claim, csi_node, volume

_THEN = "2026-01-31T12:00:00Z"
_SELECTOR = {"matchLabels": {"app": "a"}, "matchExpressions": [{"key": "tier", "operator": "In", "values": ["b"]}]}
_DISKS = {
    "awsElasticBlockStore": {"volumeID": "vol-1"},
    "azureDisk": {"diskName": "d", "diskURI": "/disks/d"},
    "cinder": {"volumeID": "c"},
    "gcePersistentDisk": {"pdName": "d", "readOnly": True},
    "iscsi": {"iqn": "iqn.2026-01.com.example:d", "readOnly": True},
    "portworxVolume": {"volumeID": "p"},
    "rbd": {"monitors": ["m"], "pool": "p", "image": "i", "readOnly": True},
}
_ANNOTATIONS = {
    **dict.fromkeys(membership.MembershipAnnotations.__struct_encode_fields__, "true"),
    membership.USER_INFO: '{"user": "u", "groups": ["g"]}',
    membership.TASK_GROUPS: '[{"name": "w", "minMember": 1, "minResource": {"cpu": "1"}}]',
    NUMA_ANNOTATION: "single",
    ALLOCATION_ANNOTATION: "{}",
    "kubernetes.io/config.mirror": "hash",
}
_TERM = {"topologyKey": ZONE, "labelSelector": _SELECTOR}
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def _object(api_version, kind, **fields):
    body = manifest(api_version, kind, "a", namespace="ns", **fields)
    body["metadata"] |= {"uid": "u", "generation": 2}
    return body


def _running_pod():
    body = pod(
        "a",
        annotations=_ANNOTATIONS,
        nodeName="n1",
        priority=5,
        serviceAccountName="robot",
        priorityClassName="high",
        preemptionPolicy="Never",
        restartPolicy="Never",
        imagePullSecrets=[{"name": "s"}],
        volumes=[{"name": name.lower(), name: source} for name, source in _DISKS.items()],
        affinity={
            "nodeAffinity": {_PREFERRED: [{"weight": 3, "preference": {"matchExpressions": []}}]},
            "podAffinity": {_PREFERRED: [{"weight": 4, "podAffinityTerm": _TERM}]},
        },
    )
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u", "controller": True}
    body["metadata"] |= {"ownerReferences": [owner], "creationTimestamp": _THEN, "deletionTimestamp": _THEN}
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": _THEN}
    return body | {"status": {"phase": "Running", "startTime": _THEN, "conditions": [scheduled]}}


def _waiting_pod(**spec):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
    return pod("a", **spec) | {"status": {"nominatedNodeName": "n1", "conditions": [condition]}}


def _zone(name):
    resources = [{"name": "cpu", "capacity": "8", "allocatable": "6", "available": "4"}]
    return {"name": name, "type": "Node", "costs": [{"name": "node-0", "value": 10}], "resources": resources}


RARE = [
    _running_pod(),
    _waiting_pod(schedulingGates=[{"name": "g"}], resourceClaims=[{"name": "r", "resourceClaimName": "r"}]),
    _waiting_pod(schedulingGroup={"podGroupName": "g"}),
    _waiting_pod(workloadRef={"name": "w"}),
    node("n1")
    | {"status": {"capacity": {"cpu": "1"}, "images": [{"names": ["i"], "sizeBytes": 9}], "nodeInfo": {"bootID": "b"}}},
    manifest(
        "v1",
        "ResourceQuota",
        "quota",
        namespace="ns",
        spec={"hard": {"pods": "4", "requests.cpu": "8", "limits.cpu": "9"}},
        status={"used": {"pods": "1", "requests.cpu": "2", "limits.cpu": "2"}},
    ),
    namespace("ns", annotations={membership.YUNIKORN + "namespace.quota": "{}"}),
    priority_class("high", 5, globalDefault=True, annotations={membership.ALLOW_PREEMPTION: "false"}),
    *(_object("v1", kind, spec={"selector": {"app": "a"}}) for kind in ("Service", "ReplicationController")),
    *(_object("apps/v1", kind, spec={"selector": _SELECTOR}) for kind in ("ReplicaSet", "StatefulSet")),
    *(
        _object(
            "policy/v1",
            "PodDisruptionBudget",
            spec={"selector": _SELECTOR},
            status={"disruptionsAllowed": 1, "observedGeneration": seen, "disruptedPods": {"a": _THEN}},
        )
        for seen in (1, 2)
    ),
    _object("scheduling.x-k8s.io/v1alpha1", "PodGroup", spec={"minMember": 3, "minResources": {"cpu": "2"}}),
    _object(
        "topology.node.k8s.io/v1alpha2",
        "NodeResourceTopology",
        topologyPolicies=["RestrictedPodLevel"],
        attributes=[{"name": "topologyManagerPolicy", "value": "single-numa-node"}],
        zones=[_zone("node-0"), _zone("socket-0") | {"type": "Socket"}],
    ),
    _object(
        "resource.k8s.io/v1",
        "DeviceTaintRule",
        spec={"deviceSelector": {"driver": "d", "pool": "p"}, "taint": {"key": "k", "effect": "NoSchedule"}},
    ),
    claim("c", volumeAttributesClassName="fast"),
    volume("v", volumeAttributesClassName="fast"),
    *(_object("v1", "PersistentVolume", labels={ZONE: "a-1"}, spec={name: source}) for name, source in _DISKS.items()),
    csi_node("n1", 1, annotations={"storage.alpha.kubernetes.io/migrated-plugins": EBS}),
]
