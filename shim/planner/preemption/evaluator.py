"""The search for the fewest and least important pods whose leaving lets another one in.

Nodes are tried in the order of a lower bound on their cost. On each, arithmetic picks the victims and every predicate
confirms them; only where another rule is in the way is each victim tried against the predicates.
"""

from collections.abc import Callable

from cachetools import LRUCache
from msgspec import Struct

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.cycle import CycleState
from shim.framework.diagnosis import diagnose
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_index import Mask
from shim.planner import quota
from shim.planner.preemption.candidates import NOBODY, CandidateIndex
from shim.planner.preemption.filter import VictimFilter
from shim.planner.preemption.validator import VictimValidator

_RIVALS = 32
"""Once one node works, at most this many more are tried."""
_SPOILS_KEPT = 16


class _Option(Struct, frozen=True):
    cost: tuple[float, ...]
    seated: PodInfo
    victims: list[PodInfo]


class PreemptionEvaluator:
    """One plan's search. Its `seat` lifts the victims' charges from the fork that it is given."""

    def __init__(self, evaluator: NodeEvaluator, base: State, asker: PodInfo, victim_filter: VictimFilter) -> None:
        self._evaluator, self._base, self._victim_filter = evaluator, base, victim_filter
        self.validator = VictimValidator(evaluator.profile, base, asker, victim_filter)

    def victims_in(self, state: State) -> list[PodInfo]:
        return [self._base.pods[uid] for uid in state.touched if not state.pods[uid].node]

    def allocate(self, state: State, entry: PodInfo, within: Mask | None) -> PodInfo | None:
        seated = self._evaluator.select(state, entry, within)
        if seated is None and (option := self._cheapest(state, entry, within)):
            seated = option.seated
            state.unassign(option.victims)
        if seated is None:
            return None
        if not self._victim_filter.awaited:
            payers = self._quota_victims(state, entry)
            if payers is None:
                return None
            state.unassign(payers)
            seated = self._evaluator.fits(state, entry, seated.node) if payers else seated
        if seated:
            state.put(seated)
        return seated

    def _cheapest(self, state: State, entry: PodInfo, within: Mask | None) -> _Option | None:
        cycle, earlier = self._evaluator.cycle(state), self.victims_in(state)
        resolvable = diagnose(self._evaluator, state, entry.pod).resolvable
        resolvable = resolvable if within is None else resolvable & within
        rows, worth, fewest = self._spoils(cycle).candidates(cycle, entry.pod.signature.requests, resolvable)
        best, rivals = None, 0
        for row in rows.tolist():
            if best and (best.cost[:3] <= (0, worth[row], fewest[row]) or (rivals := rivals + 1) > _RIVALS):
                break
            option = self._on_node(state, entry, state.nodes.at(row), earlier, best)
            best = option or best
        return best

    def _spoils(self, cycle: CycleState) -> CandidateIndex:
        kept: LRUCache[object, CandidateIndex] = cycle.memos.setdefault(__name__, LRUCache(_SPOILS_KEPT))
        key = self._victim_filter, cycle.state.nodes.size, cycle.state.quotas.layout
        if key not in kept:
            kept[key] = CandidateIndex(self._victim_filter, cycle.state.nodes.size)
        return kept[key]

    def _on_node(
        self, state: State, entry: PodInfo, info: NodeInfo, earlier: list[PodInfo], to_beat: _Option | None
    ) -> _Option | None:
        allocatable = info.node.allocatable if info.node else {}
        gaps = (
            (name, size + info.used.get(name, 0) - allocatable.get(name, 0))
            for name, size in entry.pod.signature.requests
        )
        short = {name: gap for name, gap in gaps if gap > 0}
        victim_filter = [each for each in info.entries.values() if self._victim_filter.includes(each, state.quotas)]
        victim_filter.sort(key=self._importance)

        def frees_enough(victims: list[PodInfo]) -> bool:
            return all(sum(each.pod.signature.request(name) for each in victims) >= gap for name, gap in short.items())

        def fits(victims: list[PodInfo]) -> bool:
            return frees_enough(victims) and self._seated_without(state, victims, entry, info.name) is not None

        def usefulness(each: PodInfo) -> float:
            return sum(min(each.pod.signature.request(name) / gap, 1) for name, gap in short.items())

        useful = [each for each in victim_filter if usefulness(each)]
        largest_first = sorted(useful, key=lambda each: (self._importance(each)[:3], -usefulness(each)))
        orders = [useful] if largest_first == useful else [useful, largest_first]
        choices = [victims for order in orders if (victims := self._fewest(order, earlier, frees_enough))]
        if short and not choices:
            return None
        victims = min(choices, key=self._cost, default=None)
        if victims and to_beat and self._cost(victims) >= to_beat.cost:
            return None
        seated = self._seated_without(state, victims, entry, info.name) if victims else None
        if seated is None and fits(victim_filter):
            victims = self._fewest(victim_filter, earlier, fits)
            seated = self._seated_without(state, victims, entry, info.name) if victims else None
        if seated is None or victims is None or (to_beat and self._cost(victims) >= to_beat.cost):
            return None
        return _Option(self._cost(victims), seated, victims)

    def _fewest(
        self, order: list[PodInfo], earlier: list[PodInfo], enough: Callable[[list[PodInfo]], bool]
    ) -> list[PodInfo] | None:
        """Take pods in order until there are enough, then put back each that is not needed, the last taken first."""
        taken: list[PodInfo] = []
        for candidate in order:
            if whole := self.validator.complete([*taken, candidate], earlier):
                taken.append(candidate)
                if enough(whole):
                    break
        else:
            return None
        for candidate in taken[-2::-1]:
            rest = [each for each in taken if each is not candidate]
            if (fewer := self.validator.complete(rest, earlier)) and enough(fewer):
                taken, whole = rest, fewer
        return whole

    def _quota_victims(self, state: State, entry: PodInfo) -> list[PodInfo] | None:
        """Those who must also go, from any node, for the pod to be within its limits."""
        quotas, wanted = state.quotas, entry.pod.signature.requests
        broken = quota.excess(quotas, quotas.apps[entry.app], wanted)
        if broken is None:
            return []
        if broken.resource == quota.APPLICATIONS or broken.wanted > broken.most:
            return None
        pot = broken.limit.account, broken.limit.queue
        payers = {key for key, app in quotas.apps.items() if any((x.account, x.queue) == pot for x in app.limits)}
        victim_filter = [
            each
            for each in state.pods.values()
            if each.app in payers
            and self._victim_filter.includes(each, quotas)
            and each.pod.signature.request(broken.resource)
        ]
        gap = broken.used + broken.wanted - broken.most

        def enough(victims: list[PodInfo]) -> bool:
            return sum(each.pod.signature.request(broken.resource) for each in victims if each.app in payers) >= gap

        victims = self._fewest(sorted(victim_filter, key=self._importance), self.victims_in(state), enough)
        if victims is None:
            return None
        after = state.fork()
        after.touched = dict(state.touched)
        after.unassign(victims)
        more = self._quota_victims(after, entry)
        return None if more is None else victims + more

    def _seated_without(self, state: State, victims: list[PodInfo], entry: PodInfo, node: str) -> PodInfo | None:
        trial = state.fork()
        trial.unassign(victims)
        return self._evaluator.fits(trial, entry, node)

    def _importance(self, entry: PodInfo) -> tuple[bool, bool, int, bool, float, str]:
        pod, base = entry.pod, self._base
        app = base.quotas.apps.get(entry.app)
        first_of_app = app is not None and not app.generated and app.origin.uid == pod.uid
        started = pod.started or float("inf")
        return (
            not entry.leaving,
            self._opted_out(entry),
            self._victim_filter.worth(entry),
            first_of_app,
            -started,
            pod.key,
        )

    def _opted_out(self, entry: PodInfo) -> bool:
        return not self._victim_filter.awaited and not self._base.listers.allows_preemption(entry.pod)

    def _cost(self, victims: list[PodInfo]) -> tuple[float, ...]:
        new = [entry for entry in victims if not entry.leaving]
        worths = [self._victim_filter.worth(entry) for entry in new]
        oldest = min((entry.pod.started or float("inf") for entry in new), default=0)
        return sum(map(self._opted_out, new)), max(worths, default=NOBODY), len(new), sum(worths), -oldest
