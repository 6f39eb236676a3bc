"""What the rules read of a pod's spec. Replicas share one signature, so work done for one serves them all."""

from collections.abc import Callable, Iterator
from hashlib import sha256
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shim.model.affinity import Affinity, Spread, WirePodAffinity, WireSpread, read_affinity, read_spread
from shim.model.memos import BULKY_BYTES, memo
from shim.model.mounts import Mounts, WireVolume, read_mounts
from shim.model.numa_request import NumaRequest, Role
from shim.model.placement import Placement, Toleration, WireNodeAffinity, read_placement
from shim.model.quantity import PODS, QuantityError
from shim.model.sizing import (
    Amounts,
    Containers,
    Holdings,
    Quantities,
    WireContainer,
    WireResources,
    claimed_size,
    container_sizes,
    pod_level_size,
    pod_size,
    read_numa_request,
    scored_size,
)
from shim.model.wire import Wire, interner

NUMA_ANNOTATION = "shim-scheduler/numa"
ANY_ADDRESS = "0.0.0.0"
MOST_VALUES = 8192


class Port(Struct, frozen=True, gc=False):
    number: int
    protocol: str
    address: str


class PodSignature(Struct, frozen=True, cache_hash=True, weakref=True):
    requests: Amounts = ((PODS, 1),)
    scored: tuple[int, int] = (0, 0)
    """CPU and memory as scoring counts a newcomer's: with stand-ins for missing requests, without pod-level ones."""
    scored_on_node: tuple[int, int] = (0, 0)
    """The same once it is on a node, where kube-scheduler does count pod-level requests."""
    placement: Placement = Placement()
    ports: tuple[Port, ...] = ()
    images: tuple[str, ...] = ()
    affinity: Affinity | None = None
    spread: tuple[Spread, ...] = ()
    mounts: Mounts | None = None
    claims: int = 0
    """How many ResourceClaims it has. Replicas' differ in name, so the names are in `Pod.claims`."""
    numa_request: NumaRequest = NumaRequest(())
    unsupported: str = ""
    """Why no node may take the pod: it asks for something that is not implemented, or cannot be read."""
    bulky: bool = False
    unoffered: Amounts = ()
    """Requests that the cache has set aside, because no node has the resource."""

    def request(self, resource: str) -> int:
        for name, size in self.requests:
            if name == resource:
                return size
        return 0


class _WireAffinity(Wire):
    node_affinity: WireNodeAffinity | None = None
    pod_affinity: WirePodAffinity | None = None
    pod_anti_affinity: WirePodAffinity | None = None


class WireSchedulingGroup(Wire):
    pod_group_name: str | None = None


class WirePodClaim(Wire):
    """In a pod's spec, or in its status."""

    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class WireSpec(Wire):
    containers: list[WireContainer] | None = None
    init_containers: list[WireContainer] | None = None
    resources: WireResources | None = None
    overhead: Quantities | None = None
    node_selector: dict[str, str] | None = None
    affinity: _WireAffinity | None = None
    tolerations: list[Toleration] | None = None
    topology_spread_constraints: list[WireSpread] | None = None
    volumes: list[WireVolume] | None = None
    resource_claims: list[WirePodClaim] | None = None
    scheduling_group: WireSchedulingGroup | None = None
    workload_ref: object = None
    host_network: bool | None = None
    host_users: bool | None = None


_DECODER = msgspec.json.Decoder(tuple[str, WireSpec, Holdings, str])
_shared: Callable[[PodSignature], PodSignature] = interner(1024)
"""A pod's signature stays the same object when it starts."""
_shared_placement = interner()
_shared_part = interner(256)
"""Pods that differ in one request have all else in common."""
_in_use: WeakValueDictionary[bytes, PodSignature] = WeakValueDictionary()
"""Each signature, by the digest of what it was first read from. A backlog of distinct pods outgrows the memos."""


@memo(maxsize=1024)
def read_signature(essentials: bytes) -> PodSignature:
    """From the JSON of [namespace, spec, holdings, the NUMA annotation]."""
    if known := _in_use.get(digest := sha256(essentials).digest()):
        return known
    try:
        signature = _read(*_DECODER.decode(essentials))
    except (msgspec.ValidationError, QuantityError) as error:
        cause = str(error).replace("$[1]", "spec")
        return PodSignature(unsupported=f"the pod cannot be read: {cause}", bulky=len(essentials) > BULKY_BYTES)
    signature = replace(signature, bulky=True) if len(essentials) > BULKY_BYTES else signature
    if (shared := _shared(signature)) is signature:
        _in_use[digest] = signature
    return shared


