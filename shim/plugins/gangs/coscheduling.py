"""The coscheduling plugin's PodGroup, which pods name in a label."""

from collections import Counter

from msgspec import Raw, Struct
from msgspec.json import decode
from msgspec.structs import replace

from shim.cache.listers import Listers
from shim.cache.pod_info import GangKey
from shim.cache.state import State
from shim.framework.gang import Gang
from shim.framework.interface import GangSource
from shim.framework.writes import Patch, StatusPatch
from shim.model.pod import Pod
from shim.model.quantity import Quantity, amount
from shim.model.resources import POD_GROUPS
from shim.model.sizing import Amounts
from shim.model.wire import Count, Decoder, Named, Wire

POD_GROUP = "scheduling.x-k8s.io/pod-group"
_OLD_POD_GROUP = "pod-group.scheduling.sigs.k8s.io"


class PodGroup(Struct, frozen=True, gc=False):
    key: str
    uid: str
    min_member: int
    """0 where the object gives none."""
    min_resources: Amounts = ()
    timeout: int | None = None


class _Spec(Wire):
    min_member: Count | None = None
    min_resources: dict[str, Quantity] | None = None
    schedule_timeout_seconds: Count | None = None


class _PodGroup(Wire):
    metadata: Named
    spec: _Spec | None = None


def decode_pod_group(raw: bytes | Raw) -> PodGroup:
    wire = decode(raw, type=_PodGroup)
    spec = wire.spec or _Spec()
    resources = tuple((name, amount(name, quantity)) for name, quantity in sorted((spec.min_resources or {}).items()))
    minimum = 0 if spec.min_member is None else max(spec.min_member, 1)
    timeout = max(spec.schedule_timeout_seconds or 0, 0) or None  # the MPI operator writes 0 for none
    return PodGroup(wire.metadata.key, wire.metadata.uid, minimum, resources, timeout)


class Coscheduling(GangSource):
    name = "PodGroup"
    kinds = {POD_GROUPS: Decoder(decode_pod_group, _PodGroup, "the sizes of PodGroups are unknown")}
    annotations = (POD_GROUP,)

    def gang_of(self, pod: Pod, app_id: str) -> str:
        """The older label counts too, as does the label written as an annotation: ignored, they would split a gang."""
        return pod.labels.get(POD_GROUP) or pod.labels.get(_OLD_POD_GROUP) or pod.annotations.get(POD_GROUP) or ""

    def read(self, state: State, gang: Gang) -> Gang:
        group = state.listers.get(POD_GROUPS, str(gang.key))
        if group and group.min_member:
            return replace(
                gang, minimum={"": group.min_member}, min_resources=group.min_resources, timeout=group.timeout
            )
        return replace(gang, fault=f"PodGroup {gang.key} {'has no spec.minMember' if group else 'does not exist'}")

    def declaration(self, listers: Listers, key: GangKey) -> object:
        return listers.get(POD_GROUPS, str(key))

    def status_patch(self, state: State, key: GangKey) -> StatusPatch | None:
        group = state.listers.get(POD_GROUPS, str(key))
        selector = f"{POD_GROUP}={key.name}"
        return StatusPatch(POD_GROUPS, group, selector, status_of) if group and group.min_member else None


def status_of(group: PodGroup, phases: Counter[str]) -> Patch:
    """As the coscheduling plugin's controller writes it."""
    running, succeeded, failed = phases["Running"], phases["Succeeded"], phases["Failed"]
    if succeeded >= group.min_member:
        phase = "Finished"
    elif failed and running + succeeded + failed >= group.min_member > running + succeeded:
        phase = "Failed"
    elif running + succeeded >= group.min_member:
        phase = "Running"
    else:
        phase = "Scheduling" if phases.total() >= group.min_member else "Pending"
    return {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}
