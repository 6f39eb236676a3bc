"""A search that is spread over several turns. It goes on with the state in which it began."""

from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.planner.allocator import allocate_on
from shim.planner.assignment import AllocationRequest, Assignment
from shim.planner.search.backtracking import search
from shim.planner.search.budget import Budget, GaveUpError


class ResumableSearch:
    def __init__(self, evaluator: NodeEvaluator, state: State, request: AllocationRequest, budget: Budget) -> None:
        self.evaluator, self._state, self._budget = evaluator, state.fork(), budget
        self._steps = search(evaluator, self._state, request, budget)
        self.ended = False
        self.found: Assignment | None = None
        self.gave_up: GaveUpError | None = None

    def advance(self, steps: float) -> int:
        """Returns how many it took."""
        before = self._budget.spent
        self.evaluator.cycle(self._state)  # the evaluator's index of the nodes has followed later states
        try:
            while not self.ended and self._budget.spent - before < steps:
                next(self._steps)
        except StopIteration as end:
            self.ended, self.found = True, end.value
        except GaveUpError as error:
            self.ended, self.gave_up = True, error
        return self._budget.spent - before


def repeat(evaluator: NodeEvaluator, state: State, found: Assignment) -> Assignment | None:
    """The same placement in a later state, if it still fits."""
    trial, placed = state.fork(), []
    for entry in found.placed:
        if not (assumed := allocate_on(evaluator, trial, trial.pods[entry.pod.uid], entry.node)):
            return None
        placed.append(assumed)
    return Assignment(trial, placed)
