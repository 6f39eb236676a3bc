"""The `shim` command. Commands import their programs when they run, so that `--help` stays quick."""

import io
import sys
from typing import Annotated

import typer

from shim.cli.admission import admission
from shim.cli.agent import agent
from shim.cli.consolidate import consolidate
from shim.cli.control import hold, move, promote, release
from shim.cli.demo import demo
from shim.cli.offline import check, dry_run, dump, explain, topology
from shim.cli.run import run
from shim.cli.simulate import simulate
from shim.model.errors import UserError

BAD_INPUT = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"shim-scheduler {version('shim-scheduler')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the release and exit.")] = False,
) -> None:
    """A secondary scheduler for Kubernetes, and tools that say what it would do."""


_ASKING = (demo, dry_run, explain, consolidate, simulate, topology, dump, check)
for command in (*_ASKING, hold, release, move, promote, run, agent, admission):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot spell is no reason to fail
    try:
        app(prog_name="shim")
    except UserError as error:
        print(f"shim: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
