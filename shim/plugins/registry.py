"""The one list of plugins."""

from shim.framework.interface import DomainSource, GangSource, NodePlugin, QueueSort
from shim.framework.profile import Profile
from shim.framework.settings import Settings
from shim.plugins.domains.racks.plugin import Racks
from shim.plugins.domains.racks.source import rack_domains
from shim.plugins.domains.self_affinity import self_affinity_domains
from shim.plugins.gangs.coscheduling import Coscheduling
from shim.plugins.gangs.kueue import Kueue
from shim.plugins.gangs.native import Native
from shim.plugins.gangs.task_groups import TaskGroups
from shim.plugins.gangs.volcano import Volcano
from shim.plugins.gangs.workload import Workload
from shim.plugins.predicates.declared_features import DeclaredFeatures
from shim.plugins.predicates.dra.plugin import DynamicResources
from shim.plugins.predicates.host_ports import HostPorts
from shim.plugins.predicates.node_affinity import NodeAffinity, NodeNameAffinity
from shim.plugins.predicates.node_pool import NodePool
from shim.plugins.predicates.node_resources import NodeResources
from shim.plugins.predicates.numa_alignment import NumaAlignment
from shim.plugins.predicates.pod_affinity import PodAffinity
from shim.plugins.predicates.taints import Taints
from shim.plugins.predicates.topology_spread import TopologySpread
from shim.plugins.predicates.volumes.plugin import Volumes
from shim.plugins.scores.image_locality import ImageLocality
from shim.plugins.scores.packing.plugin import Packing
from shim.plugins.scores.spreading import Spreading
from shim.plugins.sort.hierarchical import HierarchicalSort
from shim.plugins.sort.priority import PrioritySort
from shim.queues.tree import QueueConfig


def node_plugins(settings: Settings) -> list[NodePlugin]:
    """A node is reported under the first filter that rejects it, so the filters are in kube-scheduler's order."""
    return [
        Packing(settings.node_selector) if settings.pack else Spreading(),
        NodePool(settings.node_selector),
        NodeNameAffinity(),
        Taints(),
        NodeAffinity(),
        DeclaredFeatures(),
        HostPorts(),
        NodeResources(),
        Volumes(),
        TopologySpread(),
        PodAffinity(),
        Racks(),
        DynamicResources(settings.pack),
        NumaAlignment(settings.require_topology),
        ImageLocality(),
    ]


def gang_sources(settings: Settings) -> list[GangSource]:
    """A pod that declares a gang in several ways belongs to the first. Any Job's pod may have a native group."""
    return [TaskGroups(), Coscheduling(), Volcano(settings.admit_volcano_groups), Workload(), Kueue(), Native()]


def domain_sources() -> list[DomainSource]:
    return [rack_domains, self_affinity_domains]


def queue_sort(config: QueueConfig) -> QueueSort:
    return HierarchicalSort() if config.custom else PrioritySort()


def new_profile(settings: Settings | None = None) -> Profile:
    settings = settings or Settings()
    return Profile(settings, node_plugins(settings), gang_sources(settings), domain_sources(), queue_sort)
