"""The waiting pods, in cohorts. A cohort is either ready for its turn or parked until its alarm goes.

All of it derives from the ledger: whenever an entry changes, the agenda is told the UID and files the pod again.
"""

from collections.abc import Callable, Hashable, Iterable

from shim.cache.pod_info import PENDING, PLACED, PodInfo
from shim.cache.state import State
from shim.planner.decisions import RequeueHint
from shim.planner.queue.groups import QueuedGang, QueuedGroup, group_key
from shim.planner.queue.sort import Order, PrioritySort, order_for


class SchedulingQueue:
    def __init__(self, on_close: Callable[[QueuedGroup], None]) -> None:
        self.filed: dict[str, QueuedGroup] = {}
        self.unschedulable: dict[QueuedGroup, RequeueHint] = {}
        self.dirty_gangs: dict[QueuedGang, None] = {}
        """Gangs whose members have changed."""
        self.gangs_to_sync: dict[QueuedGang, None] = {}
        """Gangs that get a look before anybody's turn."""
        self.newcomers: dict[QueuedGroup, list[str]] = {}
        """Pods that joined a cohort after an attempt of its had failed."""
        self.backoff: dict[str, float] = {}
        """Pods that are left out until a time."""
        self.order: Order = PrioritySort()
        self._cohorts: dict[Hashable, QueuedGroup] = {}
        self.queued_gangs: dict[str, QueuedGang] = {}
        self._queued_gang_of: dict[str, QueuedGang] = {}
        self._layout = 0
        self._on_close = on_close

    def first(self) -> QueuedGroup | None:
        return next(iter(self.gangs_to_sync)) if self.gangs_to_sync else self.order.first()

    def follow(self, state: State, uids: Iterable[str]) -> None:
        moved: dict[QueuedGroup, None] = {}
        for uid in uids:
            self._file(state, uid, moved)
        if state.quotas.layout != self._layout:  # any application may be in another queue now
            self._layout, self.order = state.quotas.layout, order_for(state)
            self.order.refresh(state)
            self.unschedulable.clear()
            self.gangs_to_sync = dict.fromkeys(self.queued_gangs.values())
            moved.update(dict.fromkeys(self._cohorts.values()))
        for group in moved:
            if not group.pods or group in self.gangs_to_sync:
                self.order.remove(group, state)
            elif group not in self.unschedulable:
                self.order.put(group, state)

    def park(self, state: State, group: QueuedGroup, hint: RequeueHint) -> None:
        self.order.remove(group, state)
        if isinstance(group, QueuedGang):
            self.gangs_to_sync.pop(group, None)
        if self.is_open(group):
            group.hint = self.unschedulable[group] = hint

    def wake(self, state: State, group: QueuedGroup) -> None:
        self.unschedulable.pop(group, None)
        if isinstance(group, QueuedGang):
            self.dirty_gangs.pop(group, None)
            self.order.remove(group, state)
            self.gangs_to_sync[group] = None
        else:
            self.order.put(group, state)

    def await_turn(self, state: State, queued_gang: QueuedGang) -> None:
        del self.gangs_to_sync[queued_gang]
        self.order.put(queued_gang, state)

    def set_extra_members(self, state: State, queued_gang: QueuedGang, uids: set[str]) -> None:
        """These members, and no others, are placed one by one."""
        changed, queued_gang.extra_members = uids ^ queued_gang.extra_members, uids
        self.follow(state, sorted(changed))

    def is_open(self, group: QueuedGroup) -> bool:
        return (self.queued_gangs.get(group.gang) if group.gang else self._cohorts.get(group.key)) is group

    def _file(self, state: State, uid: str, moved: dict[QueuedGroup, None]) -> None:
        entry = state.pods.get(uid)
        waits = entry is not None and uid in state.pending and not (entry.pod.gated or uid in self.backoff)
        queued_gang = (
            self._follow_member(state, uid, entry, moved)
            if uid in self._queued_gang_of or (entry and entry.gang)
            else None
        )
        old, new = self.filed.get(uid), None
        if entry and waits and not entry.leaving:
            new = queued_gang if queued_gang and uid not in queued_gang.extra_members else self._group_of(entry)
        if old and old is not new:
            del self.filed[uid]
            old.pods.remove(uid)
            moved[old] = None
            if not (old.pods or old.gang):
                self._close(old)
        if new and entry:
            self.filed[uid], moved[new] = new, None
            new.pods.put(uid, entry.rank)
            if new.hint and old is not new and not new.gang:
                self.newcomers.setdefault(new, []).append(uid)

    def _group_of(self, entry: PodInfo) -> QueuedGroup:
        key = group_key(entry)
        group = self._cohorts.get(key)
        if group is None:
            group = self._cohorts[key] = QueuedGroup(key)
        return group

    def _follow_member(
        self, state: State, uid: str, entry: PodInfo | None, moved: dict[QueuedGroup, None]
    ) -> QueuedGang | None:
        old = self._queued_gang_of.get(uid)
        if old and not (entry and entry.gang == old.gang):
            del self._queued_gang_of[uid], old.members[uid]
            old.placeholders.discard(uid)
            old.extra_members.discard(uid)
            self._weaken(state, old, moved)
        if not (entry and entry.gang):
            return None
        queued_gang = self.queued_gangs.get(entry.gang)
        if queued_gang is None:
            queued_gang = self.queued_gangs[entry.gang] = QueuedGang(entry.gang)
            self.unschedulable[queued_gang] = RequeueHint()
        pod = entry.pod
        left_out = pod.gated or uid in self.backoff
        standing = entry.status, entry.node, entry.leaving, left_out, pod.signature, pod.labels, pod.membership
        if queued_gang.members.get(uid) != standing:
            was_placed = uid in queued_gang.members and uid not in self.filed
            self._queued_gang_of[uid], queued_gang.members[uid], self.dirty_gangs[queued_gang] = (
                queued_gang,
                standing,
                None,
            )
            if pod.membership.placeholder:
                queued_gang.placeholders.add(uid)
            if entry.status not in PENDING:
                queued_gang.extra_members.discard(uid)
            if was_placed and (entry.leaving or entry.status not in PLACED):
                self._weaken(state, queued_gang, moved)
                if entry.status in PENDING:  # its bind failed, and nobody may take its room before the next `wake`
                    self.wake(state, queued_gang)
        return queued_gang

    def _weaken(self, state: State, queued_gang: QueuedGang, moved: dict[QueuedGroup, None]) -> None:
        """The gang may have fallen below its minimum, so no member goes alone until it has been looked at."""
        self.dirty_gangs[queued_gang] = None
        recalled, queued_gang.extra_members = queued_gang.extra_members, set()
        for uid in sorted(recalled):
            self._file(state, uid, moved)
        if not queued_gang.members and self.is_open(queued_gang):
            self._close(queued_gang)

    def _close(self, group: QueuedGroup) -> None:
        if isinstance(group, QueuedGang):
            del self.queued_gangs[group.gang]
            self.dirty_gangs.pop(group, None)
            self.gangs_to_sync.pop(group, None)
        else:
            del self._cohorts[group.key]
        self.unschedulable.pop(group, None)
        self.newcomers.pop(group, None)
        self._on_close(group)
