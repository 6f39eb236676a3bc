"""Where the order of some queued groups matters, because there is not room for them all."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from functools import cache

import numpy as np

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask, Numbers
from shim.framework.queued_group import QueuedGroup
from shim.model.placement import Placement
from shim.planner import quota
from shim.planner.queue.queued_gang import QueuedGang

_PLACEMENTS = 16
"""The nodes of so many of the first in rank are looked up. The rest are taken to run anywhere."""


class Contention:
    """It goes by requests, quotas and the static filters alone, since any more would cost as much as their turns."""

    def __init__(
        self, evaluator: NodeEvaluator, state: State, groups: Iterable[QueuedGroup], owed: Container[QueuedGroup]
    ) -> None:
        self._evaluator, self._state = evaluator, state
        most_free = cache(lambda resource: state.nodes.free[resource].max(initial=0).item())
        self.nodes: Mask = np.zeros(state.nodes.size, np.bool_)
        """Those that some group may use, of which that group might not get enough."""
        rivals = []
        for group in groups:
            for entry, count in _asks(state, group):
                signature = entry.pod.signature
                if group in owed:  # it may collect room that is too small for it so far
                    self.nodes |= evaluator.suitable(state, entry.pod)
                fits = all(size <= most_free(resource) for resource, size in signature.requests)
                if fits and not signature.unsupported and quota.admits(state.quotas, entry):
                    rivals.append((entry, count))
        self._demands: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._applications: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for entry, count in rivals:
            self._note_demand(entry, count)
        self._mark_nodes(rivals)

    def spares_quota(self, entry: PodInfo) -> bool:
        """Do its limits have room for all that is asked of them?"""
        quotas = self._state.quotas
        for limit in quotas.apps[entry.app].limits:
            key, usage = (limit.queue, limit.account), quotas.usage_of(limit.queue, limit.account)
            asked = self._demands[key]
            if any(usage.used.get(name, 0) + asked[name.partition("@")[0]] > most for name, most in limit.max.items()):
                return False
            if 0 < limit.max_applications < usage.apps + len(self._applications[key]):
                return False
        return True

    def spares(self, group: QueuedGroup) -> bool:
        """Is there free room for the group, and none that it could take from another?"""
        state = self._state
        for entry, _ in _asks(state, group):
            nodes = self._evaluator.suitable(state, entry.pod)
            nodes = nodes & state.nodes.free.cover(entry.pod.signature.requests, slice(None))
            if not (nodes.any() and self.spares_quota(entry)) or (nodes & self.nodes).any():
                return False
        return True

    def _note_demand(self, entry: PodInfo, count: int) -> None:
        app = self._state.quotas.apps[entry.app]
        for limit in app.limits:
            if limit.max:
                self._demands[limit.queue, limit.account].update(
                    {r: n * count for r, n in entry.pod.signature.requests}
                )
            if limit.max_applications and not app.charged:
                self._applications[limit.queue, limit.account].add(app.key)

    def _mark_nodes(self, rivals: list[tuple[PodInfo, int]]) -> None:
        """A rival is safe if its nodes have room for it even after all the others have gone to those same nodes."""
        state, present = self._state, self._evaluator.cycle(self._state).index.present
        masks: dict[Placement, Mask | None] = {}
        counts = np.zeros(len(rivals))
        sizes: defaultdict[str, Numbers] = defaultdict(lambda: np.zeros(len(rivals)))
        kinds: dict[tuple[int, tuple[str, ...]], tuple[Mask, list[int]]] = {}
        for number, (entry, count) in enumerate(sorted(rivals, key=lambda each: each[0].rank)):
            placement, requests = entry.pod.signature.placement, entry.pod.signature.requests
            if placement not in masks and len(masks) < _PLACEMENTS:
                suitable = self._evaluator.suitable(state, entry.pod)
                masks[placement] = suitable if suitable.any() else None
            if (nodes := masks.get(placement, present)) is not None:
                counts[number] = count
                kinds.setdefault((id(nodes), tuple([name for name, _ in requests])), (nodes, []))[1].append(number)
                for resource, size in requests:
                    sizes[resource][number] = size
        for (_, resources), (nodes, members) in kinds.items():
            slot = {resource: sizes[resource][members].max() for resource in resources}
            slots = np.minimum.reduce([state.nodes.free[name][nodes] // size for name, size in slot.items()]).clip(0)
            taken = np.maximum.reduce([np.ceil(sizes[name] / size) for name, size in slot.items()])
            if slots.sum() < taken @ counts:
                self.nodes |= nodes


def _asks(state: State, group: QueuedGroup) -> Iterable[tuple[PodInfo, int]]:
    """One pod of each signature, and how many there are."""
    if not isinstance(group, QueuedGang):
        return [(state.pods[group.pods.first()], len(group.pods))]
    members = [state.pods[uid] for uid in group.pods.keys]
    counts = Counter(each.pod.signature for each in members)
    return [(each, counts[signature]) for signature, each in {each.pod.signature: each for each in members}.items()]
