"""The small kinds that scheduling reads beside pods, nodes and storage."""

from immutables import Map
from msgspec import Raw, Struct
from msgspec.json import decode

from shim.model import resources
from shim.model.membership import ALLOW_PREEMPTION, YUNIKORN, parse_flag
from shim.model.quantity import amount
from shim.model.resources import Resource
from shim.model.selectors import Labels, Selector, WireSelector, read_selector, share_labels
from shim.model.sizing import Amounts, Quantities
from shim.model.wire import Count, Decoder, Mandatory, Metadata, Named, Wire


class PriorityClass(Struct, frozen=True, gc=False):
    key: str
    uid: str
    value: int
    is_default: bool = False
    allow_preemption: bool | None = None


class Namespace(Struct, frozen=True, gc=False):
    key: str
    uid: str
    labels: Labels
    annotations: Map[str, str]
    """Only YuniKorn's."""


class PodSet(Struct, frozen=True, gc=False):
    """A Service or a controller. Its pods are spread by default."""

    key: str
    uid: str
    selector: Selector


class Budget(Struct, frozen=True, gc=False):
    key: str
    uid: str
    selector: Selector
    allowed: int
    disrupted: frozenset[str] = frozenset()
    """The pods whose eviction `allowed` already reflects."""
    ignores_unready: bool = False
    """Whether the eviction API now lets a pod that is not ready go uncounted."""


class ResourceQuota(Struct, frozen=True, gc=False):
    key: str
    uid: str
    left: Amounts
    """What new pods may still request. A bound on limits is taken as one on requests, which are no larger."""
    limits_left: Amounts = ()
    """What their limits may still add up to."""


class _PriorityClass(Wire):
    metadata: Metadata
    value: int = 0
    global_default: bool = False


def decode_priority_class(raw: bytes | Raw) -> PriorityClass:
    wire = decode(raw, type=_PriorityClass)
    allowed = parse_flag((wire.metadata.annotations or {}).get(ALLOW_PREEMPTION, ""))
    return PriorityClass(wire.metadata.name, wire.metadata.uid, wire.value, wire.global_default, allowed)


class _Namespace(Wire):
    metadata: Metadata


def decode_namespace(raw: bytes | Raw) -> Namespace:
    metadata = decode(raw, type=_Namespace).metadata
    annotations = Map((key, value) for key, value in (metadata.annotations or {}).items() if key.startswith(YUNIKORN))
    labels = share_labels({**(metadata.labels or {}), "kubernetes.io/metadata.name": metadata.name})
    return Namespace(metadata.name, metadata.uid, labels, annotations)


class _LabelsSpec(Wire):
    selector: dict[str, str] | None = None


class _ByLabels(Wire):
    metadata: Named
    spec: _LabelsSpec | None = None


def decode_labelled_set(raw: bytes | Raw) -> PodSet:
    """A Service or a ReplicationController."""
    wire = decode(raw, type=_ByLabels)
    return PodSet(wire.metadata.key, wire.metadata.uid, Selector.exactly(wire.spec.selector if wire.spec else None))


class _SelectorSpec(Wire):
    selector: WireSelector | None = None


class _BySelector(Wire):
    metadata: Named
    spec: Mandatory[_SelectorSpec]


def decode_selected_set(raw: bytes | Raw) -> PodSet:
    """A ReplicaSet or a StatefulSet."""
    wire = decode(raw, type=_BySelector)
    return PodSet(wire.metadata.key, wire.metadata.uid, read_selector(wire.spec.selector or WireSelector()))


class _BudgetStatus(Wire):
    disruptions_allowed: int = 0
    observed_generation: Count = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: dict[str, object] | None = None


class _BudgetSpec(_SelectorSpec):
    unhealthy_pod_eviction_policy: str | None = None


class _Budget(Wire):
    metadata: Metadata
    spec: Mandatory[_BudgetSpec]
    status: _BudgetStatus | None = None


def decode_budget(raw: bytes | Raw) -> Budget:
    wire = decode(raw, type=_Budget)
    metadata, status = wire.metadata, wire.status or _BudgetStatus()
    # The eviction API refuses while the controller has not caught up with an edit.
    allowed = status.disruptions_allowed if status.observed_generation >= metadata.generation else 0
    selector = read_selector(wire.spec.selector)
    lenient = (
        wire.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" or status.current_healthy >= status.desired_healthy > 0
    )
    return Budget(metadata.key, metadata.uid, selector, allowed, frozenset(status.disrupted_pods or ()), lenient)


_SPREADING = "the default spreading of replicas is not scored"


class _QuotaSpec(Wire):
    hard: Quantities | None = None


class _QuotaStatus(Wire):
    used: Quantities | None = None


class _ResourceQuota(Wire):
    metadata: Named
    spec: _QuotaSpec | None = None
    status: _QuotaStatus | None = None


def decode_resource_quota(raw: bytes | Raw) -> ResourceQuota:
    wire = decode(raw, type=_ResourceQuota)
    hard, used = (wire.spec or _QuotaSpec()).hard or {}, (wire.status or _QuotaStatus()).used or {}
    left = {}
    for key, most in hard.items():
        name = key.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")
        left[key] = name, amount(name, most) - amount(name, used.get(key, 0))
    on_limits = tuple(each for key, each in left.items() if key.startswith("limits."))
    return ResourceQuota(wire.metadata.key, wire.metadata.uid, tuple(left.values()), on_limits)


KINDS: dict[Resource, Decoder] = {
    resources.NAMESPACES: Decoder(
        decode_namespace, _Namespace, "namespace selectors and namespaces' queue annotations are not judged"
    ),
    resources.PRIORITY_CLASSES: Decoder(
        decode_priority_class, _PriorityClass, "new pods have priority 0, and classes protect no victims"
    ),
    resources.DISRUPTION_BUDGETS: Decoder(decode_budget, _Budget, "no eviction is certain"),
    resources.RESOURCE_QUOTAS: Decoder(decode_resource_quota, _ResourceQuota, "quotas are not checked"),
    resources.SERVICES: Decoder(decode_labelled_set, _ByLabels, _SPREADING),
    resources.REPLICA_SETS: Decoder(decode_selected_set, _BySelector, _SPREADING),
    resources.STATEFUL_SETS: Decoder(decode_selected_set, _BySelector, _SPREADING),
    resources.REPLICATION_CONTROLLERS: Decoder(decode_labelled_set, _ByLabels, _SPREADING),
}
