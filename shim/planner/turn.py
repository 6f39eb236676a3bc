"""One group's turn. Working it out changes nothing in the scheduling queue, so a long one can run beside the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from shim.cache.columns import ALL_ROWS
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator, OverdueError
from shim.framework.node_attributes import Mask
from shim.framework.queued_group import QueuedGroup
from shim.planner.assignment import one_of_each
from shim.planner.decisions import Bind, Outcome, Plan, PlanningError
from shim.planner.gang.step import GangStep
from shim.planner.recheck import revalidate
from shim.planner.staging import Staging


class Turn(NamedTuple):
    state: State
    """A fork, with the outcome charged."""
    outcome: Outcome | None
    """None for a gang that is to be placed, and must wait for its place in the order."""
    first: PodInfo | None
    """The group's first pod."""
    step: GangStep | None = None

    @property
    def binds(self) -> bool:
        return bool(self.outcome and any(isinstance(each, Bind) for each in self.outcome.decisions))


class LongTurn:
    def __init__(
        self,
        group: QueuedGroup,
        base: State,
        work: Callable[[NodeEvaluator], Turn],
        evaluator: NodeEvaluator,
        members: Sequence[str],
    ) -> None:
        """`members` are those of a gang that may now be placed."""
        self.group, self.base = group, base
        self.turn: Turn | None = None
        """What it has come to, while that holds."""
        self.abandoned = False
        self.wanted: Mask | None = None
        """The nodes that other pods had better leave alone: first all that a gang could use, then those of its plan."""
        self.staging: Staging | None = None
        self._work, self._evaluator, self._members = work, evaluator, members

    def run(self, pause: Callable[[], bool] = lambda: False) -> None:
        """It may be called in a thread, while the planner goes on. It calls `pause` often, and ends if that is true."""
        with self._blamed(), suppress(OverdueError), self._evaluator.until(lambda: self.abandoned or pause()):
            if self._members and self.wanted is None:
                self.wanted = self._usable()
            turn = self._work(self._evaluator)
            self._evaluator.check_time()
            self.wanted, self.turn, self.staging = _taken(turn.state), turn, Staging.of(self._plan(turn))

    def carry_over(self, later: Plan, enough: Callable[[], bool]) -> bool:
        """To a later slice, on whose state `turn` then builds. False if that needs another slice."""
        if (turn := self.turn) is None or (later.base is self.base and not self.staging):
            return True
        state = later.state
        with self._blamed():
            if self.staging:
                if not self.staging.advance(self._evaluator, state, enough):
                    return False
                again = None if self.staging.failed else Plan(state, state.fork(), self.staging.decisions(state))
            else:
                again = revalidate(self._evaluator, self._plan(turn), state)
        outcome = replace(turn.outcome, decisions=again.decisions) if turn.outcome and again else None
        self.turn = turn._replace(state=again.state, outcome=outcome) if again else None
        return True

    def _plan(self, turn: Turn) -> Plan:
        return Plan(self.base, turn.state, turn.outcome.decisions if turn.outcome else [])

    def _usable(self) -> Mask:
        state, usable = self.base, np.zeros(self.base.nodes.size, np.bool_)
        for pod in (each.pod for each in one_of_each(state.pods[uid] for uid in self._members)):
            usable |= self._evaluator.suitable(state, pod) & state.nodes.free.cover(pod.signature.requests, ALL_ROWS)
        return usable

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise PlanningError(getattr(error, "uids", list(self.group.pods.keys))) from error


def _taken(planned: State) -> Mask | None:
    nodes, taken = planned.nodes.by_name, np.zeros(planned.nodes.size, np.bool_)
    taken[[nodes[node].row for uid in planned.touched if (node := planned.pods[uid].node)]] = True
    return taken if taken.any() else None
