"""`--sort-by`: a column's title, or a field of the JSON as kubectl spells one. A `-` before either reverses it."""

from collections.abc import Callable, Sequence
from typing import Any

from shim.model.errors import UserError
from shim.model.text import natural_key, printable
from shim.offline.listing.listing import Column, Listing
from shim.offline.reading.shapes import Json

_KUBECTL_FIELDS = {"metadata.name": "name", "metadata.namespace": "namespace", "metadata.creationTimestamp": "created"}


def sort_records(records: list[Json], order: str, listing: Listing, columns: Sequence[Column]) -> list[Json]:
    """Ties keep their order, and what has no value comes last."""
    if not (order and records):
        return records
    value = _reader(order.removeprefix("-").strip("{}"), records[0], listing, columns)
    keyed = [(value(record), record) for record in records]
    if any(isinstance(key, dict | list) for key, _ in keyed):
        raise UserError(printable(f"--sort-by {order} is neither text nor a number"))
    known = [(natural_key(key) if isinstance(key, str) else key, record) for key, record in keyed if key is not None]
    known.sort(key=lambda pair: pair[0], reverse=order.startswith("-"))
    return [record for _, record in known] + [record for key, record in keyed if key is None]


def _reader(name: str, sample: Json, listing: Listing, columns: Sequence[Column]) -> Callable[[Json], Any]:
    if column := next((each for each in columns if each.title == name.upper()), None):
        return lambda record: column.value(listing.lines(record, False)[0])
    path = name.removeprefix(".").replace("\\.", ".")
    field, _, key = _KUBECTL_FIELDS.get(path, path).partition(".")
    if field not in sample:
        titles = ", ".join(each.title.lower() for each in columns)
        raise UserError(printable(f"--sort-by takes a column ({titles}) or a field of -o json, not {name}"))
    if not key:
        return lambda record: record[field]
    return lambda record: record[field].get(key) if isinstance(record[field], dict) else None
