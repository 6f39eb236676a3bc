"""A pod's NUMA request, as one machine's kubelet reads it."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from shim.model.memos import memo
from shim.model.numa_request import ContainerRequest, NumaRequest
from shim.model.quantity import CPU, MEMORY
from shim.numa.machine import Machine


def asks_for_any(container: ContainerRequest) -> bool:
    return bool(container.cpus or container.memory or any(count for _, count in container.devices))


@memo(maxsize=4096)
def managed(machine: Machine, request: NumaRequest) -> NumaRequest:
    """Only what the machine's managers hand out. No containers are left if that is nothing."""
    if request.pod_level and machine.pod_level_managers:
        request = at_pod_level(machine, request)
    containers = [
        ContainerRequest(
            container.name,
            container.role,
            container.cpus if machine.pins_cpus else 0,
            container.memory if machine.memory else (),
            tuple(entry for entry in container.devices if entry[0] in machine.pools),
        )
        for container in request.containers
    ]
    if not any(map(asks_for_any, containers)):
        containers = []
    # A limit of 0 devices stays: it gets nothing, but its hints take part in the merge.
    return NumaRequest(tuple(c for c in containers if c.cpus or c.memory or c.devices), request.single_numa)


def at_pod_level(machine: Machine, request: NumaRequest) -> NumaRequest:
    """Under `PodLevelResourceManagers`. In pod scope, the containers' CPUs and memory come out of the pod's pool."""
    pool, *containers = request.pod_level
    if machine.pod_scope:
        containers = [pool, *(replace(container, cpus=0, memory=()) for container in containers)]
    return NumaRequest(tuple(containers), request.single_numa)


def exhausts_pool(machine: Machine, request: NumaRequest) -> bool:
    """Would the Guaranteed containers take all of the pod's pool, while another container has to run in the rest?"""
    pool, *containers = request.pod_level

    def exhausts(size: Callable[[ContainerRequest], int]) -> bool:
        left, shared = size(pool), False
        for container in containers:
            if container.role != "init":
                left, shared = left - size(container), shared or not size(container)
            elif left <= 0 and not size(container):
                return True
        return shared and left <= 0

    return machine.pod_scope and (
        (machine.pins_cpus and pool.cpus > 0 and exhausts(lambda container: container.cpus))
        or (bool(machine.memory) and exhausts(lambda container: dict(container.memory).get(MEMORY, 0)))
    )


@memo(maxsize=4096)
def whole_pod(request: NumaRequest) -> ContainerRequest:
    """What the pod scope makes hints for."""
    # The memory manager overlooks a huge page size that no app container asks for.
    overlooked = {resource for container in request.containers for resource, _ in container.memory}
    overlooked -= {resource for c in request.containers if c.role == "app" for resource, _ in c.memory}
    return ContainerRequest(
        name="",
        cpus=dict(_peak(request, lambda container: [(CPU, container.cpus)]))[CPU],
        memory=tuple(entry for entry in _peak(request, lambda c: c.memory) if entry[0] not in overlooked),
        devices=_peak(request, lambda container: container.devices),
    )


def _peak(
    request: NumaRequest, amounts: Callable[[ContainerRequest], Iterable[tuple[str, int]]]
) -> tuple[tuple[str, int], ...]:
    """The most in use at once: sidecars and app containers add up, and an init container joins those before it."""
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in request.containers:
        for resource, count in amounts(container):
            peak[resource] = max(peak[resource], running[resource] + count)
            if container.role != "init":
                running[resource] += count
    return tuple(sorted(peak.items()))
