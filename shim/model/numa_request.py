"""What a pod asks of the kubelet's CPU, memory and device managers."""

from typing import Literal

from msgspec import Struct

Role = Literal["init", "sidecar", "app"]
POOL = "*"
"""In place of a container's name: the CPUs and memory that the kubelet sets aside for a whole pod."""


class ContainerRequest(Struct, frozen=True, cache_hash=True):
    name: str
    role: Role = "app"
    cpus: int = 0
    """Exclusive CPUs under the static policy: whole CPUs in a Guaranteed pod without pod-level resources."""
    memory: tuple[tuple[str, int], ...] = ()
    """Bytes of memory and of each huge page size, by name, that the Static policy would pin."""
    devices: tuple[tuple[str, int], ...] = ()
    """The limits of extended resources, by name. Those that a node's report does not list are no devices there."""


class NumaRequest(Struct, frozen=True, cache_hash=True):
    containers: tuple[ContainerRequest, ...]
    """In the kubelet's order: init containers and sidecars, then app containers."""
    single_numa: bool = False
    """The pod asks for one NUMA node, whatever the node's policy."""
    pod_level: tuple[ContainerRequest, ...] = ()
    """If Guaranteed by pod-level resources, what `PodLevelResourceManagers` sees: its pool, then each container."""
