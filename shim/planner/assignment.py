"""Placing several pods whole or not at all. Each try is made on a fork, so undoing it is dropping the fork."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from msgspec import Struct

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.model.quantity import CPU, MEMORY, is_extended
from shim.model.sizing import Amounts
from shim.planner.quota import total_of
from shim.predicates import registry
from shim.predicates.index import Mask

Seat = Callable[[State, PodInfo, Mask | None, bool], PodInfo | None]
"""Finds a node for one pod, within a mask and tightly or not, and charges it to the state."""


class AllocationRequest(Struct, frozen=True):
    """Pods that are placed together: a gang, or one pod."""

    members: tuple[PodInfo, ...]
    """In order of preference, where there are more than are needed."""
    needs: Mapping[str, int]
    """How many must be placed of each task group."""
    by_task_group: bool = False
    completes_gang: bool = False
    """The rest of their gang is placed already."""
    may_evict: bool = True

    @classmethod
    def of(cls, entry: PodInfo, may_evict: bool = True) -> "AllocationRequest":
        return cls((entry,), {"": 1}, may_evict=may_evict)

    def group_of(self, entry: PodInfo) -> str:
        return entry.pod.membership.task_group if self.by_task_group else ""

    def split(self) -> tuple[list[PodInfo], list[PodInfo]]:
        """Those that are needed, and those that can stand in for them."""
        needs, first, spare = Counter(self.needs), list[PodInfo](), list[PodInfo]()
        for member in self.members:
            needs[self.group_of(member)] -= 1
            (first if needs[self.group_of(member)] >= 0 else spare).append(member)
        return first, spare

    @property
    def requests(self) -> Amounts:
        return total_of(self.split()[0])

    @property
    def leader(self) -> PodInfo:
        return min(self.members, key=lambda member: member.rank)


class Assignment(Struct):
    state: State
    placed: list[PodInfo]
    failed_pod: PodInfo | None = None
    """The first pod that found no node, if the whole did not fit."""


def assign(
    evaluator: NodeEvaluator, state: State, request: AllocationRequest, allocate: Seat, evicting: bool = False
) -> Assignment:
    """The first arrangement that is whole, or else the one that came closest."""
    if len(request.members) == 1:
        return _fill(state.fork(), request, list(request.members), allocate, _ANYWHERE, False)
    first, spare = request.split()
    order = [*sorted(first, key=_difficulty(evaluator, state, first)), *spare]
    mixed = len({member.pod.signature.requests for member in first}) > 1
    closest = None
    for domain in _domains(evaluator, state, first, evicting):
        # Spreading the large members can leave gaps too small for the rest, so a mixed gang is also tried packed.
        for binpack in (False, True) if mixed and not evicting else (False,):
            tried = _fill(state.fork(), request, order, allocate, domain, binpack)
            if tried.failed_pod is None:
                return tried
            closest = tried if closest is None or len(tried.placed) > len(closest.placed) else closest
    assert closest is not None
    return closest


class _Domain(Struct, frozen=True):
    nodes: Mask | None = None
    confines: frozenset[str] = frozenset()


_ANYWHERE = _Domain()


def _fill(
    state: State, request: AllocationRequest, order: list[PodInfo], allocate: Seat, domain: _Domain, binpack: bool
) -> Assignment:
    needs, placed = Counter(request.needs), list[PodInfo]()
    slack = Counter(map(request.group_of, order))
    slack.subtract(needs)
    # A member that is affine to another may fit only after it, so those get another round while any is placed.
    rounds = any(member.pod.signature.affinity or member.pod.signature.spread for member in order)
    while True:
        failed_pods, before = list[PodInfo](), len(placed)
        for member in order:
            group, pod = request.group_of(member), member.pod
            if needs[group] <= 0:
                continue
            like_last = failed_pods and (failed_pods[-1].pod.signature, failed_pods[-1].pod.labels) == (
                pod.signature,
                pod.labels,
            )
            within = domain.nodes if pod.uid in domain.confines else None
            if seated := None if like_last else allocate(state, member, within, binpack):
                placed.append(seated)
                needs[group] -= 1
                continue
            failed_pods.append(member)
            slack[group] -= 1
            if slack[group] < 0 and not rounds:
                break
        if not +needs:
            return Assignment(state, placed)
        if not rounds or len(placed) == before:
            return Assignment(state, placed, failed_pods[0])
        order = failed_pods


def _difficulty(evaluator: NodeEvaluator, state: State, members: list[PodInfo]) -> Callable[[PodInfo], tuple[int, ...]]:
    """Those with the fewest nodes to choose from go first, then the largest."""
    cycle = evaluator.cycle(state)
    pods = {member.pod.signature: member.pod for member in members}
    keys = {
        signature: (
            int(np.count_nonzero(registry.suitable(cycle, pod))),
            -sum(size for resource, size in signature.requests if is_extended(resource)),
            -signature.request(CPU),
            -signature.request(MEMORY),
        )
        for signature, pod in pods.items()
    }
    return lambda member: keys[member.pod.signature]


def _domains(evaluator: NodeEvaluator, state: State, members: list[PodInfo], evicting: bool) -> Iterator[_Domain]:
    """Anywhere; then, for a gang that is affine to itself, each zone or rack that is large enough, tightest first."""
    yield _ANYWHERE
    index = evaluator.cycle(state).index
    terms = {term for member in members if (affinity := member.pod.signature.affinity) for term in affinity.together}
    own = [term for term in terms if any(term.selector.matches(member.pod.labels) for member in members)]
    if not own:
        return
    term = max(own, key=lambda each: (len(index.label(each.topology_key).values), each.topology_key, repr(each)))
    bound_by_it = [
        member
        for member in members
        if term.selector.matches(member.pod.labels)
        or (member.pod.signature.affinity and term in member.pod.signature.affinity.together)
    ]
    label, room = index.label(term.topology_key), state.nodes.allocatable if evicting else state.nodes.free
    totals = total_of(bound_by_it)
    margins = [label.sums(room[resource].clip(0).astype(np.float64)) / size for resource, size in totals]
    margin = np.minimum.reduce(margins)
    confines, codes = frozenset(member.pod.uid for member in bound_by_it), label.codes.copy()
    for code in sorted(np.flatnonzero(margin >= 1).tolist(), key=lambda each: (margin[each], label.values[each])):
        yield _Domain(codes == code, confines)
