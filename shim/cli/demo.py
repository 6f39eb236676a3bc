"""`shim demo`: the real scheduler on a throw-away cluster."""

import signal
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from shim.cli import offline_io

if TYPE_CHECKING:
    from shim.offline.display.page import Page

INTERRUPTED = 130


def demo(
    keep: Annotated[bool, Option("--keep", help="Leave the cluster up until Ctrl-C, to look around.")] = False,
    empty: Annotated[
        bool, Option("--empty", help="Play nothing, and leave idle GPU nodes up until Ctrl-C, for the tutorial.")
    ] = False,
) -> None:
    """Watch the scheduler work on a throw-away local cluster."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _stop)
    try:
        from shim.demo.empty import run_empty
        from shim.demo.tour import run_tour

        if empty:
            run_empty(_show)
        else:
            run_tour(_show, keep)
    except KeyboardInterrupt:
        raise Exit(INTERRUPTED) from None


def _show(page: "Page") -> None:
    offline_io.write([page.text()])


def _stop(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the cleaning short
    raise KeyboardInterrupt
