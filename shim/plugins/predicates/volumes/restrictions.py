"""Volumes that pods may not share: inline disks on one node, and ReadWriteOncePod claims anywhere."""

from collections.abc import Iterator

from shim.framework.cycle import CycleState, FilterResult
from shim.model.mounts import Disk, Mounts
from shim.plugins.predicates.volumes.claims import Mounted
from shim.plugins.predicates.volumes.reach import named
from shim.plugins.predicates.volumes.state import Storage

DISK_IN_USE = "node(s) had no available disk"
CLAIM_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)


def filter_nodes(cycle: CycleState, mounts: Mounts, mounted: Mounted) -> Iterator[FilterResult]:
    storage = cycle.state.of(Storage)
    rivals = [Disk(disk.identity, reads) for disk in mounts.disks for reads in {False, not disk.read_only}]
    if nodes := [node for rival in rivals for node in storage.disk_users.get(rival, ())]:
        yield FilterResult(named(cycle, nodes), DISK_IN_USE, resolvable=True)

    # kube-scheduler overlooks ephemeral volumes here, on both sides.
    exclusive = [c for mount, c in mounted if not mount.ephemeral and "ReadWriteOncePod" in c.needs.access_modes]
    users = [node for claim in exclusive for node, ephemeral in storage.claim_users.get(claim.key, ()) if not ephemeral]
    if users and (hosts := named(cycle, users)).any():
        yield FilterResult(cycle.index.present, CLAIM_IN_USE, resolvable=hosts if hosts.sum() == 1 else False)
