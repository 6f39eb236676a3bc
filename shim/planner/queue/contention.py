"""Where the order of some queued groups matters, because there is not room for them all."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from functools import reduce
from itertools import islice
from operator import and_, or_

import numpy as np

from shim.cache.affinity_index import ANY_CHANGE
from shim.cache.columns import ALL_ROWS, Column
from shim.cache.pod_info import PodInfo
from shim.cache.run_times import run_time
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask, Numbers
from shim.framework.queued_group import QueuedGroup
from shim.model.flavor_keys import resource_of
from shim.model.grouping import grouped
from shim.model.sizing import Amounts
from shim.planner import quota
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.suspension import suspension

_LOOKUPS = 16
"""Of each kind in `_reach_of` and `_passing`, for the first in rank. For the rest, only a cheaper kind counts."""
_MAGNITUDES = 4


class Contention:
    """It goes by requests and quotas, and by the filters of only some groups: more would cost as much as the turns."""

    def __init__(
        self, evaluator: NodeEvaluator, state: State, groups: Iterable[QueuedGroup], owed: Container[QueuedGroup]
    ) -> None:
        self._evaluator, self._state = evaluator, state
        self._by_placement: dict[Hashable, Mask | None] = {}
        self._by_flavor: dict[Hashable, Mask | None] = {}
        self._masks: dict[bytes, Mask] = {}
        self._most_free: dict[tuple[int, str], int] = {}
        """By the `id` of a mask that is `_shared`."""
        self._index, self._filtered = evaluator.cycle(state).index, 0
        self._all = self._shared(self._index.present)
        self._nodes: Mask = np.zeros(state.nodes.size, np.bool_)
        """Those that some group may use, of which that group might not get enough."""
        self._timed: defaultdict[tuple[str, str], list[tuple[QueuedGroup, PodInfo]]] = defaultdict(list)
        """By namespace and leaf, the jobs that would reserve a start time if they did not fit."""
        rivals = []
        for group in groups:
            asks = _asks(state, group)
            may_start = not isinstance(group, QueuedGang) or _has_room_for_enough(state, group, asks)
            for entry, count in asks:
                if suspension(state, entry):
                    continue
                signature = entry.pod.signature
                if group in owed:  # it may collect room that is too small for it so far
                    self._nodes |= evaluator.suitable(state, entry.pod)
                if not entry.node and run_time(state.quotas, entry):
                    self._timed[self._namespace_and_leaf(entry)].append((group, entry))
                fits = may_start and self._may_fit(self._all, signature.requests)
                if fits and not signature.unsupported and quota.admits(state.quotas, entry):
                    rivals.append((entry, count))
        self._demands: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._applications: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for entry, count in rivals:
            self._note_demand(entry, count)
        self._mark_nodes(rivals)

    def open_to(self, entry: PodInfo) -> Mask:
        """The nodes that are not contended, and on which no job ahead in its own namespace and leaf may reserve."""
        timed, rank, uid = self._timed.get(self._namespace_and_leaf(entry), ()), entry.rank, entry.pod.uid
        ahead = (its for group, its in timed if group.pods and group.rank < rank and uid not in group.pods.keys)
        waiting = list(islice(ahead, _LOOKUPS + 1))
        if len(waiting) > _LOOKUPS:
            return np.zeros_like(self._nodes)
        return ~reduce(or_, (self._evaluator.suitable(self._state, each.pod) for each in waiting), self._nodes)

    def spares_quota(self, entry: PodInfo) -> bool:
        """Of each resource that it may use, do its limits have room for the most that it and its rivals may take?"""
        quotas, own = self._state.quotas, dict(entry.greatest_demand)
        for limit in (app := quotas.apps[entry.app]).limits:
            key, usage = (limit.queue, limit.account), quotas.usage_of(limit.queue, limit.account)
            asked = self._demands[key]
            for name, most in limit.max.items():
                resource = resource_of(name)
                if resource in own and usage.used.get(name, 0) + asked[resource] > most:
                    return False
            if 0 < limit.max_applications < quotas.places_taken(limit, app) + len(self._applications[key]):
                return False
        return True

    def spares(self, group: QueuedGroup) -> bool:
        """Is there free room for the group, and none that it could take from another?"""
        state = self._state
        for entry, _ in _asks(state, group):
            nodes = self._evaluator.suitable(state, entry.pod)
            nodes = nodes & state.nodes.free.cover(entry.pod.signature.requests, slice(None))
            if not (nodes.any() and self.spares_quota(entry)) or (nodes & ~self.open_to(entry)).any():
                return False
        return True

    def _namespace_and_leaf(self, entry: PodInfo) -> tuple[str, str]:
        return entry.pod.namespace, self._state.quotas.apps[entry.app].queue.path

    def _note_demand(self, entry: PodInfo, count: int) -> None:
        app, demand = self._state.quotas.apps[entry.app], entry.greatest_demand
        for limit in app.limits:
            if limit.max:
                asked = self._demands[limit.queue, limit.account]
                for resource, size in demand:
                    asked[resource] += size * count
            if limit.max_applications and not app.charged:
                self._applications[limit.queue, limit.account].add(app.key)

    def _mark_nodes(self, rivals: list[tuple[PodInfo, int]]) -> None:
        """A rival is safe if its nodes have room for it even after all the others that can have gone to them."""
        free, counts = self._state.nodes.free, np.zeros(len(rivals))
        sizes: defaultdict[str, Numbers] = defaultdict(lambda: np.zeros(len(rivals)))
        kinds: dict[tuple[int, tuple[str, ...]], tuple[Mask, list[int]]] = {}
        reaches: dict[int, tuple[Mask, list[int]]] = {}
        for number, (entry, count) in enumerate(sorted(rivals, key=lambda each: each[0].rank)):
            if (reach := self._reach_of(entry)) is None:
                continue
            requests = entry.pod.signature.requests
            if not (usable := [each for each in self._passing(entry, count, reach) if self._may_fit(each, requests)]):
                continue
            counts[number] = count
            reaches.setdefault(id(reach), (reach, []))[1].append(number)
            for nodes in usable:
                kinds.setdefault((id(nodes), tuple([name for name, _ in requests])), (nodes, []))[1].append(number)
            for resource, size in requests:
                sizes[resource][number] = size

        def is_safe(left: dict[str, Column], members: list[int], coming: Numbers) -> bool:
            slot = {resource: sizes[resource][members].max() for resource in left}
            slots = reduce(np.minimum, [left[name] // int(size) for name, size in slot.items()]).clip(0)
            taken = reduce(np.maximum, [np.ceil(sizes[name] / size) for name, size in slot.items()])
            if slots.sum() >= taken @ coming:
                return True
            return _one_stays_free(left, slot, {name: float(sizes[name] @ coming) for name in slot})

        rivals_by_reach = [(_bits(reach), np.array(members)) for reach, members in reaches.values()]
        for (_, resources), (nodes, members) in kinds.items():
            coming, own = counts.copy(), _bits(nodes)
            for elsewhere in (others for bits, others in rivals_by_reach if not bits & own):
                coming[elsewhere] = 0
            left = {name: free[name][nodes] for name in resources}
            if is_safe(left, members, coming):
                continue
            # Perhaps only the large ones are short of room, and they have no use for nodes with too little for them.
            scarcest = min(resources, key=lambda name: (left[name] // int(sizes[name][members].max())).clip(0).sum())
            magnitudes = np.log2(sizes[scarcest][members] / sizes[scarcest][members].max()).round().clip(-_MAGNITUDES)
            for part in grouped(zip(magnitudes.tolist(), members, strict=True)).values():
                if not is_safe(left, part, coming):
                    self._nodes |= nodes & free.cover([(name, sizes[name][part].min()) for name in resources], ALL_ROWS)

    def _shared(self, nodes: Mask) -> Mask:
        """One object for equal masks, so that their rivals are judged together."""
        return self._masks.setdefault(nodes.tobytes(), nodes)

    def _unless_empty(self, nodes: Mask) -> Mask | None:
        return self._shared(nodes) if nodes.any() else None

    def _may_fit(self, nodes: Mask, requests: Amounts) -> bool:
        """A rival without room on its own nodes takes none there, however much is free on others."""
        for resource, size in requests:
            if (known := self._most_free.get(key := (id(nodes), resource))) is None:
                known = self._most_free[key] = self._state.nodes.free[resource][nodes].max(initial=0).item()
            if size > known:
                return False
        return True

    def _reach_of(self, entry: PodInfo) -> Mask | None:
        """Where it may go by its placement, and by its limits on node labels. None is nowhere."""
        evaluator, state, signature = self._evaluator, self._state, entry.pod.signature
        app = state.quotas.apps[entry.app]
        key: Hashable = signature.placement, app.nodes
        if key not in self._by_placement and len(self._by_placement) < _LOOKUPS:
            self._by_placement[key] = self._unless_empty(evaluator.suitable(state, entry.pod))
        nodes = self._by_placement.get(key, self._all)
        if nodes is not None and app.flavor_keys:
            key = key, signature.requests, *[(limit.queue, limit.account) for limit in app.limits]
            if key not in self._by_flavor and len(self._by_flavor) < _LOOKUPS:
                flavors = quota.flavors(evaluator, state, entry)
                tiers = quota.nodes_with_room(state.quotas, app, flavors) if flavors else [nodes]
                self._by_flavor[key] = self._unless_empty(nodes & reduce(or_, tiers, np.zeros_like(nodes)))
            nodes = self._by_flavor.get(key, nodes)
        return nodes

    def _passing(self, entry: PodInfo, count: int, reach: Mask) -> Iterator[Mask]:
        """By its other filters: the nodes for the group's next pod, and those for later ones if they spread."""
        if self._filtered == _LOOKUPS or not _is_worth_filtering(entry):
            yield reach
            return
        self._filtered += 1
        passing = self._evaluator.passing(self._state, entry.pod) & reach
        yield self._shared(passing) if passing.any() else reach  # the pods that it must be near may be rivals too
        if count > 1 and (keys := [each.topology_key for each in entry.pod.signature.spread if each.hard]):
            yield self._shared(reduce(and_, map(self._index.labelled, keys), reach))


