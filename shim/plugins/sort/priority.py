"""Without a queue configuration: by priority, then by age. Each namespace is a queue, and offers its first group."""

from collections import defaultdict
from collections.abc import Hashable

from shim.cache.state import State
from shim.framework.heap import Heap, Key
from shim.framework.queued_group import QueuedGroup


class PrioritySort:
    def __init__(self) -> None:
        self._offers: Heap[str] = Heap()
        """The namespaces, by the rank of their first group. A promotion has no part in that."""
        self._groups: defaultdict[str, Heap[QueuedGroup]] = defaultdict(Heap)
        self._changed: dict[str, None] = {}
        """The namespaces whose offers are out of date."""
        self._namespace_of: dict[QueuedGroup, str] = {}

    def first(self) -> QueuedGroup | None:
        if self._changed:
            self._renew_offers()
        return self._groups[self._offers.first()].first() if self._offers.keys else None

    def put(self, group: QueuedGroup, state: State) -> None:
        pod = state.pods[group.pods.first()].pod
        self._namespace_of[group] = pod.namespace
        self._groups[pod.namespace].put(group, (-pod.membership.promotion, group.rank))
        self._changed[pod.namespace] = None

    def remove(self, group: QueuedGroup, state: State) -> None:
        if namespace := self._namespace_of.pop(group, None):
            self._groups[namespace].remove(group)
            self._changed[namespace] = None

    def batch_of(self, first: QueuedGroup, most: int) -> list[str]:
        self._renew_offers()
        groups = self._groups[self._namespace_of[first]]
        rivals = [self._offers.keys[namespace] for namespace in self._offers.leading(2)[1:]]
        rivals += [each.rank for each in groups.leading(2)[1:] if groups.keys[each][0] == groups.keys[first][0]]
        return first.pods.leading(most, before=min(rivals, default=None))

    def place_of(self, group: QueuedGroup, state: State) -> tuple[Hashable, Key]:
        return (group.namespace, state.pods[group.pods.first()].pod.membership.promotion), ()

    def refresh(self, state: State) -> None:
        """Usage plays no part."""

    def _renew_offers(self) -> None:
        changed, self._changed = self._changed, {}
        for namespace in changed:
            if (groups := self._groups[namespace]).keys:
                self._offers.put(namespace, groups.keys[groups.first()][1])
            else:
                self._offers.remove(namespace)
                del self._groups[namespace]
