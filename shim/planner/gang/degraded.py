"""A gang that runs below its minimum: the room kept for its replacements, its warning, and when it is evicted."""

from collections.abc import Iterator

from shim.cache.pod_info import BOUND
from shim.cache.vacancies import vacancies_of
from shim.framework.gang import Gang
from shim.planner.decisions import FailGang
from shim.planner.gang.step import GangStep

WARN_SECONDS = 30.0
"""A replacement that comes within this time is no news."""


def trim_vacancies(step: GangStep) -> None:
    """Room is kept only for the members that a running gang lacks. Earlier successes make up for none that fails."""
    gang, placed = step.gang, step.placed
    lacking = max(gang.shortfall(placed).total(), sum(gang.minimum.values()) - len(placed)) if placed else 0
    held = [each for each in vacancies_of(step.state, gang.key) if each.node]
    step.timers.lost = min(max(step.timers.lost, len(held)), lacking)
    step.needed_vacancies = frozenset(each.pod.uid for each in held[:lacking])
    step.state.unassign(held[lacking:])


def follow_degradation(step: GangStep) -> float | None:
    """After the rest of the step, which may have mended it. Returns when to look again."""
    gang, timers, now = step.gang.as_in(step.state), step.timers, step.now
    bound = [each for each in gang.placed if each.status is BOUND]
    watched = bound and step.settings.honour_delays and not timers.gave_up
    due = []
    if not (watched and (degraded := gang.degraded)):
        timers.degraded_since, timers.warned_degraded = None, False
    elif not timers.warned_degraded:
        timers.degraded_since = timers.degraded_since or max(now, timers.followers_due)
        if now < (at := timers.degraded_since + WARN_SECONDS):
            due.append(at)
        else:
            step.warn(bound[:1], f"the gang is degraded: {degraded}")
            timers.warned_degraded = True
    for at, why in _releases(step, gang) if watched else ():
        if now >= at:
            step.decisions.append(FailGang(step.mark_evicting(bound), f"{why}, so it gives up its room"))
            timers.degraded_since, timers.warned_degraded = None, False
            return now
        due.append(at)
    return min(due, default=None)


def _releases(step: GangStep, gang: Gang) -> Iterator[tuple[float, str]]:
    """When its members are to be evicted, and why."""
    timers, resumed = step.timers, step.timers.resumed or 0
    apps = [step.state.quotas.apps[key] for key in dict.fromkeys(each.app for each in gang.placed)]
    if step.suspended or timers.may_have_given_up or any(app.unconfirmed for app in apps):
        return
    if timers.degraded_since is not None and (grace := apps[0].queue.gang_grace) and not _may_be_healthy(step, gang):
        why = f"the gang has been below its minimum for {grace:g} s, the gang.grace of queue {apps[0].queue.path}"
        yield max(timers.degraded_since, resumed) + grace, why
    if gang.groups or timers.was_whole or not (gang.timeout and (began := step.began)):
        return
    # A member whose bind keeps being refused stays assumed.
    unbound = [each for each in (*gang.placed, *gang.pending) if each.status is not BOUND]
    missing = gang.shortfall(each for each in gang.placed if each.status is BOUND)
    # After a restart, a gang that has run for long and lost a member looks like one that was never whole.
    if missing and began + gang.timeout > timers.first_seen and any(each.pod.created <= began for each in unbound):
        why = f"the gang was not bound whole within its scheduleTimeoutSeconds of {gang.timeout:g}"
        yield max(began, resumed) + gang.timeout, why


def _may_be_healthy(step: GangStep, gang: Gang) -> bool:
    """A restart forgets the succeeded pods that have been deleted. Had they failed, their Job would replace them."""
    of_jobs = all(each.pod.owner and each.pod.owner.kind == "Job" for each in gang.placed)
    return of_jobs and not (step.timers.reached_minimum or gang.pending)
