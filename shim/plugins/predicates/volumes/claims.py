"""A pod's claims, and the faults in them that keep the pod off every node."""

from collections.abc import Iterator

from shim.model.mounts import ClaimMount
from shim.model.pod import Pod
from shim.plugins.predicates.volumes.objects import Claim
from shim.plugins.predicates.volumes.state import Storage

UNBOUND_IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"

Mounted = list[tuple[ClaimMount, Claim]]


def mounted_by(storage: Storage, pod: Pod) -> Mounted:
    """Those of the pod's claims that exist, in its order."""
    mounts = pod.signature.mounts.claims if pod.signature.mounts else ()
    return [(mount, claim) for mount in mounts if (claim := storage.claims.get(mount.key(pod.key)))]


def faults(storage: Storage, pod: Pod) -> Iterator[str]:
    mounts = pod.signature.mounts.claims if pod.signature.mounts else ()
    found = [(mount, storage.claims.get(mount.key(pod.key))) for mount in mounts]
    for mount, claim in found:
        if claim is None and not mount.ephemeral:
            yield f'persistentvolumeclaim "{mount.name}" not found'
    for mount, claim in found:
        name = mount.key(pod.key).partition("/")[2]
        if claim is None:
            yield f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
        elif claim.lost:
            yield f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{claim.volume}"'
        elif claim.deleting:
            yield f'persistentvolumeclaim "{name}" is being deleted'
        elif mount.ephemeral and claim.owner != pod.uid:
            yield f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)"
    if any(claim and not claim.bound and not _waits_for_consumer(storage, claim) for _, claim in found):
        yield UNBOUND_IMMEDIATE
    for mount, claim in found:
        if claim and claim.volume and not mount.ephemeral and not storage.volumes.get(claim.volume):
            yield f'persistentvolume "{claim.volume}" not found'


def _waits_for_consumer(storage: Storage, claim: Claim) -> bool:
    storage_class = storage.classes.get(claim.storage_class)
    return storage_class is not None and storage_class.waits_for_consumer and not claim.volume
