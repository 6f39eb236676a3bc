"""Why a pod is kept off a node, with the numbers. A reason follows a count: "0/5 nodes are available: 3 <reason>"."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from shim.model.cpulist import ids_of
from shim.model.quantity import CPU, approximate, is_bytes
from shim.numa.hints import Hints, Need, preferred_masks
from shim.numa.machine import Machine

MISALIGNED = "node(s) cannot align the pod on NUMA nodes"
NOT_SINGLE_NUMA = "node(s) cannot keep the pod in one NUMA node"
NO_WHOLE_CORES = "node(s) cannot give the pod whole cores"
NO_CPUS = "node(s) have too few free exclusive CPUs"
NO_DEVICES = "node(s) have too few free healthy devices"
NO_MEMORY = "node(s) cannot pin the pod's memory on NUMA nodes"
EMPTY_POOL = "node(s) would leave a container nothing of the pod's pool"
CPU_BUG = "node(s) would give the pod a reserved or used CPU (a kubelet bug)"
UNPREDICTABLE = "node(s) cannot be relied on to align the pod on NUMA nodes"
AWAITING_REPORT = "node(s) must first report the NUMA placement of an earlier pod"
UNKNOWN_SETTINGS = "node(s) had a kubelet whose settings are unknown"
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


def why_misaligned(machine: Machine, lists: Sequence[Hints]) -> str:
    """Name the resources that fit nowhere; if each fits somewhere, they conflict, so name them all."""
    culprits = [hints for hints in lists if not any(preferred_masks(machine, [hints]))] or lists
    wanted: dict[int, list[str]] = {}
    for hints in culprits:
        width = 1 if machine.policy == "single-numa-node" else hints.width
        wanted.setdefault(width, []).extend(counted(need.resource, need.amount) for need in hints.needs)
    needs = listed(f"{listed(amounts)} in {_numa_nodes(width)}" for width, amounts in wanted.items())
    if len(wanted) > 1:
        return f"needs {needs}, but the {machine.policy} policy takes them all from the same nodes"
    return "; ".join([f"needs {needs}", *what_is_free(machine, culprits)])


def what_is_free(machine: Machine, lists: Sequence[Hints]) -> list[str]:
    needs = [need for hints in lists for need in hints.needs]
    remarks = [f"free{_name(need) if len(needs) > 1 else ''}: {_by_node(machine, need)}" for need in needs]
    if tied := sorted({node for hints in lists for nodes in hints.ties for node in ids_of(nodes)}):
        remarks.append(f"an init container ties it to NUMA node {listed(tied)}")
    groups = sorted({group for hints in lists for _, group in hints.groups})
    if any(group.bit_count() != hints.width for hints in lists for _, group in hints.groups):
        remarks.append(f"memory in use fixes these sets of NUMA nodes: {listed(map(ids_of, groups))}")
    return remarks


def _numa_nodes(width: int) -> str:
    return "one NUMA node" if width == 1 else f"{width} NUMA nodes"


def _name(need: Need) -> str:
    return " CPUs" if need.resource == CPU else f" {need.resource}"


def _by_node(machine: Machine, need: Need) -> str:
    return listed(
        figure(need.resource, sum(count for nodes, count in need.supply if nodes >> node & 1))
        for node in machine.numa_ids
    )