def oversized(essentials: bytes) -> PodSignature | None:
    """For a pod that is on no node: one limit on all lists and maps together, so that it is refused unread."""
    if len(essentials) > MOST_VALUES and (count := essentials.count(b",")) > MOST_VALUES:
        return PodSignature(unsupported=f"the pod has {count} values that scheduling reads; the limit is {MOST_VALUES}")
    return None


def _read(namespace: str, spec: WireSpec, held: Holdings, numa: str) -> PodSignature:
    containers: list[tuple[Role, WireContainer]] = [
        ("sidecar" if each.restart_policy == "Always" else "init", each) for each in spec.init_containers or ()
    ]
    containers += [("app", each) for each in spec.containers or ()]
    sizes, claimed = container_sizes(containers, held), claimed_size(held)
    pod_level = pod_level_size(spec.resources, held)
    affinity, features = spec.affinity or _WireAffinity(), tuple(_node_features(spec, containers))
    placement = read_placement(spec.node_selector, affinity.node_affinity, spec.tolerations, features)
    requests, scored = (
        pod_size(sizes, claimed, pod_level, spec.overhead),
        scored_size(sizes, claimed, {}, spec.overhead),
    )
    signature = PodSignature(
        requests=tuple([_shared_part((_shared_part(name), size)) for name, size in sorted(requests.items())]),
        scored=scored,
        scored_on_node=scored_size(sizes, claimed, pod_level, spec.overhead) if pod_level else scored,
        placement=_shared_placement(placement),
        ports=_host_ports(containers),
        images=_shared_part(tuple([_tagged(container.image) for _, container in containers])),
        affinity=read_affinity(namespace, affinity.pod_affinity, affinity.pod_anti_affinity),
        spread=tuple(map(read_spread, spec.topology_spread_constraints or ())),
        mounts=read_mounts(spec.volumes),
        claims=len(spec.resource_claims or ()),
        numa_request=_shared_part(read_numa_request(containers, spec.resources, numa == "single")),
    )
    unsupported = _unsupported(spec, numa) or _past_a_limit(signature)
    return replace(signature, unsupported=unsupported) if unsupported else signature


def _node_features(spec: WireSpec, containers: Containers) -> Iterator[str]:
    """Those of `nodedeclaredfeatures/features` in kubernetes/component-helpers that bear on scheduling."""
    if any(rule.action == "RestartAllContainers" for _, each in containers for rule in each.restart_policy_rules or ()):
        yield "RestartAllContainersOnContainerExits"
    if spec.host_network and spec.host_users is False:
        yield "UserNamespacesHostNetworkSupport"
    if any(mount.bind_mount_options for _, each in containers for mount in each.volume_mounts or ()):
        yield "VolumeBindMountOptions"


def _host_ports(containers: Containers) -> tuple[Port, ...]:
    return tuple(
        Port(port.host_port, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
        for role, container in containers
        for port in container.ports or ()
        if role != "init" and port.host_port > 0
    )


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _unsupported(spec: WireSpec, numa: str) -> str:
    if spec.scheduling_group:
        return "spec.schedulingGroup is supported only with a podGroupName"
    if spec.workload_ref:
        return "spec.workloadRef is not supported by this scheduler"
    if numa not in ("", "single"):
        return f'the annotation {NUMA_ANNOTATION} must be "single", not {numa[:64]!r}'
    return ""


def _past_a_limit(signature: PodSignature) -> str:
    """Each is far above real use. Placing a pod beyond one would hold up every other tenant's."""
    affinity, placement = signature.affinity or Affinity(), signature.placement
    terms = [*affinity.together, *affinity.apart, *(term for _, term in affinity.preferred)]
    node_terms = [*(placement.required or ()), *(term for _, term in placement.preferred)]
    selectors = [
        placement.selector,
        *(each for term in node_terms for each in (term.labels, term.fields)),
        *(each for term in terms for each in (term.selector, term.namespace_selector)),
        *(each.selector for each in signature.spread),
    ]
    limits = (
        ("containers", len(signature.images), 256),
        ("resource claims", signature.claims, 32),
        ("resource names", len(signature.requests) - 1, 128),  # without the pod's own slot
        ("pod affinity terms and spread constraints", len(terms) + len(signature.spread), 128),
        (
            "topology keys",
            len({each.topology_key for each in terms} | {each.topology_key for each in signature.spread}),
            16,
        ),
        ("node affinity terms", len(node_terms), 512),
        ("selector requirements", sum(len(each.requirements) for each in selectors if each), 1024),
    )
    passed = (f"the pod has {count} {what}; the limit is {most}" for what, count, most in limits if count > most)
    return next(passed, "")
