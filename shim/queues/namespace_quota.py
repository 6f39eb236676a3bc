"""The namespace annotations that size a queue made by a rule."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from shim.model.quantity import CPU, MEMORY, amount
from shim.queues import go_syntax

_PREFIX = "yunikorn.apache.org/namespace."
QUOTA = _PREFIX + "quota"
GUARANTEED = _PREFIX + "guaranteed"
MAX_APPLICATIONS = _PREFIX + "maxApps"
_OLD_QUOTA = {CPU: _PREFIX + "max.cpu", MEMORY: _PREFIX + "max.memory"}
_KEYS = (QUOTA, GUARANTEED, MAX_APPLICATIONS, *_OLD_QUOTA.values())

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class NamespaceQuota:
    guaranteed: Mapping[str, int]
    max: Mapping[str, int]
    max_applications: int
    warnings: tuple[str, ...]
    """One for each annotation that cannot be read, and so counts as absent."""


def namespace_quota(annotations: Mapping[str, str]) -> NamespaceQuota:
    return _read(tuple((key, annotations[key]) for key in _KEYS if annotations.get(key)))


@lru_cache(maxsize=4096)
def _read(annotations: tuple[tuple[str, str], ...]) -> NamespaceQuota:
    given = dict(annotations)
    warnings = []

    def read(key: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(given[key]) if key in given else None
        except ValueError as error:
            warnings.append(f"the namespace annotation {key} is ignored: {error}")
            return None

    old_form = {resource: given[key] for resource, key in _OLD_QUOTA.items() if key in given}
    if QUOTA in given or not old_form:
        maximum = read(QUOTA, _from_json)
    else:  # one unreadable half voids both
        maximum = read(_OLD_QUOTA[min(old_form)], lambda _: _amounts(old_form))
    guaranteed = read(GUARANTEED, _from_json)
    max_applications = read(MAX_APPLICATIONS, lambda text: go_syntax.integer(text, 0, 2**63 - 1))
    return NamespaceQuota(guaranteed or {}, maximum or {}, max_applications or 0, tuple(warnings))


def _from_json(text: str) -> dict[str, int]:
    try:
        quantities = json.loads(text)
    except (ValueError, RecursionError):
        quantities = None
    if not isinstance(quantities, dict) or not all(isinstance(value, str) for value in quantities.values()):
        raise ValueError('write JSON with every quantity in quotes, such as {"cpu": "64", "memory": "100G"}')
    return _amounts(quantities)


def _amounts(quantities: Mapping[str, str]) -> dict[str, int]:
    # `vcore` is YuniKorn's inner name for CPU, so a bare number under it counts millicores.
    amounts = {CPU if name == "vcore" else name: amount(name, text) for name, text in quantities.items()}
    if any(count < 0 for count in amounts.values()):
        raise ValueError("a quantity is negative")
    return amounts if any(amounts.values()) else {}
