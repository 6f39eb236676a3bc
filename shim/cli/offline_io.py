"""The input and output that the offline commands share: the cluster and its options in, text or JSON out."""

import atexit
import gc
import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from shim.cli import options
from shim.cli.options import Scoring
from shim.model.errors import UserError
from shim.offline.question import Question, Scope

if TYPE_CHECKING:
    from shim.framework.settings import Settings
    from shim.model.leader_record import Record
    from shim.model.pod import Pod
    from shim.offline.scenario import Scenario

_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")


def prepare_to_read() -> None:
    """Before NumPy is imported, in a command that reads a cluster once."""
    gc.disable()  # nearly all that is made lives to the end, and would be scanned again and again
    atexit.register(gc.freeze)  # the exit would scan it all the same
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def read_question(
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    cluster: options.ClusterFile = None,
    filename: options.Files = None,
    namespace: options.Namespace = "",
    as_user: options.AsUser = "",
    as_group: options.AsGroups = None,
    everybody: options.Everybody = False,
    drain: options.Drains = None,
    add_nodes: options.Additions = None,
    scheduler_name: options.SchedulerNames = None,
    queues: options.Queues = None,
    config_namespace: options.ConfigNamespace = "",
    config_map: options.ConfigMaps = None,
    scoring: options.AskedScoring = None,
    node_selector: options.AskedNodeSelector = None,
    require_topology: options.RequireTopology = None,
    preempt_foreign: options.AskedPreemptForeign = None,
    topology_levels: options.AskedTopologyLevels = None,
) -> Question:
    prepare_to_read()

    def planner(release: "Record | None") -> "Settings":
        return options.planner_settings(
            scoring or Scoring(release.scoring if release else Scoring.SPREAD),
            (release.node_selector if release else "") if node_selector is None else node_selector,
            release.require_topology if release and require_topology is None else require_topology,
            bool(release and release.preempt_foreign) if preempt_foreign is None else preempt_foreign,
            release.topology_levels if release and topology_levels is None else topology_levels,
        )

    planner(None)  # a bad flag is refused before the cluster is read
    names, config_maps = tuple(scheduler_name or ()), tuple(config_map or ())
    options.check_names(*names, *config_maps, *filter(None, (namespace, config_namespace)))
    if [str(cluster), *(filename or ())].count("-") > 1:
        raise UserError("standard input can be read only once, but - is given twice")
    if as_group and not as_user:
        raise UserError("--as-group needs --as")
    if as_user and not filename:
        raise UserError("--as names who submits the pods of -f, but there is no -f")
    return Question(
        kubeconfig=kubeconfig,
        context=context,
        cluster_file=cluster,
        files=tuple(filename or ()),
        namespace=namespace,
        user=as_user,
        groups=tuple(as_group or ()),
        scheduler_names=names,
        everybody=everybody,
        drains=tuple(dict.fromkeys(drain or ())),
        additions=tuple(add_nodes or ()),
        queue_file=queues,
        config_namespace=config_namespace,
        config_maps=config_maps,
        planner=planner,
    )


def read_scenario(question: Question) -> "Scenario":
    if question.cluster_file or question.is_what_if:
        from shim.offline.build_scenario import build_scenario

        return build_scenario(question)
    from shim.offline.live_scenario import live_scenario

    return live_scenario(question)


def read_pods(question: Question, names: list[str] | None) -> tuple["Scenario", dict[str, list["Pod"]]]:
    """For a command that judges pod after pod: the cluster, and the pods that the names stand for."""
    from shim.offline.display.progress import Progress

    with Progress():
        scenario = read_scenario(question)
    from shim.offline.named_pods import named_pods

    gc.freeze()
    gc.enable()  # each verdict leaves a planner behind
    return scenario, named_pods(scenario, names or [])


def scoped(question: Question, scope: Scope) -> Question:
    """It is answered from as much as the caller may read."""
    scope = replace(scope, partial=True, namespace=question.namespace, config_namespace=question.config_namespace)
    return replace(question, scope=scope)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def write(pieces: Iterable[str]) -> bool:
    """False if the reader has stopped early, as `head` does. That changes neither the verdict nor the exit code."""
    with suppress(BrokenPipeError):
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
        return True
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
    return False


def write_json(pieces: Iterable[str]) -> None:
    write_utf8(_BEYOND_ASCII.sub(_escaped, each) if "\x7f" in each or not each.isascii() else each for each in pieces)


def _escaped(text: re.Match[str]) -> str:
    """JSON may hold DEL, C1 controls and direction marks as they are, and a terminal would obey them."""
    return text[0] if text[0].isprintable() else json.dumps(text[0])[1:-1]


def write_utf8(pieces: Iterable[str]) -> None:
    """JSON and HTML are UTF-8, whatever the terminal's encoding."""
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(encoding="utf-8", errors="backslashreplace")
    write(pieces)
