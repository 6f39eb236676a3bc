"""Every kind that a dry run reads: those that the scheduler decodes, and those that make or admit pods.

The decoders describe their own fields. Only what a dry run reads beyond them is listed here.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Literal

from shim.model import resources
from shim.model.placement import Toleration
from shim.model.pod import WIRE_POD, PreemptionPolicy
from shim.model.resources import Resource
from shim.model.selectors import WireSelector
from shim.model.sizing import Quantities
from shim.model.wire import Count, Metadata, OwnerReference
from shim.offline.reading.shapes import Record, merged, record
from shim.offline.reading.tree import excerpt
from shim.plugins.gangs.native import Constraints, Policy
from shim.plugins.predicates.dra.claims import WireClaimSpec as WireDeviceClaimSpec
from shim.plugins.predicates.volumes.objects import WireClaimSpec
from shim.plugins.registry import new_profile

DUMP_NOTES = Resource("DumpNotes", "shim-scheduler/v1", "", False)
"""What `shim dump` knew besides the objects. No API server has this kind, so no tenant can write one."""

_Labels = dict[str, str]
METADATA = merged(
    Metadata, record("name", "generateName", creationTimestamp=datetime, ownerReferences=[OwnerReference])
)
_TEMPLATE_METADATA = record("", "namespace", name=str, labels=_Labels, annotations=_Labels)
_CLAIM_TEMPLATE = record("spec", metadata=_TEMPLATE_METADATA, spec=WireClaimSpec)

_RESOURCES = record(claims=[record(name=str, request=str)])
_CONTAINER = record("", "resizePolicy", resources=_RESOURCES, ports=[record(containerPort=Count)])
_TERM = record(matchLabelKeys=[str], mismatchLabelKeys=[str])
_POD_AFFINITY = record(
    requiredDuringSchedulingIgnoredDuringExecution=[_TERM],
    preferredDuringSchedulingIgnoredDuringExecution=[record(podAffinityTerm=_TERM)],
)
_TOLERATION = merged(Toleration, record(tolerationSeconds=int))
_EPHEMERAL = record("volumeClaimTemplate", volumeClaimTemplate=_CLAIM_TEMPLATE)
_VOLUME = record("", "azureFile", ephemeral=_EPHEMERAL, persistentVolumeClaim=record(readOnly=bool))
POD_SPEC: Record = merged(
    merged(WIRE_POD).fields["spec"],
    record(
        "",
        "hostname serviceAccount automountServiceAccountToken",
        containers=[_CONTAINER],
        initContainers=[_CONTAINER],
        resources=_RESOURCES,
        affinity=record(podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
        tolerations=[_TOLERATION],
        schedulingGates=[record("name")],
        runtimeClassName=str,
        activeDeadlineSeconds=Count,
        terminationGracePeriodSeconds=int,
        volumes=[_VOLUME],
        resourceClaims=[record("name", name=str, resourceClaimName=str, resourceClaimTemplateName=str)],
    ),
)
_CONTAINER_STATUS = record("", "allocatedResourcesStatus")
_POD_STATUS = record(
    reason=str,
    qosClass=str,
    extendedResourceClaimStatus=record(resourceClaimName=str),
    conditions=[record("", "lastProbeTime")],
    containerStatuses=[_CONTAINER_STATUS],
    initContainerStatuses=[_CONTAINER_STATUS],
)

POD_TEMPLATE = record(metadata=_TEMPLATE_METADATA, spec=POD_SPEC)
_REPLICAS = record(replicas=Count, template=POD_TEMPLATE)
_STRATEGY = record(
    type=Literal["RollingUpdate", "Recreate"], rollingUpdate=record(maxSurge=int | str, maxUnavailable=int | str)
)
_SET_CLAIM = merged(_CLAIM_TEMPLATE, record("metadata", metadata=record("name")))
_SCHEDULING = record(schedulingPolicy=Policy, schedulingConstraints=Constraints, disruptionMode=dict[str, object])
JOB_SPEC = record(
    completionMode=Literal["NonIndexed", "Indexed"],
    parallelism=Count,
    completions=Count,
    suspend=bool,
    template=POD_TEMPLATE,
    scheduling=_SCHEDULING,
)
_BOUNDS = dict.fromkeys(("default", "defaultRequest", "min", "max", "maxLimitRequestRatio"), Quantities)
_SCOPE = record("scopeName operator", scopeName=str, operator=str, values=[str])

_DRY_RUN_FIELDS = {
    DUMP_NOTES: record(taken=int, missing=[record("kind cause consequence", kind=str, cause=str, consequence=str)]),
    resources.NODES: record(),
    resources.PODS: record(spec=POD_SPEC, status=_POD_STATUS),
    resources.PRIORITY_CLASSES: record(preemptionPolicy=PreemptionPolicy),
    resources.RUNTIME_CLASSES: record(
        overhead=record(podFixed=Quantities), scheduling=record(nodeSelector=_Labels, tolerations=[_TOLERATION])
    ),
    resources.DISRUPTION_BUDGETS: record(
        spec=record(minAvailable=int | str, maxUnavailable=int | str, unhealthyPodEvictionPolicy=str),
        status=record(currentHealthy=Count, desiredHealthy=Count),
    ),
    resources.LEASES: record(),
    resources.CONFIG_MAPS: record(data=_Labels, binaryData=_Labels),
    resources.LIMIT_RANGES: record(spec=record(limits=[record(type=str, **_BOUNDS)])),
    resources.RESOURCE_QUOTAS: record(
        spec=record(hard=Quantities, scopes=[str], scopeSelector=record(matchExpressions=[_SCOPE])),
        status=record(used=Quantities),
    ),
    resources.DEPLOYMENTS: record(spec=merged(_REPLICAS, record(selector=WireSelector, strategy=_STRATEGY))),
    resources.REPLICA_SETS: record(spec=_REPLICAS),
    resources.REPLICATION_CONTROLLERS: record(spec=_REPLICAS),
    resources.STATEFUL_SETS: record(
        spec=merged(_REPLICAS, record(ordinals=record(start=Count), volumeClaimTemplates=[_SET_CLAIM]))
    ),
    resources.DAEMON_SETS: record(spec=record(selector=WireSelector, template=POD_TEMPLATE)),
    resources.JOBS: record(spec=JOB_SPEC),
    resources.CRON_JOBS: record(
        spec=record("", "schedule", suspend=bool, jobTemplate=record(metadata=_TEMPLATE_METADATA, spec=JOB_SPEC))
    ),
    resources.CLAIM_TEMPLATES: record("spec", spec=record("spec", spec=WireDeviceClaimSpec)),
    resources.VOLUMES: record(spec=record("", "azureFile", csi=record("", "volumeAttributes"))),
}


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    """As `kubectl get` takes it: the bare kind for the first kind of that name, and `Kind.group` for any other."""
    resource: Resource
    shape: Record
    annotations: tuple[str, ...]
    """Those that its decoder declares."""


@cache
def known_kinds() -> dict[str, Kind]:
    """Each kind, under `Kind.group` and under its name."""
    decoders, kinds = new_profile().kinds, dict[str, Kind]()
    for resource in _DRY_RUN_FIELDS | decoders:
        wire = merged(record(metadata=record()), decoders[resource].wire if resource in decoders else record())
        shape = merged(wire, _DRY_RUN_FIELDS.get(resource, record()), record("metadata", metadata=METADATA))
        notes = wire.fields["metadata"].fields.get("annotations")
        name = resource.key if resource.kind in kinds else resource.kind
        kinds[resource.key] = kinds[name] = Kind(name, resource, shape, tuple(getattr(notes, "fields", ())))
    return kinds


def all_kinds() -> list[Kind]:
    return list(dict.fromkeys(known_kinds().values()))


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def find_kind(name: str, api_version: str) -> Kind | None:
    """None for what is not read. The group matters: Knative's Service and Volcano's Job are not Kubernetes' own."""
    group = group_of(api_version)
    kind = known_kinds().get(name if group in ("", "extensions") else f"{name}.{group}")
    return kind if kind and kind.resource.kind == name else None


def version_fault(kind: Kind, api_version: str) -> str:
    """Why every supported API server refuses this version, if it does. A cluster's own definitions may serve others."""
    resource = kind.resource
    if resource.optional and group_of(api_version) == resource.group:
        return ""
    if api_version in ("", *(each.api_version for each in resource.at_each_version())):
        return ""
    return f"a {resource.kind} has apiVersion {resource.api_version}, not {excerpt(api_version)}"
