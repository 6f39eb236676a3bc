"""Placing several pods whole or not at all. Each try is made on a fork, so undoing it is dropping the fork."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from msgspec import Struct

from shim.cache.entry import Entry
from shim.cache.state import State
from shim.model.quantity import CPU, MEMORY, is_extended
from shim.model.sizing import Amounts
from shim.planner.judge import Judge
from shim.planner.quota import total_of
from shim.predicates import registry
from shim.predicates.index import Mask

Seat = Callable[[State, Entry, Mask | None, bool], Entry | None]
"""Finds a node for one pod, within a mask and tightly or not, and charges it to the state."""


class Unit(Struct, frozen=True):
    """Pods that are placed together: a gang, or one pod."""

    members: tuple[Entry, ...]
    """In order of preference, where there are more than are needed."""
    needs: Mapping[str, int]
    """How many must be placed of each task group."""
    by_task_group: bool = False
    completes_gang: bool = False
    """The rest of their gang is placed already."""
    may_evict: bool = True

    @classmethod
    def of(cls, entry: Entry, may_evict: bool = True) -> "Unit":
        return cls((entry,), {"": 1}, may_evict=may_evict)

    def group_of(self, entry: Entry) -> str:
        return entry.pod.membership.task_group if self.by_task_group else ""

    def split(self) -> tuple[list[Entry], list[Entry]]:
        """Those that are needed, and those that can stand in for them."""
        needs, first, spare = Counter(self.needs), list[Entry](), list[Entry]()
        for member in self.members:
            needs[self.group_of(member)] -= 1
            (first if needs[self.group_of(member)] >= 0 else spare).append(member)
        return first, spare

    @property
    def requests(self) -> Amounts:
        return total_of(self.split()[0])

    @property
    def leader(self) -> Entry:
        return min(self.members, key=lambda member: member.rank)


class Arrangement(Struct):
    state: State
    placed: list[Entry]
    misfit: Entry | None = None
    """The first pod that found no node, if the whole did not fit."""


def arrange(judge: Judge, state: State, unit: Unit, seat: Seat, evicting: bool = False) -> Arrangement:
    """The first arrangement that is whole, or else the one that came closest."""
    if len(unit.members) == 1:
        return _fill(state.fork(), unit, list(unit.members), seat, _ANYWHERE, False)
    first, spare = unit.split()
    order = [*sorted(first, key=_difficulty(judge, state, first)), *spare]
    mixed = len({member.pod.shape.requests for member in first}) > 1
    closest = None
    for domain in _domains(judge, state, first, evicting):
        # Spreading the large members can leave gaps too small for the rest, so a mixed gang is also tried packed.
        for tightly in (False, True) if mixed and not evicting else (False,):
            tried = _fill(state.fork(), unit, order, seat, domain, tightly)
            if tried.misfit is None:
                return tried
            closest = tried if closest is None or len(tried.placed) > len(closest.placed) else closest
    assert closest is not None
    return closest


class _Domain(Struct, frozen=True):
    nodes: Mask | None = None
    confines: frozenset[str] = frozenset()


_ANYWHERE = _Domain()


def _fill(state: State, unit: Unit, order: list[Entry], seat: Seat, domain: _Domain, tightly: bool) -> Arrangement:
    needs, placed = Counter(unit.needs), list[Entry]()
    slack = Counter(map(unit.group_of, order))
    slack.subtract(needs)
    # A member that is affine to another may fit only after it, so those get another round while any is placed.
    rounds = any(member.pod.shape.affinity or member.pod.shape.spread for member in order)
    while True:
        misfits, before = list[Entry](), len(placed)
        for member in order:
            group, pod = unit.group_of(member), member.pod
            if needs[group] <= 0:
                continue
            like_last = misfits and (misfits[-1].pod.shape, misfits[-1].pod.labels) == (pod.shape, pod.labels)
            within = domain.nodes if pod.uid in domain.confines else None
            if seated := None if like_last else seat(state, member, within, tightly):
                placed.append(seated)
                needs[group] -= 1
                continue
            misfits.append(member)
            slack[group] -= 1
            if slack[group] < 0 and not rounds:
                break
        if not +needs:
            return Arrangement(state, placed)
        if not rounds or len(placed) == before:
            return Arrangement(state, placed, misfits[0])
        order = misfits


def _difficulty(judge: Judge, state: State, members: list[Entry]) -> Callable[[Entry], tuple[int, ...]]:
    """Those with the fewest nodes to choose from go first, then the largest."""
    view = judge.view(state)
    pods = {member.pod.shape: member.pod for member in members}
    keys = {
        shape: (
            int(np.count_nonzero(registry.suitable(view, pod))),
            -sum(size for resource, size in shape.requests if is_extended(resource)),
            -shape.request(CPU),
            -shape.request(MEMORY),
        )
        for shape, pod in pods.items()
    }
    return lambda member: keys[member.pod.shape]


def _domains(judge: Judge, state: State, members: list[Entry], evicting: bool) -> Iterator[_Domain]:
    """Anywhere; then, for a gang that is affine to itself, each zone or rack that is large enough, tightest first."""
    yield _ANYWHERE
    index = judge.view(state).index
    terms = {term for member in members if (affinity := member.pod.shape.affinity) for term in affinity.together}
    own = [term for term in terms if any(term.selector.matches(member.pod.labels) for member in members)]
    if not own:
        return
    term = max(own, key=lambda each: (len(index.label(each.topology_key).values), each.topology_key, repr(each)))
    bound_by_it = [
        member
        for member in members
        if term.selector.matches(member.pod.labels)
        or (member.pod.shape.affinity and term in member.pod.shape.affinity.together)
    ]
    label, room = index.label(term.topology_key), state.nodes.allocatable if evicting else state.nodes.free
    totals = total_of(bound_by_it)
    margins = [label.sums(room[resource].clip(0).astype(np.float64)) / size for resource, size in totals]
    margin = np.minimum.reduce(margins)
    confines, codes = frozenset(member.pod.uid for member in bound_by_it), label.codes.copy()
    for code in sorted(np.flatnonzero(margin >= 1).tolist(), key=lambda each: (margin[each], label.values[each])):
        yield _Domain(codes == code, confines)
