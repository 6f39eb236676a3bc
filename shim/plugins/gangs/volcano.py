"""Volcano's PodGroups are not read. Their pods wait, because one by one they could be bound in part."""

from msgspec.structs import replace

from shim.cache.state import State
from shim.framework.gang import Gang
from shim.framework.interface import GangSource
from shim.model.pod import Pod


class Volcano(GangSource):
    name = "Volcano PodGroup"
    annotations = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")

    def gang_of(self, pod: Pod, app_id: str) -> str:
        return next(filter(None, map(pod.annotations.get, self.annotations)), "") if pod.annotations else ""

    def read(self, state: State, gang: Gang) -> Gang:
        return replace(gang, fault=f"{gang.key} is a PodGroup of Volcano's, which this scheduler does not read")
