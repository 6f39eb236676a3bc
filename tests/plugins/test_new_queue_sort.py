"""A queue order in one class and one line of the registry, as docs/architecture.md says to write one."""

from shim.framework.heap import Heap
from shim.plugins import registry
from shim.sandbox.objects import node, pod


class SmallestFirst:
    def __init__(self):
        self._groups = Heap()

    def first(self):
        return self._groups.first() if self._groups else None

    def put(self, group, state):
        self._groups.put(group, (state.pods[group.pods.first()].pod.signature.request("cpu"), *group.rank))

    def remove(self, group, state):
        self._groups.remove(group)

    def batch_of(self, first, most):
        return []

    def place_of(self, group, state):
        return group, ()

    def refresh(self, state):
        """Usage plays no part."""


def test_pods_are_tried_in_its_order(start, monkeypatch):
    objects = node("n1", 4), pod("a-large", 4), pod("b-small", 1)
    assert start(*objects).placements() == {"a-large": "n1"}
    monkeypatch.setattr(registry, "queue_sort", lambda config: SmallestFirst())
    assert start(*objects).placements() == {"b-small": "n1"}
