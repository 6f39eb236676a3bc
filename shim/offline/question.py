"""The options of a command that reads a cluster, as one value."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from shim.framework.settings import Settings
    from shim.model.leader_record import Record

DEFAULT_NAME = "shim-scheduler"


@dataclass(frozen=True)
class Scope:
    """How much is read of a live cluster. By default, all that a dry run needs."""

    kinds: frozenset[str] | None = None
    """By `Resource.key`."""
    pods: Literal["all", "ours", "bound"] = "all"
    all_namespaces: bool = True
    partial: bool = False
    """Whoever may not list all nodes and pods gets what they may: their namespace, and a Gap for the rest."""
    namespace: str = ""
    config_namespace: str = ""
    asks_about: frozenset[str] | None = None
    """If only some pods are judged: the namespaces that they may be in, besides `namespace`."""


EVERYTHING = Scope()


@dataclass(frozen=True)
class Question:
    """What is left empty is as the cluster's release has it, or else the default."""

    planner: "Callable[[Record | None], Settings]"
    """The flags that were typed, over those of a release."""
    kubeconfig: Path | None = None
    context: str | None = None
    cluster_file: Path | None = None
    files: tuple[str, ...] = ()
    namespace: str = ""
    """For the objects and pod names that give none."""
    user: str = ""
    """Who submits `files`, with `groups`. Empty for the caller."""
    groups: tuple[str, ...] = ()
    scheduler_names: tuple[str, ...] = ()
    everybody: bool = False
    """Other schedulers' waiting pods are planned too."""
    drains: tuple[str, ...] = ()
    additions: tuple[str, ...] = ()
    queue_file: Path | None = None
    config_namespace: str = ""
    config_maps: tuple[str, ...] = ()
    scope: Scope = EVERYTHING

    @property
    def is_what_if(self) -> bool:
        return bool(self.files or self.drains or self.additions or self.queue_file or self.everybody)
