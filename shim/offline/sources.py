"""Where a command gets its cluster: a file, or one read of the API server.

The API client is slow to import, so only the functions that read a live cluster import it.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

import msgspec

from shim.cache.usage_record import usage_name
from shim.kube.errors import ApiError, UnreachableError, one_line
from shim.model import resources
from shim.model.errors import UserError
from shim.model.names import NAME
from shim.model.pod import DEFAULT_SCHEDULER
from shim.model.resources import Resource
from shim.model.text import printable
from shim.offline.cluster_objects import DEFAULT_NAMESPACE, Gap, Inventory
from shim.offline.leader_settings import find_release, releases
from shim.offline.question import DEFAULT_NAME, EVERYTHING, Scope
from shim.offline.reading.files import display_name
from shim.offline.reading.kinds import DUMP_NOTES, known_kinds
from shim.offline.reading.objects import Unparsed, read_dump
from shim.plugins.registry import new_profile
from shim.queues.configmaps import CONFIG_MAPS
from shim.queues.last_good import last_good_name

if TYPE_CHECKING:
    from shim.kube.client import Client

ESSENTIAL = (resources.NODES, resources.PODS)
MANY_PODS = 2000

Fetch = Callable[["Client", Resource], Awaitable[list[msgspec.Raw]]]

_BOUND = "status.phase!=Succeeded,spec.nodeName!="
_QUEUES = "the cluster's queues are not judged"
_FOR_NEW_PODS = {
    resources.RUNTIME_CLASSES: "new pods lack their runtime's overhead, node selector and tolerations",
    resources.LIMIT_RANGES: "new pods lack their namespace's default requests",
    resources.CLAIM_TEMPLATES: "new pods that name one are shown as waiting",
    resources.DEPLOYMENTS: "a Deployment that gives no replicas is counted by its pods",
}


def listed_kinds() -> dict[Resource, str]:
    """The kinds that are listed whole, and what follows if one cannot be."""
    decoded = {kind: each.without for kind, each in new_profile().kinds.items()}
    return dict.fromkeys(ESSENTIAL, "") | decoded | _FOR_NEW_PODS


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
        if config_maps is None and (wanted := _config_maps_of(inventory)) != CONFIG_MAPS:
            if str(cluster_file) == "-":
                raise UserError(printable(f"name the release's ConfigMaps with --config-map: {', '.join(wanted)}"))
            return _read_file(str(cluster_file), wanted)
        return inventory
    from shim.kube.client import Client
    from shim.kube.credentials import load_credentials
    from shim.kube.listing import list_all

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


def _config_maps_of(inventory: Inventory) -> tuple[str, ...]:
    named = (name for release in releases(inventory.objects("Lease")) for name in release.config_maps)
    return tuple(dict.fromkeys((*CONFIG_MAPS, *named)))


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


async def read_live(
    client: "Client", fetch: Fetch, scope: Scope, config_maps: tuple[str, ...] | None, scheduler_names: Sequence[str]
) -> Inventory:
    inventory = Inventory(client.credentials.namespace or DEFAULT_NAMESPACE)
    names, namespace = scheduler_names or (DEFAULT_NAME,), scope.namespace or inventory.namespace
    await _read_leases(client, inventory, names)
    leases = list(inventory.objects("Lease"))
    release = None if scope == EVERYTHING else find_release(leases, scheduler_names)
    pod_count = await _count_pods(client, inventory, namespace) if scope.partial and scope.all_namespaces else 0
    everywhere = scope.all_namespaces and not inventory.lacks("Pod")
    # Other waiting pods bear on a verdict only through packing and start estimates, and a release writes its estimates.
    if scope.asks_about is not None and pod_count > MANY_PODS and release and release.scoring != "pack":
        inventory.has_all_waiting_pods = False
    inventory.config_maps = _config_maps_of(inventory) if config_maps is None else config_maps
    firsts = [each.scheduler_names[0] for each in releases(leases)]
    kept = [_config_map(last_good_name(name)) for name in firsts or names] if inventory.config_maps else []
    consequences = listed_kinds() | dict.fromkeys([*map(_config_map, inventory.config_maps), *kept], _QUEUES)
    usage = [_config_map(usage_name(name)) for name in firsts or names] if inventory.config_maps else []
    consequences |= dict.fromkeys(usage, "")

    async def read(resource: Resource) -> list[msgspec.Raw]:
        if resource.key == resources.CONFIG_MAPS.key:
            home = scope.config_namespace or (release.namespace if release else "")
            return await fetch(client, resource.within(home))
        if resource is resources.PODS and not inventory.has_all_waiting_pods:
            namespaces = {*filter(NAME.fullmatch, scope.asks_about or ()), namespace}
            return await _pods_that_bear_on(client, fetch, sorted(namespaces))
        if resource is resources.PODS:
            resource = _narrowed_pods(scope, scheduler_names or (release.scheduler_names if release else names))
        return await fetch(client, resource if everywhere else resource.within(namespace))

    wanted = (each for each in consequences if scope.kinds is None or each.key in scope.kinds)
    listings = {resource: asyncio.create_task(read(resource)) for resource in wanted}
    unread: dict[str, dict[str, str]] = defaultdict(dict)
    try:
        for resource, listing in listings.items():
            kind = known_kinds()[resource.key].name
            try:
                inventory.add_listed(kind, await listing)
            except (ApiError, UnreachableError) as error:
                if resource is resources.PODS and not everywhere:
                    raise UserError(f"cannot list the pods of namespace {namespace}: {error}") from None
                if resource in ESSENTIAL and not (scope.partial and _is_refusal(error)):
                    raise UserError(f"cannot list all {resource.plural}: {error}") from None
                if resource in usage:  # without it there is only no history
                    continue
                if resource in kept and not firsts:  # only a release's role grants it
                    continue
                cause = f"{error.status} {error.reason}" if isinstance(error, ApiError) else str(error)
                unread[consequences[resource]][resource.plural] = cause
                if not inventory.lacks(kind):
                    inventory.missing.append(Gap(kind, one_line(cause), consequences[resource]))
    finally:
        for listing in listings.values():
            listing.cancel()
        await asyncio.gather(*listings.values(), return_exceptions=True)
    for consequence, causes in unread.items():
        inventory.warn(f"cannot list {', '.join(causes)} ({one_line(next(iter(causes.values())))}), so {consequence}")
    return inventory


async def count_objects(client: "Client", resource: Resource) -> int:
    """Whatever its field selector. It fails as a list would, at next to no cost."""
    from shim.kube.listing import Page, discover

    try:
        page = await client.get((await discover(client, resource)).path(), {"limit": 1})
    except ApiError as error:
        if error.status == 404 and resource.optional:
            return 0
        raise
    with suppress(msgspec.DecodeError):  # the list itself says that this is no API server
        return (first := msgspec.json.decode(page, type=Page)).metadata.rest + len(first.items or ())
    return 0


async def _count_pods(client: "Client", inventory: Inventory, namespace: str) -> int:
    try:
        return await count_objects(client, resources.PODS)
    except (ApiError, UnreachableError) as error:
        if _is_refusal(error):  # the list itself retries or reports any other failure
            inventory.missing.append(Gap("Pod", "403 Forbidden", f"only namespace {namespace} is seen"))
        return 0


def _narrowed_pods(scope: Scope, names: Sequence[str]) -> Resource:
    """A field selector can name only one scheduler."""
    if scope.pods == "ours" and len(names) == 1:
        return _pods_with(f"spec.schedulerName={names[0]}")
    return _pods_with(_BOUND) if scope.pods == "bound" else resources.PODS


async def _pods_that_bear_on(client: "Client", fetch: Fetch, namespaces: Iterable[str]) -> list[msgspec.Raw]:
    """Those that hold room, those that kube-scheduler could give it to, and last all of these namespaces."""
    from shim.kube.listing import Page, selection

    async def few_waiting(selector: str) -> list[msgspec.Raw]:
        """From the server's cache. It may otherwise read every pod from etcd to find them."""
        params = selection(_pods_with(f"spec.nodeName=,{selector}")) | {"resourceVersion": "0"}
        page = msgspec.json.decode(await client.get(resources.PODS.path(), params), type=Page)
        return page.items or []

    parts = await asyncio.gather(
        *map(few_waiting, ("status.nominatedNodeName!=", f"spec.schedulerName={DEFAULT_SCHEDULER}")),
        *(fetch(client, each) for each in (_pods_with(_BOUND), *map(resources.PODS.within, namespaces))),
    )
    return [each for part in parts for each in part]


def _pods_with(selector: str) -> Resource:
    return replace(resources.PODS, field_selector=f"{resources.PODS.field_selector},{selector}")


def _is_refusal(error: Exception) -> TypeGuard[ApiError]:
    return isinstance(error, ApiError) and error.status == 403


def _config_map(name: str) -> Resource:
    return replace(resources.CONFIG_MAPS, field_selector=f"metadata.name={name}")


async def _read_leases(client: "Client", inventory: Inventory, names: Iterable[str]) -> None:
    from shim.kube.leader_records import read_name_leases

    try:
        for lease in await read_name_leases(client, names):
            inventory.add(lease)
    except (ApiError, UnreachableError) as error:
        # A release lets everyone read its own Leases, so a refusal means that none has these names.
        if not _is_refusal(error):
            raise UserError(f"cannot read the Leases that say whether a release runs: {error}") from None
        gap = Gap("Lease", f"{error.status} {error.reason}", "a release with other scheduler names is not found")
        inventory.missing.append(gap)
        inventory.warn(f"cannot list leases ({gap.cause}), so {gap.consequence}")
