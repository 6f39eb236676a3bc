"""What the claim controller would do with ResourceClaims, as pods come and go."""

from hashlib import sha256

from shim.model.text import printable
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests.workload import controller_of, dig, owned_by, planned_uid
from shim.offline.reading.shapes import Json
from shim.plugins.predicates.dra.claims import FINALIZER

DEVICE_CLAIM, TEMPLATE = "ResourceClaim", "ResourceClaimTemplate"


def templated_claims(spec: Json) -> list[Json]:
    return [entry for entry in spec.get("resourceClaims", ()) if entry.get("resourceClaimTemplateName")]


def instantiate_templates(pod: Json, inventory: Inventory) -> None:
    """Create the pod's own claims, and name them in its status. The pod gets the UID by which they know it."""
    metadata, statuses = pod["metadata"], []
    for entry in templated_claims(pod["spec"]):
        wanted, namespace = entry["resourceClaimTemplateName"], metadata["namespace"]
        if (template := inventory.get(TEMPLATE, wanted, namespace)) is None:
            inventory.warn(printable(f"no {TEMPLATE} {namespace}/{wanted} was found, so the pods that name it wait"))
            continue
        metadata.setdefault("uid", planned_uid(pod))
        claim = owned_claim(pod, entry["name"], template["spec"]["spec"])
        inventory.add(claim)
        statuses.append({"name": entry["name"], "resourceClaimName": claim["metadata"]["name"]})
    if statuses:
        pod["status"] = pod.get("status", {}) | {"resourceClaimStatuses": statuses}


def owned_claim(pod: Json, entry: str, spec: Json) -> Json:
    """Its name ends in a suffix, as a real one does, but in the same one at each run."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    suffix = sha256(f"{name}/{entry}".encode()).hexdigest()[:5]
    metadata = {"name": f"{name}-{entry}-{suffix}", "namespace": namespace, "ownerReferences": owned_by(pod)}
    claim: Json = {"apiVersion": "resource.k8s.io/v1", "kind": DEVICE_CLAIM, "metadata": metadata, "spec": spec}
    metadata["uid"] = planned_uid(claim)
    return claim


def claim_names(pod: Json) -> list[str]:
    status = pod.get("status", {})
    entries = *pod["spec"].get("resourceClaims", ()), *status.get("resourceClaimStatuses", ())
    names = (each.get("resourceClaimName") for each in (*entries, status.get("extendedResourceClaimStatus", {})))
    return list(dict.fromkeys(filter(None, names)))


def release_devices(pod: Json, inventory: Inventory) -> None:
    """Its own claims go with the pod. A shared one gives its devices back with its last consumer."""
    metadata = pod["metadata"]
    for name in claim_names(pod):
        if (claim := inventory.get(DEVICE_CLAIM, name, metadata["namespace"])) is None:
            continue
        first = inventory.released.setdefault((metadata["namespace"], name), claim)
        consumers = dig(claim, "status", "reservedFor") or []
        others = [each for each in consumers if (each.get("resource"), each.get("name")) != ("pods", metadata["name"])]
        owner = controller_of(first) or {}
        if not others and (owner.get("kind"), owner.get("name")) == ("Pod", metadata["name"]):
            inventory.remove(claim)
        elif others != consumers:
            keeps_devices = others or FINALIZER not in claim["metadata"].get("finalizers", ())
            inventory.add(claim | {"status": claim["status"] | {"reservedFor": others} if keeps_devices else {}})
