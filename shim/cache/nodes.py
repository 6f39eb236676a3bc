"""The nodes and what is charged to them: an immutable info for each, and the same numbers as columns."""

from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
from immutables import Map
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from shim.cache.columns import Columns, no_columns
from shim.cache.copy_on_write import Forkable, K, new_generation, stored
from shim.cache.host_ports import MANY_PORTS, PortList, port_keys
from shim.cache.pod_info import PLACED, PodInfo
from shim.cache.pods_per_node import NO_PODS, PodCounts
from shim.model.node import Node
from shim.model.node_resource_topology import Zones
from shim.model.quantity import CPU, MEMORY
from shim.model.signature import Port

CHANGED, GAINED, INDEXED = "changed", "gained", "indexed"
"""Generations: of any change to a row; of one that may help a waiting pod; of labels, taints, images or size."""
ARRIVED = "arrived"
"""The generation at which the row's node came; 0 without a node."""


class NodeInfo(Struct, frozen=True, gc=False):
    """Its dicts are never written to once it is made."""

    name: str
    row: int
    node: Node | None = None
    """None while pods are charged to a node that does not exist."""
    entries: dict[str, PodInfo] = {}
    used: dict[str, int] = {}
    scored: tuple[int, int] = (0, 0)
    zones: Zones | None = None
    unreported: frozenset[str] = frozenset()
    """Pods that had not started when `zones` arrived, and which it therefore does not count."""
    refusal: str = ""
    """Why its kubelet rejected one of our pods. Aligned pods keep off until the report changes."""


