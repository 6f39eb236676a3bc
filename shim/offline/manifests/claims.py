"""The claims that new pods bring with them, and what the volume controller would do with them before scheduling."""

from collections import defaultdict

from shim.model.quantity import nanos
from shim.model.text import printable
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests.device_claims import instantiate_templates, release_devices, templated_claims
from shim.offline.manifests.pod_totals import selector_of
from shim.offline.manifests.workload import controller_of, dig, owned_by, planned_uid
from shim.offline.reading.shapes import Json

CLAIM = "PersistentVolumeClaim"
DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")

_CLASS = "volume.beta.kubernetes.io/storage-class"
_BOUND = "pv.kubernetes.io/bind-completed"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


def has_own_claims(spec: Json) -> bool:
    return bool(ephemeral_volumes(spec) or templated_claims(spec))


def ephemeral_volumes(spec: Json) -> list[Json]:
    return [volume for volume in spec.get("volumes", ()) if "ephemeral" in volume]


def release_claims(pod: Json, inventory: Inventory) -> None:
    """Remove the claims that would be deleted with this pod."""
    release_devices(pod, inventory)
    metadata = pod["metadata"]
    for volume in ephemeral_volumes(pod["spec"]):
        claim = inventory.get(CLAIM, f"{metadata['name']}-{volume['name']}", metadata["namespace"])
        if claim and (controller_of(claim) or {}).get("name") == metadata["name"]:
            inventory.remove(claim)


class Claims:
    """Adds claims to an inventory whose storage classes and volumes are all there already."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._classes = {each["metadata"]["name"]: each for each in inventory.objects("StorageClass")}
        self._default_class = _default_class(list(self._classes.values()))
        self._free: dict[str, list[Json]] | None = None

    def add_own(self, pod: Json) -> None:
        """Create the claims of its device templates and ephemeral volumes. It gets the UID by which they know it."""
        instantiate_templates(pod, self._inventory)
        metadata = pod["metadata"]
        for volume in ephemeral_volumes(pod["spec"]):
            metadata.setdefault("uid", planned_uid(pod))
            owned = {"namespace": metadata["namespace"], "ownerReferences": owned_by(pod)}
            self.add(volume["ephemeral"]["volumeClaimTemplate"], name=f"{metadata['name']}-{volume['name']}", **owned)

    def add(self, template: Json, **metadata: object) -> None:
        """Create a volume claim from its manifest or template. A claim that does not wait for a pod is bound now."""
        claim: Json = {
            "apiVersion": "v1",
            "kind": CLAIM,
            "metadata": template.get("metadata", {}) | metadata,
            "spec": {"volumeMode": "Filesystem", **template.get("spec", {})},
            "status": {"phase": "Pending"},
        }
        claim["metadata"].setdefault("uid", planned_uid(claim))
        if self._default_class and dig(claim, "metadata", "annotations", _CLASS) is None:
            claim["spec"].setdefault("storageClassName", self._default_class)
        if volume := self._volume_for(claim):
            self._bind(claim, volume)
        self._inventory.add(claim)

    def _volume_for(self, claim: Json) -> Json | None:
        if wanted := claim["spec"].get("volumeName"):
            volume = self._inventory.get("PersistentVolume", wanted)
            return volume if volume and _is_open_to(volume, claim) else None
        class_name = class_of(claim)
        storage_class = self._classes.get(class_name, {})
        if storage_class.get("volumeBindingMode") == "WaitForFirstConsumer":
            return None
        if volume := next((each for each in self._free_volumes(class_name) if _suits(each, claim)), None):
            return volume
        if storage_class.get("provisioner", _NO_PROVISIONER) != _NO_PROVISIONER:
            self._inventory.warn(
                f"StorageClass {printable(class_name)} provisions volumes before pods are placed: "
                "new ones are taken to reach every node that the class allows"
            )
            return _provisioned(claim, storage_class)
        cause = f"there is no StorageClass {printable(class_name)}" if class_name else "no default StorageClass applies"
        if not storage_class:
            self._inventory.warn(f"new claims stay unbound: {cause}, and no free volume suits them")
        return None

    def _free_volumes(self, class_name: str) -> list[Json]:
        """Those reserved for a claim come first, then the smallest."""
        if self._free is None:
            self._free = defaultdict(list)
            volumes = self._inventory.objects("PersistentVolume")
            free = (v for v in volumes if dig(v, "status", "phase") in (None, "Available"))
            for volume in sorted(free, key=lambda v: (not dig(v, "spec", "claimRef"), _size(v, "capacity"))):
                self._free[class_of(volume)].append(volume)
        return self._free[class_name]

    def _bind(self, claim: Json, volume: Json) -> None:
        metadata, name = claim["metadata"], volume["metadata"]["name"]
        free = self._free_volumes(class_of(volume))
        if volume in free:
            free.remove(volume)
        metadata["annotations"] = metadata.get("annotations", {}) | {_BOUND: "yes"}
        claim["spec"]["volumeName"] = name
        claim["status"] = volume["status"] = {"phase": "Bound"}
        volume.setdefault("spec", {})["claimRef"] = {key: metadata[key] for key in ("namespace", "name", "uid")}
        self._inventory.add(volume)


def _default_class(classes: list[Json]) -> str | None:
    """Of several defaults the server takes the newest, which one from a manifest is."""
    marked = [
        each["metadata"]
        for each in classes
        if any(dig(each, "metadata", "annotations", key) == "true" for key in DEFAULT_CLASS)
    ]
    marked.sort(key=lambda metadata: metadata["name"])
    return max(marked, key=lambda metadata: metadata.get("creationTimestamp", "9999"))["name"] if marked else None


def class_of(body: Json) -> str:
    annotated = dig(body, "metadata", "annotations", _CLASS)
    return str(annotated if annotated is not None else dig(body, "spec", "storageClassName") or "")


def _size(body: Json, *path: str) -> int:
    return nanos(dig(body, "spec", *path, "storage") or 0)


def _is_open_to(volume: Json, claim: Json) -> bool:
    holder = dig(volume, "spec", "claimRef")
    return not holder or all(holder.get(key) == claim["metadata"][key] for key in ("namespace", "name"))


def _suits(volume: Json, claim: Json) -> bool:
    offered, wanted = volume.get("spec", {}), claim["spec"]
    return (
        _is_open_to(volume, claim)
        and _size(volume, "capacity") >= _size(claim, "resources", "requests")
        and offered.get("volumeMode", "Filesystem") == wanted["volumeMode"]
        and set(wanted.get("accessModes", ())) <= set(offered.get("accessModes", ()))
        and selector_of(wanted.get("selector", {})).matches(volume["metadata"].get("labels", {}))
    )


def _provisioned(claim: Json, storage_class: Json) -> Json:
    name = f"pvc-{claim['metadata']['uid']}"
    spec = {
        "capacity": dig(claim, "spec", "resources", "requests") or {},
        "accessModes": claim["spec"].get("accessModes", []),
        "storageClassName": storage_class["metadata"]["name"],
        "csi": {"driver": storage_class["provisioner"], "volumeHandle": name},
    }
    if terms := [
        {"matchExpressions": [{**each, "operator": "In"} for each in term.get("matchLabelExpressions", ())]}
        for term in storage_class.get("allowedTopologies", ())
    ]:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
