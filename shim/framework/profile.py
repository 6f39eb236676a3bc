"""One scheduler's plugins and settings, and all that follows from what the plugins declare."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from math import inf

from msgspec.structs import replace

from shim.cache.extensions import Extensions, PluginState
from shim.cache.listers import Listers
from shim.cache.pod_info import GangKey, PodInfo
from shim.cache.state import State
from shim.cache.succeeded import Part
from shim.framework.cycle import CycleState
from shim.framework.gang import Gang, is_placeholder
from shim.framework.interface import DomainSource, GangSource, NodePlugin, Plugin, QueueSort
from shim.framework.node_attributes import Mask, NodeIndex
from shim.framework.settings import Settings
from shim.model import objects
from shim.model.change import Change
from shim.model.membership import RECORDED_QUEUE
from shim.model.node import NODE_DECODER
from shim.model.placement import Placement
from shim.model.pod import WIRE_POD, Pod, pod_decoder
from shim.model.resources import NODES, PODS
from shim.model.wire import Decoder
from shim.queues.tree import QueueConfig


class Profile(Extensions):
    def __init__(
        self,
        settings: Settings,
        node_plugins: Sequence[NodePlugin],
        gang_sources: Sequence[GangSource],
        domain_sources: Sequence[DomainSource],
        new_sort: Callable[[QueueConfig], QueueSort],
    ) -> None:
        self.settings, self.node_plugins = settings, node_plugins
        self.gang_sources = {source.name: source for source in gang_sources}
        self._gang_kinds = [(source.name, kind.key) for source in gang_sources for kind in source.kinds]
        self.domain_sources, self.new_sort = domain_sources, new_sort
        self._plugins: list[Plugin] = [*node_plugins, *gang_sources]
        self.annotations = [key for plugin in self._plugins for key in plugin.annotations]
        self.decode_pod = pod_decoder(self.annotations)
        declared = {kind: decoder for plugin in self._plugins for kind, decoder in plugin.kinds.items()}
        self.kinds = {**objects.KINDS, NODES: NODE_DECODER, **declared, PODS: Decoder(self.decode_pod, WIRE_POD)}
        """Pods come last, because what the cache makes of one depends on the rest."""
        self.scorers = self.implementing("node_scores")
        self.confirming, self.rechecking = self.implementing("confirm"), self.implementing("recheck")
        self.pre_binding = self.implementing("pre_bind")
        filters = self.implementing("pre_filter", "filter", "confirm")
        self.nonlocal_filters = [plugin for plugin in filters if not plugin.node_local]
        self._per_pod = self.implementing("pre_filter", "filter", "score", "confirm", "reserve")
        self._annotators = self.implementing("binding_annotations")

    def with_settings(self, **changes: object) -> "Profile":
        """The same plugins, for a planner with other settings."""
        other = copy(self)
        other.settings = replace(self.settings, **changes)
        return other

    def implementing(self, *hooks: str) -> list[NodePlugin]:
        def overrides(plugin: NodePlugin, hook: str) -> bool:
            return getattr(type(plugin), hook) is not getattr(NodePlugin, hook)

        return [plugin for plugin in self.node_plugins if any(overrides(plugin, hook) for hook in hooks)]

    def active(self, cycle: CycleState, pod: Pod) -> list[NodePlugin]:
        return [plugin for plugin in self._per_pod if plugin.active(cycle, pod)]

    def suitable(self, index: NodeIndex, placement: Placement) -> Mask:
        """The nodes that pass the static filters."""

        def evaluate() -> Mask:
            mask = index.present.copy()
            for plugin in self.node_plugins:
                for result in plugin.static_filter(index, placement):
                    mask &= ~result.nodes
            return mask

        return index.memo(placement, evaluate)

    def signature(self, state: State, pod: Pod) -> tuple[Hashable, ...]:
        """Equal for pods that no filter can tell apart."""
        return pod.signature, pod.namespace, pod.labels, *[each.signature(state, pod) for each in self.nonlocal_filters]

    def binding_annotations(self, state: State, entry: PodInfo) -> dict[str, str]:
        notes = {RECORDED_QUEUE: state.quotas.apps[entry.app].queue.path}
        for plugin in self._annotators:
            notes.update(plugin.binding_annotations(entry))
        return notes

    def read_gang(self, state: State, key: GangKey) -> Gang:
        members = sorted(state.members_of(key), key=lambda entry: (is_placeholder(entry), entry.rank))
        source, succeeded = self.gang_sources[key.source], Counter[str]()
        if key in state.succeeded.by_gang:
            pods = [entry.pod for entry in members if not (entry.leaving or is_placeholder(entry))]
            since = min((pod.created for pod in pods), default=inf)
            succeeded = state.succeeded.by_role(key, set(map(source.run_of, pods)), since)
        return source.read(state, Gang(key, tuple(members), succeeded))

    def part_of(self, gang: GangKey, pod: Pod) -> Part:
        source = self.gang_sources[gang.source]
        return Part(gang, source.run_of(pod), source.role_of(pod))

    def gang_generation(self, state: State) -> Hashable:
        return state.listers.generation_of(kind for source in self.gang_sources.values() for kind in source.kinds)

    def new_states(self) -> Iterable[PluginState]:
        return filter(None, (plugin.new_state() for plugin in self._plugins))

    def gang_of(self, pod: Pod, app_id: str, native_only: bool = False) -> GangKey | None:
        for source in self.gang_sources.values():
            if (source.native or not native_only) and (name := source.gang_of(pod, app_id)):
                return GangKey(source.name, pod.namespace, name)
        return None

    def as_member(self, listers: Listers, pod: Pod, native_only: bool = False) -> Pod:
        for source in self.gang_sources.values():
            if source.kinds and (source.native or not native_only):
                pod = source.as_member(listers, pod)
        return pod

    def gangs_declared_by(self, change: Change) -> Iterable[GangKey]:
        namespace, _, name = change.key.partition("/")
        return (GangKey(source, namespace, name) for source, kind in self._gang_kinds if kind == change.kind)

    def generations(self, state: State) -> Hashable:
        return self.gang_generation(state), *(plugin.generation(state) for plugin in self.nonlocal_filters)


def profile_of(state: State) -> Profile:
    assert isinstance(state.extensions, Profile)
    return state.extensions
