"""`shim check`: the scheduler's verdict on a queue configuration, without a cluster."""

from pathlib import Path
from typing import Annotated

import typer

from shim.model.errors import UserError
from shim.model.text import printable


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A queues.yaml, or a ConfigMap that holds one.")],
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
