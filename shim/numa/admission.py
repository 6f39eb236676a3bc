"""Will this node's kubelet admit the pod, and with what? The one question that the scheduler asks of the replay."""

from msgspec import Struct
from msgspec.structs import replace

from shim.model.cpulist import format_cpulist, ids_of
from shim.model.memos import memo
from shim.model.numa_request import NumaRequest
from shim.model.report import UNKNOWN
from shim.numa import refusal
from shim.numa.allocation import Allocation
from shim.numa.refusal import Refused
from shim.numa.replay import Granted, Undecided, placement_is_moot, replay
from shim.numa.requests import asks_for_any, at_pod_level, exhausts_pool, managed
from shim.numa.score import score
from shim.numa.state import Occupancy


class Admitted(Struct, frozen=True, gc=False):
    allocation: Allocation
    score: int
    """From 0 to 100; higher is better."""


@memo(maxsize=256)
def may_be_aligned(request: NumaRequest) -> bool:
    """Could some kubelet give the pod exclusive CPUs, pinned memory or devices?"""
    return request.single_numa or bool(request.pod_level) or any(map(asks_for_any, request.containers))


def aligned(request: NumaRequest, occupancy: Occupancy) -> bool:
    """Does this kubelet align the pod, or does the pod ask for one NUMA node? If neither, `admit` always admits."""
    machine = occupancy.machine
    if request.pod_level and machine.pod_level_managers is None:
        request = at_pod_level(machine, request)
    return request.single_numa or bool(managed(machine, request).containers)


def admit(occupancy: Occupancy, request: NumaRequest) -> Admitted | Refused:
    machine = occupancy.machine
    if request.pod_level and machine.pod_level_managers is not False:
        if exhausts_pool(machine, request):
            return Refused(refusal.EMPTY_POOL, "its Guaranteed containers take all of the pod-level resources")
        # Where the gate is not known, the pod must pass with it too.
        if isinstance(verdict := _admit(occupancy, managed(machine, at_pod_level(machine, request))), Refused):
            return verdict
    return _admit(occupancy, managed(machine, request))


@memo(maxsize=4096)
def _admit(occupancy: Occupancy, request: NumaRequest) -> Admitted | Refused:
    if request.containers and occupancy.machine.policy == UNKNOWN:
        return Refused(refusal.UNKNOWN_SETTINGS, "its agent cannot read the topology policy; the node's events say why")
    if occupancy.unsettled and request.containers and not placement_is_moot(occupancy.machine, request):
        return Refused(refusal.AWAITING_REPORT, "an unreported pod holds CPUs or memory that cannot be predicted")
    outcome = replay(occupancy, request) if request.containers else Granted(Allocation())
    if isinstance(outcome, Refused):
        return outcome
    if isinstance(outcome, Undecided):
        return outcome.refusal
    if outcome.stolen:
        return _cpu_bug(occupancy, outcome)
    if request.single_numa and len(occupancy.machine.numa_ids) > 1 and outcome.allocation.nodes.bit_count() != 1:
        return _not_single(outcome.allocation)
    allocation = outcome.allocation
    if occupancy.from_counts:
        allocation = Allocation(tuple(replace(grant, cpus=0) for grant in allocation.grants))
    return Admitted(allocation, score(occupancy, outcome.allocation))


def _cpu_bug(occupancy: Occupancy, outcome: Granted) -> Refused:
    reserved = outcome.stolen & occupancy.machine.reserved
    sorts = (("reserved", reserved), ("already assigned", outcome.stolen ^ reserved))
    wrong = refusal.listed(f"{sort} CPU {format_cpulist(cpus)}" for sort, cpus in sorts if cpus)
    detail = f"the kubelet would hand out {wrong}, as its cores or sockets differ in size (Kubernetes issue 124066)"
    return Refused(refusal.CPU_BUG, detail)


def _not_single(allocation: Allocation) -> Refused:
    if allocation.nodes:
        outlook = f"the kubelet would use NUMA nodes {refusal.listed(ids_of(allocation.nodes))}"
    else:
        outlook = "the kubelet would tie nothing of it to a NUMA node"
    return Refused(refusal.NOT_SINGLE_NUMA, f"asks for one NUMA node, but {outlook}")
