"""Without a queue configuration: by priority, then by age."""

from shim.cache.state import State
from shim.framework.heap import Heap
from shim.framework.queued_group import QueuedGroup


class PrioritySort:
    def __init__(self) -> None:
        self._groups: Heap[QueuedGroup] = Heap()

    def first(self) -> QueuedGroup | None:
        return self._groups.first() if self._groups else None

    def put(self, group: QueuedGroup, state: State) -> None:
        self._groups.put(group, group.rank)

    def remove(self, group: QueuedGroup, state: State) -> None:
        self._groups.remove(group)

    def batch_of(self, first: QueuedGroup, most: int) -> list[str]:
        second = self._groups.leading(2)[1:]
        return first.pods.leading(most, before=second[0].rank if second else None)

    def refresh(self, state: State) -> None:
        """Usage plays no part."""
