"""The flags and settings that bear on planning."""

from msgspec import Struct

from shim.model.selectors import EVERYTHING, Selector


class PlaceholderStyle(Struct, frozen=True):
    image: str = "registry.k8s.io/pause:3.10"
    user: int | None = None
    group: int | None = None
    fs_group: int | None = None


class Settings(Struct, frozen=True):
    node_selector: Selector = EVERYTHING
    """The nodes that this scheduler may use."""
    require_topology: Selector | None = None
    """The nodes on which aligned pods wait for a trusted report."""
    pack: bool = False
    preempt_foreign: bool = False
    admit_volcano_groups: bool = False
    """Volcano's scheduler does not run, so the status of its PodGroups is ours to write."""
    topology_levels: tuple[str, ...] | None = None
    """The network's levels as node labels, the widest first. None for the known labels that the nodes have."""
    honour_delays: bool = True
    """False in a dry run: every delay has passed, no timeout comes, and no room is reserved."""
    placeholders: PlaceholderStyle = PlaceholderStyle()
