"""Carries decisions out on a Context, as an API server, its kubelets and its controllers would, but at once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, assert_never

import msgspec
from msgspec.structs import replace

from shim.cache.context import Context
from shim.cache.fair_share import advanced, has_halflife
from shim.cache.pod_info import NOMINATED, PodInfo
from shim.cache.state import State
from shim.cache.vacancies import next_expiry
from shim.framework.profile import Profile
from shim.model.change import Change
from shim.model.membership import RECORDED_QUEUE
from shim.model.pod import ALLOCATION_ANNOTATION, Pod
from shim.model.resources import DISRUPTION_BUDGETS, PODS
from shim.planner.decisions import (
    Bind,
    CreatePlaceholders,
    Decision,
    DeletePlaceholders,
    FailGang,
    GangWarning,
    Preempt,
    Wait,
)
from shim.planner.planner import Planner


class SimulatedCluster:
    grace_seconds = 30

    def __init__(self, context: Context, profile: Profile, now: float) -> None:
        self.context, self.profile, self.now = context, profile, now
        self.planner = Planner(profile)
        self._serial = count()
        self._charged_until = 0.0

    @property
    def state(self) -> State:
        return self.context.snapshot()

    def plan(self, enough: Callable[[int], bool] = lambda _: False, batch: int = 64) -> list[Decision]:
        """Plan one slice and assume it, as the scheduling loop does."""
        self._charge_history()
        self.context.mark_overdue(self.now)
        state, changed = self.context.take_changes()
        self.planner.update(state, changed, self.now)
        self.planner.requeue(state, self.now)
        plan = self.planner.plan(state, self.now, enough, batch)
        if plan.state.touched:
            self.context.assume(plan.base, plan.state)
        return plan.decisions

    def next_time(self) -> float | None:
        """When there is next something to plan without any event; 0 for now."""
        times = (self.planner.requeuer.next_time(self.state), *(deadline for deadline, _ in self.state.deadlines()))
        kept = self.state.quotas.grace.next_time, next_expiry(self.state)
        return min((each for each in (*times, *kept) if each is not None), default=None)

    def carry_out(self, decisions: Iterable[Decision]) -> None:
        """Victims are left terminating, for `remove`."""
        decisions = list(decisions)
        self.pre_bind(each.entry for each in decisions if isinstance(each, Bind))
        state, spent = self.state, Counter[str]()
        changes = [change for decision in decisions for change in self._changes(state, decision, spent)]
        self.publish(changes)
        self._after_removal([state.pods[each.uid] for each in changes if each.value is None and each.uid in state.pods])

    def pre_bind(self, entries: Iterable[PodInfo]) -> None:
        for entry in entries:
            for plugin in self.profile.pre_binding if entry.choices else ():
                self.publish(list(plugin.simulate_bind(self.state, entry)))

    def evict(self, victims: Iterable[PodInfo]) -> None:
        """As another scheduler would. They are left terminating too."""
        self.publish(list(self._terminating(self.state, victims, Counter())))

    def remove(self, entries: Iterable[PodInfo]) -> None:
        entries = list(entries)
        self.publish([_deleted(entry) for entry in entries])
        self._after_removal(entries)

    def _after_removal(self, entries: list[PodInfo]) -> None:
        for plugin in self.profile.implementing("simulate_removal") if entries else ():
            for entry in entries:
                self.publish(list(plugin.simulate_removal(self.state, entry)))

    def write(self, pods: Iterable[Pod]) -> None:
        self.publish([_written(pod) for pod in pods])

    def publish(self, changes: list[Change]) -> None:
        if changes:
            self._charge_history()
            self.context.apply(changes)

    def _charge_history(self) -> None:
        """Before the first change at each time, so that the history is exact."""
        if self.now != self._charged_until and has_halflife(self.state.quotas.config):
            self._charged_until = self.now
            self.context.set_history(advanced(self.state, self.now))

    def _changes(self, state: State, decision: Decision, spent: Counter[str]) -> Iterator[Change]:
        match decision:
            case Bind(entry, replaces):
                yield from map(_deleted, [replaces] if replaces else [])
                if now := state.pods.get(entry.pod.uid):
                    yield _written(self._bound(state, replace(entry, pod=now.pod, app=now.app)))
            case Wait(entry, reason, message):
                if entry.pod.uid in state.pending:
                    nominated = entry.node if entry.status is NOMINATED else ""
                    yield _written(
                        replace(state.pods[entry.pod.uid].pod, condition=(reason, message), nominated=nominated)
                    )
            case Preempt():
                yield from self._terminating(state, decision.victims, spent)
            case CreatePlaceholders(declarer, manifests):
                plugins = self.profile.implementing("simulate_creation")
                for pod in (self._created(manifest, declarer) for manifest in manifests):
                    yield _written(pod)
                    yield from (change for plugin in plugins for change in plugin.simulate_creation(state, pod))
            case DeletePlaceholders(gone) | FailGang(gone):
                yield from map(_deleted, gone)
            case GangWarning():
                pass  # only an event
            case _:
                assert_never(decision)

    def _terminating(self, state: State, victims: Iterable[PodInfo], spent: Counter[str]) -> Iterator[Change]:
        for pod in (state.pods[victim.pod.uid].pod for victim in victims):
            yield _written(replace(pod, deleting=True, deletion_time=self.now + self.grace_seconds))
            for budget in state.listers.budgets_counting(pod):
                spent[budget.key] += 1
                left = replace(budget, allowed=max(budget.allowed - spent[budget.key], 0))
                yield Change(DISRUPTION_BUDGETS.key, budget.key, budget.uid, left)

    def _bound(self, state: State, entry: PodInfo) -> Pod:
        notes, pod = self.profile.binding_annotations(state, entry), entry.pod
        membership, prediction = (
            replace(pod.membership, recorded_queue=notes[RECORDED_QUEUE]),
            notes.get(ALLOCATION_ANNOTATION, ""),
        )
        running = replace(pod, node=entry.node, phase="Running", scheduled=self.now, started=self.now, condition=None)
        return replace(running, membership=membership, prediction=prediction)

    def _created(self, manifest: dict[str, Any], declarer: PodInfo) -> Pod:
        pod = self.profile.decode_pod(msgspec.json.encode(manifest))
        return replace(pod, uid=f"placeholder-{next(self._serial)}", created=self.now, priority=declarer.priority)


def _written(pod: Pod) -> Change:
    return Change(PODS.key, pod.key, pod.uid, pod)


def _deleted(entry: PodInfo) -> Change:
    return Change(PODS.key, entry.pod.key, entry.pod.uid, None)
