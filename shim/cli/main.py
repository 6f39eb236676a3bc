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
from shim.cli.doctor import doctor
from shim.cli.listing import jobs, nodes, queues
from shim.cli.offline import check, dry_run, dump, explain, topology
from shim.cli.run import run
from shim.cli.simulate import simulate
from shim.model.errors import UserError

BAD_INPUT = 2


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"shim-scheduler {version('shim-scheduler')}")
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the release and exit.")] = False,
) -> None:
    """A secondary scheduler for Kubernetes, and tools that say what it would do."""


_ASKING = (demo, dry_run, explain, consolidate, simulate, topology, dump, check, doctor)
_COMMANDS = (jobs, queues, nodes, *_ASKING, hold, release, move, promote, run, agent, admission)


def new_app(add_completion: bool) -> typer.Typer:
    made = typer.Typer(
        callback=_root,
        add_completion=add_completion,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in _COMMANDS:
        made.command()(command)
    return made


app = new_app(add_completion=True)


def main(program: typer.Typer = app, name: str = "shim") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot spell is no reason to fail
    try:
        program(prog_name=name)
    except UserError as error:
        print(f"shim: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
