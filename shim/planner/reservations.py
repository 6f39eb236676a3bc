"""Room that is kept for pending pods: who must respect it, and how long a reservation lasts.

A *hold* is a pending pod that is charged to a node: it is nominated to the node, or has reserved room on it.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import asdict

from shim.cache.pod_info import PENDING, RESERVED, GangKey, PodInfo
from shim.cache.state import State
from shim.planner import quota
from shim.planner.assignment import AllocationRequest
from shim.planner.preemption.filter import below_common_ancestor, is_owed

STARVATION_SECONDS = 10.0
"""How long pods wait, while younger ones overtake them, before room is reserved for them."""
NEW_NODE_SECONDS = 600.0
"""How long nodes that arrived for a gang are kept for it."""

_WAIT_FOR_JOBS, _WAIT_FOR_SERVICES = 3600.0, 30.0
_LONGEST_PAUSE = 1800.0


class ReservationState(Struct):
    """The timers of one group's reservation. A restart loses them, which only makes the wait longer."""

    since: float
    known_nodes: frozenset[str] | None = None
    """For a gang, the nodes that there were when it first found no room."""
    new_nodes_until: float | None = None
    starving: bool = False
    awaited: frozenset[str] = frozenset()
    """The pods whose leaving its reservation waits for."""
    term: float = 0.0
    expires: float | None = None
    paused_until: float = 0.0
    pauses: int = 0

    def restart(self, now: float) -> None:
        """The wait is over. Should the pods be evicted and come back, theirs is a new one."""
        for name, value in asdict(ReservationState(now)).items():
            setattr(self, name, value)

    def reserve(self, awaited: list[PodInfo], now: float) -> None:
        finite = all(entry.pod.runs_to_completion or entry.leaving for entry in awaited)
        self.awaited = frozenset(entry.pod.uid for entry in awaited)
        self.term = _WAIT_FOR_JOBS if finite and awaited else _WAIT_FOR_SERVICES
        self.expires = now + self.term

    def still_reserves(self, state: State, now: float) -> bool:
        """Each awaited pod that leaves renews the reservation. Without progress it ends, and pauses."""
        staying = frozenset(uid for uid in self.awaited if uid in state.pods)
        if staying != self.awaited:
            self.awaited, self.expires = staying, now + self.term
        if self.expires is not None and now < self.expires:
            return True
        self.pause(now)
        return False

    def pause(self, now: float) -> None:
        self.paused_until = now + min(_WAIT_FOR_SERVICES * 2**self.pauses, _LONGEST_PAUSE)
        self.expires, self.awaited, self.starving, self.pauses = None, frozenset(), False, min(self.pauses + 1, 10)

    def may_reserve(self, now: float) -> bool:
        return now >= max(self.since + STARVATION_SECONDS, self.paused_until)


def claimants(state: State, holds: Iterable[PodInfo]) -> Iterator[tuple[PodInfo, PodInfo]]:
    """Each hold, with the pod that gives it its strength: for a gang, the first in rank of those that wait."""
    leaders: dict[GangKey | None, PodInfo] = {}
    for hold in holds:
        if hold.gang and hold.gang not in leaders:
            waiting = (member for member in state.members_of(hold.gang) if member.status in PENDING)
            leaders[hold.gang] = min(waiting, key=lambda member: member.rank)
        yield hold, leaders.get(hold.gang, hold)


def weaker_holds(state: State, request: AllocationRequest) -> list[PodInfo]:
    """The holds that pods may override when they find no other room. A partly placed gang overrides any
    reservation, which may be waiting for that very gang to end.
    """
    quotas, asker, wanted = state.quotas, request.leader, request.requests
    app = quotas.apps[asker.app]

    def yields(hold: PodInfo, claimant: PodInfo) -> bool:
        if hold.status is RESERVED and (asker.rank < claimant.rank or request.completes_gang):
            return True
        theirs = quotas.apps.get(hold.app)
        if theirs is None or not quotas.config.custom or theirs.queue.path == app.queue.path:
            return claimant.priority < asker.priority
        return hold.status is RESERVED and is_owed(
            quotas, below_common_ancestor(app.lineage, theirs.lineage)[0], wanted
        )

    others = (hold for hold in state.holds.values() if not hold.gang or hold.gang != asker.gang)
    return [hold for hold, claimant in claimants(state, others) if yields(hold, claimant)]


def restore_holds(state: State, overridden: list[PodInfo], planned: list[PodInfo]) -> None:
    """Put back the holds that a plan overrode, except on the nodes that it took. A gang loses all or none."""
    taken = {entry.node for entry in planned if not entry.evicting}
    broken = {hold.gang for hold in overridden if hold.gang and hold.node in taken}
    for hold in overridden:
        app = state.quotas.apps.get(hold.app)
        # Another scheduler's nomination is not ours to end. One of ours makes its application count as running.
        if app is None or (hold.node not in taken and hold.gang not in broken and quota.may_run(state.quotas, app)):
            state.put(hold)
