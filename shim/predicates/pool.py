"""Nodes that take none of our pods: those outside `--node-selector`, and those that cannot be read."""

from collections.abc import Iterator

from shim.model.pod import Pod
from shim.predicates.rule import Refusal, View

OUTSIDE = "node(s) were outside this scheduler's node selector"
UNREADABLE = "node(s) had allocatable resources that cannot be read"


def refusals(view: View, _pod: Pod) -> Iterator[Refusal]:
    index = view.index
    yield Refusal(index.memo("outside", lambda: ~index.selected(view.policy.candidates)), OUTSIDE)
    yield Refusal(index.coded("unreadable", lambda node: node.fault or None).codes > 0, UNREADABLE)
