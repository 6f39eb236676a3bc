"""How large a pod is: for the scheduler's totals, and for the kubelet's resource managers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Struct, field

from shim.model.numa_request import POOL, ContainerRequest, NumaRequest, Role
from shim.model.quantity import CLASS_RESOURCE, CPU, HUGE_PAGES, MEMORY, PODS, Quantity, is_extended, nanos, round_up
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


class WireRestartRule(Wire):
    action: str = ""


class WireVolumeMount(Wire):
    bind_mount_options: list[str] | None = None


class WireContainer(Wire):
    name: str = ""
    image: str = ""
    resources: WireResources | None = None
    ports: list[WirePort] | None = None
    restart_policy: str | None = None
    restart_policy_rules: list[WireRestartRule] | None = None
    volume_mounts: list[WireVolumeMount] | None = None


class WireContainerStatus(Wire):
    name: str = ""
    resources: WireResources | None = None
    allocated_resources: Quantities | None = None


class _ClaimedAmount(Wire):
    name: str = ""
    quantity: Quantity | None = None
    per_pod: Quantity | None = None
    per_container: Quantity | None = None


class WireClaimStatus(Wire):
    """What a DRA claim takes of its node's own resources: `resources` in Kubernetes 1.36, the two lists since."""

    containers: list[str] | None = None
    resources: Quantities | None = None
    mapping: list[_ClaimedAmount] | None = None
    overhead: list[_ClaimedAmount] | None = None


class Holdings(Struct, array_like=True, gc=False):
    """What a pod's status says that it holds."""

    containers: list[WireContainerStatus]
    resources: WireResources | None
    allocated: Quantities | None
    claims: list[WireClaimStatus] | None
    resize_infeasible: bool


Containers = Sequence[tuple[Role, WireContainer]]
"""In the order in which they start."""

Size = dict[str, int]
"""In billionths."""

Sizes = list[tuple[Role, Size]]


def _exact(quantities: Quantities | None) -> dict[str, int]:
    return {name: max(nanos(quantity), 0) for name, quantity in (quantities or {}).items()}


def _requested(resources: WireResources | None) -> dict[str, int]:
    """A limit without a request is the request too, as the API server would have it."""
    return {**_exact(resources.limits), **_exact(resources.requests)} if resources else {}


def _raise_to(total: dict[str, int], other: Mapping[str, int]) -> None:
    for name, size in other.items():
        total[name] = max(total.get(name, 0), size)


def _resized(asked: Size, actual: WireResources, allocated: Quantities | None, held: Holdings) -> Size:
    """During a resize, the largest of what is asked for and what is held."""
    size = {} if held.resize_infeasible else asked
    _raise_to(size, _exact(actual.requests))
    _raise_to(size, _exact(allocated))
    return size


def container_sizes(containers: Containers, held: Holdings) -> Sizes:
    running = {status.name: status for status in held.containers}
    sizes = []
    for role, container in containers:
        size = _requested(container.resources)
        status = running.get(container.name)
        if role != "init" and status and status.resources is not None:
            size = _resized(size, status.resources, status.allocated_resources, held)
        sizes.append((role, size))
    return sizes


def pod_level_size(resources: WireResources | None, held: Holdings) -> Size:
    """What takes the place of the containers' sum."""
    size = _exact(resources.requests if resources else None)
    if held.resources is not None and any(map(_is_pod_level, size)):
        size = _resized(size, held.resources, held.allocated, held)
    return {name: whole for name, whole in size.items() if _is_pod_level(name)}


def claimed_size(held: Holdings) -> Size:
    total: Counter[str] = Counter()
    for claim in held.claims or ():
        total.update(_exact(claim.resources))
        for each in (*(claim.mapping or ()), *(claim.overhead or ())):
            parts = (each.quantity, 1), (each.per_pod, 1), (each.per_container, len(claim.containers or ()))
            total[each.name] += sum(max(nanos(quantity), 0) * times for quantity, times in parts if quantity)
    return total


def scored_size(sizes: Sizes, claimed: Size, pod_level: Size, overhead: Quantities | None) -> tuple[int, int]:
    """CPU and memory with stand-ins, because containers without requests would otherwise all pile onto one node."""
    named = {*(overhead or ()), *(name for _, size in sizes for name in size)} if pod_level else ()
    stand_ins = {name: size for name, size in _STAND_INS.items() if name not in named}
    total = pod_size([(role, stand_ins | size) for role, size in sizes], claimed, pod_level, overhead)
    return total.get(CPU, 0), total.get(MEMORY, 0)


def pod_size(sizes: Sizes, claimed: Size, pod_level: Size, overhead: Quantities | None) -> dict[str, int]:
    """The most that the pod needs at any moment, rounded up once."""
    lasting: Counter[str] = Counter()
    peak: dict[str, int] = {}
    for role, size in sizes:
        if role == "init":
            _raise_to(peak, {name: lasting[name] + each for name, each in size.items()})
        else:
            lasting.update(size)
    _raise_to(peak, lasting)
    for name, extra in claimed.items():
        peak[name] = peak.get(name, 0) + extra
    peak |= pod_level
    for name, extra in _exact(overhead).items():
        peak[name] = peak.get(name, 0) + extra
    return {**{name: round_up(name, size) for name, size in peak.items() if size}, PODS: 1}


def _is_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith(HUGE_PAGES)


def read_numa_request(containers: Containers, pod_level: WireResources | None, single_numa: bool) -> NumaRequest:
    pooled = pod_level is not None and any(map(_is_pod_level, _requested(pod_level)))
    pinned = not pooled and all(_is_guaranteed(container.resources) for _, container in containers)
    demands = tuple(_demand(each.name, role, each.resources, pinned) for role, each in containers)
    if not (pooled and _is_guaranteed(pod_level)):
        return NumaRequest(demands, single_numa)
    slices = (_demand(each.name, role, each.resources, _is_guaranteed(each.resources)) for role, each in containers)
    return NumaRequest(demands, single_numa, (_demand(POOL, "sidecar", pod_level, pinned=True), *slices))


def _demand(container: str, role: Role, resources: WireResources | None, pinned: bool) -> ContainerRequest:
    # Zeros stay: the kubelet makes hints for `gpu: 0`, and they take part in the merge.
    size = {name: round_up(name, each) for name, each in sorted(_requested(resources).items())}
    devices = tuple(
        (name, count) for name, count in size.items() if is_extended(name) or name.startswith(CLASS_RESOURCE)
    )
    if not pinned:
        return ContainerRequest(container, role, devices=devices)
    cpus, fraction = divmod(size[CPU], 1000)
    memory = tuple((name, count) for name, count in size.items() if name != CPU and _is_pod_level(name))
    return ContainerRequest(container, role, 0 if fraction else cpus, memory, devices)


def _is_guaranteed(resources: WireResources | None) -> bool:
    requests, limits = _requested(resources), _exact(resources.limits if resources else None)
    return all(0 < limits.get(name, 0) == requests[name] for name in (CPU, MEMORY))
