"""A gang takes its turn, preempts and reserves with the rights of one queue, so that queue must pay for all of it."""

from shim.planner.actions.attempt import Attempt
from shim.planner.decisions import NO_HINT, REJECTED, Outcome, Wait


def refuse_several_queues(attempt: Attempt) -> Outcome | None:
    quotas, members = attempt.state.quotas, attempt.request.members
    apps = ((quotas.apps[member.app], member.pod.name) for member in members)
    names = {app.queue.path: name for app, name in apps if not app.rejection}
    if len(names) < 2:
        return None
    examples = " and ".join(f"{names[path]} in {path}" for path in sorted(names)[:2])
    message = f"a gang's members must be in one queue, but it has {examples}"
    attempt.state.unassign(attempt.holds)
    return Outcome(waits=[Wait(each.unassigned(), REJECTED, message) for each in members], hint=NO_HINT)
