"""The objects of a manifest that make no pods but bear on them: nodes, classes, claims, budgets and the like."""

from shim.model.selectors import HOSTNAME
from shim.offline.cluster_objects import Inventory, kind_of
from shim.offline.manifests.claims import CLAIM, Claims
from shim.offline.manifests.controllers import share
from shim.offline.manifests.device_claims import DEVICE_CLAIM
from shim.offline.manifests.live_pods import find_pods, is_active
from shim.offline.manifests.pod_totals import selector_of
from shim.offline.manifests.workload import dig, planned_uid, title
from shim.offline.reading.objects import Found
from shim.offline.reading.shapes import Json
from shim.offline.reading.tree import excerpt


def add_surroundings(objects: list[Found], inventory: Inventory) -> Claims:
    """New claims come last, when the classes and volumes that they may use are all there."""
    new_claims = []
    for found in objects:
        body, metadata = found.body, found.body["metadata"]
        live = inventory.get(kind_of(body).name, metadata["name"], metadata.get("namespace"))
        if body["kind"] == CLAIM and not live:
            new_claims.append(body)
            continue
        if body["kind"] == "Node" and (capacity := dig(body, "status", "capacity")):
            body["status"].setdefault("allocatable", capacity)
        if live:
            body = _applied(body, live)
        elif body["kind"] == DEVICE_CLAIM:
            metadata.setdefault("uid", planned_uid(body))
        _complete(body, found.place, inventory)
        inventory.add(body)
    claims = Claims(inventory)
    for claim in new_claims:
        claims.add(claim)
    return claims


def ensure_namespace(name: str, inventory: Inventory) -> None:
    """Namespace selectors need the object, and a dry run should not fail for want of `--create-namespace`."""
    if inventory.get("Namespace", name) is None:
        if inventory.get("Namespace", "kube-system"):  # every cluster has it, so the namespaces have been read
            inventory.warn(f"there is no namespace {excerpt(name)}; planned as if it were created first")
        inventory.add({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})


def _applied(manifest: Json, live: Json) -> Json:
    """What controllers wrote stays: a claim remains bound or allocated, and a node keeps its size and its report."""
    if manifest["kind"] in ("Node", CLAIM, "PersistentVolume", DEVICE_CLAIM):
        return _merged(live, manifest)
    return manifest | {"metadata": _merged(live["metadata"], manifest["metadata"])}


def _merged(old: Json, new: Json) -> Json:
    return old | {
        key: _merged(old[key], value) if isinstance(value, dict) and isinstance(old.get(key), dict) else value
        for key, value in new.items()
    }


def _complete(body: Json, place: str, inventory: Inventory) -> None:
    metadata = body["metadata"]
    match body["kind"]:
        case "Node":
            metadata["labels"] = {HOSTNAME: metadata["name"]} | metadata.get("labels", {})
            if dig(body, "status", "allocatable", "pods") is None:
                inventory.warn(f"{place}: {title(body)} takes no pods: status.allocatable lacks `pods` (usually 110)")
        case "PersistentVolume":
            body["status"] = {"phase": "Available"} | body.get("status", {})
        case "PodDisruptionBudget":
            allowed = _disruptions_allowed(body, inventory)
            body["status"] = {"disruptionsAllowed": allowed, "observedGeneration": metadata.get("generation", 0)}


def _disruptions_allowed(budget: Json, inventory: Inventory) -> int:
    """What the disruption controller would work out, if every bound pod is healthy."""
    spec = budget["spec"]
    selector = selector_of(spec.get("selector"))
    covered = find_pods(inventory, lambda pod: selector.matches(pod.metadata.labels), budget["metadata"]["namespace"])
    pods = list(filter(is_active, covered))
    if "maxUnavailable" in spec:
        needed = len(pods) - share(spec["maxUnavailable"], len(pods), round_up=True)
    else:
        needed = share(spec.get("minAvailable", 0), len(pods), round_up=True)
    return max(0, sum(bool(dig(pod, "spec", "nodeName")) for pod in pods) - max(0, needed))
