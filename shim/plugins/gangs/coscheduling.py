"""The coscheduling plugin's PodGroup, which pods name in a label."""

from msgspec.structs import replace

from shim.cache.pod_info import GangKey
from shim.cache.state import State
from shim.framework.declarations import PodGroup, PodGroupSource, group_decoder, member_count, min_resources
from shim.framework.writes import Patch, Progress, StatusPatch
from shim.model.pod import Pod
from shim.model.quantity import Quantity
from shim.model.resources import POD_GROUPS
from shim.model.wire import Named, Wire

POD_GROUP = "scheduling.x-k8s.io/pod-group"
_OLD_POD_GROUP = "pod-group.scheduling.sigs.k8s.io"


class _Spec(Wire):
    min_member: int | None = None
    min_resources: dict[str, Quantity] | None = None
    schedule_timeout_seconds: int | None = None


class _PodGroup(Wire):
    metadata: Named
    spec: _Spec | None = None


def _read(wire: _PodGroup, group: PodGroup) -> PodGroup:
    spec = wire.spec or _Spec()
    return replace(
        group,
        size=member_count("spec.minMember", spec.min_member) or 1,
        min_resources=min_resources(spec.min_resources),
        timeout=max(spec.schedule_timeout_seconds or 0, 0) or None,  # the MPI operator writes 0 for none
    )


class Coscheduling(PodGroupSource):
    name = "PodGroup"
    kind = POD_GROUPS
    kinds = {kind: group_decoder(_PodGroup, _read, "the sizes of PodGroups are unknown")}
    annotations = (POD_GROUP,)

    def gang_of(self, pod: Pod, app_id: str) -> str:
        """The older label counts too, as does the label written as an annotation: ignored, they would split a gang."""
        return pod.labels.get(POD_GROUP) or pod.labels.get(_OLD_POD_GROUP) or pod.annotations.get(POD_GROUP) or ""

    def status_patch(self, state: State, key: GangKey) -> StatusPatch | None:
        group = self.declaration(state.listers, key)
        return StatusPatch(self.kind, group, _status, f"{POD_GROUP}={key.name}") if group and group.size else None


def _status(group: PodGroup, progress: Progress) -> Patch:
    """As the coscheduling plugin's controller writes it, but that a gang which retries has not failed."""
    if progress.status.get("phase") in ("Finished", "Failed") and not progress.gang.placed:
        return {}
    phases = progress.phases
    running, succeeded, failed = phases["Running"], phases["Succeeded"], phases["Failed"]
    if progress.gang.degraded:
        phase = "Unknown"  # the API's word for a group that runs in part
    elif succeeded >= group.size:
        phase = "Finished"
    elif failed and running + succeeded + failed >= group.size > running + succeeded:
        phase = "Failed"
    elif running + succeeded >= group.size:
        phase = "Running"
    else:
        phase = "Scheduling" if phases.total() >= group.size else "Pending"
    return {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}
