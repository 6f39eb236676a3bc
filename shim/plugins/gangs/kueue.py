"""Kueue's groups of plain pods. Kueue admits a group whole, but leaves it to the scheduler to place it whole."""

from shim.cache.state import State
from shim.framework.declarations import sized_by
from shim.framework.gang import Gang
from shim.framework.interface import GangSource
from shim.model.pod import Pod

GROUP_NAME = "kueue.x-k8s.io/pod-group-name"
TOTAL_COUNT = "kueue.x-k8s.io/pod-group-total-count"
FAST_ADMISSION = "kueue.x-k8s.io/pod-group-fast-admission"


class Kueue(GangSource):
    name = "Kueue pod group"
    annotations = (GROUP_NAME, TOTAL_COUNT, FAST_ADMISSION)

    def gang_of(self, pod: Pod, app_id: str) -> str:
        """With fast admission the first pod is meant to start before the others exist, as a StatefulSet's does."""
        name = pod.labels.get(GROUP_NAME) or pod.annotations.get(GROUP_NAME, "")
        return name if name and pod.annotations.get(FAST_ADMISSION) != "true" else ""

    def run_of(self, pod: Pod) -> str:
        """Kueue takes all the pods with the group's name for one job."""
        return ""

    def read(self, state: State, gang: Gang) -> Gang:
        return sized_by(TOTAL_COUNT, gang)
