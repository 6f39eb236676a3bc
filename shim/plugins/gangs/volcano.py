"""Volcano's PodGroup, which pods name in an annotation."""

from collections.abc import Iterator

from msgspec.structs import replace

from shim.cache.listers import Listers
from shim.cache.pod_info import GangKey
from shim.cache.state import State
from shim.framework.declarations import FieldError, PodGroup, PodGroupSource, group_decoder, member_count, min_resources
from shim.framework.gang import TopologyRequest
from shim.framework.writes import Patch, Progress, StatusPatch
from shim.model.membership import VOLCANO_GROUP, in_queue_of_group
from shim.model.pod import Pod
from shim.model.quantity import Quantity
from shim.model.resources import Resource
from shim.model.rights import Right, rights_to
from shim.model.wire import Named, Wire

VOLCANO_POD_GROUPS = Resource("PodGroup", "scheduling.volcano.sh/v1beta1", "podgroups", True, optional=True)
ROLE = "volcano.sh/task-spec"
_OTHER_GROUP = "scheduling.volcano.sh/group-name"
_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"


class NetworkTopology(Wire):
    mode: str | None = None
    highest_tier_allowed: int | None = None
    highest_tier_name: str | None = None


class _Spec(Wire):
    min_member: int | None = None
    min_task_member: dict[str, int] | None = None
    min_resources: dict[str, Quantity] | None = None
    queue: str | None = None
    priority_class_name: str | None = None
    """Ignored: no admission rule holds it to what the pods may have."""
    network_topology: NetworkTopology | None = None
    sub_group_policy: list[Named] | None = None


class _Status(Wire):
    phase: str | None = None


class _PodGroup(Wire):
    metadata: Named
    spec: _Spec | None = None
    status: _Status | None = None


def _read(wire: _PodGroup, group: PodGroup) -> PodGroup:
    spec = wire.spec or _Spec()
    if spec.sub_group_policy:
        raise FieldError("spec.subGroupPolicy is not supported by this scheduler")
    size = member_count("spec.minMember", spec.min_member or 0)  # Go's clients leave a zero out
    by_role = {role: member_count(f"spec.minTaskMember.{role}", n) for role, n in (spec.min_task_member or {}).items()}
    return replace(
        group,
        size=size or 1,
        by_role=tuple(sorted(by_role.items())) if sum(by_role.values()) <= size else (),  # Volcano's own rule
        min_resources=min_resources(spec.min_resources),
        queue="" if spec.queue in (None, "default") else spec.queue,  # the API server writes that one
        topology=_topology(spec.network_topology, group) if spec.network_topology else None,
        admitted=bool(wire.status and wire.status.phase not in (None, "", "Pending")),
    )


def _topology(given: NetworkTopology, group: PodGroup) -> TopologyRequest:
    mode, tier, tier_name = given.mode or "hard", given.highest_tier_allowed, given.highest_tier_name or ""
    if mode not in ("hard", "soft"):
        raise FieldError(f"spec.networkTopology.mode is {mode[:40]!r}, not hard or soft")
    if tier is not None and tier < 0:
        raise FieldError("spec.networkTopology.highestTierAllowed is negative")
    if tier is not None and tier_name:
        raise FieldError("spec.networkTopology has both highestTierAllowed and highestTierName")
    field = f"spec.networkTopology of {Volcano.name} {group.key}"
    return TopologyRequest(mode == "hard", field, tier=tier, tier_name=tier_name)


class Volcano(PodGroupSource):
    name = "Volcano PodGroup"
    kind = VOLCANO_POD_GROUPS
    kinds = {kind: group_decoder(_PodGroup, _read, "the sizes of Volcano's PodGroups are unknown")}
    annotations = (VOLCANO_GROUP, _OTHER_GROUP, _MIN_MEMBER, ROLE)

    def __init__(self, admits: bool = False) -> None:
        self._admits = admits
        """Volcano's scheduler writes the status of every group, whoever schedules its pods. So only one of us may."""

    def rights(self) -> list[Right]:
        return rights_to("get patch", self.kind) if self._admits else []

    def gang_of(self, pod: Pod, app_id: str) -> str:
        if not (notes := pod.annotations):
            return ""
        # Volcano's controller is about to make a group of this name for such a pod.
        coming = f"podgroup-{(pod.owner or pod).uid}" if _MIN_MEMBER in notes else ""
        return notes.get(VOLCANO_GROUP) or notes.get(_OTHER_GROUP) or coming

    def role_of(self, pod: Pod) -> str:
        return pod.annotations.get(ROLE) or pod.labels.get(ROLE, "")

    def as_member(self, listers: Listers, pod: Pod) -> Pod:
        group = self.group(listers, pod.namespace, name) if (name := self.gang_of(pod, "")) else None
        return replace(pod, membership=in_queue_of_group(pod.membership, group.queue)) if group else pod

    def awaiting_admission(self, listers: Listers) -> Iterator[GangKey]:
        for group in listers.all_of(self.kind) if self._admits else ():
            if not group.admitted or group.fault:  # only its pods can tell what is wrong with it
                yield GangKey(self.name, *group.key.split("/"))

    def status_patch(self, state: State, key: GangKey) -> StatusPatch | None:
        group = self.declaration(state.listers, key)
        return StatusPatch(self.kind, group, _status, subresource="") if group and self._admits else None


def _status(group: PodGroup, progress: Progress) -> Patch:
    """Every group is admitted at once: it is its pods that wait for their queue."""
    phase = progress.status.get("phase")
    if progress.is_bound:
        phase = "Running"
    elif progress.gang.degraded:
        phase = "Unknown"  # Volcano's word for a group that runs in part
    elif phase in (None, "", "Pending") or progress.gang.pending or progress.evicted:
        phase = "Inqueue"
    elif phase == "Running" and not progress.gang.members:
        phase = "Completed"
    return {"phase": phase, "running": progress.phases["Running"]}
