"""Which live pods belong to a manifest that already runs."""

from collections import defaultdict
from collections.abc import Callable

import msgspec

from shim.model.wire import OwnerReference
from shim.offline.cluster_objects import DEFAULT_NAMESPACE, Inventory
from shim.offline.manifests.claims import release_claims
from shim.offline.reading.kinds import find_kind
from shim.offline.reading.shapes import Json

TEMPLATE_HASH = "pod-template-hash"

Owner = tuple[str, str]
"""Kind and name."""


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str
    namespace: str = DEFAULT_NAMESPACE
    labels: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()


class _Spec(msgspec.Struct, rename="camel", frozen=True, gc=False):
    node_name: str = ""


class Outline(msgspec.Struct, gc=False):
    """Enough of an object to tell whose it is and where it runs."""

    metadata: _Metadata
    spec: _Spec = _Spec()


def is_finished(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def is_active(pod: Json) -> bool:
    return not is_finished(pod) and "deletionTimestamp" not in pod["metadata"]


def is_unready(pod: Json) -> bool:
    status = pod.get("status", {})
    ready = next((each.get("status") for each in status.get("conditions", ()) if each["type"] == "Ready"), "True")
    return status.get("phase") == "Pending" or ready != "True"


def find_pods(inventory: Inventory, wanted: Callable[[Outline], bool], namespace: str | None = None) -> list[Json]:
    """The wanted pods that are not finished. Only they are parsed in full."""
    found = (pod.metadata for pod in inventory.views("Pod", Outline, namespace) if wanted(pod))
    pods = (inventory.get("Pod", metadata.name, metadata.namespace) for metadata in found)
    return [pod for pod in pods if pod and not is_finished(pod)]


def pods_on(inventory: Inventory, node: str) -> list[Json]:
    return find_pods(inventory, lambda pod: pod.spec.node_name == node)


def owners(outline: Outline, parents: dict[Owner, Owner]) -> list[Owner]:
    """An object's controller, and that one's. Where the middle object is not at hand, its name gives its owner away."""
    reference = next((each for each in outline.metadata.owner_references if each.controller), None)
    if reference is None or find_kind(reference.kind, reference.api_version) is None:
        return []
    owner = reference.kind, reference.name
    stem, _, suffix = reference.name.rpartition("-")
    if owner in parents:
        return [owner, parents[owner]]
    if reference.kind == "ReplicaSet" and suffix == outline.metadata.labels.get(TEMPLATE_HASH):
        return [owner, ("Deployment", stem)]
    if reference.kind == "Job" and _is_minute(suffix):
        return [owner, ("CronJob", stem)]
    return [owner]


def _is_minute(suffix: str) -> bool:
    """A CronJob names each Job after its time, in minutes since 1970."""
    return suffix.isdigit() and len(suffix) == 8


class RunningPods:
    """Searches each namespace once, however many manifests there are."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._by_namespace: dict[str, dict[Owner, list[str]]] = {}

    def take(self, manifest: Json) -> list[Json]:
        """Remove the manifest's live pods from the inventory, and return those that are not finished."""
        namespace, name = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        names = [name] if manifest["kind"] == "Pod" else self._owned(namespace).get((manifest["kind"], name), [])
        return self._remove(names, namespace)

    def take_labelled(self, manifest: Json, label: str) -> list[Json]:
        """Likewise, for an operator that puts the manifest's name in this label."""
        namespace, name = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        pods = (pod.metadata for pod in self._inventory.views("Pod", Outline, namespace))
        return self._remove([pod.name for pod in pods if pod.labels.get(label) == name], namespace)

    def _remove(self, names: list[str], namespace: str) -> list[Json]:
        pods = [pod for each in names if (pod := self._inventory.get("Pod", each, namespace))]
        for pod in pods:
            self._inventory.remove(pod)
            release_claims(pod, self._inventory)
        return [pod for pod in pods if not is_finished(pod)]

    def _owned(self, namespace: str) -> dict[Owner, list[str]]:
        if namespace not in self._by_namespace:
            parents = {
                (kind, middle.metadata.name): found[0]
                for kind in ("ReplicaSet", "Job")
                for middle in self._inventory.views(kind, Outline, namespace)
                if (found := owners(middle, {}))
            }
            owned = self._by_namespace[namespace] = defaultdict(list)
            for pod in self._inventory.views("Pod", Outline, namespace):
                for owner in owners(pod, parents):
                    owned[owner].append(pod.metadata.name)
        return self._by_namespace[namespace]
