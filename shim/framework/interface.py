"""The four kinds of plugin. docs/architecture.md has a recipe for each.

Plugins do no I/O, read no clock and keep nothing on `self`: threads share them. Every hook is optional, and every
default is the safe one, so a plugin that only defines `filter` is obeyed everywhere. The other hooks make it fast.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import ClassVar, Protocol

from shim.cache.columns import Rows
from shim.cache.extensions import PluginState
from shim.cache.listers import Listers
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import GangKey, PodInfo
from shim.cache.state import State
from shim.framework.batch_rule import BatchRule
from shim.framework.cycle import Confirmed, CycleState, FilterResult, Miss, Rejected, Scores
from shim.framework.domains import Domain, DomainRequest
from shim.framework.gang import Gang
from shim.framework.heap import Key
from shim.framework.node_attributes import Mask, NodeIndex, Numbers
from shim.framework.queued_group import QueuedGroup
from shim.framework.writes import PreBind, StatusPatch, Update
from shim.model.change import Change
from shim.model.placement import Placement
from shim.model.pod import Pod
from shim.model.resources import Resource
from shim.model.rights import Right
from shim.model.signature import PodSignature
from shim.model.wire import Decoder


class Plugin:
    name: ClassVar[str]
    kinds: ClassVar[Mapping[Resource, Decoder]] = {}
    """The objects that it reads. They are watched, dumped, and kept in its own state or else in `state.listers`."""
    annotations: ClassVar[Sequence[str]] = ()
    """The annotations that it reads. They are dumped, and kept in `pod.annotations`."""

    def new_state(self) -> PluginState | None:
        return None

    def rights(self) -> list[Right]:
        """What its writes need, beyond listing and watching its kinds."""
        return []


class NodePlugin(Plugin):
    """Filters nodes, scores them, or both. The hooks come in the order in which a pod meets them."""

    node_local: ClassVar[bool] = False
    """Its verdict on a node depends only on that node, its pods and the pod's signature."""

    def signature(self, state: State, pod: Pod) -> Hashable:
        """What its filters read of a pod beyond its namespace, labels and PodSignature. Equal pods fail together."""
        return None if self.node_local else pod.uid

    def shape(self, cycle: CycleState, pod: Pod) -> Hashable:
        """Equal for members of a gang that are interchangeable in this state, if its filter rejects the same nodes."""
        return self.signature(cycle.state, pod)

    def generation(self, state: State) -> Hashable:
        """What its filters read beyond the node. A change retries the pods that it rejected, and voids older plans."""
        return None if self.node_local else state.generation

    def reads(self, cycle: CycleState, other: PodInfo) -> bool:
        """False if that pod, whichever node it is charged to, has no part in its verdict on the other nodes."""
        return not self.node_local

    def static_filter(self, index: NodeIndex, placement: Placement) -> Iterable[FilterResult]:
        """By nodes' names, labels and taints alone. The result is kept until those change."""
        return ()

    def node_scores(self, cycle: CycleState, signature: PodSignature, rows: Rows) -> Mapping[str, Scores]:
        """Named and weighted scores that depend on one node alone. Each is kept until its node changes."""
        return {}

    def score_epoch(self, cycle: CycleState) -> Hashable:
        """What else `node_scores` reads. A change drops all that were kept."""
        return None

    def additive(self, cycle: CycleState, pod: Pod) -> bool:
        """Its `node_scores` for a node's last replica are those for one pod of their total size, on a `shared` node."""
        return False

    def active(self, cycle: CycleState, pod: Pod) -> bool:
        """False skips the hooks below: the plugin would neither reject a node that has room, nor prefer one."""
        return True

    def batch(self, cycle: CycleState, pod: Pod) -> list[BatchRule] | None:
        """Lets replicas be placed many at once. The rules stand for all of the hooks from here to `reserve`."""
        return None

    def pre_filter(self, cycle: CycleState, pod: Pod) -> str:
        """Why no node can take the pod, if none can."""
        return ""

    def filter(self, cycle: CycleState, pod: Pod) -> Iterable[FilterResult]:
        return ()

    def misses(self, cycle: CycleState, pod: Pod, reasons: Mapping[str, Mask]) -> Mapping[int, Miss]:
        """For `shim explain`: by row, more about the nodes that are under its own reasons."""
        return {}

    def score(self, cycle: CycleState, pod: Pod, feasible: Mask) -> Numbers | None:
        """Weighted, and relative to the other feasible nodes."""
        return None

    def confirm(self, cycle: CycleState, pod: Pod, node: NodeInfo) -> Confirmed | Rejected | None:
        """A filter that is too costly for all nodes. It is run on the best ones, until one passes."""
        return None

    def reserve(self, cycle: CycleState, pod: Pod, node: NodeInfo) -> tuple[Hashable, ...]:
        """What the pod gets on the chosen node. It is kept in `PodInfo.choices`."""
        return ()

    def order_placeholders(self, cycle: CycleState, pod: Pod, placeholders: list[PodInfo]) -> list[PodInfo]:
        """The same placeholders, first those whose room suits the gang member best."""
        return placeholders

    def pre_bind(self, entry: PodInfo) -> PreBind | None:
        """The writes that must take effect before the Binding."""
        return None

    def recheck(self, cycle: CycleState, entry: PodInfo, node: NodeInfo) -> str:
        """Why the kubelet would now refuse the assumed pod. The node has the pods that reach it earlier."""
        return ""

    def binding_annotations(self, entry: PodInfo) -> Mapping[str, str]:
        return {}

    def release(self, state: State, entry: PodInfo) -> list[Update]:
        """The writes that take back those of `pre_bind`, from a pod that is not going to be bound."""
        return []

    def holders(self, state: State) -> Iterable[PodInfo]:
        """The pending pods that have something to `release`. It is asked each second."""
        return ()

    def simulate_creation(self, state: State, pod: Pod) -> Iterable[Change]:
        """For a dry run: what controllers would make for a new placeholder."""
        return ()

    def simulate_bind(self, state: State, entry: PodInfo) -> Iterable[Change]:
        """For a dry run: what `pre_bind` would make of the plugin's objects."""
        return ()

    def simulate_removal(self, state: State, entry: PodInfo) -> Iterable[Change]:
        """For a dry run: what their controllers would make of them once the pod has gone."""
        return ()


