"""The pods on all nodes as arrays, which rule most nodes out at once and give a lower bound on the cost of the rest.

Pods on one node that no law can tell apart share an entry. A node is read again only when it has changed, or one
of its pods has reached its minimum or its full run time. The arrays may promise more than the laws allow, never less:
the search has the last word.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from shim.cache.nodes import CHANGED
from shim.cache.pod_info import BOUND, PLACED, PodInfo
from shim.cache.run_times import overruns_at, spared_until
from shim.cache.state import State
from shim.framework.claiming import most_devices
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Numbers
from shim.planner.preemption.accounts import Accounts
from shim.planner.preemption.codes import Codes
from shim.planner.preemption.laws import is_driver

ROW, COUNT, ACCOUNT, PRIORITY, OPTED_OUT, DRIVER, IN_GANG, FINITE, KIND, BUDGET, SIZE, OVERRAN, SPARED = range(13)
RUNNING, AWAITED_ONLY, DEPARTING = range(3)
"""The kinds of entry."""

DEVICES = "claimed devices"
"""Among a pod's sizes: how many its leaving could free at most."""

_SPARE_ENTRIES = 10_000


class CandidateIndex:
    def __init__(self, basis: Hashable, rows: int) -> None:
        self._basis, self._generations = basis, np.zeros(rows, np.int64)
        self._table, self._length, self._dead = np.zeros((13, 1024), np.int64), 0, 0
        self._spans: dict[int, tuple[int, int]] = {}
        self.uids: list[list[str]] = []
        """For each entry."""
        self.newest = np.zeros(rows)
        """For each node, when its last pod started."""
        self.spared_until, self._overruns_at = np.full(rows, np.inf), np.full(rows, np.inf)
        """For each node, when next a pod's minimum run time ends, and when next one overruns."""
        self.accounts = Accounts()
        self.budgets, self._sizes = Codes(), Codes()
        """The keys of the budgets that cover a pod; its cost."""
        self._amounts: LRUCache[str, Numbers] = LRUCache(64)

    @classmethod
    def of(cls, evaluator: NodeEvaluator, state: State, now: float) -> "CandidateIndex":
        listers, memos = state.listers, evaluator.cycle(state).memos
        if memos.get("budgets", (None,))[0] is not listers.budgets:
            memos["budgets"] = listers.budgets, frozenset((key, each.selector) for key, each in listers.budgets.items())
        basis = state.nodes.size, state.quotas.layout, listers.priority_classes, memos["budgets"][1]
        index: CandidateIndex | None = memos.get("candidates")
        if index is None or index._basis != basis or index._dead > index._length // 2 + _SPARE_ENTRIES:
            index = memos["candidates"] = cls(basis, state.nodes.size)
        generations = state.nodes.generations[CHANGED]
        due = np.minimum(index.spared_until, index._overruns_at) <= now
        for row in np.flatnonzero((generations != index._generations) | due).tolist():
            evaluator.check_time()
            index._read(state, row, now)
            index._generations[row] = generations[row]
        return index

    @property
    def table(self) -> NDArray[np.int64]:
        """A column for each entry. One that is out of date has a COUNT of 0."""
        return self._table[:, : self._length]

    def sizes(self, resource: str, codes: NDArray[np.int64]) -> Numbers:
        """What one pod of each of these SIZEs costs."""
        known, examples = self._amounts.get(resource, np.zeros(0)), self._sizes.examples
        if len(known) < len(examples):
            known = self._amounts[resource] = np.append(
                known, [float(each.get(resource, 0)) for each in examples[len(known) :]]
            )
        return known.take(codes)

    def _read(self, state: State, row: int, now: float) -> None:
        start, end = self._spans.pop(row, (0, 0))
        self._table[COUNT, start:end], self.uids[start:end], self._dead = (
            0,
            [[]] * (end - start),
            self._dead + end - start,
        )
        entries = (
            [e for e in state.nodes.at(row).entries.values() if e.status in PLACED] if row in state.nodes.names else []
        )
        alike: dict[tuple[int, ...], list[str]] = defaultdict(list)
        next_spared = next_overrun = np.inf
        for entry in entries:
            if entry.departing or not (entry.overdue or entry.belongs_to_node):
                until, at = spared_until(state.quotas, entry), overruns_at(state.quotas, entry, now)
                alike[self._key(state, entry, at <= now, until > now)].append(entry.pod.uid)
                next_spared = until if now < until < next_spared else next_spared
                next_overrun = at if now < at < next_overrun else next_overrun
        self.spared_until[row], self._overruns_at[row] = next_spared, next_overrun
        self.newest[row] = max((entry.pod.started for entry in entries), default=0)
        if not alike:
            return
        start, self._length = self._length, self._length + len(alike)
        if self._length > self._table.shape[1]:
            self._table = np.pad(self._table, ((0, 0), (0, self._length)))
        self._table[:, start : self._length] = np.array([(row, len(uids), *key) for key, uids in alike.items()]).T
        self._spans[row] = start, self._length
        self.uids += alike.values()

    def _key(self, state: State, entry: PodInfo, overran: bool, spared: bool) -> tuple[int, ...]:
        pod, listers, app = entry.pod, state.listers, state.quotas.apps.get(entry.app)
        runs = entry.status is BOUND and not (entry.evicting or entry.overdue)  # though it may be terminating slowly
        budgets = tuple(each.key for each in listers.budgets_counting(pod)) if listers.budgets and pod.ready else ()
        return (
            self.accounts.of(app),
            entry.priority,
            not (overran or listers.allows_preemption(pod)),
            not overran and is_driver(state, entry),
            entry.gang is not None,
            pod.runs_to_completion or entry.leaving,
            DEPARTING if entry.departing else RUNNING if runs else AWAITED_ONLY,
            self.budgets.of(budgets, budgets),
            self._sizes.of(sizes := (*state.quotas.cost(entry), (DEVICES, most_devices(state, entry))), dict(sizes)),
            overran,
            spared and entry.gang is None,  # a gang's time counts from its first member
        )
