"""Reads the Leases that carry the leaders' records, for a client that only looks."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError
from shim.kube.listing import list_all
from shim.model.leader_record import NAMES_NAMESPACE, RECORD, is_name_lease, lease_name
from shim.model.resources import LEASES

HANDOVER_SECONDS = 60
"""A Lease that was given up longer ago than this has no successor: its scheduler was stopped for good."""
ABANDONED_SECONDS = 3600
"""The same for one that is still held. An uninstall can take a leader's rights before it gives its Lease up."""

Lease = dict[str, Any]


async def read_name_leases(client: Client, scheduler_names: Iterable[str]) -> list[Lease]:
    """The Leases of all running schedulers, each cut down to its name and its record.

    A release lets everyone get its Leases, so a client that may not list them still gets those of `scheduler_names`.
    """
    try:
        found = [bytes(raw) for raw in await list_all(client, LEASES.within(NAMES_NAMESPACE))]
    except ApiError as error:
        if error.status != 403:
            raise
        found = await _get_each(client, scheduler_names)
        if not found:
            raise
    leases = map(msgspec.json.decode, found)
    return [_cut_down(lease) for lease in leases if is_name_lease(lease) and _is_in_use(lease)]


async def _get_each(client: Client, scheduler_names: Iterable[str]) -> list[bytes]:
    found = []
    for name in scheduler_names:
        try:
            found.append(await client.get(LEASES.path(NAMES_NAMESPACE, lease_name(name))))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
    return found


def _is_in_use(lease: Lease) -> bool:
    spec = lease.get("spec", {})
    if RECORD not in lease["metadata"].get("annotations", {}) or "renewTime" not in spec:
        return False
    idle = time.time() - datetime.fromisoformat(spec["renewTime"]).timestamp()
    return idle < (ABANDONED_SECONDS if spec.get("holderIdentity") else HANDOVER_SECONDS)


def _cut_down(lease: Lease) -> Lease:
    name, record = lease["metadata"]["name"], lease["metadata"]["annotations"][RECORD]
    metadata = {"namespace": NAMES_NAMESPACE, "name": name, "annotations": {RECORD: record}}
    return {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
