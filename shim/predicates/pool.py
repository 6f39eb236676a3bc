"""Nodes that take none of our pods: those outside `--node-selector`, and those that cannot be read."""

from collections.abc import Iterator

from shim.model.pod import Pod
from shim.predicates.rule import CycleState, FilterResult

OUTSIDE = "node(s) were outside this scheduler's node selector"
UNREADABLE = "node(s) had allocatable resources that cannot be read"


def refusals(cycle: CycleState, _pod: Pod) -> Iterator[FilterResult]:
    index = cycle.index
    yield FilterResult(index.memo("outside", lambda: ~index.selected(cycle.policy.candidates)), OUTSIDE)
    yield FilterResult(index.coded("unreadable", lambda node: node.fault or None).codes > 0, UNREADABLE)
