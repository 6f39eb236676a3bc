"""The dependencies that every part of the service shares. They outlive each LeaderSession."""

from collections import deque
from dataclasses import dataclass, field

from shim.framework.profile import Profile
from shim.planner.eviction_record import EvictionRecord
from shim.service.informers import Informers
from shim.service.metrics import Metrics
from shim.service.options import Options
from shim.service.status.events import Recorder
from shim.service.writer import Writer

_EVICTIONS_KEPT = 2000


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
    evictions: deque[EvictionRecord] = field(default_factory=lambda: deque(maxlen=_EVICTIONS_KEPT))
    """The latest that this process carried out, the oldest first. Another thread reads a `copy()`."""
