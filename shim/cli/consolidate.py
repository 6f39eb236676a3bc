"""`shim consolidate`: the moves that would let a waiting job start."""

from typing import Any

from shim.cli import offline_io, options
from shim.cli.options import Format


@options.sharing(offline_io.read_question)
def consolidate(pods: options.PodsOrJobs = None, output: options.Output = Format.TEXT, **flags: Any) -> None:
    """Print the fewest moves that would let a waiting job start. It evicts nothing."""
    scenario, named = offline_io.read_pods(offline_io.read_question(**flags), pods)
    from shim.offline.consolidation import plans

    offline_io.warn(scenario.inventory.warnings)
    found = plans.consolidate(scenario, list(named))
    if output is Format.JSON:
        import msgspec

        answer = {"jobs": [each.as_json() for each in found], **scenario.grounds()}
        offline_io.write_json([msgspec.json.encode(answer).decode(), "\n"])
    else:
        from shim.offline.display.consolidation import show_consolidations

        offline_io.write(page.text() for page in show_consolidations(scenario, found))
