"""`shim dump`: a cluster as the file that `--cluster` reads."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from shim.cli import offline_io, options
from shim.model.errors import UserError


def dump(
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    config_map: options.ConfigMaps = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.", show_default=False)
    ] = "-",
) -> None:
    """Save what scheduling reads of a cluster, for --cluster.

    The file holds no environment values, commands or secrets.
    """
    from shim.offline import dump as dumps
    from shim.offline.sources import load_cluster

    if output in ("json", "yaml"):
        raise UserError(f"-o names the file to write, such as -o cluster.json, not a format such as {output}")
    config_maps = tuple(config_map or ())
    options.check_names(*config_maps)
    inventory = load_cluster(kubeconfig=kubeconfig, context=context, cluster_file=None, config_maps=config_maps or None)
    offline_io.warn(inventory.warnings)
    if output == "-":
        dumps.keep_private(sys.stdout.fileno())
        offline_io.write_json(piece.decode() for piece in dumps.dump(inventory))
    else:
        dumps.save(inventory, Path(output))
