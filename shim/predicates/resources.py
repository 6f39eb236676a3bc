"""Requests against what is left of each node's allocatable resources."""

from collections.abc import Iterator
from typing import Any

from shim.cache.columns import Columns
from shim.model.pod import Pod
from shim.model.quantity import PODS
from shim.model.sizing import Amounts
from shim.predicates.rule import Refusal, Rows, View


def reason(resource: str) -> str:
    return "Too many pods" if resource == PODS else f"Insufficient {resource}"


def refusals(view: View, pod: Pod) -> Iterator[Refusal]:
    nodes = view.state.nodes
    for position, (resource, size) in enumerate(pod.shape.requests):
        short, large_enough = nodes.free[resource] < size, nodes.allocatable[resource] >= size
        yield Refusal(short, reason(resource), curable=large_enough, joins=position > 0)


def suffice(room: Columns, requests: Amounts, rows: Rows) -> Any:
    """The same verdict without its reasons: a mask, or one truth value for one row."""
    if isinstance(rows, int):
        return all([room[resource].item(rows) >= size for resource, size in requests])  # noqa: C419 - the quicker
    enough: Any = True
    for resource, size in requests:
        enough &= room[resource][rows] >= size
    return enough
