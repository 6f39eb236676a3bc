"""Requests against what is left of each node's allocatable resources."""

from collections.abc import Iterator
from typing import Any

from shim.cache.columns import Columns
from shim.model.pod import Pod
from shim.model.quantity import PODS
from shim.model.sizing import Amounts
from shim.predicates.rule import CycleState, FilterResult, Rows


def reason(resource: str) -> str:
    return "Too many pods" if resource == PODS else f"Insufficient {resource}"


def refusals(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    nodes = cycle.state.nodes
    for position, (resource, size) in enumerate(pod.signature.requests):
        short, large_enough = nodes.free[resource] < size, nodes.allocatable[resource] >= size
        yield FilterResult(short, reason(resource), resolvable=large_enough, joins=position > 0)


def suffice(room: Columns, requests: Amounts, rows: Rows) -> Any:
    """The same verdict without its reasons: a mask, or one truth value for one row."""
    if isinstance(rows, int):
        return all([room[resource].item(rows) >= size for resource, size in requests])  # noqa: C419 - the quicker
    enough: Any = True
    for resource, size in requests:
        enough &= room[resource][rows] >= size
    return enough
