"""For one pod, the nodes where evictions could make room, in the order of a lower bound on their cost."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from shim.cache.pod_info import HELD
from shim.cache.state import State
from shim.framework.diagnosis import Diagnosis
from shim.framework.node_attributes import Mask, Numbers
from shim.model.cached import cached_property
from shim.model.flavor_keys import flavor_keys, resource_of
from shim.model.sizing import Amounts
from shim.planner.preemption import candidates as column
from shim.planner.preemption.candidates import CandidateIndex
from shim.planner.preemption.cover import Gap
from shim.planner.preemption.laws import NO_PRIORITY, Laws
from shim.planner.preemption.units import Cost, Units
from shim.queues.tree import Queue


class Bounds:
    """What the laws allow of each account and budget. It serves the pods of one search, until the index grows."""

    def __init__(self, laws: Laws, units: Units, index: CandidateIndex) -> None:
        self.laws, self.index, self._units = laws, index, units
        self._sizes = len(index.accounts), len(index.budgets.examples)
        self._accounts = index.accounts.seen_from(laws.app)
        # An example's made queue may have gone, and come back as another. So the laws must not remember it.
        self._claims = [laws.uncached_claim(app) for app in self._accounts.examples]
        self._surpluses: dict[str, Numbers] = {}

    def covers(self, index: CandidateIndex) -> bool:
        return index is self.index and self._sizes == (len(index.accounts), len(index.budgets.examples))

    @cached_property
    def allowed(self) -> Numbers:
        """By budget code."""
        every = self.index.budgets.examples
        return np.array([0 if keys[1:] else self._units.allowed(keys[0]) if keys else np.inf for keys in every], float)

    @cached_property
    def ceilings(self) -> Numbers:
        """This and the rest are by account."""
        return self._accounts.by_kind(claim.ceiling for claim in self._claims)

    @cached_property
    def breaks_budgets(self) -> Mask:
        return self._accounts.by_kind(bool(app and app.queue.breaks_budgets) for app in self._accounts.examples) > 0

    @cached_property
    def guarded_by_label(self) -> Mask:
        return np.isfinite(self._least_of_guards(lambda queue: 0 if flavor_keys([queue.guaranteed]) else np.inf))

    def exceeds(self, resource: str) -> Mask:
        return self._accounts.by_kind(resource in claim.exceeded for claim in self._claims) > 0

    def surplus(self, resource: str) -> Numbers:
        """How much may be taken while the resource is short. Infinite where no guarantee has a say."""
        quotas = self.laws.state.quotas

        def of_queue(queue: Queue) -> float:
            if resource not in queue.guaranteed or (quotas.flavor_keys and _by_label(queue, resource)):
                return np.inf
            return quotas.lasting(queue.path, resource, without=HELD) - queue.guaranteed[resource]

        if resource not in self._surpluses:
            self._surpluses[resource] = self._least_of_guards(of_queue)
        return self._surpluses[resource]

    def _least_of_guards(self, read: Callable[[Queue], float]) -> Numbers:
        reclaims = self._accounts.by_kind(claim.reclaims for claim in self._claims) > 0
        in_use = self.laws.state.quotas.queues
        by_queue = [read(in_use[path]) if path in in_use else np.inf for path in self.index.accounts.queues]
        return np.where(reclaims, self._accounts.least(by_queue), np.inf)


def _by_label(queue: Queue, resource: str) -> bool:
    """Then the plain guarantee has no say on some nodes, and bounds nothing."""
    return any(key.startswith(f"{resource}@") for key in queue.guaranteed)


class NodeBounds:
    def __init__(
        self,
        bounds: Bounds,
        state: State,
        requests: Amounts,
        limit_gaps: Mapping[Gap, int],
        lacking: Numbers | None = None,
    ) -> None:
        """`lacking` is how many devices its claims lack, by row."""
        laws, index, table, size = bounds.laws, bounds.index, bounds.index.table, state.nodes.size
        self._bounds, self._index, self._size, self._limit_gaps = bounds, index, size, limit_gaps
        departing = table[:, (table[column.KIND] == column.DEPARTING) & (table[column.COUNT] > 0)]
        self._has_departing = np.bincount(departing[column.ROW], minlength=size) > 0
        self._short: dict[str, Numbers] = {}
        for resource, wanted in requests:
            soon = np.bincount(
                departing[column.ROW], departing[column.COUNT] * index.sizes(resource, departing[column.SIZE]), size
            )
            self._short[resource] = np.maximum(float(wanted) - state.nodes.free[resource] - soon, 0)
        for key, _ in laws.wanted:  # for what its claims cost
            self._short.setdefault(resource_of(key), np.zeros(size))
        if lacking is not None:
            self._short[column.DEVICES] = lacking
        kinds = table[column.KIND] <= (column.AWAITED_ONLY if laws.awaits else column.RUNNING)
        claimed = table[column.PRIORITY] <= bounds.ceilings.take(table[column.ACCOUNT])
        if laws.overrunning:
            claimed |= table[column.OVERRAN] > 0
        if not (laws.awaits or laws.asker.belongs_to_node):
            claimed &= table[column.SPARED] == 0
        self._places = np.flatnonzero(kinds & (table[column.COUNT] > 0) & claimed)
        self._table = table = table.take(self._places, axis=1)
        keys = (*self._short, *(key for key in state.quotas.flavor_keys if resource_of(key) in self._short))
        self._sizes = {key: index.sizes(key, table[column.SIZE]) for key in keys}
        self._overran = (table[column.OVERRAN] > 0) & (not laws.awaits)
        priority = 1 - table[column.FINITE] if laws.awaits else table[column.PRIORITY]
        self._priority = np.where(self._overran, NO_PRIORITY, priority)

    def nodes(self, diagnosis: Diagnosis, within: Mask, name_order: Numbers) -> Iterator[tuple[Cost, int]]:
        """Each row once, with its bound."""
        untried, needs_victim = diagnosis.resolvable & within, ~(diagnosis.feasible | self._has_departing)
        if diagnosis.blocked is not None:  # the victims may all be on other nodes
            needs_victim &= ~diagnosis.blocked
        counts = self._within_guarantees()
        if self._bounds.laws.overrunning:
            counts = np.where(self._overran, self._table[column.COUNT], counts)
        if not self._limit_gaps:
            no_gap = np.logical_and.reduce([short == 0 for short in self._short.values()])
            yield from self._in_order(Cost(), untried & no_gap & ~needs_victim, np.zeros(self._size), name_order)
            untried &= ~no_gap | needs_victim
        for bound, allowed in self._tiers(counts, untried, needs_victim):
            enough, fewest = self._reach(np.minimum(counts, allowed), allowed, needs_victim)
            yield from self._in_order(bound, untried & enough, fewest, name_order)
            untried &= ~enough

    def cheapest_under(self, gap: Gap) -> Iterator[str]:
        """The UIDs of the pods that count against a limit, the cheapest first."""
        table, sizes = self._table, self._sizes[gap[1]]
        places = np.flatnonzero(self._counted_by(gap) & (sizes > 0))
        spent = self._bounds.allowed.take(table[column.BUDGET, places]) == 0
        keys = table[column.DRIVER, places], self._priority[places], table[column.OPTED_OUT, places], spent
        for place in places[np.lexsort((-np.minimum(sizes[places], self._limit_gaps[gap]), *keys))]:
            yield from self._index.uids[self._places[place]]

    def _tiers(self, counts: Numbers, untried: Mask, needs_victim: Mask) -> Iterator[tuple[Cost, Numbers]]:
        """Ever dearer bounds, each with how many pods of each entry a set within it can have."""
        table, laws = self._table, self._bounds.laws
        every = lawful = table[column.COUNT].astype(np.float64)
        if laws.state.listers.budgets and not laws.awaits:
            lawful = np.minimum(every, self._bounds.allowed.take(table[column.BUDGET]))
            every = np.where(self._bounds.breaks_budgets.take(table[column.ACCOUNT]), every, lawful)
        if not (self._reach(np.minimum(counts, every), every, needs_victim)[0] & untried).any():
            return
        willing = lawful if laws.awaits else lawful * (table[column.OPTED_OUT] == 0)
        for priority in np.unique(self._priority[willing > 0]).tolist():
            cheap = willing * (self._priority <= priority)
            if not laws.awaits and (cheap * table[column.DRIVER]).any():
                yield Cost(priority=priority), cheap * (1 - table[column.DRIVER])
                yield Cost(priority=priority, drivers=1), cheap
            else:
                yield Cost(priority=priority), cheap
        yield Cost(opted_out=1), lawful
        yield Cost(broken_budgets=1), every

    def _within_guarantees(self) -> Numbers:
        """How many pods of each entry the guarantees let go, for a pod that is placed on that entry's node."""
        bounds, table, laws = self._bounds, self._table, self._bounds.laws
        counts: Numbers = table[column.COUNT].astype(np.float64)
        accounts = table[column.ACCOUNT]
        if laws.by_priority or laws.awaits:
            return counts
        most, borrows = counts.copy(), np.zeros(len(counts), np.bool_)
        for resource, sizes in self._sizes.items():
            short = (self._short[resource_of(resource)] > 0).take(table[column.ROW])
            if resource not in self._short:  # a key with a label is short only on its nodes
                short &= sizes > 0
                borrows |= bounds.guarded_by_label.take(accounts)
            counts[short & bounds.exceeds(resource).take(accounts)] = 0
            surplus = bounds.surplus(resource)
            if np.isfinite(surplus).any():
                spare = np.maximum(surplus.take(accounts), 0) / np.maximum(sizes, 1)
                # A unit that may be partly within the guarantee can be any part of the set.
                crosses = (table[column.IN_GANG] > 0) | laws.reclaims_any
                spare = np.where(crosses, np.where(spare > 0, np.inf, 0), np.floor(spare))
                most = np.where(short & (sizes > 0), np.minimum(most, spare), most)
                borrows |= (sizes > 0) & (spare > 0) & np.isfinite(surplus).take(accounts)
        return np.where(borrows & laws.reclaims_any, counts, np.minimum(counts, most))

    def _reach(self, on_node: Numbers, anywhere: Numbers, needs_victim: Mask) -> tuple[Mask, Numbers]:
        """By row: whether so many pods of each entry would be enough, and the fewest that it takes."""
        rows, size = self._table[column.ROW], self._size
        enough, fewest = ~needs_victim | (np.bincount(rows, on_node, size) > 0), np.ones(size)
        for resource, short in self._short.items():
            if short.any():
                sizes, largest = self._sizes[resource], np.ones(size)
                enough &= np.bincount(rows, on_node * sizes, size) >= short
                np.maximum.at(largest, rows, sizes * (on_node > 0))
                fewest = np.maximum(fewest, np.ceil(short / largest))
        for gap, short_by in self._limit_gaps.items():
            sizes = self._sizes[gap[1]] * self._counted_by(gap) * (anywhere > 0)
            enough &= (anywhere * sizes).sum() >= short_by
            fewest = np.maximum(fewest, np.ceil(short_by / sizes.max(initial=1)))
        return enough, fewest

    def _counted_by(self, gap: Gap) -> Mask:
        return self._index.accounts.under(gap[0])[self._table[column.ACCOUNT, :]]

    def _in_order(self, bound: Cost, chosen: Mask, fewest: Numbers, name_order: Numbers) -> Iterator[tuple[Cost, int]]:
        """Of equal nodes, first the one whose pods have run the least."""
        rows: NDArray[np.intp] = np.flatnonzero(chosen)
        overran = np.bincount(self._table[column.ROW], self._table[column.COUNT] * self._overran, self._size)
        in_time = np.maximum(fewest - (overran.sum() if self._limit_gaps else overran), 0)
        for row in rows[np.lexsort((-name_order[rows], -self._index.newest[rows], fewest[rows], in_time[rows]))]:
            yield bound._replace(in_time=int(in_time[row]), pods=int(fewest[row])), int(row)
