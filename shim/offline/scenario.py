"""The cluster that a question is about, with the pods that do not exist yet."""

import difflib
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from shim.cache.event_handlers import observe, observe_pod
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.profile import Profile
from shim.model.cached import cached_property
from shim.model.change import Change
from shim.model.leader_record import Record
from shim.model.pod import DEFAULT_SCHEDULER, Pod
from shim.model.text import printable
from shim.numa.admission import may_be_aligned
from shim.offline.cluster_objects import Inventory
from shim.offline.edit import Touched
from shim.offline.leader_settings import releases
from shim.offline.question import Question
from shim.offline.reading.shapes import Json
from shim.planner.decisions import Wait
from shim.plugins.predicates.dra.extended import served_resources
from shim.plugins.predicates.dra.state import Devices
from shim.plugins.registry import new_profile

REFUSED = "Refused"
EVICTION_REFUSED = "EvictionRefused"
LOST = "Lost"
ROLLOUT_STALLED = "RolloutStalled"
UNCERTAIN = "Uncertain"

_PROTECTING_KINDS = ("PodDisruptionBudget", "ConfigMap", "PriorityClass", "PodGroup", "QueueFile")
_VOLUME_KINDS = ("CSINode", "CSIDriver", "CSIStorageCapacity", "VolumeAttachment")
_DEVICE_KINDS = ("ResourceClaim", "DeviceTaintRule")
_SLIP = 0.9
"""One wrong letter in a name is at least this similar. `kai-scheduler` and `shim-scheduler` are less so."""


class Denial(NamedTuple):
    """Why a pod would not run, where that is known before any scheduler sees it, or cannot be known at all."""

    reason: str
    message: str


@dataclass
class Manifest:
    """The new pods of one object in `-f`."""

    title: str
    min_available: int
    """How many pods its rolling update keeps running. 0 where there is none."""
    runtime_class: str = ""
    pods: list[Pod] = field(default_factory=list)
    ready: list[Pod] = field(default_factory=list)
    """Its old pods on nodes. Those that are not ready count for nothing in a rolling update."""
    unready: list[Pod] = field(default_factory=list)


