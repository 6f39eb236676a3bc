"""Where a command gets its cluster: a file, or one read of the API server.

The API client is slow to import, so it is imported only for a live cluster.
"""

import asyncio
from pathlib import Path

import msgspec

from shim.model.errors import UserError
from shim.model.text import printable
from shim.offline.cluster_objects import Gap, Inventory
from shim.offline.leader_settings import config_maps_of
from shim.offline.question import EVERYTHING, Scope
from shim.offline.reading.files import display_name
from shim.offline.reading.kinds import DUMP_NOTES
from shim.offline.reading.objects import Unparsed, read_dump
from shim.queues.configmaps import CONFIG_MAPS


def load_cluster(
    *,
    kubeconfig: Path | None,
    context: str | None,
    cluster_file: Path | None,
    required: bool = True,
    config_maps: tuple[str, ...] | None = None,
    scheduler_names: tuple[str, ...] = (),
    scope: Scope = EVERYTHING,
) -> Inventory:
    """Unless `required`, having no kubeconfig at all gives an empty cluster. A broken one is still an error.

    Without `config_maps`, those of the default names and of the cluster's releases are read.
    """
    if cluster_file is not None:
        if kubeconfig or context:
            raise UserError("--cluster takes the place of a live cluster: leave out --kubeconfig and --context")
        inventory = _read_file(str(cluster_file), CONFIG_MAPS if config_maps is None else config_maps)
        if config_maps is None and (wanted := config_maps_of(inventory.objects("Lease"))) != CONFIG_MAPS:
            if str(cluster_file) == "-":
                raise UserError(printable(f"name the release's ConfigMaps with --config-map: {', '.join(wanted)}"))
            return _read_file(str(cluster_file), wanted)
        return inventory
    from shim.kube.client import Client
    from shim.kube.credentials import load_credentials
    from shim.kube.listing import list_all
    from shim.offline.live_source import read_live

    try:
        credentials = load_credentials(kubeconfig, context)
    except UserError as error:
        if required or kubeconfig or context or not str(error).startswith("no kubeconfig at"):
            raise
        inventory = Inventory(config_maps=config_maps or CONFIG_MAPS)
        inventory.is_read = False
        return inventory

    async def read() -> Inventory:
        async with Client(credentials, read_only=True) as client:
            return await read_live(client, list_all, scope, config_maps, scheduler_names)

    return asyncio.run(read())


def _read_file(path: str, config_maps: tuple[str, ...]) -> Inventory:
    inventory = Inventory(config_maps=config_maps)
    for item in read_dump(path, inventory.warnings, config_maps):
        if isinstance(item, Unparsed):
            inventory.add_raw(*item)
        elif item.kind:
            inventory.add(item.body)
    for notes in inventory.objects(DUMP_NOTES.key):
        inventory.taken = notes.get("taken", inventory.taken)
        inventory.missing += msgspec.convert(notes.get("missing", []), list[Gap])
    for gap in inventory.missing:
        inventory.warn(printable(f"the dump lacks the kind {gap.kind} ({gap.cause}), so {gap.consequence}"))
    if not inventory.names("Node"):
        inventory.warn(f"{display_name(path)} holds no nodes; `shim dump` writes all that a dry run reads")
    return inventory
