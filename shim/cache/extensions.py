"""What plugins add to the cache. `framework.profile.Profile` supplies it."""

from collections.abc import Collection, Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple, Self

from shim.cache.copy_on_write import Forkable
from shim.cache.listers import Listers
from shim.cache.pod_info import ClaimCharge, GangKey, PodInfo
from shim.cache.succeeded import Part
from shim.model.change import Change
from shim.model.node import Node
from shim.model.pod import Pod

if TYPE_CHECKING:
    from shim.cache.state import State


class Affected(NamedTuple):
    """What else changes with a plugin's object."""

    nodes: Iterable[str] | None = ()
    """Those that `extend` may now make something else of. None is all."""
    pods: Iterable[str] = ()
    """The UIDs of those whose `NodePlugin.signature` may have changed."""
    charged: Iterable[str] | None = ()
    """Those whose `charges` may have changed. None is all."""


class PluginState(Forkable):
    """A plugin's own part of the State. It is forked with the rest, so a plugin never has to undo anything."""

    kinds: Collection[str] = ()
    """The keys of the kinds that go to `observe`. The listers keep any other."""
    generation = 0
    """Set it to `new_generation()` at each change that the plugin could notice."""

    def observe(self, change: Change) -> Affected | None:
        """An object came, changed or went."""
        return None

    def extend(self, node: Node) -> Node:
        """The node with what the plugin's objects add to it. It may have been extended before."""
        return node

    def move(self, old: PodInfo | None, new: PodInfo | None) -> None:
        """A pod came, changed or went."""

    def charges(self, entry: PodInfo) -> tuple[ClaimCharge, ...]:
        """What the plugin's objects add to the pod's cost: on its node if it has one, and else at the least."""
        return ()

    def changes(self) -> Iterable[Change]:
        """What would recreate the objects that it has observed."""
        return ()

    def recounted(self, pods: Iterable[PodInfo]) -> Self:
        """Built afresh by additions alone, for the audit."""
        fresh = type(self)()
        for entry in pods:
            fresh.move(None, entry)
        for change in self.changes():
            fresh.observe(change)
        return fresh


class Extensions:
    def new_states(self) -> Iterable[PluginState]:
        return ()

    def gang_of(self, pod: Pod, app_id: str, native_only: bool = False) -> GangKey | None:
        return None

    def part_of(self, gang: GangKey, pod: Pod) -> Part:
        return Part(gang, "", "")

    def as_member(self, listers: Listers, pod: Pod, native_only: bool = False) -> Pod:
        return pod

    def gangs_declared_by(self, change: Change) -> Iterable[GangKey]:
        return ()

    def generations(self, state: "State") -> Hashable:
        """Differs between two states wherever a plugin could give the same pod on the same node another verdict."""
        return None
