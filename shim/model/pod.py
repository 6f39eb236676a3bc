"""A pod, cut down to what scheduling reads. Decoding is the hottest path of a start-up, hence the memos."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from sys import intern
from typing import Annotated, Generic, Literal, TypeVar

import msgspec
from immutables import Map
from msgspec import Raw, Struct, field

from shim.model.durations import positive_duration
from shim.model.membership import Membership, MembershipAnnotations, read_membership
from shim.model.memos import BULKY_BYTES, memo
from shim.model.mounts import WireVolume
from shim.model.selectors import Labels, share_labels
from shim.model.signature import (
    NUMA_ANNOTATION,
    PodSignature,
    WirePodClaim,
    WireSchedulingGroup,
    WireSpec,
    oversized,
    read_signature,
)
from shim.model.sizing import Quantities, WireClaimStatus, WireContainerStatus, WirePort, WireResources, WireVolumeMount
from shim.model.wire import Mandatory, Named, OwnerReference, Wire, interner, seconds

ALLOCATION_ANNOTATION = "shim-scheduler/allocation"
RUN_TIME_ANNOTATION = "shim-scheduler/run-time"
DEFAULT_SCHEDULER = "default-scheduler"
PreemptionPolicy = Annotated[str, Literal["PreemptLowerPriority", "Never"]]


class Pod(Struct, frozen=True, gc=False):
    key: str
    uid: str
    namespace: str
    labels: Labels
    signature: PodSignature
    membership: Membership
    scheduler: str = DEFAULT_SCHEDULER
    service_account: str = "default"
    node: str = ""
    nominated: str = ""
    priority: int | None = None
    priority_class: str = ""
    preempts: bool = True
    owner: OwnerReference | None = None
    """Its controller."""
    mirror_of: str = ""
    """For a static pod, the UID by which its kubelet knows it."""
    prediction: str = ""
    phase: str = "Pending"
    gated: bool = False
    deleting: bool = False
    deletion_time: float = 0.0
    """When its grace period ends."""
    grace_seconds: int = 0
    ready: bool = True
    """False only where a pod that has started says so. Before that, a change would only cost an update."""
    runs_to_completion: bool = False
    run_time: float = 0.0
    """How long it says that it runs, if it does."""
    created: float = 0.0
    scheduled: float = 0.0
    started: float = 0.0
    condition: tuple[str, str] | None = None
    """The reason and message of `PodScheduled=False`."""
    pull_secrets: tuple[str, ...] = ()
    """Kept only where the pod declares a gang, whose placeholders need them."""
    claims: tuple[tuple[str, bool], ...] = ()
    """Its ResourceClaims' names, and whether each comes from a template. One that is not made yet has no name."""
    claim_templates: tuple[str, ...] = ()
    annotations: Map[str, str] = Map()
    """Only those that a plugin has declared."""
    scheduling_group: str = ""
    """The name of its PodGroup, of Kubernetes' own kind."""

    @property
    def name(self) -> str:
        return self.key[len(self.namespace) + 1 :]

    @property
    def bulky(self) -> bool:
        """The memos that it has filled are worth emptying once it has gone."""
        who = self.membership
        return self.signature.bulky or len(self.labels) > 64 or len(who.task_groups) + len(who.groups) > BULKY_BYTES

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def belongs_to_node(self) -> bool:
        """A DaemonSet's pod or a static pod: evicted, it would come straight back."""
        return bool(self.mirror_of) or (self.owner is not None and self.owner.kind in ("DaemonSet", "Node"))


class _Annotations(MembershipAnnotations, frozen=True):
    numa: str = field(default="", name=NUMA_ANNOTATION)
    prediction: str = field(default="", name=ALLOCATION_ANNOTATION)
    run_time: str = field(default="", name=RUN_TIME_ANNOTATION)
    mirror_of: str = field(default="", name="kubernetes.io/config.mirror")


A = TypeVar("A", bound=_Annotations)


class _Metadata(Named, Generic[A]):
    labels: dict[str, str] | None = None
    annotations: A | None = None
    owner_references: list[OwnerReference] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None


_NULL = Raw(b"null")


