"""`shim dry-run`: where the waiting pods would go, without touching the cluster."""

from typing import Any

from typer import Exit

from shim.cli import offline_io, options
from shim.cli.options import Format

PODS_WAIT = 1


@offline_io.with_scenario_options
def dry_run(output: options.Output = Format.TEXT, **question: Any) -> None:
    """Say where pods would go, without changing anything.

    Exits with 0 if all would be placed, 1 if some would not, and 2 on bad input.
    With -f, only its pods and those of --drain count.
    """
    from shim.offline.display.progress import Progress

    with Progress() as progress:
        scenario = offline_io.read_scenario(**question)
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
