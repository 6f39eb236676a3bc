"""Keys of the form `RESOURCE@LABEL=VALUE`, which count a resource only on the nodes with that label."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

Flavor = tuple[str, ...]
"""The keys that count on a node. Nodes of one flavor are all the same to a queue."""


class Key(NamedTuple):
    resource: str
    label: str
    """Empty in a plain key."""
    value: str


@lru_cache(maxsize=4096)
def split_key(key: str) -> Key:
    resource, _, nodes = key.partition("@")
    label, _, value = nodes.partition("=")
    return Key(resource, label, value)


def resource_of(key: str) -> str:
    return key.partition("@")[0]


def renamed(key: str, names: Mapping[str, str]) -> str:
    """With another name for its resource."""
    resource, at, nodes = key.partition("@")
    return names.get(resource, resource) + at + nodes


def flavor_keys(amounts: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({key for keys in amounts for key in keys if "@" in key}))


def flavor_of(keys: Iterable[str], labels: Mapping[str, str]) -> Flavor:
    return tuple(key for key in keys if labels.get((parts := split_key(key)).label) == parts.value)


def on_flavor(amounts: tuple[tuple[str, int], ...], flavor: Flavor) -> tuple[tuple[str, int], ...]:
    """The amounts, and each again under the flavor's keys for its resource."""
    if not flavor:
        return amounts
    sizes = dict(amounts)
    return *amounts, *((key, size) for key in flavor if (size := sizes.get(resource_of(key))))
