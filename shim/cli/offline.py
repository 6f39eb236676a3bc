"""The commands that change nothing in a cluster: `dry-run`, `explain`, `topology`, `dump` and `check`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from shim.cli import offline_io, options
from shim.cli.options import Format
from shim.model.errors import UserError
from shim.model.text import printable
from shim.offline.question import Scope

if TYPE_CHECKING:
    from shim.offline.scenario import Scenario

PODS_WAIT = 1


@options.sharing(offline_io.read_question)
def dry_run(output: options.Output = Format.TEXT, **flags: Any) -> None:
    """Say where pods would go, without changing anything.

    Exits with 0 if all would be placed, 1 if some would not, and 2 on bad input.
    With -f, only its pods and those of --drain count.
    """
    from shim.offline.display.progress import Progress

    with Progress() as progress:
        scenario = offline_io.read_scenario(offline_io.read_question(**flags))
        from shim.offline.forecast import forecast

        total = len(scenario.state.pending)
        result = forecast(scenario, lambda done: progress.say(f"Planning: {min(done, total):,} of {total:,} pods"))
    offline_io.warn(scenario.inventory.warnings)
    if output is Format.JSON:
        import msgspec

        offline_io.write_json([msgspec.json.encode(result.as_json()).decode(), "\n"])
    else:
        from shim.offline.display.forecast import show_forecast

        offline_io.write([show_forecast(result).text()])
    raise Exit(0 if result.passes else PODS_WAIT)


@options.sharing(offline_io.read_question)
def explain(pods: options.PodsOrJobs = None, output: options.Output = Format.TEXT, **flags: Any) -> None:
    """Say why a job or a pod waits, or where it would go and why."""
    question = offline_io.read_question(**flags)
    if not question.is_what_if:
        namespaces = frozenset(name.partition("/")[0] for name in pods or () if "/" in name)
        question = offline_io.scoped(question, Scope(asks_about=namespaces if pods and not flags["scoring"] else None))
    scenario, named = offline_io.read_pods(question, pods)
    if scenario.inventory.lacks("Node") or scenario.inventory.lacks("Pod"):  # a verdict could be a false yes
        _report(
            scenario, [each for key, others in named.items() for each in (key, *(pod.key for pod in others))], output
        )
        return
    from shim.offline.verdicts import Verdict, as_json, explain_pods

    def with_replicas(verdict: Verdict) -> Verdict:
        verdict.pods += [replica for pod in verdict.pods for replica in named.get(pod.key, ())]
        return verdict

    verdicts = map(with_replicas, explain_pods(scenario, list(named)))
    offline_io.warn(scenario.inventory.warnings)
    if output is Format.JSON:
        offline_io.write_json(as_json(scenario, verdicts))
    else:
        from shim.offline.display.verdicts import show_verdicts

        offline_io.write(page.text() for page in show_verdicts(scenario, verdicts))


def _report(scenario: "Scenario", keys: list[str], output: Format) -> None:
    from shim.offline import reported

    found = reported.reports(scenario, keys)
    answer = reported.as_json(scenario, found)
    offline_io.warn(answer["warnings"])
    if output is Format.JSON:
        offline_io.write_json([json.dumps(answer), "\n"])
    else:
        offline_io.write(page.text() for page in reported.show_reports(scenario, found))


def topology(
    node: Annotated[str, Argument(metavar="NODE")],
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    cluster: options.ClusterFile = None,
) -> None:
    """Draw a node's CPUs and devices, and who holds them."""
    from shim.offline.build_scenario import node_state
    from shim.offline.display.numa import show_topology
    from shim.offline.sources import load_cluster

    inventory = load_cluster(kubeconfig=kubeconfig, context=context, cluster_file=cluster, config_maps=())
    offline_io.write([show_topology(node_state(inventory, node), node).text()])


def dump(
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    config_map: options.ConfigMaps = None,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="Default: standard output.", show_default=False)
    ] = "-",
) -> None:
    """Save what scheduling reads of a cluster, for --cluster.

    The file holds no environment values, commands or secrets.
    """
    from shim.offline import dump as dumps
    from shim.offline.sources import load_cluster

    if output in ("json", "yaml"):
        raise UserError(f"-o names the file to write, such as -o cluster.json, not a format such as {output}")
    config_maps = tuple(config_map or ())
    options.check_names(*config_maps)
    inventory = load_cluster(kubeconfig=kubeconfig, context=context, cluster_file=None, config_maps=config_maps or None)
    offline_io.warn(inventory.warnings)
    if output == "-":
        dumps.keep_private(sys.stdout.fileno())
        offline_io.write_utf8(piece.decode() for piece in dumps.dump(inventory))
    else:
        dumps.save(inventory, Path(output))


def check(
    file: Annotated[Path, Argument(metavar="FILE", help="A queues.yaml, or a ConfigMap that holds one.")],
) -> None:
    """Check a queue configuration, and list every fault and warning."""
    from shim.offline.display.page import count
    from shim.runtime.queue_file import describe, load_file

    loaded = load_file(file)
    for line in describe(file, loaded):
        print(line)
    name, config = printable(str(file)), loaded.config
    if config is None or loaded.errors:
        raise UserError(f"{name} is refused: {count(len(loaded.errors), 'fault')}")
    contents = f"{count(len(config.queues), 'queue')}, {count(len(config.rules), 'placement rule')}"
    if not config.custom:
        contents = "no queues are configured, so each namespace is a queue"
    print(f"{name} is valid: {contents}" + (f", {count(len(loaded.warnings), 'warning')}" if loaded.warnings else ""))
