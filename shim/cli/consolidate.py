"""`shim consolidate`: the moves that would let a waiting job start."""

import gc
from typing import Annotated, Any

from typer import Argument

from shim.cli import offline_io, options
from shim.cli.options import Format


@options.sharing(offline_io.read_question)
def consolidate(
    pods: Annotated[
        list[str] | None, Argument(metavar="NAMESPACE/POD", help="Default: every waiting job.", show_default=False)
    ] = None,
    output: options.Output = Format.TEXT,
    **flags: Any,
) -> None:
    """Print the fewest moves that would let a waiting job start. It evicts nothing."""
    from shim.offline.display.progress import Progress

    with Progress():
        scenario = offline_io.read_scenario(flags)
    from shim.offline.consolidation import plans

    gc.freeze()
    gc.enable()
    offline_io.warn(scenario.inventory.warnings)
    found = plans.consolidate(scenario, pods or [])
    if output is Format.JSON:
        import msgspec

        answer = {"jobs": [each.as_json() for each in found], **scenario.grounds()}
        offline_io.write_utf8([msgspec.json.encode(answer).decode(), "\n"])
    else:
        from shim.offline.display.consolidation import show_consolidations

        offline_io.write(page.text() for page in show_consolidations(scenario, found))
