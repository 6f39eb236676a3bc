"""A gang without any object: an annotation on the pod template of a Job, a JobSet or a LeaderWorkerSet."""

from msgspec.structs import replace

from shim.cache.state import State
from shim.framework.declarations import sized_by
from shim.framework.gang import Gang
from shim.framework.interface import GangSource
from shim.model.forerunners import JOB_SET_EXCLUSIVE
from shim.model.membership import MIN_MEMBERS
from shim.model.pod import Pod

JOB_SET = "jobset.sigs.k8s.io/"
LEADER_WORKER_SET = "leaderworkerset.sigs.k8s.io/"
_NO_CONTROLLER = " (no controller)"


class Workload(GangSource):
    name = "workload"
    annotations = (MIN_MEMBERS, JOB_SET_EXCLUSIVE)

    def gang_of(self, pod: Pod, app_id: str) -> str:
        """What follows the space tells a workload from an earlier one of the same name."""
        if MIN_MEMBERS not in pod.annotations:
            return ""
        label = pod.labels.get
        if name := label(f"{JOB_SET}jobset-name"):
            return f"{name} {label(f'{JOB_SET}jobset-uid', '')}/{label(f'{JOB_SET}restart-attempt', '0')}"
        if name := label(f"{LEADER_WORKER_SET}name"):
            return f"{name}-{label(f'{LEADER_WORKER_SET}group-index', '')} {label(f'{LEADER_WORKER_SET}group-key', '')}"
        return f"{pod.owner.name} {pod.owner.uid}" if pod.owner else pod.name + _NO_CONTROLLER

    def read(self, state: State, gang: Gang) -> Gang:
        sized = sized_by(MIN_MEMBERS, gang)
        if gang.key.name.endswith(_NO_CONTROLLER) and sized.minimum.get("", 0) > 1:
            return replace(gang, fault=f"the annotation {MIN_MEMBERS} joins one controller's pods, and this has none")
        return sized
