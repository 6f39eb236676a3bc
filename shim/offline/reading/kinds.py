"""Every kind that a dry run reads, with the fields that it reads."""

from dataclasses import dataclass

from shim.offline.reading import pod_shape as pod
from shim.offline.reading.shapes import (
    ANY,
    COUNT,
    COUNT_OR_PERCENT,
    FLAG,
    INTEGER,
    LABELS,
    QUANTITY,
    RESOURCES,
    TEXT,
    TEXTS,
    ListOf,
    Record,
    Shape,
    one_of,
    record,
)

_NOTHING_WITHOUT_SPEC = ("Pod", "PodDisruptionBudget", "ReplicaSet", "StatefulSet")


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    api_version: str
    namespaced: bool
    shape: Record


def _kind(name: str, api_version: str, namespaced: bool, **fields: Shape) -> Kind:
    required = "metadata spec" if name in _NOTHING_WITHOUT_SPEC else "metadata"
    return Kind(name, api_version, namespaced, record(required, metadata=pod.METADATA, **fields))


def _namespaced(name: str, api_version: str, **fields: Shape) -> Kind:
    return _kind(name, api_version, True, **fields)


def _global(name: str, api_version: str, **fields: Shape) -> Kind:
    return _kind(name, api_version, False, **fields)


def _replicated(selector: Shape = pod.LABEL_SELECTOR, **fields: Shape) -> Record:
    return record(replicas=COUNT, selector=selector, template=pod.POD_TEMPLATE, **fields)


_STRATEGY = record(
    type=one_of("RollingUpdate Recreate"),
    rollingUpdate=record(maxSurge=COUNT_OR_PERCENT, maxUnavailable=COUNT_OR_PERCENT),
)
_JOB_SPEC = record("", "completionMode", parallelism=COUNT, completions=COUNT, suspend=FLAG, template=pod.POD_TEMPLATE)
_CLAIM_TEMPLATE = record(
    "metadata spec", metadata=record("name", "namespace", **pod.TEMPLATE_METADATA.fields), spec=pod.CLAIM_SPEC
)
_LIMIT = record(
    type=TEXT, default=RESOURCES, defaultRequest=RESOURCES, min=RESOURCES, max=RESOURCES, maxLimitRequestRatio=RESOURCES
)
_QUOTA_SCOPE = record("scopeName operator", scopeName=TEXT, operator=TEXT, values=TEXTS)
_TOPOLOGY_TERM = record(matchLabelExpressions=ListOf(record("key values", key=TEXT, values=TEXTS)))
_ZONE = record(
    name=TEXT, type=TEXT, costs=ANY, resources=ListOf(record(name=TEXT, capacity=ANY, allocatable=ANY, available=ANY))
)

_GAP = record("kind cause consequence", kind=TEXT, cause=TEXT, consequence=TEXT)

DUMP_NOTES = _global("DumpNotes", "shim-scheduler/v1", missing=ListOf(_GAP))
"""What `shim dump` knew besides the objects. No API server has this kind, so no tenant can write one."""

