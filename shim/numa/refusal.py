"""Why a pod is kept off a node. A reason follows a count: "0/5 nodes are available: 3 <reason>"."""

from collections.abc import Iterable

from msgspec import Struct

from shim.model.quantity import CPU, approximate, is_bytes

MISALIGNED = "node(s) cannot align the pod on NUMA nodes"
NOT_SINGLE_NUMA = "node(s) cannot keep the pod in one NUMA node"
NO_WHOLE_CORES = "node(s) cannot give the pod whole cores"
NO_CPUS = "node(s) have too few free exclusive CPUs"
NO_DEVICES = "node(s) have too few free healthy devices"
NO_MEMORY = "node(s) cannot pin the pod's memory on NUMA nodes"
CPU_BUG = "node(s) would give the pod a reserved or used CPU (a kubelet bug)"
UNPREDICTABLE = "node(s) cannot be relied on to align the pod on NUMA nodes"
AWAITING_REPORT = "node(s) must first report the NUMA placement of an earlier pod"
BAD_ZONES = "node(s) have an unusable NodeResourceTopology"


class Refused(Struct, frozen=True, gc=False):
    reason: str
    detail: str


class RejectionError(Exception):
    """Ends a replay where the kubelet would end the admission. Its arguments are those of `Refused`."""


def listed(words: Iterable[object]) -> str:
    """`a, b and c`."""
    *most, last = [str(word) for word in words] or ["none"]
    return f"{', '.join(most)} and {last}" if most else last


def figure(resource: str, count: int) -> str:
    return approximate(resource, count) if is_bytes(resource) else str(count)


def counted(resource: str, count: int) -> str:
    """`8 CPUs`, `2Gi memory`, `1 example.com/gpu`."""
    return f"{count} CPU{'s' * (count != 1)}" if resource == CPU else f"{figure(resource, count)} {resource}"
