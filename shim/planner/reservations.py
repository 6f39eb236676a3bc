"""Room that is kept for pending pods: who must respect it, and how long a reservation lasts.

A *hold* is a pending pod that is charged to a node: it is nominated to the node, or has reserved room on it.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from heapq import nlargest

from msgspec import Struct
from msgspec.structs import asdict

from shim.cache.fair_share import goes_before
from shim.cache.guarantees import Entitlement, below_common_ancestor, entitlement, is_owed
from shim.cache.nodes import Nodes
from shim.cache.pod_info import HELD, NOMINATED, PENDING, RESERVED, GangKey, PodInfo
from shim.cache.state import State
from shim.model.grouping import grouped
from shim.model.sizing import Amounts
from shim.planner import quota
from shim.planner.assignment import AllocationRequest
from shim.planner.search.resumable import ResumableSearch

STARVATION_SECONDS = 10.0
"""How long pods wait, while younger ones overtake them, before room is reserved for them."""
NEW_NODE_SECONDS = 600.0
"""How long nodes that arrived for a gang are kept for it."""

RESERVED_NOTE = "Room is reserved for it as it comes free."
"""In a pod's message. A new leader finds the reservations by it, so its wording must stay."""

WAIT_FOR_JOBS, _WAIT_FOR_SERVICES = 3600.0, 30.0
_LONGEST_PAUSE = 1800.0
_OVERRIDDEN_AT_ONCE = 32
"""For each pod, the holds of so many of the weakest claimants are tried."""


class ReservationState(Struct):
    """The timers of one group's reservation. A restart loses them, which only makes the wait longer."""

    since: float
    last_arrival: int | None = None
    """For a gang, the ARRIVED generation of the newest node when it first found no room."""
    new_nodes_until: float | None = None
    starving: bool = False
    restored: bool = False
    """It had a reservation under an earlier leader."""
    awaited: frozenset[str] = frozenset()
    """The pods whose leaving its reservation waits for."""
    term: float = 0.0
    expires: float | None = None
    paused_until: float = 0.0
    pauses: int = 0
    evicts_anyway_at: float | None = None
    """Until then it evicts nobody whose room kube-scheduler would take."""
    doubts_until: float | None = None
    """Until then it evicts nobody if a vacancy that is in doubt would help it."""
    searches: dict[Hashable, tuple[ResumableSearch, Nodes]] = {}
    """While a gang's attempt takes several turns, each search that it has begun, and the nodes as they were then."""

    def restart(self, now: float) -> None:
        """The wait is over. Should the pods be evicted and come back, theirs is a new one."""
        for name, value in asdict(ReservationState(now)).items():
            setattr(self, name, value)

    def reserve(self, awaited: list[PodInfo], now: float) -> None:
        finite = all(entry.pod.runs_to_completion or entry.leaving for entry in awaited)
        self.awaited = frozenset(entry.pod.uid for entry in awaited)
        self.term = WAIT_FOR_JOBS if finite and awaited else _WAIT_FOR_SERVICES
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


def reserved_as_owed(state: State, assignments: list[AllocationRequest]) -> list[AllocationRequest]:
    """Those within the guarantee. Without regard to reservations, or making one could change the order between them."""
    quotas = state.quotas
    return [
        each
        for each in assignments
        if is_owed(quotas, quotas.apps[each.leader.app].lineage, each.requests, without=(RESERVED,))
    ]


