"""The Context: the current State, and the one lock through which it changes.

A change is made on a fork, which then replaces the current state. So it happens whole or not at all, and readers need
no lock. Nothing here does I/O or calls out while the lock is held.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from shim.cache.edits import configure
from shim.cache.event_handlers import observe, refresh_daemon_pods, refresh_pods
from shim.cache.pod_info import ASSUMED, BOUND, NOMINATED, REPLACED
from shim.cache.state import State
from shim.cache.usage_history import UsageHistory
from shim.cache.vacancies import all_vacancies, expire_vacancies, next_expiry
from shim.model import memos
from shim.model.change import Change
from shim.model.pod import Pod
from shim.queues.tree import QueueConfig


class Context:
    def __init__(self, state: State) -> None:
        self._lock = threading.Lock()
        self._state = state
        self._changed: dict[str, None] = {}
        self._most_pods = 0
        """Since the memos were last emptied."""

    def snapshot(self) -> State:
        """Never changes. Fork it to try something out."""
        return self._state

    def take_changes(self) -> tuple[State, Iterable[str]]:
        """A snapshot, and the UIDs whose entries have changed since the last call. For the one planner."""
        with self._lock:
            changed, self._changed = self._changed, {}
            return self._state, changed

    def apply(self, changes: Iterable[Change]) -> None:
        changes = list(changes)  # a generator could run anything
        with self._writing() as state:
            before = state.pods
            for change in changes:
                observe(state, change)
        gone = (each for each in changes if each.uid not in state.pods)
        pods = (entry.pod if (entry := before.get(each.uid)) else each.value for each in gone)
        self._most_pods = max(self._most_pods, len(before))
        halved = self._most_pods - len(state.pods) >= max(len(state.pods), memos.MANY_PODS)
        if halved or any(isinstance(pod, Pod) and pod.bulky for pod in pods):
            self._most_pods = 0
            memos.forget()

    def configure(self, queues: QueueConfig) -> None:
        with self._writing() as state:
            configure(state, queues)
            refresh_daemon_pods(state)

    def assume(self, base: State, planned: State) -> bool:
        """Take over what was planned on a fork of `base`, unless something that it relied on has changed since."""
        with self._lock:
            if self._state is base:
                self._state = planned.fork()
                return True
            if not _still_holds(base, planned, self._state):
                return False
            state = self._state.fork()
            for uid in planned.touched:
                state.put(planned.pods[uid])
            self._state = state
            return True

    def forget(self, uids: Iterable[str]) -> None:
        """Undo what was assumed about these pods: that they would be bound, get room, be evicted or be replaced."""
        uids = list(uids)
        with self._writing() as state:
            forget(state, uids)

    def mark_overdue(self, now: float) -> bool:
        """No event says that a terminating pod should have gone by now, or that kept room has lapsed. True if so."""
        overdue = [entry.pod.uid for deadline, entry in self._state.deadlines() if deadline <= now]
        grace = self._state.quotas.grace.next_time
        grace_is_due = grace is not None and grace <= now
        vacancy_is_due = (expiry := next_expiry(self._state)) is not None and expiry <= now
        if overdue or grace_is_due or vacancy_is_due:
            with self._writing() as state:
                expire_vacancies(state, now)
                if grace_is_due:
                    state.quotas.end_grace(now)
                    state.generation = state.quotas.generation
                for entry in filter(None, map(state.pods.get, overdue)):
                    state.put(replace(entry, overdue=True))
        return bool(overdue) or grace_is_due or vacancy_is_due

    def keep_vacancies(self, keep: bool) -> None:
        """Whoever turns this on must call `mark_overdue` from then on."""
        with self._writing() as state:
            state.keeps_vacancies = keep
            for entry, _ in [] if keep else list(all_vacancies(state)):
                state.drop(entry.pod.uid)

    def set_history(self, history: UsageHistory) -> None:
        with self._writing() as state:
            state.history = history

    def note_refusal(self, node: str, refusal: str) -> None:
        """Keep aligned pods off a node whose kubelet has rejected one, or with "" let them try again."""
        with self._writing() as state:
            state.nodes.set_refusal(node, refusal)

    @contextmanager
    def _writing(self) -> Iterator[State]:
        with self._lock:
            state = self._state.fork()
            yield state
            self._changed.update(state.touched)
            self._state = state


def forget(state: State, uids: list[str]) -> None:
    for entry in filter(None, map(state.pods.get, uids)):
        if entry.status in (ASSUMED, NOMINATED):
            state.put(entry.unassigned())
            if entry.pod.deleting:
                state.drop(entry.pod.uid)
        elif entry.status is REPLACED and entry.pod.node:
            state.put(entry.at(entry.pod.node, BOUND))
        elif entry.evicting:
            state.put(replace(entry, evicting=False))
    # An assumed pod is not refreshed when namespaces or priority classes change, so do it now.
    refresh_pods(state, [uid for uid in uids if uid in state.pending])


def _still_holds(base: State, planned: State, now: State) -> bool:
    if _shared_generations(base) != _shared_generations(now):
        return False
    for uid in planned.touched:
        before = base.pods.get(uid) or planned.pods[uid]  # a plan may add vacancies
        if now.pods.get(uid) is not base.pods.get(uid):
            return False
        if any(
            now.nodes.by_name.get(n) is not base.nodes.by_name.get(n) for n in (before.node, planned.pods[uid].node)
        ):
            return False
        if now.quotas.moved.get(before.app) != base.quotas.moved.get(before.app):
            return False
        if before.gang and now.gangs.get(before.gang) is not base.gangs.get(before.gang):
            return False
    return True


def _shared_generations(state: State) -> tuple[object, ...]:
    """The generations of all that a placement relies on beyond the pod and its node."""
    quotas = state.quotas
    limited = quotas.config.custom or any(queue.max or queue.max_applications for queue in quotas.queues.values())
    return (
        state.extensions.generations(state),
        quotas.layout,
        quotas.generation if limited else None,
        state.listers.budgets,
    )
