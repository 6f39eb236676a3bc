"""`shim agent`: publish this node's topology report, or print it."""

import json
import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from shim.agent.sources import KUBELET_DIR, USUAL_DROP_INS, Sources
from shim.cli.options import Kubeconfig, Probes
from shim.model.errors import UserError
from shim.model.names import NAME


def agent(
    root: Annotated[Path, Option(metavar="DIR", help="Where the node's / is. Its paths are read under it.")] = Path(
        "/"
    ),
    print_only: Annotated[bool, Option("--print", help="Print the report and exit. Needs no cluster.")] = False,
    node_name: Annotated[str, Option(metavar="NAME", envvar="NODE_NAME", help="The node to annotate.")] = "",
    kubeconfig: Kubeconfig = None,
    listen: Probes = "127.0.0.1:9081",
    kubelet_dir: Annotated[Path, Option(metavar="DIR", help="The kubelet's --root-dir.")] = KUBELET_DIR,
    kubelet_config: Annotated[
        Path | None, Option(metavar="FILE", help="The kubelet's --config. Default: config.yaml in --kubelet-dir.")
    ] = None,
    kubelet_config_dir: Annotated[
        Path | None, Option(metavar="DIR", help=f"The kubelet's --config-dir. Default: {USUAL_DROP_INS}, if it exists.")
    ] = None,
) -> None:
    """Publish this node's CPUs and devices, and who holds them."""
    sources = Sources(root, kubelet_dir, kubelet_config, kubelet_config_dir)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    if print_only:
        _print(sources)
        return
    if not node_name:
        raise UserError("name the node with --node-name or NODE_NAME, or add --print")
    if not NAME.fullmatch(node_name):
        raise UserError(f"{node_name!r} is not a node's name")
    # The agent keeps nothing and a patch is atomic, so it may stop anywhere.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from shim.agent.daemon import run

        run(sources, node_name, kubeconfig, listen)


def _print(sources: Sources) -> None:
    from shim.agent.assemble import to_annotation
    from shim.agent.collector import Collector

    report = Collector(sources).collect()
    to_annotation(report)  # refuse what the running agent would refuse
    print(json.dumps(report, indent=2))
