"""One read of the API server, as far as a scope asks and the caller may."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeGuard

import msgspec

from shim.cache.usage_record import usage_name
from shim.kube.client import Client
from shim.kube.errors import ApiError, UnreachableError, one_line
from shim.kube.leader_records import read_name_leases
from shim.kube.listing import Page, discover, selection
from shim.model import resources
from shim.model.errors import UserError
from shim.model.names import NAME
from shim.model.pod import DEFAULT_SCHEDULER
from shim.model.resources import Resource
from shim.offline.cluster_objects import DEFAULT_NAMESPACE, Gap, Inventory
from shim.offline.leader_settings import config_maps_of, find_release, releases
from shim.offline.question import DEFAULT_NAME, EVERYTHING, Scope
from shim.offline.reading.kinds import known_kinds
from shim.plugins.registry import new_profile
from shim.queues.last_good import last_good_name

ESSENTIAL = (resources.NODES, resources.PODS)
MANY_PODS = 2000

Fetch = Callable[[Client, Resource], Awaitable[list[msgspec.Raw]]]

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


async def read_live(
    client: Client, fetch: Fetch, scope: Scope, config_maps: tuple[str, ...] | None, scheduler_names: Sequence[str]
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
    inventory.config_maps = config_maps_of(leases) if config_maps is None else config_maps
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


async def count_objects(client: Client, resource: Resource) -> int:
    """Whatever its field selector. It fails as a list would, at next to no cost."""
    try:
        page = await client.get((await discover(client, resource)).path(), {"limit": 1})
    except ApiError as error:
        if error.status == 404 and resource.optional:
            return 0
        raise
    with suppress(msgspec.DecodeError):  # the list itself says that this is no API server
        return (first := msgspec.json.decode(page, type=Page)).metadata.rest + len(first.items or ())
    return 0


async def _count_pods(client: Client, inventory: Inventory, namespace: str) -> int:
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


async def _pods_that_bear_on(client: Client, fetch: Fetch, namespaces: Iterable[str]) -> list[msgspec.Raw]:
    """Those that kube-scheduler could give room to, all of these namespaces, and last those that hold room."""

    async def few_waiting(selector: str) -> list[msgspec.Raw]:
        """From the server's cache. It may otherwise read every pod from etcd to find them."""
        params = selection(_pods_with(f"spec.nodeName=,{selector}")) | {"resourceVersion": "0"}
        page = msgspec.json.decode(await client.get(resources.PODS.path(), params), type=Page)
        return page.items or []

    parts = await asyncio.gather(
        *map(few_waiting, ("status.nominatedNodeName!=", f"spec.schedulerName={DEFAULT_SCHEDULER}")),
        *(fetch(client, each) for each in (*map(resources.PODS.within, namespaces), _pods_with(_BOUND))),
    )
    return [each for part in parts for each in part]


def _pods_with(selector: str) -> Resource:
    return replace(resources.PODS, field_selector=f"{resources.PODS.field_selector},{selector}")


def _is_refusal(error: Exception) -> TypeGuard[ApiError]:
    return isinstance(error, ApiError) and error.status == 403


def _config_map(name: str) -> Resource:
    return replace(resources.CONFIG_MAPS, field_selector=f"metadata.name={name}")


async def _read_leases(client: Client, inventory: Inventory, names: Iterable[str]) -> None:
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
