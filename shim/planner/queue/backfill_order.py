"""The turns of the groups that wait behind a reservation with a start time, or that had one before a restart."""

from shim.cache.run_times import run_time
from shim.cache.state import State
from shim.cache.usage_history import WHOLE_QUEUE, Owner
from shim.framework.queued_group import QueuedGroup
from shim.planner.decisions import RequeueHint
from shim.planner.queue.scheduling_queue import SchedulingQueue
from shim.planner.reservations import RESERVED_NOTE


class BackfillOrder:
    def __init__(self, queue: SchedulingQueue) -> None:
        self._queue = queue
        self._behind: dict[QueuedGroup, tuple[Owner, str]] = {}
        """Each one's leaf, with its user where users share by history, and the UID of the hold that it waits behind."""
        self._awaited: set[str] = set()
        self._holds: object = None
        self._reserving: set[str] = set()
        """The leaves that have such a reservation."""
        self._shortest_last: dict[Owner, dict[QueuedGroup, None]] = {}
        """Those that are ready, until the planner comes to rest or another one is."""
        self._restored: dict[QueuedGroup, None] | None = None

    def restore(self, state: State) -> list[QueuedGroup]:
        """Once: those that had a reservation under the last leader. They take it again before any other's turn."""
        if self._restored is not None:
            return []
        told = ((group, state.pods[uid].pod.condition) for uid, group in self._queue.group_of.items())
        groups = {group for group, condition in told if condition and condition[1].endswith(RESERVED_NOTE)}
        self._restored = dict.fromkeys(sorted(groups, key=lambda group: group.rank, reverse=True))
        return list(self._restored)

    def note_failure(self, state: State, group: QueuedGroup, hint: RequeueHint) -> None:
        self.close(group)
        if hint.behind and group.pods:
            app = state.quotas.apps[hint.app]
            user = app.origin.membership.user if app.queue.halflife else WHOLE_QUEUE
            self._behind[group] = (app.queue.path, user), hint.behind
            if hint.behind not in self._awaited:
                self._awaited.add(hint.behind)
                self._holds = None

    def close(self, group: QueuedGroup) -> None:
        self._behind.pop(group, None)

    def follow(self, state: State) -> None:
        """When a reservation has ended, the next in line must make its own before a later job takes the room."""
        if not self._behind:
            self._awaited.clear()
            self._holds = None
            return
        if state.holds is self._holds:
            return
        dated = {uid: hold for uid, hold in state.holds.items() if hold.starts_at}
        self._holds, self._reserving = state.holds, {state.quotas.apps[each.app].queue.path for each in dated.values()}
        if ended := self._awaited - dated.keys():
            self._awaited -= ended
            self._shortest_last.clear()
            for group, (_, uid) in self._behind.items():
                if uid in ended and group in self._queue.unschedulable:
                    self._queue.activate(state, group)

    def next_turn(self, state: State) -> QueuedGroup | None:
        """The queues' order says whose turn it is. Behind a reservation, the leaf gives it to its shortest job."""
        self.follow(state)
        if (first := self._queue.first()) is None:
            self._shortest_last.clear()
            self._restored = self._restored and {}
            return None
        if first in self._queue.gangs_to_sync:
            return first
        if self._restored and (restored := self._last_ready(self._restored)):
            return restored
        owner, _ = self._behind.get(first, (("", WHOLE_QUEUE), ""))
        if owner[0] not in self._reserving or state.quotas.queues[owner[0]].fair:
            return first
        if first not in self._shortest_last.get(owner, ()):
            ready = (group for group, its in self._behind.items() if its[0] == owner and self._is_ready(group))
            longest_first = sorted(ready, key=lambda group: _length(state, group), reverse=True)
            self._shortest_last[owner] = dict.fromkeys(longest_first)
        return self._last_ready(self._shortest_last[owner])

    def _last_ready(self, groups: dict[QueuedGroup, None]) -> QueuedGroup | None:
        while groups and not self._is_ready(next(reversed(groups))):
            groups.popitem()
        return next(reversed(groups), None)

    def _is_ready(self, group: QueuedGroup) -> bool:
        return bool(group.pods) and group not in self._queue.unschedulable


def _length(state: State, group: QueuedGroup) -> tuple[object, ...]:
    entry = state.pods[group.pods.first()]
    return -entry.pod.membership.promotion, -entry.priority, run_time(state.quotas, entry), entry.rank
