"""Files the unschedulable groups in cohorts, and notes which cohorts must offer their next member."""

from collections.abc import Callable, Hashable, Iterator

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.heap import Key
from shim.framework.interface import QueueSort
from shim.framework.queued_group import QueuedGroup
from shim.planner.decisions import NO_HINT, RequeueHint
from shim.planner.queue.cohort import Cohort, Member, Reason, amounts_of
from shim.planner.queue.queued_gang import QueuedGang
from shim.planner.quota import Account


class Cohorts:
    """For one QueueSort."""

    def __init__(self, sort: QueueSort) -> None:
        self._sort = sort
        self._by_key: dict[Hashable, Cohort] = {}
        self._by_limit: dict[Account | None, dict[Cohort, None]] = {}
        """By `Cohort.limit`, so that one user's pod does not cost a look at every other user's backlog."""
        self.members: dict[QueuedGroup, Member] = {}
        self._by_app: dict[str, dict[QueuedGroup, None]] = {}
        self.offered: dict[QueuedGroup, Cohort] = {}
        """The groups that stand for their cohort's woken members, until their turn."""
        self.due: dict[Cohort, None] = {}
        """Those with woken members that nobody stands for."""

    def __iter__(self) -> Iterator[Cohort]:
        return iter(self._by_key.values())

    def concerned(self, has_changed: Callable[[Account], bool]) -> list[Cohort]:
        """All but those that wait under a limit of which this is false."""
        found = (cohorts for limit, cohorts in self._by_limit.items() if limit is None or has_changed(limit))
        return [cohort for cohorts in found for cohort in cohorts]

    def set_limit(self, cohort: Cohort, limit: Account | None) -> None:
        if limit != cohort.limit or cohort not in self._by_limit.get(limit, ()):
            self._unlist(cohort)
            cohort.limit = limit
            self._by_limit.setdefault(limit, {})[cohort] = None

    def _unlist(self, cohort: Cohort) -> None:
        others = self._by_limit.get(cohort.limit, {})
        others.pop(cohort, None)
        if not others:
            self._by_limit.pop(cohort.limit, None)

    def add(self, state: State, group: QueuedGroup, hint: RequeueHint, woken_by: tuple[Reason, ...] = ()) -> None:
        if hint == NO_HINT:
            return
        key, place = self._filing(state, group, hint)
        cohort = self._by_key.get(key) or self._by_key.setdefault(key, Cohort(key))
        member = self.members[group] = Member(cohort, group, hint, place)
        cohort.add(member, state.pods[group.pods.first()] if key is not group else None, woken_by)
        self.set_limit(cohort, None)
        if key is not group:
            self._by_app.setdefault(hint.app, {})[group] = None
        if woken_by:
            self.due[cohort] = None

    def remove(self, group: QueuedGroup) -> tuple[Reason, ...]:
        """Returns why it was woken, if it was."""
        self.withdraw(group)
        if (member := self.members.pop(group, None)) is None:
            return ()
        woken_by, of_app = member.cohort.remove(member), self._by_app.get(member.hint.app, {})
        if not member.cohort.members:
            del self._by_key[member.cohort.key]
            self._unlist(member.cohort)
        of_app.pop(group, None)
        if not of_app:
            self._by_app.pop(member.hint.app, None)
        return woken_by

    def withdraw(self, group: QueuedGroup) -> None:
        """It no longer stands for its cohort."""
        if cohort := self.offered.pop(group, None):
            self.due[cohort] = None

    def refile(self, state: State, group: QueuedGroup) -> bool:
        """After a change to its pods or its application. Returns whether it has moved."""
        self.withdraw(group)
        member = self.members.get(group)
        if member is None or self._filing(state, group, member.hint) == (member.cohort.key, member.place):
            return False
        self.add(state, group, member.hint, self.remove(group))
        return True

    def follow_app(self, state: State, app: str) -> None:
        """An application that starts may get another place in the order."""
        groups = self._by_app.get(app)
        if groups and any(self.refile(state, each) for each in (next(iter(groups)), next(reversed(groups)))):
            for group in list(self._by_app.get(app, ())):
                self.refile(state, group)

    def _filing(self, state: State, group: QueuedGroup, hint: RequeueHint) -> tuple[Hashable, Key]:
        """Its cohort's key, which is the group itself if it is like no other, and its place there."""
        if not group.pods:
            return group, ()
        entry = state.pods[group.pods.first()]
        partly_placed = isinstance(group, QueuedGang) and len(group.members) > len(group.pods)
        if partly_placed or hint.nodes or hint.behind or hint.app != entry.app:
            return group, (*group.rank, entry.pod.uid)
        line, place = self._sort.place_of(group, state)
        key = line, isinstance(group, QueuedGang), _rights(state, entry), _wants(entry, hint)
        return key, (*place, *group.rank, entry.pod.uid)


def _rights(state: State, entry: PodInfo) -> Hashable:
    pod, app = entry.pod, state.quotas.apps[entry.app]
    limits = [limit for limit in app.limits if limit.max or limit.max_applications]
    counted = any(it.max_applications and (app.charged or app.key in state.quotas.grace.keepers(it)) for it in limits)
    whose = app.queue.path, app.queue.halflife and app.origin.membership.user, counted and app.key
    strength = entry.priority, pod.preempts, pod.run_time, entry.belongs_to_node
    return *whose, *strength, *[(limit.account, limit.queue) for limit in limits]


def _wants(entry: PodInfo, hint: RequeueHint) -> Hashable:
    """All but the sizes."""
    placements = tuple([each.placement for each in (entry.pod.signature, *hint.signatures)])
    names = tuple([tuple([name for name, _ in each]) for each in (entry.pod.signature.requests, *amounts_of(hint))])
    kinds = hint.may_starve, hint.owed, hint.by_room
    return placements, names, len(hint.costs), hint.events, hint.filters, hint.ceiling, *kinds
