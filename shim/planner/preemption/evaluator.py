"""The search for the best victims for one pod or one gang: where its pods go, and who must leave for that.

A *placement* puts each pod on a node. It leaves *gaps*, on those nodes and under the pods' limits, and `cover.py` finds
the cheapest victims that close them all. For one pod, nodes are tried in the order of a bound on their cost. A gang is
first placed member by member. Its victims are then chosen again for the whole: for every placement, if those are few.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from itertools import islice
from operator import and_
from typing import NamedTuple, cast

import numpy as np

from shim.cache.pod_info import PodInfo, summed, total_requests
from shim.cache.state import State
from shim.framework.claiming import anticipated, claiming_plugins, lacking_devices
from shim.framework.diagnosis import diagnose
from shim.framework.evaluator import NodeEvaluator
from shim.framework.flavors import PodFlavor
from shim.framework.node_attributes import Mask
from shim.model.flavor_keys import resource_of
from shim.model.grouping import grouped
from shim.model.pod import Pod
from shim.model.sizing import Amounts
from shim.planner.assignment import AllocationRequest, assign, domains
from shim.planner.contention import contender
from shim.planner.preemption.blockers import all_blockers, blockers_of, blocking_plugins, too_many_blockers
from shim.planner.preemption.bounds import Bounds, NodeBounds
from shim.planner.preemption.candidates import ACCOUNT, COUNT, SIZE, CandidateIndex
from shim.planner.preemption.cover import Cover, CoverSearch, Gap, InTheWay
from shim.planner.preemption.laws import Laws
from shim.planner.preemption.placements import Placement, consolidated, every_placement
from shim.planner.preemption.shortages import Lack, lacks, sharers
from shim.planner.preemption.units import Cost, Scope, Unit, Units
from shim.planner.preemption.victim_set import VictimSet

_NODES_AFTER_A_SUCCESS, _NODES_AFTER_A_MEMBERS_SUCCESS = 32, 8
_NODES_AT_MOST = 1000
_DOMAINS_AT_MOST = 8
_ALL_NODES: Scope = "", ""
_WEIGHED_AT_LEAST = 24
"""For a limit's gap, so many of the cheapest pods are weighed, or as many as would close it twice."""


class Preemption(NamedTuple):
    nominees: list[PodInfo]
    units: list[Unit]
    cost: Cost

    @property
    def victims(self) -> list[PodInfo]:
        return [entry for unit in self.units for entry in unit.pods]


class _Option(NamedTuple):
    placement: Placement
    cover: Cover


