"""The kubelet aligns no claimed device with a pod's exclusive CPUs, so the devices are chosen to suit the CPUs."""

from shim.cache.nodes import NodeInfo
from shim.framework.cycle import CycleState
from shim.framework.numa_columns import occupancy_of
from shim.model.cpulist import ids_of
from shim.model.pod import Pod
from shim.numa.admission import Admitted, admit, aligned
from shim.numa.state import Occupancy
from shim.plugins.predicates.dra.candidates import unmetered
from shim.plugins.predicates.dra.search import Order, Pick, TooHardError, allocate, preference
from shim.plugins.predicates.dra.slices import Device
from shim.plugins.predicates.dra.verdicts import Allocator, Ask


def picks_on(cycle: CycleState, pod: Pod, node: NodeInfo, ask: Ask) -> list[tuple[Pick, Device]]:
    """First the devices on the NUMA nodes of its CPUs, unless that would cost it a better alternative."""
    allocator = cycle.memo(Allocator)
    picks = allocator.picks(cycle, ask, node.row)
    if not (numa_nodes := _predicted_numa_nodes(cycle, pod, node)):
        return picks
    stock, classes = allocator.stock(cycle, node.row), {each.key: each for each in ask.classes}
    near = sum(1 << place for place, device in enumerate(stock.devices) if numa_nodes & _numa_nodes(device))
    try:
        found = near and allocate(stock, ask.specs, classes, unmetered, ask.room, Order(near, ask.pack))
    except TooHardError:
        return picks
    if not found or preference(ask.specs, found) < preference(ask.specs, tuple(pick for pick, _ in picks)):
        return picks
    return [(pick, stock.devices[pick.place]) for pick in found]


def _predicted_numa_nodes(cycle: CycleState, pod: Pod, node: NodeInfo) -> set[int]:
    request = pod.signature.numa_request
    known = occupancy_of(cycle, node) if any(each.cpus for each in request.containers) else None
    if not (isinstance(known, Occupancy) and aligned(request, known)):
        return set()
    grants = outcome.allocation.grants if isinstance(outcome := admit(known, request), Admitted) else ()
    return {number for grant in grants if grant.cpus for number in ids_of(grant.nodes)}


def _numa_nodes(device: Device) -> set[object]:
    """By the standard attribute, or by a driver's own of that name."""
    pairs = zip(device.traits.attributes, device.values, strict=True)
    values = (value for name, value in pairs if name.endswith("/numaNode"))
    return {each for value in values for each in (value if isinstance(value, tuple) else (value,))}
