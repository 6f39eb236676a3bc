"""A dry run: the live planner, with each decision played on the Context in place of the API server."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.context import Context
from shim.cache.entry import Entry
from shim.model.change import Change
from shim.model.pod import decode_pod
from shim.planner.decisions import GATED, Bind, CreatePlaceholders, Decision, DeletePlaceholders, Preempt, Wait
from shim.planner.planner import Planner, Settings

_SLICE = 1000


class Rehearsal(Struct):
    """Each by UID."""

    placed: dict[str, Entry] = {}
    """In the order of placement, placeholders too."""
    waiting: dict[str, Wait] = {}
    victims: dict[str, list[Entry]] = {}
    """A gang's victims stand under its first member."""


def rehearse(
    context: Context, settings: Settings, now: float, progress: Callable[[int], None] | None = None
) -> Rehearsal:
    """Place every waiting pod, as if all delays had passed and victims left at once. The Context shows the result."""
    planner, result = Planner(replace(settings, temper=replace(settings.temper, patient=False))), Rehearsal()
    planner.learn(context.snapshot(), context.snapshot().pods, now)
    final = False
    while True:
        state, news = context.news()
        planner.learn(state, news, now)
        planner.wake(state, now)
        if not planner.has_work:
            if final:
                break
            final = True
            planner.reconsider(state)  # the numbers in their messages are those of the end
        plan = planner.plan(state, now, lambda decisions: decisions >= _SLICE)
        context.assume(plan.base, plan.state)
        context.apply([change for decision in plan.decisions for change in _play(decision, result, now)])
        if progress:
            progress(len(result.placed) + len(result.waiting))
    for entry in (state.pods[uid] for uid in state.pending if state.pods[uid].pod.gated):
        result.waiting[entry.pod.uid] = Wait(entry, GATED, "Scheduling is blocked due to non-empty scheduling gates")
    result.waiting = {uid: wait for uid, wait in result.waiting.items() if uid in state.pending}
    return result


def _play(decision: Decision, result: Rehearsal, now: float) -> list[Change]:
    match decision:
        case Bind(entry, replaces):
            result.placed[entry.pod.uid] = entry
            result.waiting.pop(entry.pod.uid, None)
            return [_gone(replaces)] if replaces else []
        case Wait(entry):
            result.waiting[entry.pod.uid] = decision
        case Preempt(nominees, victims):
            result.victims.setdefault(nominees[0].pod.uid, []).extend(victims)
            return [_gone(victim) for victim in victims]
        case CreatePlaceholders(declarer, manifests):
            return [_created(manifest, declarer, now) for manifest in manifests]
        case DeletePlaceholders(placeholders):
            return [_gone(placeholder) for placeholder in placeholders]
    return []


def _gone(entry: Entry) -> Change:
    return Change("Pod", entry.pod.key, entry.pod.uid, None)


def _created(manifest: dict[str, Any], declarer: Entry, now: float) -> Change:
    pod = replace(decode_pod(msgspec.json.encode(manifest)), created=now, priority=declarer.priority)
    return Change("Pod", pod.key, pod.uid, pod)
