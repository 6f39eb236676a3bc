"""A pod's NUMA request, as one machine's kubelet reads it."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

from shim.model.numa_request import ContainerRequest, NumaRequest
from shim.model.quantity import CPU
from shim.numa.machine import Machine


def asks_for_any(container: ContainerRequest) -> bool:
    return bool(container.cpus or container.memory or any(count for _, count in container.devices))


@lru_cache(maxsize=4096)
def managed(machine: Machine, request: NumaRequest) -> NumaRequest:
    """Only what the machine's managers hand out. No containers are left if that is nothing."""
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


@lru_cache(maxsize=4096)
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
