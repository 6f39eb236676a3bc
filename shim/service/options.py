"""The flags of `shim run`."""

from dataclasses import dataclass
from pathlib import Path

from shim.framework.settings import Settings
from shim.model.leader_record import Record


@dataclass(frozen=True)
class Options:
    scheduler_names: tuple[str, ...]
    namespace: str
    """Of the Lease, the ConfigMaps and the scheduler's own pod."""
    config_maps: tuple[str, ...]
    queue_file: Path | None
    planner: Settings
    listen: str
    open_api: bool
    """Whether the dashboard and the REST routes answer other clients than loopback ones."""
    lease: str | None
    """None if there is no election."""
    lease_seconds: float
    own_pod: str
    """The name of the pod that this process runs in, if any."""
    sweep_seconds: float
    """How often waiting pods are tried again without a cause; 0 for never."""
    trust_user_info: bool = False
    """Whether a webhook guards the annotation that names a pod's user."""
    record: Record | None = None
    """The settings that the leader publishes in its Leases, for dry runs to read."""
