"""Depth-first search over the placements of a gang, cut short by counting and by symmetry.

Members whose order matters go first, in every order, and no partial placement is visited twice. The others go shape by
shape, the largest first: once a shape has failed on a class of nodes, it is kept off them for the rest of that branch.
"""

from collections import Counter
from collections.abc import Generator, Hashable, Iterator
from typing import Any

import numpy as np

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.domains import Domain
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask
from shim.planner.allocator import allocate
from shim.planner.assignment import AllocationRequest, Assignment, difficulty, domains
from shim.planner.search.budget import Budget, GaveUpError
from shim.planner.search.counting import Rest, has_room, may_fit
from shim.planner.search.shapes import MOST_SHAPES, filters_of, node_classes, shapes_of

_Level = Iterator[Any]
"""Yields the levels below it. Generators stand in for recursion, since a gang can have thousands of members."""


Steps = Generator[None, None, Assignment | None]
"""Yields wherever it can be paused, and returns None if there is no placement."""


def search(evaluator: NodeEvaluator, state: State, request: AllocationRequest, budget: Budget) -> Steps:
    """Raises GaveUpError if the budget ends before the answer is known."""
    whole = (domain for domain in domains(evaluator, state, request, preempting=False) if not domain.guess)
    for tried, domain in enumerate(whole):
        budget.spend(len(request.members) if tried else 0)  # for sorting them into shapes again
        yield
        if found := (yield from _Search(evaluator, state.fork(), request, domain, budget).run()):
            return found
    return None


class _Search:
    def __init__(
        self, evaluator: NodeEvaluator, state: State, request: AllocationRequest, domain: Domain, budget: Budget
    ) -> None:
        self._evaluator, self._base, self._domain, self._budget = evaluator, state, domain, budget
        self._state = state.fork()
        shapes = shapes_of(evaluator, state, request, domain)
        hardest = difficulty(evaluator, state, [shape.members[0] for shape in shapes])
        self._shapes = sorted(shapes, key=lambda shape: (not shape.ordered, hardest(shape.members[0])))
        self._ordered = sum(shape.ordered for shape in shapes)
        self._needs, self._used = Counter(request.needs), [0] * len(shapes)
        self._placed: list[PodInfo] = []
        self._classes = np.zeros(0, np.intp)
        """By row. A node changes its class with each member that it gets."""
        self._contents: dict[int, tuple[int, ...]] = {}
        """For each row in use, its first class and then its members' shapes."""
        self._codes: dict[tuple[int, ...], int] = {}
        self._visited: set[Hashable] = set()

    def run(self) -> Steps:
        if len(self._shapes) > MOST_SHAPES:
            if has_room(self._state, self._rests(0), self._needs):
                raise GaveUpError(f"its members have more than {MOST_SHAPES} different shapes")
            return None
        if self._greedy_was_exact() or not may_fit(self._evaluator, self._state, self._rests(0), self._needs):
            return None
        self._budget.spend(1)
        self._classes = node_classes(self._evaluator, self._state, self._shapes)
        levels = [self._in_any_order()]
        while levels and +self._needs:
            yield
            if (deeper := next(levels[-1], None)) is None:
                levels.pop()
            else:
                levels.append(deeper)
        if not levels:
            return None
        for entry in self._placed:  # so that the state shows only these as touched, and in an order that works
            self._base.put(entry)
        return Assignment(self._base, self._placed, None, self._domain)

    def _greedy_was_exact(self) -> bool:
        """Like members that bear only on their own nodes fill each node, in whatever order they go."""
        if len(self._shapes) != 1 or self._shapes[0].flavors:
            return False
        filters = filters_of(self._evaluator, self._evaluator.cycle(self._state), self._shapes[0].pod)
        return all(plugin.node_local for plugin in filters)

    def _in_any_order(self) -> _Level:
        if self._ordered:
            key = np.sort(self._classes[list(self._contents)]).tobytes()
            if key in self._visited or not self._may_fit(0):
                return
            self._visited.add(key)
        for place in range(self._ordered):
            for _ in self._on_each_class(place, self._shapes[place].nodes):
                yield self._in_any_order()
        yield self._shape_by_shape(self._ordered)

    def _shape_by_shape(self, place: int, nodes: Mask | None = None) -> _Level:
        if place == len(self._shapes) or not self._may_fit(place, nodes):
            return
        for untried in self._on_each_class(place, self._shapes[place].nodes if nodes is None else nodes):
            yield self._shape_by_shape(place, untried)
        yield self._shape_by_shape(place + 1)

    def _on_each_class(self, place: int, untried: Mask) -> Iterator[Mask]:
        """Puts the shape's next member on one node of each class in turn. Yields the nodes not yet ruled out."""
        shape = self._shapes[place]
        while self._left(place) and untried.any():
            self._budget.spend(1)
            member = shape.members[self._used[place]]
            if not (assumed := allocate(self._evaluator, self._state, member, untried, binpack=True)):
                return
            row = self._state.nodes.by_name[assumed.node].row
            before = int(self._classes[row])
            first, *others = self._contents.get(row, (before,))
            self._contents[row] = contents = first, *sorted((*others, place))
            self._classes[row] = self._codes.setdefault(contents, len(self._classes) + len(self._codes))
            self._count(place, 1)
            self._placed.append(assumed)
            yield untried
            self._state.unassign([self._placed.pop()])
            self._count(place, -1)
            self._classes[row], self._contents[row] = before, (first, *others)
            if not others:
                del self._contents[row]
            untried = untried & (self._classes != before)

    def _count(self, place: int, change: int) -> None:
        self._used[place] += change
        self._needs[self._shapes[place].group] -= change

    def _left(self, place: int) -> int:
        shape = self._shapes[place]
        return min(len(shape.members) - self._used[place], self._needs[shape.group])

    def _rests(self, first: int, nodes: Mask | None = None) -> list[Rest]:
        """The shapes from that one on. It may be kept to fewer nodes."""
        return [
            Rest(shape, left, nodes if place == first and nodes is not None else shape.nodes)
            for place, shape in enumerate(self._shapes)
            if place >= first and (left := self._left(place))
        ]

    def _may_fit(self, first: int, nodes: Mask | None = None) -> bool:
        rests = self._rests(first, nodes)
        if Counter(self._needs) - sum((Counter({e.shape.group: e.left}) for e in rests), Counter[str]()):
            return False
        self._budget.spend(len(rests))
        return may_fit(self._evaluator, self._state, rests, self._needs)