class _Container(Wire):
    name: str = ""
    image: str = ""
    resources: Raw = _NULL
    ports: list[WirePort] | None = None
    restart_policy: str | None = None
    restart_policy_rules: Raw = _NULL
    volume_mounts: list[WireVolumeMount] | None = None


class _Spec(Wire):
    """The parts that make the signature stay raw: they are parsed, as a WireSpec, only when first seen."""

    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    resources: Raw = _NULL
    overhead: Raw = _NULL
    node_selector: Raw = _NULL
    affinity: Raw = _NULL
    tolerations: Raw = _NULL
    topology_spread_constraints: Raw = _NULL
    resource_claims: list[WirePodClaim] | None = None
    scheduling_group: WireSchedulingGroup | None = None
    workload_ref: Raw = _NULL
    host_network: bool | None = None
    host_users: bool | None = None
    volumes: list[WireVolume] | None = None
    node_name: str | None = None
    scheduler_name: str | None = None
    service_account_name: str | None = None
    priority: int | None = None
    priority_class_name: str | None = None
    preemption_policy: PreemptionPolicy | None = None
    restart_policy: str | None = None
    termination_grace_period_seconds: int | None = None
    active_deadline_seconds: int | None = None
    scheduling_gates: list[Named] | None = None
    image_pull_secrets: list[Named] | None = None


class _Condition(Wire):
    type: Mandatory[str] = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _ContainerStatus(Wire):
    name: str = ""
    resources: Raw = _NULL
    allocated_resources: Raw = _NULL


class _Status(Wire):
    phase: str = "Pending"
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: list[_Condition] | None = None
    container_statuses: list[Annotated[_ContainerStatus, WireContainerStatus]] | None = None
    init_container_statuses: list[Annotated[_ContainerStatus, WireContainerStatus]] | None = None
    resources: Annotated[Raw, WireResources] = _NULL
    allocated_resources: Annotated[Raw, Quantities] = _NULL
    claims: Annotated[Raw, list[WireClaimStatus]] = field(default=_NULL, name="nodeAllocatableResourceClaimStatuses")
    resource_claim_statuses: list[WirePodClaim] | None = None
    resize: str = ""
    """Before Kubernetes 1.33, in place of the condition `PodResizePending`."""


class _Pod(Wire, Generic[A]):
    metadata: _Metadata[A]
    spec: Mandatory[Annotated[_Spec, WireSpec]]
    status: _Status | None = None


WIRE_POD = _Pod[_Annotations]
_encode = msgspec.json.Encoder().encode
_shared_condition = interner(256)
_NONE_DECLARED: Map[str, str] = Map()
_NO_ANNOTATIONS, _NO_STATUS, _NO_CONDITION = _Annotations(), _Status(), _Condition()


def pod_decoder(annotations: Sequence[str] = ()) -> Callable[[bytes | Raw], Pod]:
    """A decoder that also keeps these annotations. Others are skipped unread, since some are very large."""
    declared = [(f"declared_{number}", str, field(default="", name=key)) for number, key in enumerate(annotations)]
    notes_type = msgspec.defstruct("Annotations", declared, bases=(_Annotations,), frozen=True)
    decode_wire = msgspec.json.Decoder(_Pod[notes_type]).decode  # type: ignore[valid-type]
    keys, first = tuple(annotations), len(_Annotations.__struct_fields__)

    def decode(raw: bytes | Raw) -> Pod:
        wire = decode_wire(raw)
        texts = msgspec.structs.astuple(notes)[first:] if (notes := wire.metadata.annotations) else ()
        return _read(wire, _declared(keys, texts) if any(texts) else _NONE_DECLARED)

    return decode


decode_pod = pod_decoder()


@memo(maxsize=256)
def _declared(keys: tuple[str, ...], texts: tuple[str, ...]) -> Map[str, str]:
    return Map({key: text for key, text in zip(keys, texts, strict=True) if text})


