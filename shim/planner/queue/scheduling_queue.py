"""The pending pods, in groups. A group is either ready for its turn, or unschedulable until its hint is met.

All of it derives from the state: whenever a pod changes, the queue is told its UID and files it again.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import Any

from immutables import Map
from msgspec.structs import replace

from shim.cache.copy_on_write import counted
from shim.cache.listers import Listers
from shim.cache.pod_info import PENDING, PLACED, GangKey, PodInfo
from shim.cache.state import State
from shim.cache.succeeded import Succeeded
from shim.framework.profile import Profile
from shim.framework.queued_group import QueuedGroup
from shim.planner.decisions import NO_HINT, PlanningError, RequeueHint
from shim.planner.queue.cohorts import Cohorts
from shim.planner.queue.queued_gang import QueuedGang
from shim.queues.tree import DEFAULT_CONFIG

PAUSE_PER_SYNC_SECOND = 4.0
_LONGEST_SYNC_SECONDS = 1.0
"""A turn that took longer was probably held up itself, or the clock has jumped."""


def group_key(profile: Profile, state: State, entry: PodInfo) -> tuple[Hashable, ...]:
    """Equal for pods that would fail together. One that holds room is alone. The application comes first."""
    pod = entry.pod
    own = (pod.uid, entry.node) if entry.node else None
    return (
        entry.app,
        entry.priority,
        entry.gang,
        pod.membership,
        pod.preempts,
        pod.run_time,
        pod.owner,
        pod.mirror_of,
        own,
        *profile.signature(state, pod),
    )


class SchedulingQueue:
    def __init__(self, profile: Profile, on_close: Callable[[QueuedGroup], None]) -> None:
        self.group_of: dict[str, QueuedGroup] = {}
        """By UID."""
        self.gangs: dict[GangKey, QueuedGang] = {}
        self.namespaces: Map[str, int] = Map()
        """How many groups each one has: ready ones, unschedulable ones, and gangs that are placed."""
        self.unschedulable: dict[QueuedGroup, RequeueHint] = {}
        self.last_hints: dict[QueuedGroup, RequeueHint] = {}
        """Of the groups whose last attempt failed, also after they are activated."""
        self.dirty_gangs: dict[QueuedGang, None] = {}
        """Gangs whose members have changed."""
        self.gangs_to_sync: dict[QueuedGang, None] = {}
        """Gangs that are reconciled before any group's turn."""
        self.newcomers: dict[QueuedGroup, list[str]] = {}
        """Pods that joined a group after its attempt had failed, and have yet to be told why."""
        self.backoff: dict[str, float] = {}
        """Pods that are left out until a time."""
        self.busy: QueuedGroup | None = None
        """Its long turn is under way. It keeps its place in the order meanwhile."""
        self._busy_changed = False
        self.sort = profile.new_sort(DEFAULT_CONFIG)
        self.cohorts = Cohorts(self.sort)
        """The unschedulable groups again, but for those that no event can help."""
        self._profile, self._on_close, self._layout = profile, on_close, 0
        self._moved: Map[str, int] = Map()
        self._groups: dict[Any, QueuedGroup] = {}
        """By `group_key`."""
        self._gang_of: dict[str, QueuedGang] = {}
        self._listers, self._succeeded = Listers(), Succeeded()

    def first(self) -> QueuedGroup | None:
        if not self.gangs_to_sync:
            return self.sort.first()
        return next((gang for gang in self.gangs_to_sync if gang is not self.busy), self.busy)

    def set_busy(self, group: QueuedGroup | None) -> bool:
        """Returns whether the group that was busy was to be tried again meanwhile."""
        changed, self.busy, self._busy_changed = self._busy_changed, group, False
        return changed

    def pace(self, gang: QueuedGang, seconds: float, now: float) -> None:
        """Puts off a large gang's next changes after its turn. Otherwise one that keeps changing is first for good.

        All such gangs together get a fixed share of the time, which their namespaces divide equally.
        """
        changing = Counter(each.namespace for each in {gang, *self.dirty_gangs, *self.gangs_to_sync} if each.is_large)
        pause = PAUSE_PER_SYNC_SECOND * len(changing) * changing[gang.namespace] * min(seconds, _LONGEST_SYNC_SECONDS)
        gang.next_sync = max(gang.next_sync, now + pause)

    def next_syncs(self) -> dict[QueuedGang, float]:
        """From when each dirty gang may be reconciled. A large one must first end its turn.

        There is no pause while nobody would be held up. Nor is there for a gang that has just got its last member,
        or pods behind it would take its room, and be evicted for it.
        """
        gangs = (gang for gang in self.dirty_gangs if not (gang is self.busy and gang.is_large))
        others_wait = bool(self.dirty_gangs and self.sort.first())
        return {gang: gang.next_sync if others_wait and not gang.has_become_complete else 0.0 for gang in gangs}

    def due_gangs(self, now: float) -> list[QueuedGang]:
        return [gang for gang, at in self.next_syncs().items() if at <= now]

    def vacancies_in_doubt(self, state: State, asker: QueuedGroup) -> tuple[str, ...]:
        """Those that other gangs may give up, once their changes have been looked at."""

        def in_doubt(uid: str, workload: Hashable) -> bool:
            gang = self.gangs.get(workload) if isinstance(workload, GangKey) else None
            if gang is None or gang is asker or uid in gang.needed_vacancies:
                return False
            return gang in self.dirty_gangs or gang in self.gangs_to_sync

        return tuple(uid for uid, hold in state.holds.items() if hold.vacancy and in_doubt(uid, hold.vacancy.workload))

    def ready(self) -> list[QueuedGroup]:
        """In no order."""
        groups = chain(self._groups.values(), self.gangs.values())
        return [group for group in groups if group not in self.unschedulable and group.pods]

    def woken(self, state: State) -> list[QueuedGroup]:
        """Those that are ready too, as soon as the ones ahead in their cohorts have had their turns."""
        return [group for cohort in self.cohorts if cohort.reasons for group in cohort.woken(state)]

    def follow_gangs(self, state: State) -> None:
        """A gang is looked at again if its own PodGroup, or the like, or its count of succeeded members has changed."""
        listers, known, self._succeeded = state.listers, self._succeeded, state.succeeded
        if known is not state.succeeded:
            for key, gang in self.gangs.items():
                if known.by_gang.get(key) is not state.succeeded.by_gang.get(key):
                    self._note_new_needs(gang)
        before, self._listers = self._listers, listers
        for name, source in self._profile.gang_sources.items():
            if before.generation_of(source.kinds) != listers.generation_of(source.kinds):
                for key, gang in self.gangs.items():
                    if key.source == name and source.declaration(before, key) != source.declaration(listers, key):
                        self._note_new_needs(gang)

    def _note_new_needs(self, gang: QueuedGang) -> None:
        self.dirty_gangs[gang], gang.needed_vacancies = None, frozenset()

    def pending_counts(self, state: State) -> dict[str, int]:
        """The pending pods, under the names of kube-scheduler's queues."""
        queued, backoff = len(self.group_of), len(self.backoff)
        unschedulable = sum(len(group.pods) for group in list(self.unschedulable))
        gated = max(len(state.pending) - queued - backoff, 0)
        return {"active": queued - unschedulable, "unschedulable": unschedulable, "backoff": backoff, "gated": gated}

    def update(self, state: State, uids: Iterable[str]) -> None:
        moved: dict[QueuedGroup, None] = {}
        apps: dict[str, None] = {}
        for uid in uids:
            try:
                if entry := self._file(state, uid, moved):
                    apps[entry.app] = None
            except Exception as error:
                raise PlanningError([uid]) from error
        if state.quotas.moved is not self._moved:
            self._follow_moves(state)
        if state.quotas.layout != self._layout:  # any application may be in another queue now
            self._layout, self.sort = state.quotas.layout, self._profile.new_sort(state.quotas.config)
            self.sort.refresh(state)
            self.unschedulable.clear()
            self.cohorts = Cohorts(self.sort)
            self._busy_changed = True
            self.gangs_to_sync = dict.fromkeys(self.gangs.values())
            moved.update(dict.fromkeys(self._groups.values()))
        for group in moved:
            if not group.pods or group in self.gangs_to_sync:
                self.sort.remove(group, state)
            elif group not in self.unschedulable:
                self.sort.put(group, state)
        if self.cohorts.members:
            for group in moved:
                self.cohorts.refile(state, group)
            for app in apps:
                self.cohorts.follow_app(state, app)

    def mark_unschedulable(self, state: State, group: QueuedGroup, hint: RequeueHint) -> None:
        self.sort.remove(group, state)
        if isinstance(group, QueuedGang):
            self.gangs_to_sync.pop(group, None)
        self.cohorts.remove(group)
        if self._is_open(group):
            self.last_hints[group] = self.unschedulable[group] = hint
            group.has_failed = True
            self.cohorts.add(state, group, hint)

    def activate(self, state: State, group: QueuedGroup, sync: bool = True) -> None:
        """Without `sync`, a gang waits for its turn at once."""
        self._busy_changed |= group is self.busy
        if self.unschedulable.pop(group, None):
            self.cohorts.remove(group)
        if sync and isinstance(group, QueuedGang):
            self.dirty_gangs.pop(group, None)
            self.sort.remove(group, state)
            self.gangs_to_sync[group] = None
        else:
            self.sort.put(group, state)

    def await_turn(self, state: State, gang: QueuedGang) -> None:
        if gang.pods:  # they may have gone during a long turn
            del self.gangs_to_sync[gang]
            self.sort.put(gang, state)

    def set_extra_members(self, state: State, gang: QueuedGang, uids: set[str]) -> None:
        changed, gang.extra_members = uids ^ gang.extra_members, uids
        self.update(state, sorted(changed))

    def _follow_moves(self, state: State) -> None:
        """The groups of an application that has moved start afresh, in its new queue."""
        before, self._moved = self._moved, state.quotas.moved
        if not (apps := {app for app, generation in self._moved.items() if before.get(app) != generation}):
            return
        namespaces = {app.partition("/")[0] for app in apps}
        gangs = (
            gang
            for key, gang in self.gangs.items()
            if key.namespace in namespaces and any(member.app in apps for member in state.members_of(key))
        )
        groups = (group for key, group in self._groups.items() if key[0] in apps)
        for group in chain(groups, gangs):
            self.last_hints.pop(group, None)
            self.activate(state, group)

    def _is_open(self, group: QueuedGroup) -> bool:
        return (self.gangs.get(group.gang) if isinstance(group, QueuedGang) else self._groups.get(group.key)) is group

    def _file(self, state: State, uid: str, moved: dict[QueuedGroup, None]) -> PodInfo | None:
        entry = state.pods.get(uid)
        waits = entry is not None and uid in state.pending and not (entry.pod.gated or uid in self.backoff)
        gang = self._follow_member(state, uid, entry, moved) if uid in self._gang_of or (entry and entry.gang) else None
        old, new = self.group_of.get(uid), None
        if entry and waits and not entry.leaving:
            new = gang if gang and uid not in gang.extra_members else self._group_for(state, entry)
        if old and old is not new:
            del self.group_of[uid]
            old.pods.remove(uid)
            moved[old] = None
            if not (old.pods or isinstance(old, QueuedGang)):
                self._close(old)
        if new and entry:
            self.group_of[uid], moved[new] = new, None
            new.pods.put(uid, entry.rank)
            if old is not new and new is not gang and new in self.last_hints:
                self.newcomers.setdefault(new, []).append(uid)
        return entry

    def _group_for(self, state: State, entry: PodInfo) -> QueuedGroup:
        key = group_key(self._profile, state, entry)
        if (group := self._groups.get(key)) is None:
            group = self._groups[key] = QueuedGroup(key, entry.pod.namespace)
            self.namespaces = counted(self.namespaces, group.namespace, 1)
        return group

    def _follow_member(
        self, state: State, uid: str, entry: PodInfo | None, moved: dict[QueuedGroup, None]
    ) -> QueuedGang | None:
        old = self._gang_of.get(uid)
        if old and not (entry and entry.gang == old.gang):
            del self._gang_of[uid], old.members[uid]
            old.placeholders.discard(uid)
            old.extra_members.discard(uid)
            self._lose_member(state, old, moved)
        if not (entry and entry.gang):
            return None
        gang = self.gangs.get(entry.gang)
        if gang is None:
            gang = self.gangs[entry.gang] = QueuedGang(entry.gang)
            self.namespaces = counted(self.namespaces, gang.namespace, 1)
            self.unschedulable[gang], gang.has_failed = NO_HINT, True
        pod = entry.pod
        left_out = pod.gated or uid in self.backoff
        # All of the pod but what its start, and our own status writes, change.
        asked = replace(pod, node="", nominated="", condition=None, phase="", ready=True, scheduled=0.0, started=0.0)
        standing = entry.status, entry.node, entry.leaving, left_out, asked
        if gang.members.get(uid) != standing:
            was_placed = uid in gang.members and uid not in self.group_of
            self._gang_of[uid], gang.members[uid], self.dirty_gangs[gang] = gang, standing, None
            if pod.membership.placeholder:
                gang.placeholders.add(uid)
            if entry.status not in PENDING:
                gang.extra_members.discard(uid)
            if was_placed and (entry.leaving or entry.status not in PLACED):
                self._lose_member(state, gang, moved)
                if entry.status in PENDING:  # its bind failed, and nobody may take its room before the next requeue
                    self.activate(state, gang)
        return gang

    def _lose_member(self, state: State, gang: QueuedGang, moved: dict[QueuedGroup, None]) -> None:
        """The gang may have fallen below its minimum, so no member goes alone until it has been reconciled."""
        self.dirty_gangs[gang] = None
        recalled, gang.extra_members = gang.extra_members, set()
        for uid in sorted(recalled):
            self._file(state, uid, moved)
        if not gang.members and self._is_open(gang):
            self._close(gang)

    def _close(self, group: QueuedGroup) -> None:
        if isinstance(group, QueuedGang):
            del self.gangs[group.gang]
            self.dirty_gangs.pop(group, None)
            self.gangs_to_sync.pop(group, None)
        else:
            del self._groups[group.key]
        self.namespaces = counted(self.namespaces, group.namespace, -1)
        if group.has_failed:
            for kept in (self.unschedulable, self.last_hints, self.newcomers):
                kept.pop(group, None)
            self.cohorts.remove(group)
        self._on_close(group)
