"""The kinds of object that we read or write, and where the API server keeps each."""

from dataclasses import dataclass, replace
from typing import Self

from shim.model.cached import cached_property


@dataclass(frozen=True)
class Resource:
    kind: str
    api_version: str
    plural: str
    namespaced: bool
    field_selector: str = ""
    optional: bool = False
    """The scheduler runs without it, if the cluster does not serve it or forbids it."""
    other_versions: tuple[str, ...] = ()
    """Such as `v1beta1`: what the same decoder reads where `api_version` is not served, the preferred one first."""
    namespace: str = ""
    """The only namespace to list and watch; empty for all."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @cached_property
    def key(self) -> str:
        """`Kind.group`, as kubectl spells it. The kind alone is not unique: three APIs have a PodGroup."""
        return f"{self.kind}.{self.group}".removesuffix(".")

    @cached_property
    def root(self) -> str:
        return f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"

    def at_each_version(self) -> list[Self]:
        return [self, *(replace(self, api_version=f"{self.group}/{version}") for version in self.other_versions)]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """The URL path of the collection, of one object or of its subresource."""
        namespace = namespace or self.namespace
        scope = ("namespaces", namespace) if self.namespaced and namespace else ()
        return "/".join(filter(None, (self.root, *scope, self.plural, name, name and subresource)))

    def within(self, namespace: str) -> Self:
        return replace(self, namespace=namespace)


NODES = Resource("Node", "v1", "nodes", False)
PODS = Resource("Pod", "v1", "pods", True, field_selector="status.phase!=Failed")
"""Those that have succeeded count towards their gang."""
PRIORITY_CLASSES = Resource("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", False)
NAMESPACES = Resource("Namespace", "v1", "namespaces", False)
SERVICES = Resource("Service", "v1", "services", True)
REPLICA_SETS = Resource("ReplicaSet", "apps/v1", "replicasets", True)
STATEFUL_SETS = Resource("StatefulSet", "apps/v1", "statefulsets", True)
REPLICATION_CONTROLLERS = Resource("ReplicationController", "v1", "replicationcontrollers", True)
DEPLOYMENTS = Resource("Deployment", "apps/v1", "deployments", True)
DAEMON_SETS = Resource("DaemonSet", "apps/v1", "daemonsets", True)
JOBS = Resource("Job", "batch/v1", "jobs", True)
CRON_JOBS = Resource("CronJob", "batch/v1", "cronjobs", True)
DISRUPTION_BUDGETS = Resource("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", True)
CLAIMS = Resource("PersistentVolumeClaim", "v1", "persistentvolumeclaims", True)
VOLUMES = Resource("PersistentVolume", "v1", "persistentvolumes", False)
STORAGE_CLASSES = Resource("StorageClass", "storage.k8s.io/v1", "storageclasses", False)
CSI_NODES = Resource("CSINode", "storage.k8s.io/v1", "csinodes", False)
CSI_DRIVERS = Resource("CSIDriver", "storage.k8s.io/v1", "csidrivers", False)
STORAGE_CAPACITIES = Resource("CSIStorageCapacity", "storage.k8s.io/v1", "csistoragecapacities", True)
VOLUME_ATTACHMENTS = Resource("VolumeAttachment", "storage.k8s.io/v1", "volumeattachments", False)
RESOURCE_CLAIMS = Resource("ResourceClaim", "resource.k8s.io/v1", "resourceclaims", True, optional=True)
CLAIM_TEMPLATES = replace(RESOURCE_CLAIMS, kind="ResourceClaimTemplate", plural="resourceclaimtemplates")
RESOURCE_SLICES = Resource("ResourceSlice", "resource.k8s.io/v1", "resourceslices", False, optional=True)
DEVICE_CLASSES = Resource("DeviceClass", "resource.k8s.io/v1", "deviceclasses", False, optional=True)
DEVICE_TAINT_RULES = replace(
    DEVICE_CLASSES, kind="DeviceTaintRule", plural="devicetaintrules", other_versions=("v1beta2", "v1alpha3")
)
CONFIG_MAPS = Resource("ConfigMap", "v1", "configmaps", True)
LIMIT_RANGES = Resource("LimitRange", "v1", "limitranges", True)
RESOURCE_QUOTAS = Resource("ResourceQuota", "v1", "resourcequotas", True, optional=True)
RUNTIME_CLASSES = Resource("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", False)
LEASES = Resource("Lease", "coordination.k8s.io/v1", "leases", True)
EVENTS = Resource("Event", "events.k8s.io/v1", "events", True)
POD_GROUPS = Resource("PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", True, optional=True)
NODE_RESOURCE_TOPOLOGIES = Resource(
    "NodeResourceTopology", "topology.node.k8s.io/v1alpha2", "noderesourcetopologies", False, optional=True
)

BY_KEY = {value.key: value for value in list(globals().values()) if isinstance(value, Resource)}
