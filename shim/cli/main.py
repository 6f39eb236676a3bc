"""The `shim` command. Commands import their programs when they run, so that `--help` stays quick."""

import sys

import typer

from shim.cli.admission import admission
from shim.cli.agent import agent
from shim.cli.check import check
from shim.cli.dump import dump
from shim.cli.run import run
from shim.model.errors import UserError

BAD_INPUT = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """A secondary scheduler for Kubernetes, and tools that say what it would do."""


app.command()(run)
app.command()(check)
app.command()(dump)
app.command()(agent)
app.command()(admission)


def main() -> None:
    try:
        app(prog_name="shim")
    except UserError as error:
        print(f"shim: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
