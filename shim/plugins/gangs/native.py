"""Kubernetes' own PodGroup, which pods name in `spec.schedulingGroup`."""

from typing import Annotated, Any

from msgspec.structs import replace

from shim.cache.listers import Listers
from shim.cache.pod_info import GangKey
from shim.cache.state import State
from shim.framework.declarations import FieldError, PodGroup, PodGroupSource, group_decoder, member_count
from shim.framework.gang import Disruption, TopologyRequest
from shim.framework.writes import Patch, Progress, StatusPatch
from shim.model.pod import Pod, PreemptionPolicy
from shim.model.resources import Resource
from shim.model.wire import Named, Wire

NATIVE_POD_GROUPS = Resource(
    "PodGroup", "scheduling.k8s.io/v1beta1", "podgroups", True, optional=True, other_versions=("v1alpha3", "v1alpha2")
)
_DISRUPTION_TARGET = "DisruptionTarget"
_MODES = {"Pod": Disruption.SINGLE, "single": Disruption.SINGLE, "PodGroup": Disruption.ALL, "all": Disruption.ALL}


class _Basic(Wire):
    pass


class _Gang(Wire):
    min_count: int | None = None


class Policy(Wire):
    basic: _Basic | None = None
    gang: _Gang | None = None


class _Level(Wire):
    key: str = ""


class Constraints(Wire):
    topology: list[_Level] | None = None


class _Spec(Wire):
    scheduling_policy: Policy | None = None
    scheduling_constraints: Constraints | None = None
    disruption_mode: Annotated[str | dict[str, Any] | None, object] = None
    """A word in v1alpha2, and later an object with one key."""
    priority_class_name: str | None = None
    """Ignored: no admission rule holds it to what the pods may have."""
    preemption_policy: PreemptionPolicy | None = None
    parent_composite_pod_group_name: str | None = None


class _PodGroup(Wire):
    metadata: Named
    spec: _Spec | None = None


def _read(wire: _PodGroup, group: PodGroup) -> PodGroup:
    spec = wire.spec or _Spec()
    policy = spec.scheduling_policy or Policy()
    if spec.parent_composite_pod_group_name:
        raise FieldError("spec.parentCompositePodGroupName is not supported by this scheduler")
    if (policy.basic is None) == (policy.gang is None):
        raise FieldError("spec.schedulingPolicy must have one of basic and gang")
    disruption, topology = _disruption(spec.disruption_mode), _topology(spec.scheduling_constraints, group)
    if policy.gang:
        size = member_count("spec.schedulingPolicy.gang.minCount", policy.gang.min_count, least=1)
    else:  # its pods start one by one, but may still have to stay together
        size = int(topology is not None or disruption is Disruption.ALL)
    return replace(
        group,
        size=size,
        disruption=disruption,
        topology=topology,
        preempts=spec.preemption_policy != "Never",
    )


def _disruption(mode: str | dict[str, Any] | None) -> Disruption:
    word = "+".join(key for key in mode if mode[key] is not None) if isinstance(mode, dict) else mode
    if (word := word or "single") not in _MODES:
        raise FieldError(f"spec.disruptionMode is {word[:40]!r}, not one of {', '.join(_MODES)}")
    return _MODES[word]


def _topology(constraints: Constraints | None, group: PodGroup) -> TopologyRequest | None:
    field = "spec.schedulingConstraints.topology"
    if not (constraints and (levels := constraints.topology)):
        return None
    if levels[1:] or not levels[0].key:
        raise FieldError(f"{field} must have one entry, with a key")
    return TopologyRequest(True, f"{field} of {Native.name} {group.key}", label=levels[0].key)


class Native(PodGroupSource):
    name = "Kubernetes PodGroup"
    kind = NATIVE_POD_GROUPS
    kinds = {kind: group_decoder(_PodGroup, _read, "the sizes of Kubernetes' own PodGroups are unknown")}
    native = True

    def gang_of(self, pod: Pod, app_id: str) -> str:
        return pod.scheduling_group

    def as_member(self, listers: Listers, pod: Pod) -> Pod:
        """The Job controller may give every Job a `basic` group, whose pods are like any others."""
        group = self.group(listers, pod.namespace, pod.scheduling_group) if pod.scheduling_group else None
        if group is None or group.fault:
            return pod
        name = pod.scheduling_group if group.size else ""
        return replace(pod, scheduling_group=name, preempts=pod.preempts and group.preempts)

    def status_patch(self, state: State, key: GangKey) -> StatusPatch | None:
        group = self.declaration(state.listers, key)
        return StatusPatch(self.kind, group, _status) if group and (group.size or group.fault) else None


def _status(group: PodGroup, progress: Progress) -> Patch:
    conditions = {each.get("type"): each for each in progress.status.get("conditions") or ()}

    def holds(kind: str) -> bool:
        return bool(conditions.get(kind, {}).get("status") == "True")

    def put(kind: str, status: bool, reason: str, message: str) -> None:
        old = conditions.get(kind, {})
        since = old.get("lastTransitionTime") if holds(kind) == status else None
        said = {"type": kind, "status": str(status), "reason": reason, "message": message}
        conditions[kind] = old | said | {"lastTransitionTime": since or progress.time}

    is_final = not progress.api_version.endswith("v1alpha2")
    scheduled = "PodGroupInitiallyScheduled" if is_final else "PodGroupScheduled"
    why = next((entry.pod.condition[1] for entry in progress.gang.pending if entry.pod.condition), "")
    if progress.is_bound:
        put(scheduled, True, "Scheduled", "")
        if holds(_DISRUPTION_TARGET):
            put(_DISRUPTION_TARGET, False, "Scheduled", "")
    elif why and not (is_final and holds(scheduled)):
        put(scheduled, False, "Unschedulable", why)
    if (degraded := progress.gang.degraded) or holds("Degraded"):
        put("Degraded", bool(degraded), "BelowMinimum" if degraded else "Resolved", degraded)
    if progress.evicted and not progress.gang.placed:
        put(_DISRUPTION_TARGET, True, "PreemptionByScheduler", "its pods were evicted to make room for others")
    return {"conditions": list(conditions.values())} if conditions else {}