@dataclass
class Scenario:
    question: Question
    inventory: Inventory
    profile: Profile
    queue_origin: str
    state: State
    release: Record | None
    now: float
    pods: list[Pod] = field(default_factory=list)
    """The cluster's, also those that the state leaves out."""
    manifests: list[Manifest] = field(default_factory=list)
    displaced: list[Pod] = field(default_factory=list)
    """The running pods that are replaced or drained, as they are today."""
    displaced_claims: dict[str, list[Change]] = field(default_factory=dict)
    """By UID, the ResourceClaims that are reserved for those pods today."""
    new_nodes: frozenset[str] = frozenset()
    drained: set[str] = field(default_factory=set)
    """The UIDs of the pods that `--drain` must move."""
    foreign: dict[str, Pod] = field(default_factory=dict)
    """By UID, the new and drained pods that another scheduler would get. The state leaves them out."""
    denied: dict[str, Wait] = field(default_factory=dict)
    """By UID, the new and drained pods that no scheduler would get."""
    _slips: dict[str, Denial | None] = field(default_factory=dict)
    touched: list[Touched] = field(default_factory=list)
    """The running work that the question's edit of the queues touches."""

    @property
    def namespace(self) -> str:
        return self.question.namespace or self.inventory.namespace

    @cached_property
    def titles(self) -> dict[str, str]:
        """By UID, the manifest that each new pod comes from."""
        return {uid: manifest.title for uid, manifest in self._manifests.items()}

    @cached_property
    def foreign_profile(self) -> Profile:
        return new_profile(replace(self.question.planner(None), preempt_foreign=True))

    @property
    def doubt(self) -> str:
        """Why no victim can be named, if that is so."""
        replaced = ("ConfigMap",) if self.question.queue_file else ()
        kinds = [kind for kind in _PROTECTING_KINDS if self.inventory.lacks(kind) and kind not in replaced]
        return f"no {' or '.join(kinds)} could be read" if kinds else ""

    def unread(self, pod: Pod) -> list[str]:
        """The kinds that could not be read, and could keep the pod from starting where it fits."""
        if not self.inventory.missing:
            return []
        question, kinds = self.question, list[str]()
        # With no release, `--all` asks what a scheduler would do that is not there, and so has no queues.
        if self.is_ours(pod) and (self.release or not question.everybody):
            kinds += ["Namespace"] if question.queue_file else ["ConfigMap", "QueueFile", "Namespace"]
        if manifest := self._manifests.get(pod.uid):
            kinds += ["ResourceQuota", "LimitRange"]
            kinds += ["PriorityClass"] if pod.priority_class else []
            kinds += ["RuntimeClass"] if manifest.runtime_class else []
        kinds += _VOLUME_KINDS if pod.signature.mounts and pod.signature.mounts.claims else ()
        kinds += _DEVICE_KINDS if pod.claims or served_resources(self.state.of(Devices), pod) else ()
        kinds += ["NodeResourceTopology"] if may_be_aligned(pod.signature.numa_request) else []
        return list(filter(self.inventory.lacks, kinds))

    @cached_property
    def _manifests(self) -> dict[str, Manifest]:
        return {pod.uid: manifest for manifest in self.manifests for pod in manifest.pods}

    def grounds(self) -> Json:
        """What an answer in JSON rests on."""
        inventory = self.inventory
        return {
            "release": self.release and msgspec.to_builtins(self.release),
            "queuesFrom": self.queue_origin or None,
            "missing": msgspec.to_builtins(inventory.missing),
            "unplanned": inventory.unplanned,
            "warnings": inventory.warnings,
        }

    def as_new(self, pod: Pod) -> Pod:
        """Unbound, and in the name of the scheduler that plans it."""
        names = self.question.scheduler_names
        adopted = pod.scheduler not in names and (self.question.everybody or self.question.queue_file)
        scheduler = names[0] if adopted else pod.scheduler
        return replace(pod, scheduler=scheduler, node="", prediction="", phase="Pending", started=0.0, scheduled=0.0)

    def is_ours(self, pod: Pod) -> bool:
        return pod.scheduler in self.question.scheduler_names

    def submit(self, pod: Pod, denial: Denial | None) -> None:
        if denial := denial or self._misspelt(pod.scheduler):
            self.denied[pod.uid] = Wait(PodInfo(pod, priority=pod.priority or 0), *denial)
        elif self.is_ours(pod):
            observe_pod(self.state, pod)
        else:
            self.foreign[pod.uid] = pod

    def _misspelt(self, scheduler: str) -> Denial | None:
        """A pod that names no scheduler waits for ever. One that has bound a pod or published a record is there."""
        if scheduler not in self._slips:
            known = {DEFAULT_SCHEDULER, *self.question.scheduler_names}
            known.update(name for each in releases(self.inventory.objects("Lease")) for name in each.scheduler_names)
            known.update(pod.scheduler for pod in (*self.pods, *self.displaced) if pod.node)
            meant = [] if scheduler in known else difflib.get_close_matches(scheduler.lower(), known, 1, _SLIP)
            why = meant and printable(f"nothing shows that a scheduler {scheduler} runs; did you mean {meant[0]}?")
            self._slips[scheduler] = Denial(UNCERTAIN, why) if why else None
        return self._slips[scheduler]

    def with_displaced(self) -> State:
        """The state with the pods that were taken off put back."""
        state = self.state.fork()
        for pod in self.displaced:
            self.put_back(state, pod)
        return state

    def put_back(self, state: State, pod: Pod) -> None:
        state.drop(pod.uid)
        for change in self.displaced_claims.get(pod.uid, ()):
            observe(state, change)
        observe_pod(state, pod)

    def take_off(self, state: State, uid: str) -> None:
        """Remove a pod, and free what its claims hold."""
        if entry := state.pods.get(uid):
            state.drop(uid)
            for plugin in self.profile.implementing("simulate_removal"):
                for change in list(plugin.simulate_removal(state, entry)):
                    observe(state, change)
