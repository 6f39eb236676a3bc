"""The dashboard's usage bars: each amount as text, and as a share of the bar."""

from collections.abc import Iterable

from shim.model.quantity import approximate
from shim.queues.tree import Resources
from shim.service.web.yunikorn_records import Record
from shim.views.amounts import in_order, is_notable


def gauge(resource: str, **amounts: int | None) -> Record:
    """The bar ends at `max`, unless more is used. An amount that is None is left out."""
    given = {name: size for name, size in amounts.items() if size is not None}
    scale = max(given.get("max", given.get("guaranteed", 0)), given["used"], 1)
    parts = {name: {"text": approximate(resource, n), "share": round(n / scale, 3)} for name, n in given.items()}
    return {"resource": resource, **parts}


def filled(used: Resources, capacity: Resources, also: Iterable[str] = ()) -> list[Record]:
    """Gauges of a node or of the cluster."""
    names = in_order([*also, *(name for name, size in capacity.items() if size and is_notable(name))])
    return [gauge(name, used=used.get(name, 0), max=capacity.get(name, 0)) for name in names]