def _read(wire: _Pod[A], declared: Map[str, str]) -> Pod:
    metadata, spec, status = wire.metadata, wire.spec, wire.status or _NO_STATUS
    notes = metadata.annotations or _NO_ANNOTATIONS
    key, namespace = metadata.key, intern(metadata.namespace or "default")
    labels = share_labels(metadata.labels)
    scheduled, resize_infeasible, ready = _NO_CONDITION, status.resize == "Infeasible", True
    for condition in status.conditions or ():
        if condition.type == "PodScheduled":
            scheduled = condition
        elif condition.type == "Ready":
            ready = condition.status == "True"
        elif condition.type == "PodResizePending":
            resize_infeasible = condition.reason == "Infeasible"
    deleting = metadata.deletion_timestamp is not None
    node, spec.node_name = spec.node_name or "", None
    account, spec.service_account_name = spec.service_account_name or "default", None
    if group := (spec.scheduling_group and spec.scheduling_group.pod_group_name) or "":
        spec.scheduling_group = None  # like pods of different groups share a signature
    run_time, spec.active_deadline_seconds = float(spec.active_deadline_seconds or 0), None
    named = spec.resource_claims
    templates = tuple([intern(it) for each in named if (it := each.resource_claim_template_name)]) if named else ()
    if claims := _claims(spec.resource_claims, status) if spec.resource_claims else ():
        spec.resource_claims = [WirePodClaim()] * len(claims)
    spec.volumes = [volume for volume in spec.volumes or () if volume.matters()]
    statuses = [*(status.init_container_statuses or ()), *(status.container_statuses or ())]
    holdings = statuses, status.resources, status.allocated_resources, status.claims, resize_infeasible
    essentials = _encode((namespace, spec, holdings, notes.numa))
    refused = None if node or status.nominated_node_name else oversized(essentials)
    if refused:  # it holds nothing, and the cache would index each of its claims
        claims = templates = ()
    if notes.run_time:
        try:
            run_time = min(positive_duration(notes.run_time), run_time or math.inf)
        except ValueError as error:
            fault = f"the annotation {RUN_TIME_ANNOTATION} cannot be read: {error}"
            refused = refused or msgspec.structs.replace(read_signature(essentials), unsupported=fault)
    return Pod(
        key=key,
        uid=metadata.uid or key,
        namespace=namespace,
        labels=labels,
        signature=refused or read_signature(essentials),
        membership=read_membership(labels, notes),
        scheduler=intern(spec.scheduler_name or DEFAULT_SCHEDULER),
        service_account=intern(account),
        node=intern(node),
        nominated=status.nominated_node_name,
        priority=spec.priority,
        priority_class=intern(spec.priority_class_name or ""),
        preempts=spec.preemption_policy != "Never",
        owner=_controller(tuple(metadata.owner_references)) if metadata.owner_references else None,
        mirror_of=notes.mirror_of,
        prediction=notes.prediction if node else "",
        phase=intern(status.phase),
        gated=bool(spec.scheduling_gates),
        deleting=deleting,
        deletion_time=seconds(metadata.deletion_timestamp),
        grace_seconds=(metadata.deletion_grace_period_seconds if deleting else spec.termination_grace_period_seconds)
        or 0,
        ready=ready or status.phase == "Pending",
        runs_to_completion=spec.restart_policy in ("Never", "OnFailure"),
        run_time=run_time,
        created=seconds(metadata.creation_timestamp),
        scheduled=seconds(scheduled.last_transition_time) if node else 0.0,
        started=seconds(status.start_time),
        condition=_shared_condition((scheduled.reason, scheduled.message)) if scheduled.status == "False" else None,
        claims=claims,
        claim_templates=templates,
        pull_secrets=tuple(each.name for each in spec.image_pull_secrets or ()) if notes.task_groups else (),
        annotations=declared,
        scheduling_group=intern(group),
    )


def _claims(entries: list[WirePodClaim], status: _Status) -> tuple[tuple[str, bool], ...]:
    """A template's entry whose status names no claim needs none."""
    made = {each.name: each.resource_claim_name for each in status.resource_claim_statuses or ()}
    names = ((each.resource_claim_name or made.get(each.name, ""), not each.resource_claim_name) for each in entries)
    return tuple((name, generated) for name, generated in names if name is not None)


@memo(maxsize=2048)
def _controller(owners: tuple[OwnerReference, ...]) -> OwnerReference | None:
    return next((owner for owner in owners if owner.controller), None)