def _bits(nodes: Mask) -> int:
    return int.from_bytes(np.packbits(nodes).tobytes())


def _one_stays_free(free: dict[str, Column], size: dict[str, float], demand: dict[str, float]) -> bool:
    """However the whole demand is spread. Counting in slots would take a large rival for thousands of small ones."""
    slack = {name: free[name] - each for name, each in size.items()}
    roomy = np.logical_and.reduce([each >= 0 for each in slack.values()])
    filled = sum(int((np.sort(each[roomy] + 1).cumsum() <= demand[name]).sum()) for name, each in slack.items())
    return bool(filled < roomy.sum())


def _has_room_for_enough(state: State, gang: QueuedGang, asks: list[tuple[PodInfo, int]]) -> bool:
    """False only if the gang surely cannot start, and so takes none of the free room."""
    if sum(count for _, count in asks) < gang.lacking:
        return False
    if len(asks) > _LOOKUPS or gang.gang in state.vacancies or any(uid in gang.members for uid in state.holds):
        return True
    slots = (min(state.nodes.free.slots(entry.pod.signature.requests, count).sum(), count) for entry, count in asks)
    return bool(sum(slots) >= gang.lacking)


def _is_worth_filtering(entry: PodInfo) -> bool:
    """It has rules that may tie it to a few nodes, and they are quick to apply."""
    signature, affinity = entry.pod.signature, entry.pod.signature.affinity
    required = (affinity and (affinity.together or affinity.apart)) or any(each.hard for each in signature.spread)
    return bool(required or signature.mounts or signature.ports) and not (
        signature.bulky or signature.claims or ANY_CHANGE in entry.queries
    )


def _asks(state: State, group: QueuedGroup) -> list[tuple[PodInfo, int]]:
    """One pod of each signature and cost of claims, and how many there are."""
    if not isinstance(group, QueuedGang):
        return [(state.pods[group.pods.first()], len(group.pods))]
    members = (state.pods[uid] for uid in group.pods.keys)
    alike = grouped(((each.pod.signature, *[(it.amounts, it.most) for it in each.claims]), each) for each in members)
    return [(its[-1], len(its)) for its in alike.values()]
