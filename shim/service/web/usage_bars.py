"""The dashboard's usage bars: each amount as text, and as a share of the bar."""

from collections.abc import Iterable, Mapping

from shim.model.flavor_keys import resource_of
from shim.model.quantity import CLASS_RESOURCE, CPU, HUGE_PAGES, MEMORY, PODS, approximate, is_extended
from shim.plugins.predicates.dra.report import DEVICES
from shim.queues.tree import Resources
from shim.service.web.yunikorn_records import Record


def gauge(resource: str, scale: int, **amounts: int | None) -> Record:
    """Each amount in words, and as a share of the scale. None is left out."""
    given = {name: size for name, size in amounts.items() if size is not None}
    scale = max(scale, given["used"], given.get("guaranteed", 0), 1)
    parts = {name: {"text": approximate(resource, n), "share": round(n / scale, 3)} for name, n in given.items()}
    return {"resource": resource, **parts}


def filled(used: Resources, capacity: Resources, also: Iterable[str] = ()) -> list[Record]:
    """Gauges of a node or of the cluster."""
    present = {name: size for name, size in capacity.items() if size}
    names = in_order([*also, *(name for name in present if is_notable(name))])
    return [gauge(name, present.get(name, 0), used=used.get(name, 0), max=present.get(name, 0)) for name in names]


def is_notable(key: str) -> bool:
    resource = resource_of(key)
    is_device = is_extended(resource) or resource.startswith(CLASS_RESOURCE) or resource.endswith(DEVICES)
    return is_device or resource in (CPU, MEMORY) or resource.startswith(HUGE_PAGES)


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (name != CPU, name != MEMORY, name == PODS, name))


def in_words(amounts: Mapping[str, int]) -> list[str]:
    return [f"{approximate(name, amounts[name])} {name}" for name in in_order(amounts) if name != PODS]
