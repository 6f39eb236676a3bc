"""The ways to find room for a pod or a gang. Each ends the attempt with an Outcome, or leaves it to the next."""

from collections.abc import Callable

from shim.planner.actions.allocate import allocate_free_room, allocate_held_room, allocate_vacancies, refuse
from shim.planner.actions.attempt import Attempt
from shim.planner.actions.backfill import backfill, reserve_start
from shim.planner.actions.one_queue import refuse_several_queues
from shim.planner.actions.preempt import await_victims, preempt
from shim.planner.actions.reserve import keep_reservation, reserve
from shim.planner.decisions import Outcome

ACTIONS: tuple[Callable[[Attempt], Outcome | None], ...] = (
    refuse,
    refuse_several_queues,
    allocate_vacancies,
    allocate_free_room,
    await_victims,
    backfill,
    allocate_held_room,
    preempt,
    reserve_start,
    keep_reservation,
    reserve,
)


def run_actions(attempt: Attempt) -> Outcome:
    """Changes the attempt's state only by what the outcome decides, and by the room that is held."""
    for action in ACTIONS:
        if outcome := action(attempt):
            return outcome
    attempt.state.unassign(attempt.holds)
    return attempt.wait()
