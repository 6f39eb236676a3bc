"""How large a pod is: for the scheduler's totals, and for the kubelet's resource managers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import field

from shim.model.numa_request import ContainerRequest, NumaRequest, Role
from shim.model.quantity import CPU, HUGE_PAGES, MEMORY, PODS, Quantity, is_extended, nanos, round_up
from shim.model.wire import Count, Wire

Amounts = tuple[tuple[str, int], ...]
"""Resources and their amounts, sorted by name, without zeros."""

Quantities = dict[str, Quantity]

_STAND_INS = {CPU: nanos("100m"), MEMORY: nanos("200Mi")}


class WireResources(Wire):
    requests: Quantities | None = None
    limits: Quantities | None = None


class WirePort(Wire):
    host_port: Count = 0
    protocol: Annotated[str, Literal["TCP", "UDP", "SCTP"]] = ""
    host_ip: str = field(default="", name="hostIP")


class WireContainer(Wire):
    name: str = ""
    image: str = ""
    resources: WireResources | None = None
    ports: list[WirePort] | None = None
    restart_policy: str | None = None


class WireContainerStatus(Wire):
    name: str = ""
    resources: WireResources | None = None
    allocated_resources: Quantities | None = None


Containers = Sequence[tuple[Role, WireContainer]]
"""In the order in which they start."""

Sizes = list[tuple[Role, dict[str, int]]]


def _exact(quantities: Quantities | None) -> dict[str, int]:
    return {name: max(nanos(quantity), 0) for name, quantity in (quantities or {}).items()}


def _requested(resources: WireResources | None) -> dict[str, int]:
    """A limit without a request is the request too, as the API server would have it."""
    return {**_exact(resources.limits), **_exact(resources.requests)} if resources else {}


def _raise_to(total: dict[str, int], other: Mapping[str, int]) -> None:
    for name, size in other.items():
        total[name] = max(total.get(name, 0), size)


def container_sizes(containers: Containers, statuses: Sequence[WireContainerStatus], resize_infeasible: bool) -> Sizes:
    """Each container's requests in billionths. During a resize, the largest of what is asked for and what is held."""
    running = {status.name: status for status in statuses}
    sizes = []
    for role, container in containers:
        size = _requested(container.resources)
        status = running.get(container.name)
        if role != "init" and status and status.resources is not None:
            size = {} if resize_infeasible else size
            _raise_to(size, _exact(status.resources.requests))
            _raise_to(size, _exact(status.allocated_resources))
        sizes.append((role, size))
    return sizes


def scored_size(sizes: Sizes, pod_level: WireResources | None, overhead: Quantities | None) -> tuple[int, int]:
    """CPU and memory with stand-ins, because containers without requests would otherwise all pile onto one node."""
    pooled = pod_level is not None and any(map(_is_pod_level, pod_level.requests or ()))
    named = {*(overhead or ()), *(name for _, size in sizes for name in size)} if pooled else ()
    stand_ins = {name: size for name, size in _STAND_INS.items() if name not in named}
    total = pod_size([(role, stand_ins | size) for role, size in sizes], pod_level, overhead)
    return total.get(CPU, 0), total.get(MEMORY, 0)


def pod_size(sizes: Sizes, pod_level: WireResources | None, overhead: Quantities | None) -> dict[str, int]:
    """The most that the pod needs at any moment, rounded up once."""
    lasting: Counter[str] = Counter()
    peak: dict[str, int] = {}
    for role, size in sizes:
        if role == "init":
            _raise_to(peak, {name: lasting[name] + each for name, each in size.items()})
        else:
            lasting.update(size)
    _raise_to(peak, lasting)
    for name, whole in _exact(pod_level.requests if pod_level else None).items():
        if _is_pod_level(name):
            peak[name] = whole
    for name, extra in _exact(overhead).items():
        peak[name] = peak.get(name, 0) + extra
    return {**{name: round_up(name, size) for name, size in peak.items() if size}, PODS: 1}


def _is_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith(HUGE_PAGES)


def read_numa_request(containers: Containers, pod_level: WireResources | None, single_numa: bool) -> NumaRequest:
    pooled = pod_level is not None and any(map(_is_pod_level, _requested(pod_level)))
    pinned = not pooled and all(_is_guaranteed(container.resources) for _, container in containers)

    def demand(role: Role, container: WireContainer) -> ContainerRequest:
        # Zeros stay: the kubelet makes hints for `gpu: 0`, and they take part in the merge.
        size = {name: round_up(name, each) for name, each in sorted(_requested(container.resources).items())}
        devices = tuple((name, count) for name, count in size.items() if is_extended(name))
        if not pinned:
            return ContainerRequest(container.name, role, devices=devices)
        cpus, fraction = divmod(size[CPU], 1000)
        memory = tuple((name, count) for name, count in size.items() if name != CPU and _is_pod_level(name))
        return ContainerRequest(container.name, role, 0 if fraction else cpus, memory, devices)

    return NumaRequest(tuple(demand(role, container) for role, container in containers), single_numa)


def _is_guaranteed(resources: WireResources | None) -> bool:
    requests, limits = _requested(resources), _exact(resources.limits if resources else None)
    return all(0 < limits.get(name, 0) == requests[name] for name in (CPU, MEMORY))
