"""The search for the fewest and least important pods whose leaving lets another one in.

Nodes are tried in the order of a lower bound on their cost. On each, arithmetic picks the victims and every predicate
confirms them; only where another rule is in the way is each victim tried against the predicates.
"""

from collections.abc import Callable

from cachetools import LRUCache
from msgspec import Struct

from shim.cache.entry import Entry
from shim.cache.nodes import NodeInfo
from shim.cache.state import State
from shim.planner import quota
from shim.planner.allowance import Allowance
from shim.planner.diagnosis import diagnose
from shim.planner.judge import Judge
from shim.planner.prey import Prey
from shim.planner.spoils import NOBODY, Spoils
from shim.predicates.index import Mask
from shim.predicates.rule import View

_RIVALS = 32
"""Once one node works, at most this many more are tried."""
_SPOILS_KEPT = 16


class _Option(Struct, frozen=True):
    cost: tuple[float, ...]
    seated: Entry
    victims: list[Entry]


class Hunt:
    """One plan's search. Its `seat` lifts the victims' charges from the fork that it is given."""

    def __init__(self, judge: Judge, base: State, asker: Entry, prey: Prey) -> None:
        self._judge, self._base, self._prey = judge, base, prey
        self.allowance = Allowance(base, asker, prey)

    def victims_in(self, state: State) -> list[Entry]:
        return [self._base.pods[uid] for uid in state.touched if not state.pods[uid].node]

    def seat(self, state: State, entry: Entry, within: Mask | None, _tightly: bool) -> Entry | None:
        seated = self._judge.best(state, entry, within)
        if seated is None and (option := self._cheapest(state, entry, within)):
            seated = option.seated
            state.lift(option.victims)
        if seated is None:
            return None
        if not self._prey.awaited:
            payers = self._quota_victims(state, entry)
            if payers is None:
                return None
            state.lift(payers)
            seated = self._judge.on(state, entry, seated.node) if payers else seated
        if seated:
            state.put(seated)
        return seated

    def _cheapest(self, state: State, entry: Entry, within: Mask | None) -> _Option | None:
        view, earlier = self._judge.view(state), self.victims_in(state)
        curable = diagnose(view, entry.pod).curable
        curable = curable if within is None else curable & within
        rows, worth, fewest = self._spoils(view).candidates(view, entry.pod.shape.requests, curable)
        best, rivals = None, 0
        for row in rows.tolist():
            if best and (best.cost[:3] <= (0, worth[row], fewest[row]) or (rivals := rivals + 1) > _RIVALS):
                break
            option = self._on_node(state, entry, state.nodes.at(row), earlier, best)
            best = option or best
        return best

    def _spoils(self, view: View) -> Spoils:
        kept: LRUCache[object, Spoils] = view.memos.setdefault(__name__, LRUCache(_SPOILS_KEPT))
        key = self._prey, view.state.nodes.size, view.state.accounts.layout
        if key not in kept:
            kept[key] = Spoils(self._prey, view.state.nodes.size)
        return kept[key]

    def _on_node(
        self, state: State, entry: Entry, info: NodeInfo, earlier: list[Entry], to_beat: _Option | None
    ) -> _Option | None:
        allocatable = info.node.allocatable if info.node else {}
        gaps = (
            (name, size + info.used.get(name, 0) - allocatable.get(name, 0)) for name, size in entry.pod.shape.requests
        )
        short = {name: gap for name, gap in gaps if gap > 0}
        prey = [each for each in info.entries.values() if self._prey.includes(each, state.accounts)]
        prey.sort(key=self._importance)

        def frees_enough(victims: list[Entry]) -> bool:
            return all(sum(each.pod.shape.request(name) for each in victims) >= gap for name, gap in short.items())

        def fits(victims: list[Entry]) -> bool:
            return frees_enough(victims) and self._seated_without(state, victims, entry, info.name) is not None

        def usefulness(each: Entry) -> float:
            return sum(min(each.pod.shape.request(name) / gap, 1) for name, gap in short.items())

        useful = [each for each in prey if usefulness(each)]
        largest_first = sorted(useful, key=lambda each: (self._importance(each)[:3], -usefulness(each)))
        orders = [useful] if largest_first == useful else [useful, largest_first]
        choices = [victims for order in orders if (victims := self._fewest(order, earlier, frees_enough))]
        if short and not choices:
            return None
        victims = min(choices, key=self._cost, default=None)
        if victims and to_beat and self._cost(victims) >= to_beat.cost:
            return None
        seated = self._seated_without(state, victims, entry, info.name) if victims else None
        if seated is None and fits(prey):
            victims = self._fewest(prey, earlier, fits)
            seated = self._seated_without(state, victims, entry, info.name) if victims else None
        if seated is None or victims is None or (to_beat and self._cost(victims) >= to_beat.cost):
            return None
        return _Option(self._cost(victims), seated, victims)

    def _fewest(
        self, order: list[Entry], earlier: list[Entry], enough: Callable[[list[Entry]], bool]
    ) -> list[Entry] | None:
        """Take pods in order until there are enough, then put back each that is not needed, the last taken first."""
        taken: list[Entry] = []
        for candidate in order:
            if whole := self.allowance.complete([*taken, candidate], earlier):
                taken.append(candidate)
                if enough(whole):
                    break
        else:
            return None
        for candidate in taken[-2::-1]:
            rest = [each for each in taken if each is not candidate]
            if (fewer := self.allowance.complete(rest, earlier)) and enough(fewer):
                taken, whole = rest, fewer
        return whole

    def _quota_victims(self, state: State, entry: Entry) -> list[Entry] | None:
        """Those who must also go, from any node, for the pod to be within its limits."""
        accounts, wanted = state.accounts, entry.pod.shape.requests
        broken = quota.excess(accounts, accounts.apps[entry.app], wanted)
        if broken is None:
            return []
        if broken.resource == quota.APPLICATIONS or broken.wanted > broken.most:
            return None
        pot = broken.limit.account, broken.limit.queue
        payers = {key for key, app in accounts.apps.items() if any((x.account, x.queue) == pot for x in app.limits)}
        prey = [
            each
            for each in state.pods.values()
            if each.app in payers and self._prey.includes(each, accounts) and each.pod.shape.request(broken.resource)
        ]
        gap = broken.used + broken.wanted - broken.most

        def enough(victims: list[Entry]) -> bool:
            return sum(each.pod.shape.request(broken.resource) for each in victims if each.app in payers) >= gap

        victims = self._fewest(sorted(prey, key=self._importance), self.victims_in(state), enough)
        if victims is None:
            return None
        after = state.fork()
        after.touched = dict(state.touched)
        after.lift(victims)
        more = self._quota_victims(after, entry)
        return None if more is None else victims + more

    def _seated_without(self, state: State, victims: list[Entry], entry: Entry, node: str) -> Entry | None:
        trial = state.fork()
        trial.lift(victims)
        return self._judge.on(trial, entry, node)

    def _importance(self, entry: Entry) -> tuple[bool, bool, int, bool, float, str]:
        pod, base = entry.pod, self._base
        app = base.accounts.apps.get(entry.app)
        first_of_app = app is not None and not app.generated and app.origin.uid == pod.uid
        started = pod.started or float("inf")
        return not entry.leaving, self._opted_out(entry), self._prey.worth(entry), first_of_app, -started, pod.key

    def _opted_out(self, entry: Entry) -> bool:
        return not self._prey.awaited and not self._base.catalog.allows_preemption(entry.pod)

    def _cost(self, victims: list[Entry]) -> tuple[float, ...]:
        new = [entry for entry in victims if not entry.leaving]
        worths = [self._prey.worth(entry) for entry in new]
        oldest = min((entry.pod.started or float("inf") for entry in new), default=0)
        return sum(map(self._opted_out, new)), max(worths, default=NOBODY), len(new), sum(worths), -oldest