KINDS = (
    DUMP_NOTES,
    _global(
        "Node",
        "v1",
        spec=record(unschedulable=FLAG, taints=ListOf(record("key effect", key=TEXT, value=TEXT, effect=pod.EFFECT))),
        status=record(
            capacity=RESOURCES,
            allocatable=RESOURCES,
            images=ListOf(record(names=TEXTS, sizeBytes=INTEGER)),
            nodeInfo=record(bootID=TEXT, kubeletVersion=TEXT),
        ),
    ),
    _namespaced("Pod", "v1", spec=pod.POD_SPEC, status=pod.POD_STATUS),
    _global("Namespace", "v1"),
    _global(
        "PriorityClass",
        "scheduling.k8s.io/v1",
        value=INTEGER,
        globalDefault=FLAG,
        preemptionPolicy=pod.PREEMPTION_POLICY,
    ),
    _global(
        "RuntimeClass",
        "node.k8s.io/v1",
        overhead=record(podFixed=RESOURCES),
        scheduling=record(nodeSelector=LABELS, tolerations=pod.TOLERATIONS),
    ),
    _namespaced(
        "PodDisruptionBudget",
        "policy/v1",
        spec=record(
            selector=pod.LABEL_SELECTOR,
            minAvailable=COUNT_OR_PERCENT,
            maxUnavailable=COUNT_OR_PERCENT,
            unhealthyPodEvictionPolicy=TEXT,
        ),
        status=record(
            disruptionsAllowed=INTEGER,
            observedGeneration=COUNT,
            disruptedPods=LABELS,
            currentHealthy=COUNT,
            desiredHealthy=COUNT,
        ),
    ),
    _namespaced("Lease", "coordination.k8s.io/v1"),
    _namespaced("Service", "v1", spec=record(selector=LABELS)),
    _namespaced("ConfigMap", "v1", data=LABELS, binaryData=LABELS),
    _namespaced("LimitRange", "v1", spec=record(limits=ListOf(_LIMIT))),
    _namespaced(
        "ResourceQuota",
        "v1",
        spec=record(hard=RESOURCES, scopes=TEXTS, scopeSelector=record(matchExpressions=ListOf(_QUOTA_SCOPE))),
    ),
    _namespaced("Deployment", "apps/v1", spec=_replicated(strategy=_STRATEGY)),
    _namespaced("ReplicaSet", "apps/v1", spec=_replicated()),
    _namespaced("ReplicationController", "v1", spec=_replicated(LABELS)),
    _namespaced(
        "StatefulSet",
        "apps/v1",
        spec=_replicated(ordinals=record(start=COUNT), volumeClaimTemplates=ListOf(_CLAIM_TEMPLATE)),
    ),
    _namespaced("DaemonSet", "apps/v1", spec=record(selector=pod.LABEL_SELECTOR, template=pod.POD_TEMPLATE)),
    _namespaced("Job", "batch/v1", spec=_JOB_SPEC),
    _namespaced(
        "CronJob",
        "batch/v1",
        spec=record("", "schedule", suspend=FLAG, jobTemplate=record(metadata=pod.TEMPLATE_METADATA, spec=_JOB_SPEC)),
    ),
    _namespaced("PersistentVolumeClaim", "v1", spec=pod.CLAIM_SPEC, status=record(phase=TEXT)),
    _global(
        "PersistentVolume",
        "v1",
        spec=record(
            capacity=RESOURCES,
            accessModes=pod.ACCESS_MODES,
            storageClassName=TEXT,
            volumeAttributesClassName=TEXT,
            volumeMode=pod.VOLUME_MODE,
            claimRef=record(namespace=TEXT, name=TEXT, uid=TEXT),
            nodeAffinity=record(required=pod.NODE_SELECTOR),
            **pod.DISKS,
        ),
        status=record(phase=TEXT),
    ),
    _global(
        "StorageClass",
        "storage.k8s.io/v1",
        provisioner=TEXT,
        volumeBindingMode=one_of("Immediate WaitForFirstConsumer"),
        allowedTopologies=ListOf(_TOPOLOGY_TERM),
    ),
    _global(
        "CSINode",
        "storage.k8s.io/v1",
        spec=record(drivers=ListOf(record("name", name=TEXT, topologyKeys=ANY, allocatable=record(count=COUNT)))),
    ),
    _global("CSIDriver", "storage.k8s.io/v1", spec=record(storageCapacity=FLAG, attachRequired=FLAG)),
    _namespaced(
        "CSIStorageCapacity",
        "storage.k8s.io/v1",
        storageClassName=TEXT,
        nodeTopology=pod.LABEL_SELECTOR,
        capacity=QUANTITY,
        maximumVolumeSize=QUANTITY,
    ),
    _global(
        "VolumeAttachment",
        "storage.k8s.io/v1",
        spec=record(attacher=TEXT, nodeName=TEXT, source=record(persistentVolumeName=TEXT)),
    ),
    _namespaced(
        "PodGroup",
        "scheduling.x-k8s.io/v1alpha1",
        spec=record(minMember=COUNT, minResources=RESOURCES, scheduleTimeoutSeconds=COUNT),
    ),
    _global(
        "NodeResourceTopology",
        "topology.node.k8s.io/v1alpha2",
        attributes=ANY,
        topologyPolicies=ANY,
        zones=ListOf(_ZONE),
    ),
)


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


BY_NAME = {kind.name: kind for kind in KINDS}


def find_kind(name: str, api_version: str) -> Kind | None:
    """None for what is not read. The group matters: Knative's Service and Volcano's Job are not Kubernetes' own."""
    kind = BY_NAME.get(name)
    return kind if kind and group_of(api_version) in (group_of(kind.api_version), "", "extensions") else None
