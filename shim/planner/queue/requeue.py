"""Moves unschedulable groups back into the order when their hint is met or their time has come."""

from shim.cache.guarantees import is_owed
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.queued_group import QueuedGroup
from shim.planner.decisions import ClusterEvent, RequeueHint
from shim.planner.queue.cohort import Cohort, Reason, joined
from shim.planner.queue.move_ups import MoveUps
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.queue.scheduling_queue import SchedulingQueue
from shim.planner.queue.state_diff import StateDiff

_REFRESHED_AT_ONCE = 50


class Requeuer:
    def __init__(self, queue: SchedulingQueue, evaluator: NodeEvaluator) -> None:
        self._queue, self._evaluator = queue, evaluator
        self.seen = State(evaluator.profile)
        """The state that the unschedulable groups were last compared with."""
        self.futile_turns = 0
        """How often a group was requeued, only to be unschedulable again."""
        self.owed: dict[QueuedGroup, RequeueHint] = {}
        """The groups that wait although they lie within their queue's guarantee."""
        self._seen_by_owed = self.seen
        self._requeued_by: dict[QueuedGroup, tuple[Reason, ...]] = {}
        """Why each was activated, to be asked again at its turn."""
        self._stale: dict[QueuedGroup, None] = {}
        self._earliest: float | None = None
        self.move_ups = MoveUps(evaluator)

    def next_time(self, state: State) -> float | None:
        """When `requeue` next has something to do; 0 for now."""
        queue = self._queue
        if self._stale or (queue.unschedulable and state is not self.seen):
            return 0.0
        times = self._earliest, self.move_ups.next_time, *queue.backoff.values(), *queue.next_syncs().values()
        return min((at for at in times if at is not None), default=None)

    def follow(self, state: State) -> None:
        if not (self._queue.unschedulable or self._requeued_by):
            self.seen = state
        if state.quotas.layout != self.seen.quotas.layout:
            self._requeued_by.clear()

    def requeue_owed(self, state: State) -> list[QueuedGroup]:
        """Those that room has come free for. Unlike `requeue` it is never put off, or a new pod would take the room."""
        before, self._seen_by_owed = self._seen_by_owed, state
        if not self.owed or before is state:
            return []
        diff = StateDiff(self._evaluator, before, state)
        if ClusterEvent.ANY_NODE not in diff.events:
            return []
        freed = {
            key: diff.frees_room_for(state, hint)
            for key, hint in {_wants(hint): hint for hint in self.owed.values()}.items()
        }
        helped = [group for group, hint in self.owed.items() if freed[_wants(hint)]]
        for group in helped:
            if group in self._queue.unschedulable and not isinstance(group, QueuedGang):
                self._requeued_by[group] = (diff.frees_room_for,)
            else:
                self._requeued_by.pop(group, None)
            if group.pods:
                self._queue.activate(state, group)
        return helped

    def starved_queues(self, state: State) -> set[str]:
        """Those with a pod that waits within the guarantee, whether or not room is held for it."""
        starved, quotas = set[str](), state.quotas
        asks = {(hint.app, cost, False) for hint in self.owed.values() for cost in hint.costs}
        asks |= {(hold.app, quotas.cost(hold), True) for hold in state.holds.values()}
        for key, wanted, charged in asks:
            app = quotas.apps.get(key)
            if app and app.queue.path not in starved and is_owed(quotas, app.lineage, wanted, charged):
                starved.add(app.queue.path)
        return starved

    def planned(self, state: State) -> None:
        """What the planner itself has placed must not hide what comes free after it."""
        self._seen_by_owed = state

    def refresh(self) -> None:
        """Try every unschedulable group again, a few at each `requeue`, to bring its message up to date."""
        self._stale = dict.fromkeys(self._queue.unschedulable)

    def retry(self, group: QueuedGroup) -> None:
        """At the next `requeue`. Any sooner, it could take freed room from groups ahead of it that still sleep."""
        self._stale[group] = None

    def requeue(self, state: State, now: float, starved: QueuedGroup | None) -> None:
        queue, diff = self._queue, StateDiff(self._evaluator, self.seen, state)
        if state.nodes.count != self.seen.nodes.count:
            self.refresh()
        self.seen = state
        expired = [uid for uid, until in queue.backoff.items() if until <= now]
        for uid in expired:
            del queue.backoff[uid]
        queue.update(state, expired)
        stale = [self._stale.popitem()[0] for _ in range(min(len(self._stale), _REFRESHED_AT_ONCE))]
        if diff.events:  # a later change may help these too
            waiting = ((group, its) for group, its in self._requeued_by.items() if group not in self.owed)
            self._requeued_by = {group: joined(reasons, diff.should_requeue) for group, reasons in waiting}
        for each in (looking := list(self.move_ups.due(now))):
            self._requeued_by.pop(each, None)
        for group in [*queue.due_gangs(now), *self._due(now), *looking, *stale, starved]:
            if group and (group in queue.unschedulable or group in queue.dirty_gangs):
                queue.activate(state, group)
        for cohort in queue.cohorts.concerned(diff.has_changed) if diff.events else ():
            if cohort.wake(state, diff.should_requeue):
                queue.cohorts.due[cohort] = None
            queue.cohorts.set_limit(cohort, cohort.full_limit(state))
        self.offer(state)

    def offer(self, state: State) -> None:
        """Put in the order the first woken member of each cohort that has none there."""
        queue, cohorts = self._queue, self._queue.cohorts
        due, cohorts.due = cohorts.due, {}
        for cohort in due:
            if group := cohort.first_helped(state):
                sync = isinstance(group, QueuedGang) and (cohort.key is group or group in queue.dirty_gangs)
                queue.activate(state, group, sync)
                if not sync:
                    self._requeued_by[group] = cohort.reasons
                if cohort.members:
                    cohorts.offered[group] = cohort

    def skips_turn(self, state: State, group: QueuedGroup, now: float) -> bool:
        """It is unschedulable as before, if the groups ahead have taken what it was requeued for, or it is put off."""
        queue = self._queue
        reasons, hint = self._requeued_by.pop(group, None), queue.last_hints.get(group)
        if not hint or group in queue.gangs_to_sync or group in queue.dirty_gangs:  # its members may have changed
            return False
        if hint.behind and hint.behind not in state.holds:  # it may be next to reserve
            return False
        in_vain = reasons and not any(reason(state, hint) for reason in reasons)
        if in_vain or self.move_ups.puts_off(state, group, hint, now):
            self.mark_unschedulable(state, group, hint)
            return True
        return False

    def note_failure(self, state: State, group: QueuedGroup, hint: RequeueHint) -> None:
        """After an attempt. If it failed as before, and for its size alone, the larger of its cohort would too."""
        cohort = self._queue.cohorts.offered.get(group)
        self.move_ups.close(group)
        self.mark_unschedulable(state, group, hint)
        if cohort and self._speaks_for(state, group, hint, cohort):
            # A guarantee evicts only for what is short, so a pod that lacks more may have more rights.
            reclaims = hint.ceiling is not None and ClusterEvent.QUEUE_USAGE in hint.events
            entry = state.pods[group.pods.first()]
            cohort.rule_out(state, hint, entry, self._ample(state, entry), same_shortages=reclaims)

    def _ample(self, state: State, entry: PodInfo) -> set[str]:
        """The resources that had no part in its failure: each of its nodes has enough, and no quota names them."""
        app, nodes = state.quotas.apps[entry.app], self._evaluator.suitable(state, entry.pod)
        named = set().union(*(limit.max for limit in app.limits), *(queue.guaranteed for queue in app.lineage))
        requests = (each for each in entry.pod.signature.requests if each[0] not in named)
        return {resource for resource, size in requests if (state.nodes.free[resource][nodes] >= size).all()}

    def _speaks_for(self, state: State, group: QueuedGroup, hint: RequeueHint, cohort: Cohort) -> bool:
        member = self._queue.cohorts.members.get(group)
        if not (member and member.cohort is cohort) or hint.at is not None:
            return False
        entry, app = state.pods[group.pods.first()], state.quotas.apps[hint.app]
        spares_its_own = hint.ceiling is not None and state.quotas.config.custom and app.charged and not app.generated
        if entry.gang or entry.claims or app.flavor_keys or spares_its_own:
            return False
        return hint.by_room or self._evaluator.only_room_counts(state, entry.pod)

    def mark_unschedulable(self, state: State, group: QueuedGroup, hint: RequeueHint) -> None:
        self.futile_turns += group in self._queue.last_hints and bool(group.pods)
        self._queue.mark_unschedulable(state, group, hint)
        self._stale.pop(group, None)
        if hint.owed and group.pods:
            self.owed[group] = hint
        else:
            self.owed.pop(group, None)
        if hint.at is not None:
            self.come_back(hint.at)

    def come_back(self, at: float) -> None:
        """Have `next_time` ask for a `requeue` by then."""
        self._earliest = at if self._earliest is None else min(self._earliest, at)

    def close(self, group: QueuedGroup) -> None:
        for kept in (self._requeued_by, self._stale, self.owed):
            kept.pop(group, None)
        self.move_ups.close(group)

    def _due(self, now: float) -> list[QueuedGroup]:
        if self._earliest is None or now < self._earliest:
            return []
        timed = [(hint.at, group) for group, hint in self._queue.unschedulable.items() if hint.at is not None]
        self._earliest = min((at for at, _ in timed if at > now), default=None)
        return [group for at, group in timed if at <= now]


def _wants(hint: RequeueHint) -> object:
    return *(resource for resource, _ in hint.wanted), *(each.placement for each in hint.signatures)
