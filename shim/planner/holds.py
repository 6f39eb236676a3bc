"""Room that is kept for waiting pods: who must respect a hold, and how long a reservation lasts."""

from msgspec import Struct

from shim.cache.entry import NOMINATED, RESERVED, Entry
from shim.cache.state import State
from shim.model.sizing import Amounts
from shim.planner.prey import is_owed, parted

STARVATION_SECONDS = 10.0
"""How long pods wait, while younger ones overtake them, before room is reserved for them."""
NEW_NODE_SECONDS = 600.0
"""How long nodes that arrived for a gang are kept for it."""

_WAIT_FOR_JOBS, _WAIT_FOR_SERVICES = 3600.0, 30.0
_LONGEST_REST = 1800.0


class Patience(Struct):
    """What is remembered about a wait. A restart loses it, which only makes the wait longer."""

    since: float
    known_nodes: frozenset[str] | None = None
    """For a gang, the nodes that there were when it first found no room."""
    new_nodes_until: float | None = None
    starving: bool = False
    awaited: frozenset[str] = frozenset()
    """The pods whose leaving its reservation waits for."""
    term: float = 0.0
    expires: float | None = None
    rest_until: float = 0.0
    rests: int = 0

    def reserve(self, awaited: list[Entry], now: float) -> None:
        finite = all(entry.pod.runs_to_completion or entry.leaving for entry in awaited)
        self.awaited = frozenset(entry.pod.uid for entry in awaited)
        self.term = _WAIT_FOR_JOBS if finite and awaited else _WAIT_FOR_SERVICES
        self.expires = now + self.term

    def still_reserves(self, state: State, now: float) -> bool:
        """Each awaited pod that leaves renews the reservation. One that makes no progress ends, for ever longer."""
        staying = frozenset(uid for uid in self.awaited if uid in state.pods)
        if staying != self.awaited:
            self.awaited, self.expires = staying, now + self.term
        if self.expires is not None and now < self.expires:
            return True
        self.rest(now)
        return False

    def rest(self, now: float) -> None:
        self.rest_until = now + min(_WAIT_FOR_SERVICES * 2**self.rests, _LONGEST_REST)
        self.expires, self.awaited, self.starving, self.rests = None, frozenset(), False, min(self.rests + 1, 10)

    def may_reserve(self, now: float) -> bool:
        return self.expires is None and now >= max(self.since + STARVATION_SECONDS, self.rest_until)


def weaker_holds(state: State, asker: Entry, wanted: Amounts) -> list[Entry]:
    """The holds that a pod may override when it finds no other room."""
    accounts = state.accounts
    app = accounts.apps[asker.app]

    def yields(hold: Entry) -> bool:
        theirs = accounts.apps.get(hold.app)
        if theirs is None or not accounts.config.custom or theirs.queue.path == app.queue.path:
            return hold.priority < asker.priority or (hold.status is RESERVED and asker.rank < hold.rank)
        if hold.status is NOMINATED:
            return False
        return asker.rank < hold.rank or is_owed(accounts, parted(app.lineage, theirs.lineage)[0], wanted)

    return [hold for hold in state.holds.values() if (not hold.gang or hold.gang != asker.gang) and yields(hold)]


def restore_holds(state: State, lifted: list[Entry], planned: list[Entry]) -> None:
    """Put back the holds that were lifted for a plan, except on the nodes that it took. A gang loses all or none."""
    taken = {entry.node for entry in planned}
    broken = {hold.gang for hold in lifted if hold.gang and hold.node in taken}
    for hold in lifted:
        # Another scheduler's nomination is not ours to end.
        if not hold.app or (hold.node not in taken and hold.gang not in broken):
            state.put(hold)
