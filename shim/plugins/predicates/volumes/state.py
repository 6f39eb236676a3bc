"""Claims, volumes and the other storage objects, with what pods use and assume of them."""

from collections.abc import Collection, Hashable, Iterator
from typing import TypeVar

from immutables import Map

from shim.cache.copy_on_write import Index, counted, indexed, new_generation, stored, unindexed
from shim.cache.extensions import PluginState
from shim.cache.pod_info import PodInfo
from shim.cache.sharded_map import EMPTY, ShardedMap
from shim.model import resources
from shim.model.change import Change
from shim.model.mounts import Disk
from shim.plugins.predicates.volumes.objects import (
    Attachment,
    Capacity,
    Choice,
    Claim,
    CsiDriver,
    CsiNode,
    StorageClass,
    Stored,
    Volume,
)

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)
S = TypeVar("S", bound=Stored)

Counts = Map[K, Map[V, int]]
"""A persistent multiset for each key."""

_MAPS: dict[str, tuple[str, type[Stored]]] = {
    resources.CLAIMS.key: ("claims", Claim),
    resources.VOLUMES.key: ("volumes", Volume),
    resources.STORAGE_CLASSES.key: ("classes", StorageClass),
    resources.CSI_NODES.key: ("csi_nodes", CsiNode),
    resources.CSI_DRIVERS.key: ("drivers", CsiDriver),
    resources.STORAGE_CAPACITIES.key: ("capacities", Capacity),
    resources.VOLUME_ATTACHMENTS.key: ("attachments", Attachment),
}


class Storage(PluginState):
    kinds = _MAPS

    def __init__(self) -> None:
        self.claims: ShardedMap[Claim] = EMPTY
        self.volumes: ShardedMap[Volume] = EMPTY
        self.classes: ShardedMap[StorageClass] = EMPTY
        self.csi_nodes: ShardedMap[CsiNode] = EMPTY
        self.drivers: ShardedMap[CsiDriver] = EMPTY
        self.capacities: ShardedMap[Capacity] = EMPTY
        self.attachments: ShardedMap[Attachment] = EMPTY

        self.free_volumes: Map[str, ShardedMap[Volume]] = Map()
        """By class: those that any claim may have, and that no assumed pod has taken."""
        self.class_capacities: Map[str, ShardedMap[Capacity]] = Map()
        self.reserved: Index[str, str] = Map()
        """For a claim, the volumes whose `claimRef` names it."""
        self.claimed: Index[str, str] = Map()
        """For a volume, the claims that name it."""
        self.node_attachments: Index[str, str] = Map()
        self.volume_attachments: Index[str, str] = Map()

        self.claim_users: Counts[str, tuple[str, bool]] = Map()
        """For a claim, the nodes of the pods that mount it, and whether as an ephemeral volume."""
        self.disk_users: Counts[Disk, str] = Map()
        self.choices: Counts[str, tuple[Choice, str]] = Map()
        """For a claim, what assumed pods have chosen, and their nodes."""
        self.taken: Counts[str, str] = Map()
        """For a volume, the claim that it was chosen for."""

    def observe(self, change: Change) -> None:
        attribute, expected = _MAPS[change.kind]
        objects: ShardedMap[Stored] = getattr(self, attribute)
        old, new = objects.get(change.key), change.value_as(expected)
        if old == new:
            return
        setattr(self, attribute, objects.stored(change.key, new))
        if old:
            self._index(old, present=False)
        if new:
            self._index(new, present=True)
        self.generation = new_generation()

    def changes(self) -> Iterator[Change]:
        for kind, (attribute, _) in _MAPS.items():
            for value in getattr(self, attribute).values():
                yield Change(kind, value.key, value.uid, value)

    def move(self, old: PodInfo | None, new: PodInfo | None) -> None:
        before = old if old and old.node and old.pod.signature.mounts else None
        after = new if new and new.node and new.pod.signature.mounts else None
        if before is after or (before and after and _use(before) == _use(after)):
            return
        if before:
            self._charge(before, -1)
        if after:
            self._charge(after, 1)
        self.generation = new_generation()

    def _index(self, value: Stored, present: bool) -> None:
        file = indexed if present else unindexed
        match value:
            case Claim() if value.volume:
                self.claimed = file(self.claimed, value.volume, value.key)
            case Volume() if value.claim:
                self.reserved = file(self.reserved, value.claim, value.key)
            case Volume():
                self._offer(value, present)
            case Capacity():
                self.class_capacities = _stored_under(self.class_capacities, value.storage_class, value, present)
            case Attachment():
                self.node_attachments = file(self.node_attachments, value.node, value.key)
                self.volume_attachments = file(self.volume_attachments, value.volume, value.key)

    def _offer(self, volume: Volume, present: bool) -> None:
        if volume.free:
            offered = present and volume.key not in self.taken
            self.free_volumes = _stored_under(self.free_volumes, volume.storage_class, volume, offered)

    def _charge(self, entry: PodInfo, sign: int) -> None:
        mounts, node = entry.pod.signature.mounts, entry.node
        assert mounts
        for ephemeral in (False, True):
            keys = [mount.key(entry.pod.key) for mount in mounts.claims if mount.ephemeral == ephemeral]
            self.claim_users = _counted(self.claim_users, keys, (node, ephemeral), sign)
        self.disk_users = _counted(self.disk_users, mounts.disks, node, sign)
        for choice in choices_of(entry):
            self.choices = _counted(self.choices, [choice.claim], (choice, node), sign)
            if choice.volume:
                self.taken = _counted(self.taken, [choice.volume], choice.claim, sign)
                if volume := self.volumes.get(choice.volume):
                    self._offer(volume, present=True)


def choices_of(entry: PodInfo) -> list[Choice]:
    return [each for each in entry.choices if isinstance(each, Choice)]


def _use(entry: PodInfo) -> object:
    return entry.node, entry.pod.signature.mounts, entry.choices


def _counted(counts: Counts[K, V], keys: Collection[K], value: V, change: int) -> Counts[K, V]:
    """Under each key. Most have one user, and share one multiset: a pod may have 20,000 volumes."""
    if not keys:
        return counts
    alone = Map({value: 1})
    with counts.mutate() as changed:
        for key in keys:
            if (known := changed.get(key)) is None:
                changed[key] = alone
            elif change < 0 and known == alone:
                del changed[key]
            else:
                changed[key] = counted(known, value, change)
        counts = changed.finish()
    return counts  # noqa: RET504 - mypy takes the block to swallow errors


def _stored_under(maps: Map[str, ShardedMap[S]], name: str, value: S, present: bool) -> Map[str, ShardedMap[S]]:
    objects = maps.get(name, EMPTY).stored(value.key, value if present else None)
    return stored(maps, name, objects if objects.size else None)
