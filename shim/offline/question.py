"""What `shim dry-run` and `shim explain` are asked."""

from dataclasses import dataclass, field
from pathlib import Path

from shim.planner.planner import Settings
from shim.queues.configmaps import CONFIG_MAPS


@dataclass(frozen=True)
class Question:
    kubeconfig: Path | None = None
    context: str | None = None
    cluster_file: Path | None = None
    files: tuple[str, ...] = ()
    namespace: str = ""
    """For the objects and pod names that give none."""
    scheduler_names: tuple[str, ...] = ("shim-scheduler",)
    everybody: bool = False
    """Other schedulers' waiting pods are planned too."""
    drains: tuple[str, ...] = ()
    additions: tuple[str, ...] = ()
    queue_file: Path | None = None
    config_namespace: str = ""
    config_maps: tuple[str, ...] = CONFIG_MAPS
    planner: Settings = field(default_factory=Settings)
