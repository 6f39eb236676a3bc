"""The running work that an edit of the queues would touch."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from shim.cache.application import QUEUE_ACCOUNT, App
from shim.cache.application_placement import submission_of
from shim.cache.state import State
from shim.model.quantity import approximate
from shim.queues.draining import placed_in
from shim.queues.placement import RejectedError, place


@dataclass(frozen=True)
class Effect:
    kind: str
    message: str


@dataclass(frozen=True)
class Touched:
    """The running pods of one application."""

    application: str
    queue: str
    """Where they run before the edit."""
    pods: list[str]
    effects: list[Effect]


def touched_by_edit(before: State, after: State) -> list[Touched]:
    pods = defaultdict[tuple[str, str], list[str]](list)
    for uid, entry in before.pods.items():
        if entry.app and entry.pod.node:
            pods[entry.app, after.pods[uid].app].append(entry.pod.key)
    touched = []
    for (old_key, new_key), names in pods.items():
        old, new = before.quotas.apps[old_key], after.quotas.apps[new_key]
        if effects := [
            *_place(old, new, before, after),
            *_protection(old, new, before, after),
            *_limits(old, new, after),
        ]:
            touched.append(Touched(old.key.partition(" ")[0], old.queue.path, sorted(names), effects))
    return sorted(touched, key=lambda each: (each.queue, each.application, each.pods))


def _place(old: App, new: App, before: State, after: State) -> Iterator[Effect]:
    queue = new.queue
    if queue.path != old.queue.path:
        yield Effect("Moves", "no queue takes it" if new.rejection else f"it moves to {queue.path}")
        return
    if queue.draining and not old.queue.draining:
        why = f"is renamed to {queue.heirs[0]}" if queue.heirs else "is removed" if queue.is_leaf else "gets children"
        yield Effect("Drains", f"its queue {why}, and drains with its settings kept")
    submission, config = submission_of(new.origin, after.listers), after.quotas.config
    next_before = placed_in(before.quotas.config, submission, before.quotas.queues)
    try:
        if (path := place(config, submission, after.quotas.queues)) != next_before:
            yield Effect("Rerouted", f"a new job like it goes to {path}")
    except RejectedError as error:
        if next_before:
            yield Effect("Closed", f"a new job like it is rejected: {error}")


def _protection(old: App, new: App, before: State, after: State) -> Iterator[Effect]:
    now = {queue.path: queue for queue in new.lineage}
    for queue in (each for each in old.lineage if each.path in now):
        used = after.quotas.usage_of(queue.path).used
        for name, size in queue.guaranteed.items():
            if (left := now[queue.path].guaranteed.get(name, 0)) < min(size, used.get(name, 0)):
                amounts = f"from {approximate(name, size)} to {approximate(name, left)} {name}"
                yield Effect("Exposed", f"the guarantee of {queue.path} falls {amounts}, below what it uses")
    if old.queue.preemption_policy == "disabled" != new.queue.preemption_policy:
        yield Effect("Exposed", "it loses preemption.policy: disabled")
    if new.queue.preemption_policy != "disabled" and after.quotas.config.preemption_enabled:
        if not before.quotas.config.preemption_enabled:
            yield Effect("Exposed", "preemption is turned on")
        if new.queue.preempts_inside and not old.queue.preempts_inside:
            yield Effect("Exposed", "pods of higher priority in its own queue may evict it")
    if new.queue.breaks_budgets and not old.queue.breaks_budgets:
        yield Effect("Exposed", "its disruption budgets may be broken")


def _limits(old: App, new: App, after: State) -> Iterator[Effect]:
    for limit in (each for each in new.limits if each not in old.limits):
        usage = after.quotas.usage_of(limit.queue, limit.account)
        who = limit.queue if limit.account == QUEUE_ACCOUNT else f"{limit.account} in {limit.queue}"
        for name, most in limit.max.items():
            if (used := usage.used.get(name, 0)) > most:
                amounts = f"{approximate(name, used)} of at most {approximate(name, most)} {name}"
                yield Effect("OverLimit", f"{who} uses {amounts}, and starts no more")
        if 0 < limit.max_applications < usage.apps:
            yield Effect("OverLimit", f"{who} runs {usage.apps} of at most {limit.max_applications} applications")
