"""The dependencies that every part of the service shares. They outlive each LeaderSession."""

from dataclasses import dataclass, field

from shim.framework.profile import Profile
from shim.service.informers import Informers
from shim.service.metrics import Metrics
from shim.service.options import Options
from shim.service.status.events import Recorder
from shim.service.writer import Writer


@dataclass(frozen=True)
class Handle:
    options: Options
    informers: Informers
    writer: Writer
    recorder: Recorder
    metrics: Metrics
    profile: Profile
    volume_seconds: float
    cluster_id: str
    quarantine: dict[str, float] = field(default_factory=dict)
    """Pods that the planner failed on, and until when they are left out."""
