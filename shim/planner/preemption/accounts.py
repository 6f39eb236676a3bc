"""The queues and limits that running pods are charged to, as arrays. A search then reads few of them one by one."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shim.cache.application import App
from shim.framework.node_attributes import Mask, Numbers
from shim.planner.preemption.codes import Codes
from shim.planner.preemption.laws import protections
from shim.planner.preemption.units import Scope

_NO_QUEUE = -1


class Accounts:
    """An account is a queue with one set of limits. Other schedulers' pods have the account None."""

    def __init__(self) -> None:
        self._accounts, self._protections = Codes(), Codes()
        self.queues: dict[str, int] = {}
        """By path, the codes of the accounts' queues and of all above them."""
        self._rows: list[list[int]] = []
        """For each account, the code of its protections, and then those of its queues from the root down."""
        self._table = np.zeros((1, 0), np.intp)
        self._by_limit: defaultdict[Scope, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._rows)

    def of(self, app: App | None) -> int:
        key = app and (app.queue.path, app.queue.preemption_policy, app.unconfirmed, *[it.account for it in app.limits])
        if (code := self._accounts.of(key, app)) == len(self._rows):
            lineage = [self.queues.setdefault(each.path, len(self.queues)) for each in app.lineage[::-1]] if app else []
            self._rows.append([self._protections.of(app and protections(app), None), *lineage])
            for limit in app.limits if app else ():
                self._by_limit[limit.account, limit.queue].append(code)
        return code

    def under(self, scope: Scope) -> Mask:
        """By account, whether that limit counts it."""
        mask = np.zeros(len(self), np.bool_)
        mask[self._by_limit.get(scope, [])] = True
        return mask

    def seen_from(self, asker: App) -> "AccountsSeen":
        if self._table.shape[1] < len(self):
            self._table = np.array(list(zip_longest(*self._rows, fillvalue=_NO_QUEUE)), np.intp)
        lineages = self._table[1:]
        shared = np.isin(lineages, [self.queues[each.path] for each in asker.lineage if each.path in self.queues])
        kinds = self._table[0] * (len(lineages) + 1) + shared.sum(axis=0)
        _, firsts, places = np.unique(kinds, return_index=True, return_inverse=True)
        examples = [self._accounts.examples[code] for code in firsts.tolist()]
        return AccountsSeen(examples, places, np.where(shared, _NO_QUEUE, lineages))


class AccountsSeen(NamedTuple):
    """From one asker's queue."""

    examples: list[App | None]
    """One of each kind. The laws give the asker the same claim on all accounts of a kind, but for `guarded`."""
    kinds: NDArray[np.intp]
    own_queues: NDArray[np.intp]
    """A column for each account: the queues that it does not share with the asker."""

    def by_kind(self, values: Iterable[float]) -> Numbers:
        """By account, from a value for each example."""
        return np.fromiter(values, np.float64).take(self.kinds)

    def least(self, by_queue: list[float]) -> Numbers:
        """By account, the least of its own queues' values. Infinite if it has none."""
        least: Numbers = np.array([*by_queue, np.inf]).take(self.own_queues).min(axis=0, initial=np.inf)
        return least
