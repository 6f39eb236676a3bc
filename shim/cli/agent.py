"""`shim agent`: publish this node's topology report, or print it."""

import json
import logging
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from shim.agent.sources import KUBELET_DIR, Sources
from shim.cli.options import Kubeconfig, Probes
from shim.model.errors import UserError
from shim.model.names import NAME

if TYPE_CHECKING:
    from shim.agent.collector import Collector
    from shim.agent.node import NodeClient


def agent(
    root: Annotated[Path, Option(metavar="DIR", help="Where the node's / is. Its paths are read under it.")] = Path(
        "/"
    ),
    print_only: Annotated[bool, Option("--print", help="Print the report and exit. Needs no cluster.")] = False,
    node_name: Annotated[str, Option(metavar="NAME", envvar="NODE_NAME", help="The node to annotate.")] = "",
    kubeconfig: Kubeconfig = None,
    listen: Probes = "127.0.0.1:9081",
    kubelet_url: Annotated[
        str, Option(metavar="URL", help="Where the kubelet serves /configz. Without it, its files are read.")
    ] = "",
    kubelet_reader: Annotated[
        str,
        Option(metavar="NAMESPACE/NAME", help="The service account to show to a kubelet that cannot be verified."),
    ] = "",
    kubelet_dir: Annotated[Path, Option(metavar="DIR", help="The kubelet's --root-dir.")] = KUBELET_DIR,
    kubelet_config: Annotated[
        Path | None, Option(metavar="FILE", help="The kubelet's --config. Default: the known paths.")
    ] = None,
    kubelet_config_dir: Annotated[
        Path | None, Option(metavar="DIR", help="The kubelet's --config-dir. Default: the known paths.")
    ] = None,
) -> None:
    """Publish this node's CPUs and devices, and who holds them."""
    from shim.agent.node import NodeClient
    from shim.kube.credentials import find_credentials

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    node = cache(lambda: NodeClient(find_credentials(kubeconfig), node_name))  # --print may never need it
    sources = Sources(root, kubelet_dir, kubelet_config, kubelet_config_dir)
    collector = _collector(sources, kubelet_url, kubelet_reader, node)
    if print_only:
        _print(collector)
        return
    if not node_name:
        raise UserError("name the node with --node-name or NODE_NAME, or add --print")
    if not NAME.fullmatch(node_name):
        raise UserError(f"{node_name!r} is not a node's name")
    # The agent keeps nothing and a patch is atomic, so it may stop anywhere.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from shim.agent.daemon import run

        run(collector, node, listen)


def _collector(sources: Sources, url: str, reader: str, node: Callable[[], "NodeClient"]) -> "Collector":
    from shim.agent.collector import Collector
    from shim.agent.configz import Configz
    from shim.agent.settings import Settings

    namespace, _, account = reader.partition("/")
    if reader and not (NAME.fullmatch(namespace) and NAME.fullmatch(account)):
        raise UserError(f"--kubelet-reader must be a service account's NAMESPACE/NAME, not {reader!r}")
    reader_token = (lambda: node().token_of(namespace, account)) if reader else None
    ask_configz = Configz(url, lambda: node().access(), reader_token).read if url else None
    return Collector(sources, Settings(sources, ask_configz))


def _print(collector: "Collector") -> None:
    from shim.agent.assemble import to_annotation

    report = collector.collect()
    to_annotation(report)  # refuse what the running agent would refuse
    print(json.dumps(report, indent=2))
    if problem := report.get("problem"):
        raise UserError(problem)
