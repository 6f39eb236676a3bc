"""`shim dump`: a cluster as the file that `--cluster` reads."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from shim.model.errors import UserError


def dump(
    kubeconfig: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: as kubectl finds it.")] = None,
    context: Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")] = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.", show_default=False)
    ] = "-",
) -> None:
    """Save what scheduling reads of a cluster, with no environment values, commands or secrets."""
    from shim.offline import dump as dumps
    from shim.offline.sources import load_cluster

    if output in ("json", "yaml"):
        raise UserError(f"-o names the file to write, such as -o cluster.json, not a format such as {output}")
    inventory = load_cluster(kubeconfig=kubeconfig, context=context, cluster_file=None)
    for warning in inventory.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if output == "-":
        sys.stdout.buffer.writelines(dumps.dump(inventory))
        sys.stdout.buffer.flush()
    else:
        dumps.save(inventory, Path(output))
