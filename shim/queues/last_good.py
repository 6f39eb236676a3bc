"""The ConfigMap in which the leader keeps the queues that are in force, and what drains. Its format has a version."""

import base64
import gzip
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec

from shim.model.errors import UserError
from shim.queues.configmaps import unpack
from shim.queues.loading import load_queues
from shim.queues.properties import PROPERTIES
from shim.queues.tree import Limit, QueueConfig, new_queue

VERSION = 1
SUFFIX = "-last-good-queues"
_QUEUES, _DRAINING = "queues.yaml.gz", "draining.json.gz"
_MOST_HOMES = 10_000  # a ConfigMap holds 1 MiB


class _Limit(msgspec.Struct, rename="camel"):
    max: Mapping[str, int]
    max_applications: int


class _Queue(_Limit):
    leaf: bool
    guaranteed: Mapping[str, int]
    properties: Mapping[str, str]
    users: dict[str, _Limit]
    groups: dict[str, _Limit]
    heirs: tuple[str, ...]


class _Draining(msgspec.Struct):
    queues: dict[str, _Queue]
    applications: dict[str, tuple[str, ...]]


def last_good_name(scheduler_name: str) -> str:
    return scheduler_name[:200].rstrip("-.") + SUFFIX


def encode(config: QueueConfig) -> dict[str, Any]:
    """The ConfigMap's `data` and `binaryData`."""

    def stored(limits: Mapping[str, Limit]) -> dict[str, _Limit]:
        return {name: _Limit(limit.max, limit.max_applications) for name, limit in limits.items()}

    queues = {
        path: _Queue(
            max=queue.max,
            max_applications=queue.max_applications,
            leaf=queue.is_leaf,
            guaranteed=queue.guaranteed,
            properties={key: value for key, value in queue.properties.items() if key in PROPERTIES},
            users=stored(queue.user_limits),
            groups=stored(queue.group_limits),
            heirs=queue.heirs,
        )
        for path, queue in config.kept.items()
    }
    draining = msgspec.json.encode(_Draining(queues, dict(islice(config.homes.items(), _MOST_HOMES))))
    files = {_QUEUES: b"" if config.built_in else config.text.encode(), _DRAINING: draining}
    packed = {key: base64.b64encode(gzip.compress(data, mtime=0)).decode() for key, data in files.items()}
    return {"data": {"version": str(VERSION)}, "binaryData": packed}


def decode(config_map: Mapping[str, Any] | None) -> QueueConfig | None:
    """None if no queues are kept there. What cannot be read is a UserError."""
    if not (config_map and (config_map.get("data") or config_map.get("binaryData"))):
        return None
    packed = config_map.get("binaryData") or {}
    try:
        if (version := (config_map.get("data") or {}).get("version")) != str(VERSION):
            raise ValueError(f"it has version {version}, and this program reads version {VERSION}")
        if absent := [key for key in (_QUEUES, _DRAINING) if not packed.get(key)]:
            raise ValueError(f"it lacks {absent[0]}")
        loaded = load_queues(unpack(_QUEUES, packed[_QUEUES]))
        if loaded.config is None:
            raise ValueError(f"queues.yaml, {loaded.faults[0]}")
        draining = msgspec.json.decode(unpack(_DRAINING, packed[_DRAINING]), type=_Draining)
    except (ValueError, msgspec.DecodeError) as error:
        raise UserError(f"the ConfigMap {config_map['metadata']['name']} cannot be read: {error}") from None

    def limits_of(kind: str, path: str, limits: Mapping[str, _Limit]) -> dict[str, Limit]:
        return {name: Limit(f"{kind} {name}", path, each.max, each.max_applications) for name, each in limits.items()}

    kept = {
        path: new_queue(
            path,
            queue.properties,
            is_leaf=queue.leaf,
            configured=False,
            draining=True,
            guaranteed=queue.guaranteed,
            max=queue.max,
            max_applications=queue.max_applications,
            user_limits=limits_of("user", path, queue.users),
            group_limits=limits_of("group", path, queue.groups),
            heirs=queue.heirs,
        )
        for path, queue in draining.queues.items()
    }
    return None if loaded.config.built_in else replace(loaded.config, kept=kept, homes=draining.applications)
