"""`shim explain`: why a pod waits, or where it would go."""

import gc
from typing import Annotated, Any

from typer import Argument

from shim.cli import offline_io, options
from shim.cli.options import Format


@offline_io.with_scenario_options
def explain(
    pods: Annotated[
        list[str] | None, Argument(metavar="NAMESPACE/POD", help="Default: every waiting pod.", show_default=False)
    ] = None,
    output: options.Output = Format.TEXT,
    **question: Any,
) -> None:
    """Say why a pod waits, or where it would go and why."""
    from shim.offline.display.progress import Progress

    with Progress():
        scenario = offline_io.read_scenario(**question)
    from shim.offline.verdicts import as_json, explain_pods

    gc.freeze()
    gc.enable()  # each verdict leaves a planner behind
    verdicts = explain_pods(scenario, pods or [])
    offline_io.warn(scenario.inventory.warnings)
    if output is Format.JSON:
        offline_io.write_json(as_json(scenario, verdicts))
    else:
        from shim.offline.display.verdicts import show_verdicts

        offline_io.write(page.text() for page in show_verdicts(scenario, verdicts))
