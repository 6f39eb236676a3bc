"""The fields of a pod that scheduling reads, and the parts that other kinds share with it."""

from shim.offline.reading.shapes import (
    ANY,
    COUNT,
    FLAG,
    INTEGER,
    LABELS,
    RESOURCES,
    TEXT,
    TEXTS,
    TIME,
    ListOf,
    MapOf,
    Record,
    Shape,
    one_of,
    record,
)

ANNOTATIONS = MapOf(TEXT)
"""Equal to LABELS, but told apart by identity: a dump keeps only some annotations."""

METADATA = record(
    "name",
    "generateName",
    name=TEXT,
    namespace=TEXT,
    uid=TEXT,
    generation=COUNT,
    creationTimestamp=TIME,
    deletionTimestamp=TIME,
    labels=LABELS,
    annotations=ANNOTATIONS,
    ownerReferences=ListOf(record("kind name", apiVersion=TEXT, kind=TEXT, name=TEXT, uid=TEXT, controller=FLAG)),
)
TEMPLATE_METADATA = record("", "namespace", name=TEXT, labels=LABELS, annotations=ANNOTATIONS)

_REQUIREMENTS = ListOf(
    record("key operator", key=TEXT, operator=one_of("In NotIn Exists DoesNotExist Gt Lt"), values=TEXTS)
)
LABEL_SELECTOR = record(matchLabels=LABELS, matchExpressions=_REQUIREMENTS)
_NODE_TERM = record(matchExpressions=_REQUIREMENTS, matchFields=_REQUIREMENTS)
NODE_SELECTOR = record(nodeSelectorTerms=ListOf(_NODE_TERM))

EFFECT = one_of("NoSchedule PreferNoSchedule NoExecute")
TOLERATIONS = ListOf(
    record(key=TEXT, operator=one_of("Equal Exists"), value=TEXT, effect=EFFECT, tolerationSeconds=INTEGER)
)
PREEMPTION_POLICY = one_of("PreemptLowerPriority Never")
CONDITIONS = ListOf(
    record("type", "lastProbeTime", type=TEXT, status=TEXT, reason=TEXT, message=TEXT, lastTransitionTime=TIME)
)

_POD_TERM = record(
    "topologyKey",
    labelSelector=LABEL_SELECTOR,
    namespaceSelector=LABEL_SELECTOR,
    namespaces=TEXTS,
    topologyKey=TEXT,
    matchLabelKeys=TEXTS,
    mismatchLabelKeys=TEXTS,
)
_POD_AFFINITY = record(
    requiredDuringSchedulingIgnoredDuringExecution=ListOf(_POD_TERM),
    preferredDuringSchedulingIgnoredDuringExecution=ListOf(
        record("weight podAffinityTerm", weight=COUNT, podAffinityTerm=_POD_TERM)
    ),
)
_AFFINITY = record(
    nodeAffinity=record(
        requiredDuringSchedulingIgnoredDuringExecution=NODE_SELECTOR,
        preferredDuringSchedulingIgnoredDuringExecution=ListOf(record("weight", weight=COUNT, preference=_NODE_TERM)),
    ),
    podAffinity=_POD_AFFINITY,
    podAntiAffinity=_POD_AFFINITY,
)
_SPREAD = record(
    "maxSkew topologyKey whenUnsatisfiable",
    maxSkew=COUNT,
    minDomains=COUNT,
    topologyKey=TEXT,
    whenUnsatisfiable=one_of("DoNotSchedule ScheduleAnyway"),
    labelSelector=LABEL_SELECTOR,
    matchLabelKeys=TEXTS,
    nodeAffinityPolicy=one_of("Honor Ignore"),
    nodeTaintsPolicy=one_of("Honor Ignore"),
)

_NEEDS = record(requests=RESOURCES, limits=RESOURCES, claims=ListOf(record(name=TEXT, request=TEXT)))
_CONTAINERS = ListOf(
    record(
        "",
        "resizePolicy restartPolicyRules",
        name=TEXT,
        image=TEXT,
        resources=_NEEDS,
        restartPolicy=TEXT,
        ports=ListOf(record(containerPort=COUNT, hostPort=COUNT, hostIP=TEXT, protocol=one_of("TCP UDP SCTP"))),
    )
)

ACCESS_MODES = ListOf(one_of("ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod"))
VOLUME_MODE = one_of("Filesystem Block")
CLAIM_SPEC = record(
    accessModes=ACCESS_MODES,
    resources=_NEEDS,
    selector=LABEL_SELECTOR,
    storageClassName=TEXT,
    volumeAttributesClassName=TEXT,
    volumeMode=VOLUME_MODE,
    volumeName=TEXT,
)
DISKS: dict[str, Shape] = {
    "awsElasticBlockStore": record(volumeID=TEXT, readOnly=FLAG),
    "azureDisk": record(diskName=TEXT, diskURI=TEXT),
    "azureFile": record(shareName=TEXT),
    "cinder": record(volumeID=TEXT),
    "csi": record("", "volumeAttributes", driver=TEXT, volumeHandle=TEXT),
    "gcePersistentDisk": record(pdName=TEXT, readOnly=FLAG),
    "iscsi": record(iqn=TEXT, readOnly=FLAG),
    "portworxVolume": record(volumeID=TEXT),
    "rbd": record(monitors=TEXTS, pool=TEXT, image=TEXT, readOnly=FLAG),
    "vsphereVolume": record(volumePath=TEXT),
}
_VOLUME = record(
    "name",
    name=TEXT,
    persistentVolumeClaim=record("claimName", claimName=TEXT, readOnly=FLAG),
    ephemeral=record(
        "volumeClaimTemplate", volumeClaimTemplate=record("spec", metadata=TEMPLATE_METADATA, spec=CLAIM_SPEC)
    ),
    **DISKS,
)

POD_SPEC = record(
    "",
    "hostname serviceAccount automountServiceAccountToken",
    containers=_CONTAINERS,
    initContainers=_CONTAINERS,
    resources=_NEEDS,
    overhead=RESOURCES,
    nodeName=TEXT,
    nodeSelector=LABELS,
    affinity=_AFFINITY,
    tolerations=TOLERATIONS,
    topologySpreadConstraints=ListOf(_SPREAD),
    schedulerName=TEXT,
    serviceAccountName=TEXT,
    schedulingGates=ListOf(record("name", name=TEXT)),
    schedulingGroup=ANY,
    workloadRef=ANY,
    priority=INTEGER,
    priorityClassName=TEXT,
    preemptionPolicy=PREEMPTION_POLICY,
    runtimeClassName=TEXT,
    hostNetwork=FLAG,
    restartPolicy=TEXT,
    activeDeadlineSeconds=COUNT,
    terminationGracePeriodSeconds=INTEGER,
    imagePullSecrets=ListOf(record(name=TEXT)),
    volumes=ListOf(_VOLUME),
    resourceClaims=ListOf(record("name", name=TEXT, resourceClaimName=TEXT, resourceClaimTemplateName=TEXT)),
)

_CONTAINER_STATUSES = ListOf(
    record("", "allocatedResourcesStatus", name=TEXT, resources=_NEEDS, allocatedResources=RESOURCES)
)
POD_STATUS = record(
    "",
    "resources",
    phase=TEXT,
    reason=TEXT,
    qosClass=TEXT,
    startTime=TIME,
    nominatedNodeName=TEXT,
    conditions=CONDITIONS,
    containerStatuses=_CONTAINER_STATUSES,
    initContainerStatuses=_CONTAINER_STATUSES,
)
POD_TEMPLATE: Record = record(metadata=TEMPLATE_METADATA, spec=POD_SPEC)
