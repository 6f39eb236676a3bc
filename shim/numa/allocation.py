"""What the kubelet gives a pod, and the pod annotation that remembers a prediction of it across restarts."""

from collections import Counter
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct

from shim.model.cpulist import CpulistError, format_cpulist, ids_of, mask_of, parse_cpulist
from shim.model.quantity import spell
from shim.model.report import MAX_NUMA_ID


class Draw(Struct, frozen=True, gc=False, order=True):
    """Some devices, which the kubelet takes at random from those of the given kinds."""

    resource: str
    among: tuple[int, ...]
    count: int
    reused: bool = False
    """They were an init container's, so they cost the node nothing more."""


class Block(Struct, frozen=True, gc=False):
    """Pinned memory or huge pages."""

    resource: str
    nodes: int
    size: int
    reused: int = 0
    """The bytes of `size` that were an init container's."""


class Grant(Struct, frozen=True, gc=False):
    """What one container gets."""

    container: str
    nodes: int = 0
    """The NUMA nodes that all of it lies in."""
    cpus: int = 0
    devices: tuple[Draw, ...] = ()
    memory: tuple[Block, ...] = ()

    def device_counts(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for draw in self.devices:
            counts[draw.resource] += draw.count
        return dict(counts)


class Allocation(Struct, frozen=True, cache_hash=True):
    grants: tuple[Grant, ...] = ()
    uncertain: bool = False
    """The kubelet admits the pod whichever devices it draws, but the CPUs or the memory depend on the draw."""

    @property
    def nodes(self) -> int:
        return reduce(or_, [grant.nodes for grant in self.grants], 0)

    def describe(self) -> dict[str, dict[str, Any]]:
        """By container, as `shim explain` prints it."""
        described = {}
        for grant in self.grants:
            entry: dict[str, Any] = {"cpus": format_cpulist(grant.cpus), "numa": ids_of(grant.nodes)}
            if grant.devices:
                entry["devices"] = grant.device_counts()
            if grant.memory:
                entry["memory"] = {block.resource: spell(block.resource, block.size) for block in grant.memory}
            described[grant.container] = entry
        return described

    def to_annotation(self) -> str:
        containers = {grant.container: _store(grant) for grant in self.grants}
        return msgspec.json.encode(_Stored(1, containers, self.uncertain)).decode()

    @classmethod
    def from_annotation(cls, text: str) -> Self | None:
        """None if the text is malformed or of another version: the pod is then replayed like anyone else's."""
        try:
            stored = _decoder.decode(text)
            return cls(tuple(_load(name, entry) for name, entry in stored.containers.items()), stored.uncertain)
        except (msgspec.DecodeError, CpulistError, UnicodeError, RecursionError):
            return None


# The stored format, described in docs/topology.md. Pods outlive releases: add fields, never change one.
_Count = Annotated[int, Meta(ge=0)]
_Nodes = list[Annotated[int, Meta(ge=0, le=MAX_NUMA_ID)]]


class _StoredDraw(Struct, omit_defaults=True):
    resource: str
    count: _Count
    among: list[_Nodes]
    reused: bool = False


class _StoredBlock(Struct, omit_defaults=True):
    resource: str
    numa: _Nodes
    size: _Count
    reused: _Count = 0


class _StoredGrant(Struct, omit_defaults=True):
    numa: _Nodes
    cpus: str = ""
    devices: list[_StoredDraw] = []
    memory: list[_StoredBlock] = []


class _Stored(Struct, omit_defaults=True):
    version: Literal[1]
    containers: dict[str, _StoredGrant]
    uncertain: bool = False


_decoder = msgspec.json.Decoder(_Stored)


def _store(grant: Grant) -> _StoredGrant:
    return _StoredGrant(
        ids_of(grant.nodes),
        format_cpulist(grant.cpus),
        [_StoredDraw(draw.resource, draw.count, list(map(ids_of, draw.among)), draw.reused) for draw in grant.devices],
        [_StoredBlock(block.resource, ids_of(block.nodes), block.size, block.reused) for block in grant.memory],
    )


def _load(container: str, stored: _StoredGrant) -> Grant:
    return Grant(
        container,
        mask_of(stored.numa),
        parse_cpulist(stored.cpus),
        tuple(Draw(draw.resource, tuple(map(mask_of, draw.among)), draw.count, draw.reused) for draw in stored.devices),
        tuple(Block(block.resource, mask_of(block.numa), block.size, block.reused) for block in stored.memory),
    )
