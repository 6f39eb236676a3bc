"""Puts a refused merge into words, with the numbers that a person needs to see why."""

from collections.abc import Sequence

from shim.model.cpulist import ids_of
from shim.model.quantity import CPU
from shim.numa.hints import Hints, Need, preferred_masks
from shim.numa.machine import Machine
from shim.numa.refusal import counted, figure, listed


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
