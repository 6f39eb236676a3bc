"""The volume filters, in kube-scheduler's order and words."""

from collections.abc import Hashable, Iterator

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.cycle import CycleState, FilterResult
from shim.framework.interface import NodePlugin
from shim.framework.writes import PreBind
from shim.model.pod import Pod
from shim.model.resources import CLAIMS, VOLUMES
from shim.model.rights import Right, rights_to
from shim.plugins.predicates.volumes import binding, claims, limits, restrictions, zones
from shim.plugins.predicates.volumes.objects import KINDS
from shim.plugins.predicates.volumes.pre_bind import VolumeBinding
from shim.plugins.predicates.volumes.state import Storage, choices_of


class Volumes(NodePlugin):
    name = "volumes"
    kinds = KINDS

    def new_state(self) -> Storage:
        return Storage()

    def rights(self) -> list[Right]:
        return rights_to("get patch", CLAIMS) + rights_to("get patch", VOLUMES)

    def signature(self, state: State, pod: Pod) -> Hashable:
        """Each pod has its own claim for an ephemeral volume."""
        mounts = pod.signature.mounts
        return pod.uid if mounts and any(mount.ephemeral for mount in mounts.claims) else None

    def shape(self, cycle: CycleState, pod: Pod) -> Hashable:
        own = (claim for mount, claim in claims.mounted_by(cycle.state.of(Storage), pod) if mount.ephemeral)
        return tuple((each.storage_class, each.size, each.needs, each.volume, each.selected_node) for each in own)

    def generation(self, state: State) -> Hashable:
        return state.of(Storage).generation

    def reads(self, cycle: CycleState, other: PodInfo) -> bool:
        return self.active(cycle, other.pod)

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        return pod.signature.mounts is not None

    def pre_filter(self, cycle: CycleState, pod: Pod) -> str:
        return next(claims.faults(cycle.state.of(Storage), pod), "")

    def filter(self, cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
        if mounts := pod.signature.mounts:
            mounted = claims.mounted_by(cycle.state.of(Storage), pod)
            yield from restrictions.filter_nodes(cycle, mounts, mounted)
            yield from limits.filter_nodes(cycle, pod)
            yield from binding.filter_nodes(cycle, pod, mounted)
            yield from zones.filter_nodes(cycle, mounted)

    def reserve(self, cycle: CycleState, pod: Pod, node: NodeInfo) -> tuple[Hashable, ...]:
        return binding.choose(cycle, pod, claims.mounted_by(cycle.state.of(Storage), pod), node.row)

    def pre_bind(self, entry: PodInfo) -> PreBind | None:
        return VolumeBinding(entry) if entry.choices and choices_of(entry) else None
