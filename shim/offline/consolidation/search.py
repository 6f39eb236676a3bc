"""The fewest moves that make room for some pods, by iterative deepening.

Each step gives one pod a node, and takes a minimal set of pods off that node. Those then need nodes in their turn.
tests/offline/consolidation_reference.py is the slow, obvious form.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from shim.cache.columns import ALL_ROWS
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PodInfo, requests_of
from shim.cache.state import State
from shim.framework.domains import Domain
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask
from shim.model.grouping import grouped
from shim.model.quantity import CPU, is_extended
from shim.model.signature import PodSignature
from shim.offline.consolidation.movable import is_movable, within_budgets
from shim.planner.allocator import allocate_on
from shim.planner.assignment import AllocationRequest, difficulty, domains

_TRIES_A_DEPTH = 5000
_UNFINISHED_DEPTHS = 4


class Step(NamedTuple):
    state: State
    unplaced: tuple[PodInfo, ...]
    moved: tuple[PodInfo, ...] = ()
    """As they stood before."""


class Found(NamedTuple):
    step: Step | None
    proven: bool
    """That no fewer moves would do, or none at all. False if the search was cut short."""


class _OutOfTriesError(Exception):
    pass


class MoveSearch:
    def __init__(self, evaluator: NodeEvaluator, state: State, request: AllocationRequest, now: float) -> None:
        self._evaluator, self._state, self._request = evaluator, state, request
        needed = request.split()[0]
        self._needed = tuple(sorted(needed, key=difficulty(evaluator, state, needed)))
        self._movable = {uid for uid, entry in state.pods.items() if is_movable(state, entry, now)}
        self._least: dict[tuple[int, PodSignature], tuple[NodeInfo, float]] = {}
        self._depth, self._tries, self._deeper_may_help = 0, 0, False

    def run(self, accept: Callable[[Step], bool]) -> Found:
        unfinished, floor = 0, self._floor()
        for depth in range(int(min(floor, len(self._movable) + 1)), len(self._movable) + 1):
            self._depth, self._tries, self._deeper_may_help = depth, _TRIES_A_DEPTH, False
            try:
                for domain in domains(self._evaluator, self._state, self._request, preempting=True):
                    if step := next(filter(accept, self._solutions(domain)), None):
                        return Found(step, not unfinished or len(step.moved) == floor)
            except _OutOfTriesError:
                if (unfinished := unfinished + 1) == _UNFINISHED_DEPTHS:
                    break
            else:
                if not self._deeper_may_help:
                    return Found(None, proven=True)
        return Found(None, proven=not unfinished)

    def _floor(self) -> float:
        """By totals, and as if the moved pods vanished. Moves free nothing, so the cluster must have the room."""
        nodes = self._state.nodes
        if any(sum(nodes.free[name].clip(0).tolist()) < size for name, size in requests_of(self._needed).items()):
            return math.inf
        alike = grouped((entry.pod.signature, entry) for entry in self._needed)
        return max(self._floor_for(entries[0], len(entries)) for entries in alike.values())

    def _floor_for(self, entry: PodInfo, copies: int) -> float:
        moves = np.array([0, *[math.inf] * copies])  # by the number of copies on the nodes so far
        for row in np.flatnonzero(self._usable(entry)).tolist():
            before = moves.copy()
            for here in range(1, copies + 1):
                if (least := self._count_least(self._state, self._state.nodes.at(row), entry, here)) == math.inf:
                    break
                moves[here:] = np.minimum(moves[here:], before[:-here] + least)
        return float(moves[-1])

    def _solutions(self, domain: Domain) -> Iterator[Step]:
        stack: list[Iterator[Step]] = [iter([Step(self._state, self._needed)])]
        while stack:
            if (step := next(stack[-1], None)) is None:
                stack.pop()
            elif step.unplaced:
                stack.append(self._next_steps(step, domain))
            else:
                yield step

    def _next_steps(self, step: Step, domain: Domain) -> Iterator[Step]:
        """For the first unplaced pod: the fewest moves first, and then the fullest node."""
        state, entry, spare = step.state, step.unplaced[0], self._depth - len(step.moved)
        usable = self._usable(entry) & domain.nodes.get(entry.pod.uid, True)
        if origin := self._state.pods[entry.pod.uid].node:
            usable[state.nodes.by_name[origin].row] = False
        rows = np.flatnonzero(usable)
        rows = rows[np.argsort(state.nodes.free[_scarcest(entry)][rows], kind="stable")]
        enough: dict[int, list[set[str]]] = {}
        for row in rows[state.nodes.free.cover(entry.pod.signature.requests, ALL_ROWS)[rows]].tolist():
            if after := self._place(step, state.nodes.at(row), ()):
                enough[row] = [set()]
                yield after
        passing = self._evaluator.passing(state, entry.pod)
        options = []
        for node in (state.nodes.at(row) for row in rows.tolist() if row not in enough):
            least, pods = max(self._least_moves(state, node, entry), 1), self._in_the_way(state, node, entry, passing)
            if least <= len(pods):
                self._deeper_may_help |= len(pods) > spare
                options += [(size, node, pods) for size in range(int(least), min(len(pods), spare) + 1)]
        for size, node, pods in sorted(options, key=lambda option: option[0]):
            known = enough.setdefault(node.row, [])
            for leaving in combinations(pods, size):
                self._spend()
                uids = {each.pod.uid for each in leaving}
                if not any(each <= uids for each in known) and (after := self._place(step, node, leaving)):
                    known.append(uids)
                    yield after

    def _place(self, step: Step, node: NodeInfo, leaving: Sequence[PodInfo]) -> Step | None:
        self._spend()
        (entry, *rest), moved, freed = step.unplaced, (*step.moved, *leaving), requests_of(leaving)
        if any(size > freed[name] for name, size in _lacks(step.state, node, entry).items()):
            return None
        if not within_budgets(self._state, moved):
            return None
        state, anew = step.state.fork(), [_anew(each) for each in leaving]
        for each in anew:
            state.put(each)
        return Step(state, (*rest, *anew), moved) if allocate_on(self._evaluator, state, entry, node.name) else None

    def _usable(self, entry: PodInfo) -> Mask:
        large_enough = self._state.nodes.allocatable.cover(entry.pod.signature.requests, ALL_ROWS)
        usable: Mask = self._evaluator.suitable(self._state, entry.pod) & large_enough
        return usable

    def _candidates(self, node: NodeInfo) -> list[PodInfo]:
        """A pod moves once."""
        return [each for uid, each in node.entries.items() if uid in self._movable and each is self._state.pods[uid]]

    def _in_the_way(self, state: State, node: NodeInfo, entry: PodInfo, passing: Mask) -> list[PodInfo]:
        """The largest first. Where only room is short, those that hold some of it."""
        pods, scarcest = self._candidates(node), _scarcest(entry)
        if passing[node.row] and (short := _lacks(state, node, entry)):
            pods = [each for each in pods if any(map(each.pod.signature.request, short))]
        return sorted(pods, key=lambda each: (-each.pod.signature.request(scarcest), each.pod.key))

    def _least_moves(self, state: State, node: NodeInfo, entry: PodInfo) -> float:
        if (key := (id(node), entry.pod.signature)) not in self._least:
            self._least[key] = node, self._count_least(state, node, entry, 1)  # with the node, so that its id stays
        return self._least[key][1]

    def _count_least(self, state: State, node: NodeInfo, entry: PodInfo, copies: int) -> float:
        least, pods = 0.0, self._candidates(node)
        for name, lack in _lacks(state, node, entry, copies).items():
            freed = accumulate(sorted((each.pod.signature.request(name) for each in pods), reverse=True))
            least = max(least, next((count for count, size in enumerate(freed, 1) if size >= lack), math.inf))
        return least

    def _spend(self) -> None:
        self._tries -= 1
        if self._tries < 0:
            raise _OutOfTriesError


def _lacks(state: State, node: NodeInfo, entry: PodInfo, copies: int = 1) -> Counter[str]:
    free = state.nodes.free
    return +Counter({name: size * copies - free[name].item(node.row) for name, size in entry.pod.signature.requests})


def _scarcest(entry: PodInfo) -> str:
    return next((name for name, _ in entry.pod.signature.requests if is_extended(name)), CPU)


def _anew(entry: PodInfo) -> PodInfo:
    pod = replace(entry.pod, node="", prediction="", phase="Pending", started=0.0, scheduled=0.0)
    return replace(entry.unassigned(), pod=pod)
