"""Members that start before the others exist. Leaders do so only if their followers would fit, whose room is kept."""

from collections import Counter
from collections.abc import Callable
from itertools import cycle, islice

from msgspec.structs import replace

from shim.cache.pod_info import RESERVED, PodInfo, Vacancy
from shim.cache.state import State
from shim.cache.vacancies import vacancy_like
from shim.planner.actions.allocate import allocate_free_room, allocate_held_room, refuse
from shim.planner.actions.attempt import Attempt
from shim.planner.assignment import AllocationRequest
from shim.planner.decisions import Bind, Outcome
from shim.planner.gang.step import GangStep

SETTLE_SECONDS = 5.0
"""Members that need not wait for the first ones appear within this time."""
KEPT_SECONDS = 600.0
"""A leader may have to pull its image and become ready."""


def place_leaders(
    step: GangStep, absent: Counter[str], attempt_on: Callable[[State, AllocationRequest], Attempt]
) -> Outcome:
    """The followers' size is a guess, for which nobody is evicted."""
    until, trial = step.now + KEPT_SECONDS, step.state.fork()
    followers = _followers(step.pending, absent.total(), Vacancy(step.gang.key, until=until))
    for each in followers:
        trial.put(each)
    members = (*step.pending, *followers)
    attempt = attempt_on(trial, AllocationRequest(members, {"": len(members)}))
    outcome = refuse(attempt) or allocate_free_room(attempt) or allocate_held_room(attempt) or attempt.wait()
    if outcome.waits:
        outcome.waits = [each for each in outcome.waits if not each.entry.vacancy]
        return outcome
    step.state.adopt(trial)
    step.timers.followers_due = until
    for each in followers:
        step.state.put(replace(step.state.pods[each.pod.uid], status=RESERVED))
    return Outcome([each for each in outcome.decisions if not (isinstance(each, Bind) and each.entry.vacancy)])


def _followers(leaders: list[PodInfo], count: int, vacancy: Vacancy) -> list[PodInfo]:
    """Each is taken to be like its leader, but for the volumes, which will be its own."""
    alike = [replace(e, pod=replace(e.pod, signature=replace(e.pod.signature, mounts=None))) for e in leaders]
    return [vacancy_like(each, vacancy, number) for number, each in enumerate(islice(cycle(alike), count), 1)]