class Nodes(Forkable):
    def __init__(self) -> None:
        self.by_name: Map[str, NodeInfo] = Map()
        self.names: Map[int, str] = Map()
        self.size = 0
        """The length of every column. Some rows are spare."""
        self.count = 0
        """How many nodes exist."""
        self.free = no_columns()
        """Zero where the node does not offer the resource, so a name that only pods use gets no column."""
        self.allocatable = no_columns()
        self.unscored = no_columns()
        """CPU and memory left, as scoring counts them."""
        self.generations = no_columns()
        self.layout = 0
        """The latest INDEXED generation."""
        self.ports: Map[Port, PodCounts] = Map()
        """The users of each host port, on each address and on SOME_ADDRESS."""
        self.port_lists: Map[PortList, PodCounts] = Map()
        """The same for pods with too many ports to count each."""
        self._spare: tuple[int, ...] = ()

    def fork(self) -> Self:
        copy = super().fork()
        copy.free, copy.allocatable = self.free.fork(), self.allocatable.fork()
        copy.unscored, copy.generations = self.unscored.fork(), self.generations.fork()
        return copy

    def at(self, row: int) -> NodeInfo:
        return self.by_name[self.names[row]]

    def existing(self) -> Iterator[tuple[Node, NodeInfo]]:
        return ((info.node, info) for info in self.by_name.values() if info.node)

    def gained_since(self, before: "Nodes") -> NDArray[np.intp]:
        """The rows with a change that may help a waiting pod."""
        old, new = before.generations[GAINED], self.generations[GAINED]
        return np.flatnonzero(new != np.pad(old, (0, len(new) - len(old))))

    def free_without(self, entries: Iterable[PodInfo]) -> Columns:
        """What would be free if these pods were not charged."""
        room = self.free.fork()
        for entry in entries:
            row = self.by_name[entry.node].row
            for resource, size in entry.pod.signature.requests:
                room.write(resource, row, room[resource].item(row) + size)
        return room

    def set_node(self, name: str, node: Node | None) -> None:
        info = self._info(name)
        old = info.node
        if not (old and node and old.looks_like(node)):
            self._resize(info, node)
        if (old and old.uid) != (node and node.uid):
            self.generations.write(ARRIVED, info.row, new_generation() if node else 0)
        same_report = old and node and (old.uid, old.report, old.boot_id) == (node.uid, node.report, node.boot_id)
        self.count += (node is not None) - (old is not None)
        self._store(replace(info, node=node, refusal=info.refusal if same_report else ""), gained=True)

    def set_zones(self, name: str, zones: Zones | None) -> None:
        info = self._info(name)
        starting = frozenset(uid for uid, entry in info.entries.items() if zones and _is_starting(entry))
        self._store(replace(info, zones=zones, unreported=starting, refusal=""), gained=True)

    def set_refusal(self, name: str, refusal: str) -> None:
        if info := self.by_name.get(name):
            self._store(replace(info, refusal=refusal), gained=not refusal)

    def move(self, old: PodInfo | None, new: PodInfo | None) -> tuple[int, int]:
        """Follow a pod's change. Returns the rows that the pod left and joined; -1 for none."""
        before, after = old if old and old.node else None, new if new and new.node else None
        if before and after and before.node == after.node:
            row = self._recharge(before.node, before, after)
            return row, row
        left = self._recharge(before.node, before, None) if before else -1
        return left, self._recharge(after.node, None, after) if after else -1

    def _recharge(self, name: str, old: PodInfo | None, new: PodInfo | None) -> int:
        info = self.by_name.get(name) or self._info(name)
        entries, unreported = info.entries.copy(), info.unreported
        if new:
            entries[new.pod.uid] = new
            if info.zones and _is_starting(new):
                unreported |= {new.pod.uid}
        elif old:
            del entries[old.pod.uid]
            unreported -= {old.pod.uid}
        resized = not (old and new and old.pod.signature == new.pod.signature)
        used, scored = self._retotal(info, old, new) if resized else (info.used, info.scored)
        gained = old is not None and (resized or new is None or _may_help(old, new))
        self._store(replace(info, entries=entries, used=used, scored=scored, unreported=unreported), gained)
        return info.row

    def _retotal(
        self, info: NodeInfo, old: PodInfo | None, new: PodInfo | None
    ) -> tuple[dict[str, int], tuple[int, int]]:
        used, (cpu, memory), row = info.used.copy(), info.scored, info.row
        allocatable = info.node.allocatable if info.node else _NOTHING
        for entry, sign in ((old, -1), (new, 1)):
            if entry is None:
                continue
            signature = entry.pod.signature
            for resource, size in signature.requests:
                if total := used.pop(resource, 0) + sign * size:
                    used[resource] = total
                if resource in allocatable:
                    self.free.write(resource, row, allocatable[resource] - total)
            cpu, memory = cpu + sign * signature.scored_on_node[0], memory + sign * signature.scored_on_node[1]
            if signature.ports:
                self._count_ports(signature.ports, row, sign)
        self.unscored.write(CPU, row, allocatable.get(CPU, 0) - cpu)
        self.unscored.write(MEMORY, row, allocatable.get(MEMORY, 0) - memory)
        return used, (cpu, memory)

    def _count_ports(self, ports: tuple[Port, ...], row: int, change: int) -> None:
        if len(ports) > MANY_PORTS:
            self.port_lists = _with_user(self.port_lists, PortList(ports), row, change)
            return
        for port in port_keys(ports):
            self.ports = _with_user(self.ports, port, row, change)

    def _resize(self, info: NodeInfo, node: Node | None) -> None:
        allocatable = node.allocatable if node else _NOTHING
        for resource in {*allocatable, *(info.node.allocatable if info.node else ())}:
            self.allocatable.write(resource, info.row, allocatable.get(resource, 0))
            free = allocatable[resource] - info.used.get(resource, 0) if resource in allocatable else 0
            self.free.write(resource, info.row, free)
        for resource, scored in zip((CPU, MEMORY), info.scored, strict=True):
            self.unscored.write(resource, info.row, allocatable.get(resource, 0) - scored)
        self.layout = new_generation()
        self.generations.write(INDEXED, info.row, self.layout)

    def _info(self, name: str) -> NodeInfo:
        if info := self.by_name.get(name):
            return info
        if not self._spare:
            self._grow()
        row, self._spare = self._spare[0], self._spare[1:]
        self.names = self.names.set(row, name)
        return NodeInfo(name, row)

    def _grow(self) -> None:
        """In small steps, because every spare row is work in every array operation."""
        size = self.size + max(8, self.size // 32)
        self._spare, self.size, self.layout = tuple(range(self.size, size)), size, new_generation()
        self.free, self.allocatable = self.free.grown(size), self.allocatable.grown(size)
        self.unscored, self.generations = self.unscored.grown(size), self.generations.grown(size)

    def _store(self, info: NodeInfo, gained: bool) -> None:
        generation = new_generation()
        self.generations.write(CHANGED, info.row, generation)
        if gained:
            self.generations.write(GAINED, info.row, generation)
        if info.node or info.entries or info.zones:
            self.by_name = self.by_name.set(info.name, info)
        else:
            self.by_name = stored(self.by_name, info.name, None)
            self.names, self._spare = self.names.delete(info.row), (info.row, *self._spare)


_NOTHING: Map[str, int] = Map()


def _with_user(users: Map[K, PodCounts], key: K, row: int, change: int) -> Map[K, PodCounts]:
    counts = users.get(key, NO_PODS).plus(row, change)
    return stored(users, key, counts if counts.total else None)


def _is_starting(entry: PodInfo) -> bool:
    return not entry.pod.started and entry.pod.phase == "Pending"


def _may_help(old: PodInfo, new: PodInfo) -> bool:
    """With the same room taken, a pod can still become a possible victim, or leave a disruption budget."""
    if old.status not in PLACED:
        return old.status is not new.status and new.status not in PLACED
    return _standing(old) != _standing(new)


def _standing(entry: PodInfo) -> object:
    return entry.status, entry.leaving, entry.departing, entry.pod.ready, entry.pod.labels
