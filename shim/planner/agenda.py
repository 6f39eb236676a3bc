"""The waiting pods, in cohorts. A cohort is either ready for its turn or parked until its alarm goes.

All of it derives from the ledger: whenever an entry changes, the agenda is told the UID and files the pod again.
"""

from collections.abc import Callable, Hashable, Iterable

from shim.cache.entry import PENDING, PLACED, Entry
from shim.cache.state import State
from shim.planner.cohort import Cohort, Crew, cohort_key
from shim.planner.decisions import Alarm
from shim.planner.order import FlatOrder, Order, order_for


class Agenda:
    def __init__(self, on_close: Callable[[Cohort], None]) -> None:
        self.filed: dict[str, Cohort] = {}
        self.parked: dict[Cohort, Alarm] = {}
        self.stirred: dict[Crew, None] = {}
        """Gangs whose members have changed."""
        self.urgent: dict[Crew, None] = {}
        """Gangs that get a look before anybody's turn."""
        self.newcomers: dict[Cohort, list[str]] = {}
        """Pods that joined a cohort after an attempt of its had failed."""
        self.resting: dict[str, float] = {}
        """Pods that are left out until a time."""
        self.order: Order = FlatOrder()
        self._cohorts: dict[Hashable, Cohort] = {}
        self.crews: dict[str, Crew] = {}
        self._crew_of: dict[str, Crew] = {}
        self._layout = 0
        self._on_close = on_close

    def first(self) -> Cohort | None:
        return next(iter(self.urgent)) if self.urgent else self.order.first()

    def follow(self, state: State, uids: Iterable[str]) -> None:
        moved: dict[Cohort, None] = {}
        for uid in uids:
            self._file(state, uid, moved)
        if state.accounts.layout != self._layout:  # any application may be in another queue now
            self._layout, self.order = state.accounts.layout, order_for(state)
            self.order.refresh(state)
            self.parked.clear()
            self.urgent = dict.fromkeys(self.crews.values())
            moved.update(dict.fromkeys(self._cohorts.values()))
        for cohort in moved:
            if not cohort.pods or cohort in self.urgent:
                self.order.remove(cohort, state)
            elif cohort not in self.parked:
                self.order.put(cohort, state)

    def park(self, state: State, cohort: Cohort, alarm: Alarm) -> None:
        self.order.remove(cohort, state)
        if isinstance(cohort, Crew):
            self.urgent.pop(cohort, None)
        if self.is_open(cohort):
            cohort.alarm = self.parked[cohort] = alarm

    def wake(self, state: State, cohort: Cohort) -> None:
        self.parked.pop(cohort, None)
        if isinstance(cohort, Crew):
            self.stirred.pop(cohort, None)
            self.order.remove(cohort, state)
            self.urgent[cohort] = None
        else:
            self.order.put(cohort, state)

    def await_turn(self, state: State, crew: Crew) -> None:
        del self.urgent[crew]
        self.order.put(crew, state)

    def let_loose(self, state: State, crew: Crew, uids: set[str]) -> None:
        """These members, and no others, are placed one by one."""
        changed, crew.loose = uids ^ crew.loose, uids
        self.follow(state, sorted(changed))

    def is_open(self, cohort: Cohort) -> bool:
        return (self.crews.get(cohort.gang) if cohort.gang else self._cohorts.get(cohort.key)) is cohort

    def _file(self, state: State, uid: str, moved: dict[Cohort, None]) -> None:
        entry = state.pods.get(uid)
        waits = entry is not None and uid in state.pending and not (entry.pod.gated or uid in self.resting)
        crew = self._follow_member(state, uid, entry, moved) if uid in self._crew_of or (entry and entry.gang) else None
        old, new = self.filed.get(uid), None
        if entry and waits and not entry.leaving:
            new = crew if crew and uid not in crew.loose else self._cohort_of(entry)
        if old and old is not new:
            del self.filed[uid]
            old.pods.remove(uid)
            moved[old] = None
            if not (old.pods or old.gang):
                self._close(old)
        if new and entry:
            self.filed[uid], moved[new] = new, None
            new.pods.put(uid, entry.rank)
            if new.alarm and old is not new and not new.gang:
                self.newcomers.setdefault(new, []).append(uid)

    def _cohort_of(self, entry: Entry) -> Cohort:
        key = cohort_key(entry)
        cohort = self._cohorts.get(key)
        if cohort is None:
            cohort = self._cohorts[key] = Cohort(key)
        return cohort

    def _follow_member(self, state: State, uid: str, entry: Entry | None, moved: dict[Cohort, None]) -> Crew | None:
        old = self._crew_of.get(uid)
        if old and not (entry and entry.gang == old.gang):
            del self._crew_of[uid], old.members[uid]
            old.placeholders.discard(uid)
            old.loose.discard(uid)
            self._weaken(state, old, moved)
        if not (entry and entry.gang):
            return None
        crew = self.crews.get(entry.gang)
        if crew is None:
            crew = self.crews[entry.gang] = Crew(entry.gang)
            self.parked[crew] = Alarm()
        pod = entry.pod
        left_out = pod.gated or uid in self.resting
        standing = entry.status, entry.node, entry.leaving, left_out, pod.shape, pod.labels, pod.membership
        if crew.members.get(uid) != standing:
            was_placed = uid in crew.members and uid not in self.filed
            self._crew_of[uid], crew.members[uid], self.stirred[crew] = crew, standing, None
            if pod.membership.placeholder:
                crew.placeholders.add(uid)
            if entry.status not in PENDING:
                crew.loose.discard(uid)
            if was_placed and (entry.leaving or entry.status not in PLACED):
                self._weaken(state, crew, moved)
                if entry.status in PENDING:  # its bind failed, and nobody may take its room before the next `wake`
                    self.wake(state, crew)
        return crew

    def _weaken(self, state: State, crew: Crew, moved: dict[Cohort, None]) -> None:
        """The gang may have fallen below its minimum, so no member goes alone until it has been looked at."""
        self.stirred[crew] = None
        recalled, crew.loose = crew.loose, set()
        for uid in sorted(recalled):
            self._file(state, uid, moved)
        if not crew.members and self.is_open(crew):
            self._close(crew)

    def _close(self, cohort: Cohort) -> None:
        if isinstance(cohort, Crew):
            del self.crews[cohort.gang]
            self.stirred.pop(cohort, None)
            self.urgent.pop(cohort, None)
        else:
            del self._cohorts[cohort.key]
        self.parked.pop(cohort, None)
        self.newcomers.pop(cohort, None)
        self._on_close(cohort)
