"""`shim simulate`: what the queues would make of a trace or of manifests, over time."""

import gc
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from shim.cli import offline_io, options
from shim.model.errors import UserError


class Report(StrEnum):
    TEXT = "text"
    JSON = "json"
    HTML = "html"


@options.sharing(offline_io.read_question)
def simulate(
    trace: Annotated[
        Path | None, Option(metavar="FILE", help="Jobs as CSV or as SWF (.swf), or gzipped (.gz).")
    ] = None,
    queues: Annotated[
        list[Path] | None, Option(metavar="FILE", help="In place of the cluster's queues. Give two to compare them.")
    ] = None,
    output: Annotated[Report, Option("--output", "-o", help="Tables, JSON, or a page with plots.")] = Report.TEXT,
    **flags: Any,
) -> None:
    """Play a trace or manifests forward in time, and report the waits. It changes nothing."""
    from shim.offline.build_scenario import build_scenarios
    from shim.offline.display.progress import Progress
    from shim.offline.simulation import jobs, report
    from shim.offline.simulation.traces import read_trace

    question = offline_io.read_question(**flags)
    if not (trace or question.files):
        raise UserError("there is nothing to simulate: give --trace or -f")
    if len(queues or ()) > 2:
        raise UserError("at most two queue files can be compared")
    if len(queues or ()) == 2 and "-" in question.files:
        raise UserError("standard input can be read only once, so with two queue files -f needs a file")
    with Progress() as progress:
        traced = read_trace(trace) if trace else None
        scenarios = build_scenarios(question, queues or [None])
        gc.freeze()
        gc.enable()
        simulations = [
            jobs.simulate(each, traced, partial(progress.bar, f"Simulation {number} of {len(scenarios)}"))
            for number, each in enumerate(scenarios, 1)
        ]
    warnings = [warning for each in scenarios for warning in each.inventory.warnings]
    if traced and traced.skipped:
        warnings.append(f"{traced.skipped:,} of the trace's jobs never ran, and are left out")
    offline_io.warn(dict.fromkeys(warnings))
    if output is Report.JSON:
        import msgspec

        offline_io.write_utf8([msgspec.json.encode(report.as_json(simulations)).decode(), "\n"])
    elif output is Report.HTML:
        from shim.offline.display.simulation_html import simulation_page

        offline_io.write_utf8([simulation_page(simulations)])
    else:
        from shim.offline.display.simulation import show_simulations

        offline_io.write([show_simulations(simulations).text()])
