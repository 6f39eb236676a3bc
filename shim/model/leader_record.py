"""The record in which a leader publishes its names and planning settings, and the Leases that carry it.

Each scheduler name has one Lease, in kube-system. Anyone can make a look-alike in a namespace of their own, so a record
counts only there.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec

from shim.model.errors import UserError
from shim.model.text import printable

RECORD = "shim-scheduler/record"
VERSION = 1
NAMES_NAMESPACE = "kube-system"
_PREFIX = "shim-scheduler."
_LONGEST_NAME = 253


class Record(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """What `shim run` was told. Fields may be added within a version."""

    version: int = VERSION
    scheduler_names: tuple[str, ...]
    namespace: str
    """Of the ConfigMaps."""
    config_maps: tuple[str, ...]
    queues_from_file: bool = False
    scoring: Literal["spread", "pack"] = "spread"
    node_selector: str = ""
    require_topology: str | None = None
    preempt_foreign: bool = False
    topology_levels: str | None = None
    trust_user_info: bool = False
    """Whether it runs with a webhook. The ConfigMaps' `bypassAuth` has users believed without one."""

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class _Versioned(msgspec.Struct):
    version: int


def lease_name(scheduler_name: str) -> str:
    return (_PREFIX + scheduler_name)[:_LONGEST_NAME].rstrip("-.")


def is_name_lease(lease: Mapping[str, Any]) -> bool:
    metadata = lease["metadata"]
    return bool(metadata.get("namespace") == NAMES_NAMESPACE and metadata["name"].startswith(_PREFIX))


def find_record(leases: Iterable[Mapping[str, Any]], scheduler_name: str) -> Record | None:
    """The record of whoever leads for the name, among any Leases. One that cannot be read is an error."""
    for lease in leases:
        metadata = lease["metadata"]
        text = (metadata.get("annotations") or {}).get(RECORD)
        if text and is_name_lease(lease) and metadata["name"] == lease_name(scheduler_name):
            return _decode(text, f"the record on the Lease {NAMES_NAMESPACE}/{metadata['name']}")
    return None


def _decode(text: str, subject: str) -> Record:
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).version) != VERSION:
            raise UserError(f"{subject} has version {version}, and this program reads version {VERSION}: upgrade it")
        return msgspec.json.decode(text, type=Record)
    except msgspec.DecodeError as error:
        raise UserError(printable(f"{subject} cannot be read: {error}")) from None
