"""YuniKorn's quantities, which are narrower than Kubernetes' and call CPU `vcore`."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from shim.model.quantity import CPU, HUGE_PAGES, MEMORY, PODS, QuantityError, amount, is_bytes, spell
from shim.queues.reading.document import Place
from shim.queues.reading.findings import Findings, quoted

VCORE = "vcore"
MAX_RESOURCES = 100
_BUILT_IN = (VCORE, MEMORY, PODS, "ephemeral-storage")
_QUANTITY = re.compile(r"([0-9]+)\s*(m|k|[MGTPE]|[KMGTPE]i)?")

Amounts = dict[str, int]
"""Under the names that the file uses."""

N = TypeVar("N", int, float)


def read_amounts(quantities: Mapping[str, str | None], at: Place, findings: Findings) -> Amounts:
    if len(quantities) > MAX_RESOURCES:
        findings.fault(at, f"{at[-1]} names more than the limit of {MAX_RESOURCES} resources")
        return {}
    amounts = {}
    for name, text in quantities.items():
        if text is None:
            findings.warn((*at, name), f"{name} has no value and is ignored; give it a quantity")
            continue
        try:
            amounts[name] = _amount(name, text.strip())
        except ValueError as error:
            findings.fault((*at, name), f"{name}: {quoted(text)} {error}")
            findings.damaged.add(at)
            continue
        check_name(name, at, findings)
        if name == MEMORY and 0 < amounts[name] < 2**20 and text.strip().isdigit():
            findings.warn((*at, name), f"memory: {text} means {text} bytes; add a unit, such as Mi or Gi")
    return amounts


def check_name(name: str, at: Place, findings: Findings) -> None:
    if name == CPU:
        findings.warn((*at, name), f"cpu has no effect in {at[-1]}; write {VCORE}")
    elif name not in _BUILT_IN and "/" not in name and not name.startswith(HUGE_PAGES):
        fix = findings.suggest(name, _BUILT_IN, "use its full Kubernetes name, such as nvidia.com/gpu")
        findings.warn((*at, name), f"no pod can ask for {quoted(name)}; {fix}")


def in_force(amounts: Amounts, at: Place, findings: Findings) -> dict[str, int]:
    """What a `max` or `guaranteed` means at run time."""
    if amounts and not any(amounts.values()):
        findings.warn(at, f"a {at[-1]} of only zeros counts as unset; add a value above 0, such as pods: 1000")
        return {}
    return kubernetes_names(amounts)


def kubernetes_names(amounts: Mapping[str, N]) -> dict[str, N]:
    return {_kubernetes_name(name): count for name, count in amounts.items() if name != CPU}


def excesses(amounts: Amounts, bound: Amounts) -> Iterator[tuple[str, str, str]]:
    """Each resource above its bound, with both amounts spelled out. What the bound does not name is free."""
    for name, count in amounts.items():
        if count > bound.get(name, count):
            unit = CPU if name == VCORE else "" if name == CPU else name
            yield name, _spell(unit, count), _spell(unit, bound[name])


def _spell(resource: str, count: int) -> str:
    """The shortest exact spelling: 10G is also a whole number of Ki."""
    sizes = {unit: 1000**power for power, unit in enumerate("MGTPE", 2)} if count and is_bytes(resource) else {}
    decimal = [f"{count // size}{unit}" for unit, size in sizes.items() if count % size == 0]
    return min([spell(resource, count), *decimal], key=len)


def _kubernetes_name(name: str) -> str:
    return CPU if name == VCORE else name


def _amount(name: str, text: str) -> int:
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f"is not a whole number with an optional unit; {_fix(name, text)}")
    if match[2] == "m" and name != VCORE:
        raise ValueError(f"has the unit m, which only {VCORE} takes" + (f"; write {VCORE}" if name == CPU else ""))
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
