"""YuniKorn's quantities, which are narrower than Kubernetes' and call CPU `vcore`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from shim.model.flavor_keys import renamed, resource_of, split_key
from shim.model.quantity import CPU, QuantityError, amount, is_bytes, spell
from shim.queues.reading.document import Place
from shim.queues.reading.findings import Findings, quoted
from shim.queues.spelling import VCORE, resource_meant, resource_problem

MAX_RESOURCES = 100
_QUANTITY = re.compile(r"([0-9]+)\s*(m|k|[MGTPE]|[KMGTPE]i)?")
_NAME = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_NODE_LABEL = re.compile(rf"([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_NAME}={_NAME}")

Amounts = dict[str, int]
"""Under YuniKorn's names."""

N = TypeVar("N", int, float)


def read_amounts(quantities: Mapping[str, str | None], at: Place, findings: Findings) -> Amounts:
    if len(quantities) > MAX_RESOURCES:
        findings.fault(at, f"{at[-1]} names more than the limit of {MAX_RESOURCES} resources")
        return {}
    amounts: Amounts = {}
    holds = at[-1] != "guaranteed"
    for written, text in quantities.items():
        here, name = (*at, written), yunikorn_name(written)
        if text is None:
            findings.slip(here, f"{quoted(written)} has no value; give it a quantity, or remove it", holds=holds)
            continue
        try:
            count = _amount(resource_of(name), text.strip())
        except ValueError as error:
            findings.fault(here, f"{written}: {quoted(text)} {error}")
            findings.damaged.add(at)
            continue
        if name != written:
            findings.respelt.add(name)
        if name != written and quantities.get(name) is not None:
            findings.warn(here, f"{name} is given too, and counts; remove {written}")
            continue
        amounts[name] = min(count, amounts.get(name, count))
        if "@" in name and not _NODE_LABEL.fullmatch(name.partition("@")[2]):
            form = "write RESOURCE@LABEL=VALUE, with one label and one value"
            findings.slip(here, f"no node can have the label in {quoted(written)}; {form}", holds=holds)
        elif fix := resource_problem(resource_of(name)):
            findings.slip(here, f"no pod asks for {quoted(written)}; {fix}", holds=holds)
        elif is_bytes(name) and 0 < count < 2**20 and text.strip().isdigit():
            findings.slip(here, f"{written}: {text} means {text} bytes; add a unit, such as Mi or Gi")
    return amounts


def check_count(at: Place, findings: Findings) -> None:
    """A `maxapplications` is rounded down, and 0 is no limit."""
    text = findings.document.root.nearest(at).value
    with suppress(ValueError):
        if isinstance(text, str) and 0 < float(text) < 1:
            findings.slip(at, f"maxapplications: {text} is not a whole number", holds=True)


def guarantee(amounts: Amounts) -> dict[str, int]:
    """One of only zeros promises nothing."""
    return kubernetes_names(amounts) if any(amounts.values()) else {}


def yunikorn_name(written: str) -> str:
    resource, at, label = written.partition("@")
    return renamed(resource_meant(resource) + at + label, {CPU: VCORE})


def kubernetes_names(amounts: Mapping[str, N]) -> dict[str, N]:
    return {_kubernetes_name(name): count for name, count in amounts.items()}


def excesses(amounts: Amounts, bound: Amounts) -> Iterator[tuple[str, str, str]]:
    """Each resource above its bound, with both amounts spelled out. What the bound does not name is free."""
    for name, count in amounts.items():
        if count > bound.get(name, count):
            unit = _kubernetes_name(name)
            yield name, _spell(unit, count), _spell(unit, bound[name])


def implied(guaranteed: Mapping[str, int]) -> Amounts:
    """With each resource at least at the sum of what is promised of it on the values of any one label."""
    sums, total = Counter[tuple[str, str]](), dict(guaranteed)
    for key, count in guaranteed.items():
        sums[split_key(key)[:2]] += count
    for (resource, _), count in sums.items():
        total[resource] = max(count, total.get(resource, 0))
    return total


def _spell(resource: str, count: int) -> str:
    """The shortest exact spelling: 10G is also a whole number of Ki."""
    sizes = {unit: 1000**power for power, unit in enumerate("MGTPE", 2)} if count and is_bytes(resource) else {}
    decimal = [f"{count // size}{unit}" for unit, size in sizes.items() if count % size == 0]
    return min([spell(resource, count), *decimal], key=len)


def _kubernetes_name(name: str) -> str:
    return renamed(name, {VCORE: CPU})


def _amount(name: str, text: str) -> int:
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f"is not a whole number with an optional unit; {_fix(name, text)}")
    if match[2] == "m" and name != VCORE:
        raise ValueError(f"has the unit m, which only {VCORE} takes")
    digits = match[1].lstrip("0") or "0"
    if len(digits) > 19 or (count := amount(CPU if name == VCORE else "", digits + (match[2] or ""))) >= 2**63:
        raise ValueError("is too large for 64 bits")
    return count


def _fix(name: str, text: str) -> str:
    resource = _kubernetes_name(name)
    try:
        count = amount(resource, re.sub(r"\s|B$", "", text))
    except QuantityError:
        count = -1
    return f"write {_spell(resource, count)}" if 0 <= count < 2**63 else "write it like 4, 500M or 64Gi"
