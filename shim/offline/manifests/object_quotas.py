"""The workloads that a ResourceQuota on object counts would refuse."""

from collections import Counter

from shim.model.quantity import nanos
from shim.offline.inventory import Inventory
from shim.offline.manifests.workload import dig, title
from shim.offline.reading.shapes import Json

_KEYS = {
    "Deployment": ("count/deployments.apps",),
    "ReplicaSet": ("count/replicasets.apps",),
    "StatefulSet": ("count/statefulsets.apps",),
    "DaemonSet": ("count/daemonsets.apps",),
    "ReplicationController": ("count/replicationcontrollers", "replicationcontrollers"),
    "Job": ("count/jobs.batch",),
    "CronJob": ("count/cronjobs.batch",),
}


class ObjectQuotas:
    """Made before any workload of `-f` joins the inventory."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._added = Counter[tuple[str, str]]()

    def admit(self, manifest: Json, *, exists: bool, rolls: bool) -> list[str]:
        """Why the objects that must be made before its pods would be refused. If they would not, they are counted."""
        kind, namespace = manifest["kind"], manifest["metadata"]["namespace"]
        made = [] if exists or kind == "Pod" else [kind]
        if kind == "Deployment" and (rolls or not exists):
            made.append("ReplicaSet")
        if kind == "CronJob" and not exists:
            made.append("Job")
        faults = [
            f"exceeded quota: {title(quota)}: another {each} would take {key} above {most}"
            for each in made
            for quota in self._inventory.objects("ResourceQuota", namespace)
            for key, most in (dig(quota, "spec", "hard") or {}).items()
            if key in _KEYS[each] and self._used(each, quota, key) + nanos(1) > nanos(most)
        ]
        if not faults:
            self._added.update((namespace, each) for each in made)
        return faults

    def _used(self, kind: str, quota: Json, key: str) -> int:
        namespace = quota["metadata"]["namespace"]
        # Not every kind is read. A CronJob exists without pods, so the status may count the very one that is applied.
        reported = 0 if kind == "CronJob" else nanos(dig(quota, "status", "used", key) or 0)
        return max(reported, nanos(len(self._inventory.names(kind, namespace)))) + nanos(self._added[namespace, kind])