def weaker_holds(
    state: State,
    request: AllocationRequest,
    assignments: list[AllocationRequest],
    in_the_way: Callable[[list[PodInfo]], bool],
) -> list[PodInfo]:
    """The holds that a request may override when it finds no other room, of the claimants that are in its way."""
    quotas, asker = state.quotas, request.leader
    queue, owed = quotas.apps[asker.app].queue.path, dict[object, tuple[bool, bool]]()
    nominated = {member.node for member in request.members if member.status is NOMINATED}
    costs, workload = [(each.requests, each.nodes) for each in assignments], asker.workload

    def costs_beside(hold: PodInfo) -> list[Amounts]:
        """What the request would cost on that node. A hold elsewhere can be in the way only under a limit."""
        row = state.nodes.by_name[hold.node].row
        return [cost for cost, nodes in costs if isinstance(nodes, bool) or nodes[row]] or [cost for cost, _ in costs]

    def yields(hold: PodInfo, claimant: PodInfo) -> bool:
        reserved, app = hold.status is RESERVED, quotas.apps.get(hold.app)
        if hold.vacancy and hold.vacancy.workload == workload:
            return True
        # A reservation may be waiting for that very gang to end.
        if reserved and request.completes_gang and not hold.vacancy:
            return True
        if reserved and hold.node in nominated:  # it waits for other pods than those that were evicted for this one
            return True
        if app is None:  # its scheduler will bind it there, whatever we do
            return False
        outranks = asker.priority > hold.priority if hold.vacancy else goes_before(state, asker, claimant)
        if not quotas.config.custom or app.queue.path == queue:
            if (
                hold.owed
                and not reserved
                and not _within_guarantee_in_place_of(state, asker, costs_beside(hold), claimant)
            ):
                return False  # its victims were evicted for a guarantee, and not for a borrower
            return claimant.priority < asker.priority or (reserved and outranks)
        holder, asked = claimant if claimant.node else hold, costs_beside(hold)
        key = app.queue.path, quotas.cost(holder), *asked
        ours, theirs = owed.get(key) or owed.setdefault(key, _owed(state, asker, asked, holder))
        theirs |= hold.owed and not reserved
        return (ours and (reserved or not theirs)) or (reserved and not theirs and outranks)

    priority, guaranteed = asker.priority, any(each.guaranteed for each in quotas.apps[asker.app].lineage)
    others = [
        hold
        for hold in state.holds.values()
        if (hold.priority < priority or hold.status is RESERVED or (guaranteed and not hold.owed))
        and not (hold.gang and hold.gang == asker.gang)
    ]
    by_claimant = grouped((pair[1].pod.uid, pair) for pair in claimants(state, others)).values()
    rivals = (pairs for pairs in by_claimant if in_the_way([hold for hold, _ in pairs]))
    weaker = ([hold for hold, claimant in pairs if yields(hold, claimant)] for pairs in rivals)
    useful = (holds for holds in weaker if holds and in_the_way(holds))
    weakest = nlargest(_OVERRIDDEN_AT_ONCE * len(request.members), useful, key=lambda holds: holds[0].rank)
    return [hold for holds in weakest for hold in holds]


def _within_guarantee_in_place_of(state: State, asker: PodInfo, costs: list[Amounts], claimant: PodInfo) -> bool:
    holds = [each for each in state.members_of(claimant.gang) if each.status in HELD] if claimant.gang else [claimant]
    freed, lineage = state.quotas.total_cost(holds), state.quotas.apps[asker.app].lineage
    return any(is_owed(state.quotas, lineage, tuple((key, size - freed[key]) for key, size in cost)) for cost in costs)


def _owed(state: State, asker: PodInfo, costs: list[Amounts], claimant: PodInfo) -> tuple[bool, bool]:
    """Whether the request, and whether the claimant's hold, lies within a guarantee that the other does not share."""
    quotas = state.quotas
    if not (claimant.app and quotas.config.custom):
        return False, False
    ours, theirs = below_common_ancestor(quotas.apps[asker.app].lineage, quotas.apps[claimant.app].lineage)
    asked = (entitlement(quotas, ours, cost, charged=bool(state.pods[asker.pod.uid].node)) for cost in costs)
    held = entitlement(quotas, theirs, quotas.cost(claimant), charged=True)
    return Entitlement.OWED in asked, held is Entitlement.OWED


def restore_holds(state: State, overridden: list[PodInfo], planned: list[PodInfo]) -> None:
    """Put back the holds that a plan overrode, except on the nodes that it took. A gang loses all or none."""
    taken = {entry.node for entry in planned if not entry.evicting}
    broken = {hold.gang for hold in overridden if hold.gang and hold.node in taken}
    arrivals = Counter(entry.workload for entry in planned if not entry.evicting)
    for hold in sorted(overridden, key=lambda each: each.node not in taken):
        app = state.quotas.apps[hold.app]  # the hold makes it count as running
        if hold.vacancy and (workload := hold.vacancy.workload) in arrivals:  # each of its own pods fills one
            arrivals[workload] -= 1
            if arrivals[workload] < 0:
                state.put(hold)
        elif hold.node not in taken and hold.gang not in broken and quota.may_run(state.quotas, app):
            state.put(hold)
