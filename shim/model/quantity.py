"""Kubernetes quantities as exact integers."""

import re
from decimal import Decimal

from shim.model.flavor_keys import resource_of
from shim.model.memos import memo

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
HUGE_PAGES = "hugepages-"
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
"""Followed by a DeviceClass's name, it is an extended resource that the class serves."""

Quantity = str | int | float
"""As the API and people write it: `500m`, `2`, `0.5`."""

NANO = 10**9
_MAX_LENGTH = 64
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_FORM = re.compile(r"([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i|[numkMGTPE]?)|[eE]([+-]?\d{1,3}))", re.ASCII)


class QuantityError(ValueError):
    """The text is not a Kubernetes quantity."""


@memo(maxsize=512, typed=True)
def nanos(quantity: Quantity) -> int:
    """The quantity in billionths, the finest unit that the API server keeps. Finer digits round up, as there."""
    text = str(quantity).strip()
    match = _FORM.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if not match or not (match[2] or match[3]):
        raise QuantityError(f"{text[:_MAX_LENGTH]!r} is not a quantity (examples: 2, 500m, 64Mi, 1G)")
    sign, whole, fraction, suffix, exponent = match.groups("")
    digits = int(whole + fraction) * _BINARY.get(suffix, 1)
    power: int = 9 - len(fraction) + (int(exponent) if exponent else _DECIMAL.get(suffix, 0))
    size: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    return -size if sign == "-" else size


def round_up(resource: str, billionths: int) -> int:
    """To the unit that schedulers count in: millicores for CPU, whole units for the rest."""
    return -(-billionths // (NANO // 1000 if resource == CPU else NANO))


def amount(resource: str, quantity: Quantity) -> int:
    return round_up(resource, nanos(quantity))


def spell(resource: str, count: int) -> str:
    """An amount as a quantity, exactly: the inverse of `amount`."""
    if resource_of(resource) == CPU:
        return f"{count}m" if count % 1000 else str(count // 1000)
    if count and is_bytes(resource):
        for suffix, size in (*reversed(_BINARY.items()), ("G", 10**9), ("M", 10**6), ("k", 10**3)):
            if count % size == 0:
                return f"{count // size}{suffix}"
    return str(count)


def approximate(resource: str, count: int) -> str:
    """An amount for people to read: `1.5` CPUs, `3.2Gi`."""
    if resource_of(resource) == CPU and abs(count) >= 1000:
        return f"{Decimal(count) / 1000:f}"
    if is_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if abs(count) >= size:
                return f"{Decimal(count) / size:.1f}".removesuffix(".0") + suffix
    return spell(resource, count)


def is_bytes(resource: str) -> bool:
    return resource_of(resource) in (MEMORY, "ephemeral-storage", "storage") or resource.startswith(HUGE_PAGES)


def is_extended(resource: str) -> bool:
    """Could a device plugin serve this resource?"""
    return "/" in resource and "kubernetes.io/" not in resource
