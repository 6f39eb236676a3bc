"""Whether a CSI driver has registered on a node, and how many volumes it can attach there."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from shim.cache.nodes import CHANGED, NodeInfo
from shim.cache.state import State
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.node_attributes import Mask, Numbers
from shim.model.grouping import grouped
from shim.model.mounts import CSI_SUCCESSORS, Handle
from shim.model.pod import Pod
from shim.plugins.predicates.volumes.claims import mounted_by
from shim.plugins.predicates.volumes.objects import Claim
from shim.plugins.predicates.volumes.state import Storage

TOO_MANY = "node(s) exceed max volume count"


def filter_nodes(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    storage = cycle.state.of(Storage)
    by_driver = grouped((handle[0], handle) for handle in _handles_of(storage, pod))
    if not by_driver:
        return
    usage = cycle.memo(_Usage)
    usage.follow(cycle.state)
    for driver in sorted(by_driver):
        if (known := storage.drivers.get(driver)) and known.required:
            yield FilterResult(~usage.registered[driver], f"node(s) didn't have the CSI driver {driver}")
    for driver, handles in by_driver.items():
        if (room := usage.room.get(driver)) is not None:
            added = np.full(len(room), len(handles))
            for rows in filter(None, map(usage.rows.get, handles)):
                added[list(rows)] -= 1
            yield FilterResult((added > 0) & (added > room), TOO_MANY, resolvable=True)


class _Usage:
    """What is attached to the nodes that have limits. Only the rows that a change can touch are counted again."""

    def __init__(self) -> None:
        self._generations = np.zeros(0, np.int64)
        self.room: dict[str, Numbers] = {}
        """By driver. Infinite without a limit."""
        self.registered: dict[str, Mask] = defaultdict(lambda: np.zeros(len(self._generations), np.bool_))
        self.rows: dict[Handle, set[int]] = {}
        """Where a pod uses each volume."""
        self._used: dict[int, set[Handle]] = {}
        self._storage = Storage()

    def follow(self, state: State) -> None:
        nodes, storage = state.nodes, state.of(Storage)
        generations = nodes.generations[CHANGED]
        if len(generations) != len(self._generations) or storage.classes is not self._storage.classes:
            self.room, self.rows, self._used = {}, {}, {}
            self.registered.clear()
            stale = set(range(len(generations)))
        else:
            stale = set(np.flatnonzero(generations != self._generations).tolist())
            stale.update(info.row for info in map(nodes.by_name.get, _touched(self._storage, storage)) if info)
        self._generations, self._storage = generations.copy(), storage.fork()
        for row in stale:
            self._clear(row)
            if row in nodes.names:
                self._count(storage, nodes.at(row))

    def _clear(self, row: int) -> None:
        for room in self.room.values():
            room[row] = np.inf
        for registered in self.registered.values():
            registered[row] = False
        for handle in self._used.pop(row, ()):
            self.rows[handle].remove(row)
            if not self.rows[handle]:
                del self.rows[handle]

    def _count(self, storage: Storage, info: NodeInfo) -> None:
        csi_node = storage.csi_nodes.get(info.name)
        for driver in csi_node.drivers if csi_node else ():
            self.registered[driver][info.row] = True
        if not (csi_node and csi_node.limits):
            return
        pods = (entry.pod for entry in info.entries.values() if entry.pod.signature.mounts)
        used = self._used[info.row] = {handle for pod in pods for handle in _handles_of(storage, pod)}
        for handle in used:
            self.rows.setdefault(handle, set()).add(info.row)
        counts = Counter(driver for driver, _ in used.union(_attached_to(storage, info.name)))
        for driver, limit in csi_node.limits.items():
            if driver not in self.room:
                self.room[driver] = np.full(len(self._generations), np.inf)
            self.room[driver][info.row] = limit - counts[driver]


def _touched(old: Storage, new: Storage) -> Iterator[str]:
    """The nodes whose counts may differ though their pods are the same."""
    yield from (csi_node.key for csi_node in new.csi_nodes.differences(old.csi_nodes))
    attachments = new.attachments.differences(old.attachments)
    claims = [claim.key for claim in new.claims.differences(old.claims)]
    for volume in new.volumes.differences(old.volumes):
        claims += new.claimed.get(volume.key, ())
        attachments += filter(None, map(new.attachments.get, new.volume_attachments.get(volume.key, ())))
    yield from (attachment.node for attachment in attachments)
    yield from (node for claim in claims for node, _ in new.claim_users.get(claim, ()))


def _handles_of(storage: Storage, pod: Pod) -> set[Handle]:
    handles = {handle for _, claim in mounted_by(storage, pod) if (handle := _handle_of(storage, claim))}
    return handles.union(pod.signature.mounts.handles) if pod.signature.mounts else handles


def _handle_of(storage: Storage, claim: Claim) -> Handle | None:
    if volume := storage.volumes.get(claim.volume):
        return volume.handle
    if storage_class := storage.classes.get(claim.storage_class):  # the volume that it will get
        return CSI_SUCCESSORS.get(storage_class.provisioner, storage_class.provisioner), f"\0{claim.key}"
    return None


def _attached_to(storage: Storage, node: str) -> Iterator[Handle]:
    for attachment in filter(None, map(storage.attachments.get, storage.node_attachments.get(node, ()))):
        volume = storage.volumes.get(attachment.volume)
        if volume and volume.handle and not volume.plugin:
            yield attachment.driver, volume.handle[1]
