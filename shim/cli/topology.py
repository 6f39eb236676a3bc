"""`shim topology`: draw a node's NUMA nodes."""

from typing import Annotated

from typer import Argument

from shim.cli import offline_io, options


def topology(
    node: Annotated[str, Argument(metavar="NODE")],
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    cluster: options.ClusterFile = None,
) -> None:
    """Draw a node's CPUs and devices, and who holds them."""
    from shim.offline.display.numa import show_topology
    from shim.offline.sources import load_cluster
    from shim.offline.staging import node_info

    inventory = load_cluster(kubeconfig=kubeconfig, context=context, cluster_file=cluster, config_maps=())
    offline_io.write([show_topology(node_info(inventory, node)).text()])
