"""The ConfigMap in which the leader keeps the usage history. Its format has a version."""

import base64
import gzip
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from immutables import Map

from shim.cache.usage_history import Account, UsageHistory
from shim.model.errors import UserError
from shim.queues.configmaps import unpack
from shim.queues.reading.document import MAX_BYTES

VERSION = 1
SUFFIX = "-usage"
_ACCOUNTS = "accounts.json.gz"
_MOST_PACKED_BYTES = 700_000  # a ConfigMap holds 1 MiB

_Amount = Annotated[float, msgspec.Meta(ge=0)]


class _Account(msgspec.Struct):
    queue: str
    user: str
    at: _Amount
    halflife: _Amount
    average: Mapping[str, _Amount]
    hours: Mapping[str, _Amount]


def usage_name(scheduler_name: str) -> str:
    return scheduler_name[:200].rstrip("-.") + SUFFIX


def encode(history: UsageHistory) -> dict[str, Any]:
    """The ConfigMap's `data` and `binaryData`, with as many accounts as fit."""
    while True:
        accounts = sorted(history.accounts.items())
        text = msgspec.json.encode([_Account(*owner, e.at, e.halflife, e.average, e.hours) for owner, e in accounts])
        if len(text) <= MAX_BYTES and len(packed := gzip.compress(text, mtime=0)) <= _MOST_PACKED_BYTES:
            return {"data": {"version": str(VERSION)}, "binaryData": {_ACCOUNTS: base64.b64encode(packed).decode()}}
        history = history.trimmed(len(accounts) // 2)


def decode(config_map: Mapping[str, Any] | None) -> UsageHistory:
    """What cannot be read is a UserError. The time since it was written is charged to nobody."""
    if not (config_map and (config_map.get("data") or config_map.get("binaryData"))):
        return UsageHistory()
    try:
        if (version := (config_map.get("data") or {}).get("version")) != str(VERSION):
            raise ValueError(f"it has version {version}, and this program reads version {VERSION}")
        if not (packed := (config_map.get("binaryData") or {}).get(_ACCOUNTS)):
            raise ValueError(f"it lacks {_ACCOUNTS}")
        accounts = msgspec.json.decode(unpack(_ACCOUNTS, packed), type=list[_Account])
    except (ValueError, msgspec.DecodeError) as error:
        raise UserError(f"the ConfigMap {config_map['metadata']['name']} cannot be read: {error}") from None
    return UsageHistory(Map({(e.queue, e.user): Account(e.at, e.halflife, e.average, e.hours) for e in accounts}))
