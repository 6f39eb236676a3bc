"""The namespace annotations that size a queue made by a rule."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeVar

from shim.model.quantity import CPU, MEMORY, amount
from shim.model.text import printable
from shim.queues import go_syntax
from shim.queues.spelling import VCORE, likely_meant, resource_meant, resource_problem

_DOMAIN = "yunikorn.apache.org/"
_PREFIX = _DOMAIN + "namespace."
QUOTA = _PREFIX + "quota"
GUARANTEED = _PREFIX + "guaranteed"
MAX_APPLICATIONS = _PREFIX + "maxApps"
_OLD_QUOTA = {CPU: _PREFIX + "max.cpu", MEMORY: _PREFIX + "max.memory"}
_KEYS = (QUOTA, GUARANTEED, MAX_APPLICATIONS, *_OLD_QUOTA.values())
_BY_LAST_PART = {key.removeprefix(_PREFIX): key for key in _KEYS}

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class NamespaceQuota:
    guaranteed: Mapping[str, int]
    max: Mapping[str, int]
    max_applications: int
    warnings: tuple[str, ...]
    """One for each annotation that cannot be read. The namespace's queue starts no pod while there is one."""
    guarantee_unread: bool


def namespace_quota(annotations: Mapping[str, str]) -> NamespaceQuota:
    return _read(tuple(sorted((key, text) for key, text in annotations.items() if text and is_quota_key(key))))


@lru_cache(maxsize=4096)
def _read(annotations: tuple[tuple[str, str], ...]) -> NamespaceQuota:
    given = dict(annotations)
    unread: dict[str, str] = {}

    def read(key: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(given[key].strip()) if key in given else None
        except ValueError as error:
            unread[key] = printable(f"the namespace annotation {key} cannot be read: {error}")
            return None

    maximum = read(QUOTA, _from_json) or {}
    for resource, key in _OLD_QUOTA.items():
        if resource not in maximum and (count := read(key, partial(_amount, resource))) is not None:
            maximum[resource] = count
    guaranteed = read(GUARANTEED, _from_json) or {}
    max_applications = read(MAX_APPLICATIONS, lambda text: go_syntax.integer(text, 0, 2**63 - 1))
    for key in given:
        if key not in _KEYS and (meant := _key_meant(key)) and meant not in given:
            unread[meant] = f"the namespace annotation {key} is unknown; did you mean {meant}?"
    return NamespaceQuota(
        guaranteed if any(guaranteed.values()) else {},
        maximum,
        max_applications or 0,
        tuple(unread.values()),
        GUARANTEED in unread,
    )


@lru_cache(maxsize=4096)
def is_quota_key(key: str) -> bool:
    """Does this annotation bear on the quota, if only as a misspelling?"""
    return key in _KEYS or (key.startswith(_DOMAIN) and _key_meant(key) is not None)


def _key_meant(key: str) -> str | None:
    name = key.removeprefix(_DOMAIN)
    last = name.partition(".")[2] or name
    if meant := likely_meant(last, _BY_LAST_PART):
        return _BY_LAST_PART[meant]
    return QUOTA if last.lower().startswith("max.") else MAX_APPLICATIONS if last.lower().startswith("max") else None


def _from_json(text: str) -> dict[str, int]:
    try:
        quantities = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        quantities = None
    if not isinstance(quantities, dict) or not all(isinstance(value, str) for value in quantities.values()):
        raise ValueError('write JSON such as {"cpu": "64", "memory": "100G"}')
    amounts: dict[str, int] = {}
    for written, quantity in quantities.items():
        if fix := resource_problem(name := resource_meant(written)):
            raise ValueError(f"no pod asks for {written[:80]!r}; {fix[:200]}")
        # `vcore` is YuniKorn's inner name for CPU, so a bare number under it counts millicores.
        count = _amount(CPU if name == VCORE and quantity.endswith("m") else name, quantity)
        name = CPU if name == VCORE else name
        amounts[name] = min(count, amounts.get(name, count))
    return amounts


def _amount(resource: str, text: str) -> int:
    if (count := amount(resource, text)) < 0:
        raise ValueError("a quantity is negative")
    return count