class GangSource(Plugin):
    """One way to declare a gang."""

    native: ClassVar[bool] = False
    """Whether kube-scheduler honours it too."""

    def gang_of(self, pod: Pod, app_id: str) -> str:
        """The name of the pod's gang within its namespace, if it declares one this way."""
        raise NotImplementedError

    def read(self, state: State, gang: Gang) -> Gang:
        """The gang, which has only its key and members so far, with its minimum or else its fault."""
        raise NotImplementedError

    def role_of(self, pod: Pod) -> str:
        """Its task group or role, where the minimum is counted by those."""
        return ""

    def run_of(self, pod: Pod) -> str:
        """Equal for the pods of one job. What has succeeded in an earlier job does not count for the next."""
        if job_set := pod.labels.get("jobset.sigs.k8s.io/jobset-uid"):
            return f"{job_set}/{pod.labels.get('jobset.sigs.k8s.io/restart-attempt')}"
        return pod.owner.uid if pod.owner else pod.uid

    def declaration(self, listers: Listers, key: GangKey) -> object:
        """What `read` takes from its `kinds` for that gang. When it changes, the gang is looked at again."""
        return listers.generation_of(self.kinds)

    def as_member(self, listers: Listers, pod: Pod) -> Pod:
        """The pod, with what its gang's object says for it. Waiting pods come again when that object changes."""
        return pod

    def awaiting_admission(self, listers: Listers) -> Iterable[GangKey]:
        """Gangs whose status must be written before their controller creates any pod."""
        return ()

    def status_patch(self, state: State, key: GangKey) -> StatusPatch | None:
        return None


class QueueSort(Protocol):
    """The order of the groups that are ready to be tried. One serves one planner, until the queues change."""

    def first(self) -> QueuedGroup | None: ...

    def put(self, group: QueuedGroup, state: State) -> None:
        """Add the group, or take note that its first pod or its queue's usage has changed."""

    def remove(self, group: QueuedGroup, state: State) -> None: ...

    def batch_of(self, first: QueuedGroup, most: int) -> list[str]:
        """The first group's pods that are sure to come before any other group's."""

    def place_of(self, group: QueuedGroup, state: State) -> tuple[Hashable, Key]:
        """A line, and a key. A line's groups of one priority take their turns by key, then by rank, at any usage.

        Of a line's unschedulable groups, one at a time is put back. `(group, ())` is safe, and slow with a backlog.
        """

    def refresh(self, state: State) -> None:
        """Catch up with the usage of all queues."""


class DomainSource(Protocol):
    def __call__(self, cycle: CycleState, request: DomainRequest) -> Iterable[Domain]:
        """The only domains in which a gang is tried, the best first. `ANYWHERE` stands for the whole cluster."""