class PreemptionEvaluator:
    def __init__(self, evaluator: NodeEvaluator, laws: Laws, gives_way: bool = False) -> None:
        """With `gives_way`, no victim is chosen whose room kube-scheduler would take."""
        self._evaluator, self.laws, self._base = evaluator, laws, laws.state
        self._gives_way = gives_way and bool(laws.state.foreign_pending.pods)
        self.contender: Pod | None = None
        """One of its pods, for which lawful victims were passed over."""
        self.units = Units(evaluator.profile, laws)
        self._bounds: Bounds | None = None
        self._flavors: Mapping[str, PodFlavor] = {}
        self._limits_short = self._keys_of(self.limit_gaps(self._base, laws.wanted))
        self._members: Mapping[str, PodInfo] = {}
        """With their claims at the price that the laws were made for."""
        self._may_be_blocked = self._claims_devices = False
        self._spared: Callable[[PodInfo], bool] | None = None
        self._taken: set[Unit] = set()
        """The victims of any member, in any try."""
        self._fork: State | None = None
        """The rest is what has been chosen on this fork, while a gang is placed member by member."""
        self._earlier, self._short, self._load = VictimSet(laws), self._limits_short, Counter[Gap]()

    def search(self, request: AllocationRequest) -> Preemption | None:
        self._flavors, self._members = request.flavors, {each.pod.uid: each for each in request.members}
        self._claims_devices = bool(claiming_plugins(self._evaluator, self._base, request.members))
        self._base = anticipated(self._evaluator, self._base, request.members)
        self._may_be_blocked = any(blocking_plugins(self._evaluator, self._base, each) for each in request.members)
        best = None
        for spared in self._peers_to_spare(request):
            self._spared = spared
            greedy = assign(self._evaluator, self._base, request, self._allocate)
            if greedy.failed_pod:
                continue
            placement = [(self._members[entry.pod.uid], entry.node) for entry in greedy.placed]
            known = list(self._earlier.units)
            if len(placement) == 1 or self.laws.awaits:
                return Preemption(greedy.placed, known, self._earlier.cost)
            moved = consolidated(self._evaluator, greedy.state.fork(), placement, greedy.domain)
            for each in filter(None, (placement, moved)):
                best = self._for_whole(each, best, known) or best
            if best:
                break
        self._spared = None
        if len(request.members) > 1 and not self.laws.awaits:
            members = [member for member, _ in best.placement] if best else request.split()[0]
            in_use = {node for _, node in best.placement} if best else set()
            whole = (each for each in domains(self._evaluator, self._base, request, True) if not each.guess)
            for domain in [greedy.domain] if best else islice(whole, _DOMAINS_AT_MOST):
                for placement in every_placement(self._evaluator, self._base, members, in_use, domain):
                    best = self._for_whole(placement, best) or best
        if best is None:
            return None
        cost, units = best.cover
        return Preemption(self._fit(self._base, best.placement, units)[0], units, cost)

    def _peers_to_spare(self, request: AllocationRequest) -> Iterator[Callable[[PodInfo], bool] | None]:
        """One member's victim may be what another must be near. Then first those victims are spared, then all peers."""
        yield None
        affinities = {member.pod.signature.affinity for member in request.members}
        selectors = {term.selector for affinity in affinities if affinity for term in affinity.together}

        def is_peer(entry: PodInfo) -> bool:
            return any(selector.matches(entry.pod.labels) for selector in selectors)

        if taken := {entry.pod.uid for unit in self._taken for entry in unit.pods if is_peer(entry)}:
            yield lambda entry: entry.pod.uid in taken
            yield is_peer

    def limit_gaps(self, state: State, wanted: Amounts) -> dict[Gap, int]:
        gaps: dict[Gap, int] = {}
        for limit in () if self.laws.awaits else self.laws.app.limits:
            for resource, size in (each for each in wanted if each[0] in limit.max):
                if (gap := state.quotas.lasting(limit.queue, resource, limit.account) + size - limit.max[resource]) > 0:
                    gaps[(limit.account, limit.queue), resource] = gap
        return gaps

    def node_gaps(self, state: State, node: str, wanted: Amounts) -> dict[Gap, int]:
        info = state.nodes.by_name[node]
        allocatable, soon = info.node.allocatable if info.node else {}, dict(total_requests(state.departing_on([node])))
        gaps = ((r, size + info.used.get(r, 0) - soon.get(r, 0) - allocatable.get(r, 0)) for r, size in wanted)
        return {(node, resource): gap for resource, gap in gaps if gap > 0}

    def short(self, gaps: Iterable[Gap], known: frozenset[str] | None = None) -> frozenset[str]:
        """The resources by which queues are judged. If a filter alone is in the way, all that are requested."""
        return (known or self._limits_short) | self._keys_of(gaps) or self._keys_of(
            (_ALL_NODES, key) for key, _ in self.laws.wanted
        )

    def lacks(self, state: State, placement: Placement) -> list[Lack]:
        """Of devices, once the departing pods have gone."""
        return lacks(self._evaluator, state, placement) if self._claims_devices else []

    def device_gaps(self, state: State, placement: Placement) -> list[Gap]:
        wanted = dict(self.laws.wanted)
        return [(each.node, key) for each in self.lacks(state, placement) for key in each.resources if key in wanted]

    def _keys_of(self, gaps: Iterable[Gap]) -> frozenset[str]:
        """A resource is short under its plain key, and under those with a label: on a node its own, else all."""
        quotas, keys = self._base.quotas, set[str]()
        for scope, key in gaps:
            by_label = quotas.flavors.get(scope, ()) if isinstance(scope, str) else quotas.flavor_keys
            keys.add(resource := resource_of(key))
            keys.update(each for each in by_label if resource_of(each) == resource)
        return frozenset(keys)

    def _cost(self, member: PodInfo) -> Amounts:
        return self._flavors[member.pod.uid].cost if self._flavors else self._base.quotas.cost(member.unassigned())

    def counted_by(self, gap: Gap) -> Iterator[PodInfo]:
        """The running pods that use the resource under that limit, whether or not they may be victims."""
        index = CandidateIndex.of(self._evaluator, self._base, self.laws.now)
        table = index.table
        using = (table[COUNT] > 0) & (index.sizes(gap[1], table[SIZE]) > 0)
        places = np.flatnonzero(using & index.accounts.under(gap[0]).take(table[ACCOUNT]))
        return (self._base.pods[uid] for place in places for uid in index.uids[place])

    def _allocate(self, state: State, entry: PodInfo, within: Mask | None) -> PodInfo | None:
        """Charges one pod to the fork, and takes its victims off."""
        if state is not self._fork:
            self._fork, self._earlier = state, VictimSet(self.laws)
            self._short, self._load = self._limits_short, Counter()
        if (best := self._for_one(state, entry, within)) is None:
            return None
        (_, node), requests = best.placement[0], entry.pod.signature.requests
        self._short = self._short | self._keys_of(self.device_gaps(state, best.placement))
        for unit in best.cover.units:
            self._earlier.add(unit)
            self._taken.add(unit)
            state.unassign(unit.pods)
        self._short = self._short | self._keys_of(self._gaps_so_far(node, requests))
        self._load.update({(node, resource): size for resource, size in requests})
        (assumed,), _ = self._fit(state, best.placement, [])
        state.put(assumed)
        return assumed

    def _gaps_so_far(self, node: str, requests: Amounts) -> dict[Gap, int]:
        return self.node_gaps(self._base, node, tuple((r, size + self._load[node, r]) for r, size in requests))

    def _for_one(self, state: State, entry: PodInfo, within: Mask | None) -> _Option | None:
        requests, cost, evaluator = entry.pod.signature.requests, self._cost(entry), self._evaluator
        limit_gaps, free = self.limit_gaps(state, cost), evaluator.select(state, entry, within)
        if free and not limit_gaps:
            return _Option([(entry, free.node)], Cover(Cost(), []))
        nodes = evaluator.cycle(state).index
        lacking = lacking_devices(evaluator, state, entry) if self._claims_devices else None
        bounds, best = NodeBounds(self._bounds_on(state), state, requests, limit_gaps, lacking), None
        limited = self._under_limits(bounds, limit_gaps)
        most_rivals = _NODES_AFTER_A_SUCCESS if cost == self.laws.wanted else _NODES_AFTER_A_MEMBERS_SUCCESS

        def on(node: str) -> _Option | None:
            gaps = self.node_gaps(state, node, requests)
            lacking = *self._gaps_so_far(node, requests), *self.device_gaps(state, [(entry, node)])
            short = self.short(lacking, self._short)
            return self._cover(state, [(entry, node)], gaps | limit_gaps, short, self._earlier, limited, best)

        best, before = on(free.node) if free else None, self._earlier.cost
        diagnosis = diagnose(evaluator, state, entry.pod)
        allowed, blocked = nodes.present if within is None else within, diagnosis.blocked
        # The bounds leave out victims on other nodes, so the nodes that need those must not crowd out the rest.
        for among in [allowed] if blocked is None else [allowed & ~blocked, allowed & blocked]:
            failures = rivals = 0
            for bound, row in bounds.nodes(diagnosis, among, nodes.name_order()):
                if not among[row]:
                    continue
                if best and (_plus(before, bound) >= best.cover.cost or (rivals := rivals + 1) > most_rivals):
                    break
                if not best and (failures := failures + 1) > _NODES_AT_MOST:
                    break
                best = on(state.nodes.names[row]) or best
                if blocked is not None and blocked[row]:
                    among &= ~self._no_better(state, entry, state.nodes.names[row])
        return best

    def _bounds_on(self, state: State) -> Bounds:
        index = CandidateIndex.of(self._evaluator, state, self.laws.now)
        if not (self._bounds and self._bounds.covers(index)):
            self._bounds = Bounds(self.laws, self.units, index)
        return self._bounds

    def _no_better(self, state: State, entry: PodInfo, node: str) -> Mask:
        """After a blocked node: those that a protected pod blocks.

        If the node had room, or its blockers are too many: those that the same pods block.
        """
        if crowd := self.too_many_blockers(state, entry, node):
            alike = np.logical_and.reduce([domain for _, domain in crowd])
            alike[[state.nodes.by_name[blocker.node].row for blocker, _ in crowd]] = False  # there, fewer are remote
            return cast(Mask, alike)
        domains = []
        for blocker, domain in blockers_of(self._evaluator, state, entry, node):
            if not (blocker.departing or self._units_holding([blocker])):
                return domain
            domains.append(domain)
        future = state.fork()
        future.unassign(all_blockers(self._evaluator, state, [(entry, node)]))
        if domains and self._evaluator.fits(future, entry, node):
            return reduce(and_, domains)
        return np.zeros(state.nodes.size, np.bool_)

    def _units_holding(self, entries: Iterable[PodInfo]) -> list[Unit]:
        units, spared = self.units.holding(entries), self._spared
        return [unit for unit in units if not any(map(spared, unit.pods))] if spared else units

    def _for_whole(self, placement: Placement, best: _Option | None, known: list[Unit] | None = None) -> _Option | None:
        base, wanted = self._base, total_requests(member for member, _ in placement)
        gaps, limited = dict[Gap, int](), []
        for node, pods in grouped((node, member) for member, node in placement).items():
            gaps |= self.node_gaps(base, node, total_requests(pods))
        if limit_gaps := self.limit_gaps(base, summed(self._cost(member) for member, _ in placement)):
            bounds = NodeBounds(self._bounds_on(base), base, wanted, limit_gaps)
            limited = self._under_limits(bounds, limit_gaps)
        gaps |= limit_gaps
        short = self.short((*gaps, *self.device_gaps(base, placement)))
        return self._cover(base, placement, gaps, short, VictimSet(self.laws), limited, best, known)

    def _cover(
        self,
        state: State,
        placement: Placement,
        gaps: dict[Gap, int],
        short: frozenset[str],
        victims: VictimSet,
        limited: list[Unit],
        best: _Option | None,
        known: list[Unit] | None = None,
    ) -> _Option | None:
        def on(nodes: Iterable[str]) -> list[Unit]:
            pods = (entry for node in nodes for entry in state.nodes.by_name[node].entries.values())
            return self._units_holding(pods)

        def in_the_way(units: list[Unit]) -> InTheWay | None:
            if remote:
                gone = {entry.pod.uid for unit in units for entry in unit.pods}
                if staying := next((each for each in remote if each.pod.uid not in gone), None):
                    return InTheWay(self._units_holding([staying]))
            if self._claims_devices and (holding := self._holding_devices(state, placement, units)):
                return holding
            assumed, failed = self._fit(state, placement, units)
            if failed is None:
                if self._costs_more(assumed) or (self._gives_way and self._is_contended(state, assumed, units)):
                    return InTheWay([])
                return self._keeping_the_charge(state, placement, units, limited)
            if failed not in hopeless:  # a pod that must be near another could fail for the very lack of that one
                needs_peers = any(each.pod.signature.affinity for each, _ in placement)
                hopeless[failed] = not needs_peers and self._fit(state, placement, [*on(nodes), *units])[1] is not None
            return InTheWay([] if hopeless[failed] else on([failed]))

        self._evaluator.check_time()
        nodes, hopeless = dict.fromkeys(node for _, node in placement), dict[str, bool]()
        if any(self.too_many_blockers(state, *each) for each in placement):
            return None
        remote = [each for each in self.blockers(state, placement) if not each.departing]
        search = CoverSearch(victims, gaps, short, list(dict.fromkeys((*on(nodes), *limited))), in_the_way)
        cover = search.best(best.cover.cost if best else None, known)
        return cover and _Option(placement, cover)

    def _holding_devices(self, state: State, placement: Placement, units: list[Unit]) -> InTheWay | None:
        self._evaluator.check_time()
        future = state.fork()
        future.unassign(entry for unit in units for entry in unit.pods)
        for lack in self.lacks(future, placement):
            holding = self._units_holding(lack.holders)
            enough = len({entry.pod.uid for unit in holding for entry in unit.pods}) >= lack.fewest
            return InTheWay(holding if enough else [], lack.fewest)
        return None

    def _costs_more(self, assumed: list[PodInfo]) -> bool:
        """Do their claims get more on these nodes than the laws were told?"""
        for entry in (each for each in assumed if each.claims and not self.laws.awaits):
            told = {each.key: dict(each.amounts) for each in self._members[entry.pod.uid].claims}
            if any(
                size > told[it.key].get(key, 0) for it in entry.claims if it.key in told for key, size in it.amounts
            ):
                return True
        return False

    def _keeping_the_charge(
        self, state: State, placement: Placement, units: list[Unit], limited: list[Unit]
    ) -> InTheWay | None:
        """A victim frees no room under a limit with a claim that another pod goes on using."""
        victims = [entry for unit in units for entry in unit.pods]
        if not (staying := sharers(state, victims)):
            return None
        future = state.fork()
        future.unassign(victims)
        gaps = self.limit_gaps(future, summed(self._cost(member) for member, _ in placement))
        return InTheWay([*self._units_holding(staying), *limited]) if gaps else None

    def blockers(self, state: State, placement: Placement) -> list[PodInfo]:
        return all_blockers(self._evaluator, state, placement) if self._may_be_blocked else []

    def too_many_blockers(self, state: State, entry: PodInfo, node: str) -> list[tuple[PodInfo, Mask]]:
        return too_many_blockers(self._evaluator, state, entry, node) if self._may_be_blocked else []

    def _is_contended(self, state: State, assumed: list[PodInfo], units: list[Unit]) -> bool:
        victims, future, pending = [entry for unit in units for entry in unit.pods], state.fork(), state.foreign_pending
        nodes = {entry.node for entry in assumed}.intersection(entry.node for entry in victims)
        future.unassign([*victims, *state.departing_on(nodes)])
        for entry in assumed:
            future.put(entry)
        pods = (
            contender(self._evaluator, future, node, (pending.unschedulable, pending.untried)) for node in sorted(nodes)
        )
        found = next(filter(None, pods), None)
        self.contender = self.contender or found
        return found is not None

    def _fit(self, state: State, placement: Placement, units: list[Unit]) -> tuple[list[PodInfo], str | None]:
        """The pods as assumed once the victims and the departing pods have gone, or the node on which one fails."""
        future, assumed, pending = state.fork(), [], placement
        gone = (*(entry for unit in units for entry in unit.pods), *state.departing_on({node for _, node in placement}))
        future.unassign(gone)
        if state.leaving:
            future.unassign([each for each in self.blockers(future, placement) if each.departing])
        while pending:  # a pod may pass a filter only once another is placed
            failed = []
            for member, node in pending:
                if entry := self._evaluator.fits(future, member, node):
                    assumed.append(entry)
                    if len(assumed) < len(placement):
                        future.put(entry)
                else:
                    failed.append((member, node))
            if len(failed) == len(pending):
                return assumed, failed[0][1]
            pending = failed
        return assumed, None

    def _under_limits(self, bounds: NodeBounds, limit_gaps: dict[Gap, int]) -> list[Unit]:
        limited: dict[Unit, None] = {}
        for gap, size in limit_gaps.items():
            uids, freed, found = bounds.cheapest_under(gap), 0, 0
            while (found < _WEIGHED_AT_LEAST or freed < 2 * size) and (some := list(islice(uids, 8))):
                self._evaluator.check_time()
                for unit in self._units_holding(self._base.pods[uid] for uid in some):
                    freed, found, limited[unit] = freed + unit.frees[gap], found + 1, None
        return list(limited)


def _plus(earlier: Cost, more: Cost) -> Cost:
    total = Cost(*(one + other for one, other in zip(earlier, more, strict=True)))
    return total._replace(priority=max(earlier.priority, more.priority))
