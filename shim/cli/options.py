"""The options that several commands share."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shim.cli.completion import names_from
from shim.model.errors import UserError
from shim.model.names import NAME, is_label_key
from shim.offline.question import DEFAULT_NAME as DEFAULT_NAME

if TYPE_CHECKING:
    from shim.framework.settings import Settings

_MOST_LEVELS = 16


class Scoring(StrEnum):
    SPREAD = "spread"
    PACK = "pack"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Kubeconfig = Annotated[Path | None, Option(metavar="FILE", help="Default: as kubectl finds it, or the pod's account.")]
KubeContext = Annotated[str | None, Option("--context", metavar="NAME", help="The kubeconfig's context to use.")]
Probes = Annotated[
    str, Option(metavar="HOST:PORT", help="Serves /healthz, /readyz and /metrics. Port 0 picks a free one.")
]
SchedulerNames = Annotated[
    list[str] | None,
    Option("--scheduler-name", metavar="NAME", help=f"Whose pods to take. Repeatable. Default: {DEFAULT_NAME}."),
]
Queues = Annotated[Path | None, Option(metavar="FILE", help="A queues.yaml, in place of the ConfigMaps' queues.")]
ConfigMaps = Annotated[
    list[str] | None,
    Option(
        "--config-map",
        metavar="NAME",
        help="Repeatable; a later one wins. Default: yunikorn-defaults, yunikorn-configs.",
    ),
]
ScoringChoice = Annotated[Scoring, Option(help="Spread pods out, or pack them to keep room for large ones.")]
NodeSelector = Annotated[str, Option(metavar="LABELS", help="Place pods only on these nodes.", show_default=False)]
RequireTopology = Annotated[
    str | None, Option(metavar="LABELS", help="On these nodes, aligned pods wait for a trusted topology report.")
]
PreemptForeign = Annotated[bool, Option("--preempt-foreign", help="Other schedulers' pods may be victims too.")]
_LEVELS = "The network's levels as node labels, widest first; empty for none."
TopologyLevels = Annotated[str | None, Option(metavar="LABEL,LABEL", help=f"{_LEVELS} Default: the known labels.")]

AskedTopologyLevels = Annotated[str | None, Option(metavar="LABEL,LABEL", help=f"{_LEVELS} Default: as the release.")]
AskedScoring = Annotated[
    Scoring | None, Option(help="Spread pods out, or pack them. Default: as the release, or spread.")
]
AskedNodeSelector = Annotated[
    str | None, Option(metavar="LABELS", help="Place pods only on these nodes. Default: as the release.")
]
AskedPreemptForeign = Annotated[
    bool | None, Option(help="Other schedulers' pods may be victims too. Default: as the release.", show_default=False)
]
ClusterFile = Annotated[
    Path | None,
    Option("--cluster", metavar="FILE", help="From `shim dump` or `kubectl get -o json`, in place of a live cluster."),
]
Files = Annotated[
    list[str] | None,
    Option(
        "--filename", "-f", metavar="FILE", help="Objects that do not exist yet: a file, a folder or -. Repeatable."
    ),
]
Namespace = Annotated[
    str, Option("--namespace", "-n", metavar="NAME", help="For objects and names that give none. Default: as kubectl.")
]
Everybody = Annotated[bool, Option("--all", help="Plan other schedulers' pods as ours, the waiting ones too.")]
Drains = Annotated[list[str] | None, Option(metavar="NODE", help="What if this node were drained? Repeatable.")]
Additions = Annotated[
    list[str] | None, Option(metavar="COUNT:NODE", help="What if there were more nodes like this one? Repeatable.")
]
AsUser = Annotated[
    str,
    Option("--as", metavar="USER", help="Plan the pods of -f as this user's. Default: as yours.", show_default=False),
]
AsGroups = Annotated[list[str] | None, Option("--as-group", metavar="GROUP", help="A group of that user. Repeatable.")]
ConfigNamespace = Annotated[
    str, Option(metavar="NAME", help="Of the queue ConfigMaps. Default: the release's, the context's, or the only one.")
]
PodsOrJobs = Annotated[
    list[str] | None,
    Argument(
        metavar="[NAME]...",
        help="A job as `shim jobs` names it, a pod, or NAMESPACE/POD. Default: all that wait.",
        show_default=False,
        autocompletion=names_from("jobs"),
    ),
]
Output = Annotated[Format, Option("--output", "-o", help="For people, or for scripts.")]


def sharing(source: Callable[..., object]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the optional parameters of `source`, in place of its `**keywords`. Typer goes by the signature."""

    def extend(command: Callable[..., None]) -> Callable[..., None]:
        mine, its = inspect.signature(command).parameters, inspect.signature(source).parameters
        own = list(mine.values())[:-1]
        shared = [each for each in its.values() if each.default is not each.empty and each.name not in mine]
        vars(command)["__signature__"] = inspect.Signature([*own, *shared])
        command.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
        return command

    return extend


def planner_settings(
    scoring: Scoring, node_selector: str, require_topology: str | None, foreign: bool, levels: str | None
) -> "Settings":
    from shim.framework.settings import Settings
    from shim.model.selectors import parse_selector

    try:
        required = None if require_topology is None else parse_selector(require_topology)
        return Settings(
            parse_selector(node_selector), required, scoring is Scoring.PACK, foreign, topology_levels=_levels(levels)
        )
    except ValueError as error:
        raise UserError(str(error)) from None


def _levels(text: str | None) -> tuple[str, ...] | None:
    if text is None:
        return None
    levels = tuple(label.strip() for label in text.split(",")) if text.strip() else ()
    for label in levels:
        if not is_label_key(label):
            raise UserError(f"--topology-levels: {label!r} is not the name of a label")
    if len(set(levels)) < len(levels) or len(levels) > _MOST_LEVELS:
        raise UserError(f"--topology-levels takes up to {_MOST_LEVELS} labels, each of them once")
    return levels


def check_names(*names: str) -> None:
    for name in names:
        if not NAME.fullmatch(name):
            raise UserError(f"{name!r} is not a Kubernetes name: use lower-case letters, digits, - and .")
