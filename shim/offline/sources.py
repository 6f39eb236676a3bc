"""Where a dry run gets its cluster: a file, or one read of the API server."""

from pathlib import Path

from shim.model.errors import UserError
from shim.offline.inventory import Inventory
from shim.offline.reading.objects import Unparsed, read_dump


def load_cluster(
    *, kubeconfig: Path | None, context: str | None, cluster_file: Path | None, required: bool = True
) -> Inventory:
    if cluster_file is None:
        raise UserError("give the cluster with --cluster FILE")
    return _read_file(str(cluster_file))


def _read_file(path: str) -> Inventory:
    inventory = Inventory()
    for item in read_dump(path, inventory.warnings):
        if isinstance(item, Unparsed):
            inventory.add_raw(*item)
        elif item.kind:
            inventory.add(item.body)
    return inventory
