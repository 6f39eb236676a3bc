"""Whether a pod's claims fit, for all nodes at once.

Nodes whose devices and their use look the same to the claims get one code, and the search runs once for each code. So
replicas share all of the work, and after a placement one node is looked at again.
"""

from collections.abc import Callable, Hashable, Iterable

import numpy as np
from cachetools import LRUCache
from msgspec import Struct
from numpy.typing import NDArray

from shim.cache.nodes import INDEXED
from shim.framework.cycle import CycleState
from shim.framework.node_attributes import Mask
from shim.model.sizing import Amounts
from shim.plugins.predicates.dra.claims import ClaimSpec
from shim.plugins.predicates.dra.classes import DeviceClass
from shim.plugins.predicates.dra.packing import Waste, waste_of
from shim.plugins.predicates.dra.search import Order, Pick, TooHardError, allocate, preference
from shim.plugins.predicates.dra.selectors import Reads, SelectorError, likeness, selector
from shim.plugins.predicates.dra.slices import Device
from shim.plugins.predicates.dra.state import ANY_NODE, Devices, homes_of
from shim.plugins.predicates.dra.stock import PoolView, PoolViews, Stock

UNKNOWN, NO_FIT, TOO_HARD, FAULTY = -1, -2, -3, -4
"""Any other verdict is the score of a fit."""

_BUDGET = 10_000_000
"""For one pod on all nodes, in estimated tenths of a microsecond."""
_BRIEF = 100_000
"""Work beyond this may be moved off the event loop."""
_ROWS_AT_ONCE = 64
_TOO_COSTLY = "the claims' selectors and constraints take too long to evaluate on this many different devices"


class Ask(Struct, frozen=True, cache_hash=True, gc=False):
    """The claims that a pod needs allocated, and their classes."""

    specs: tuple[ClaimSpec, ...]
    classes: tuple[DeviceClass, ...]
    room: Amounts = ()
    """The most devices that they may get, by a queue's key."""
    pack: bool = False

    def reads(self) -> Reads:
        texts = {text for each in self.classes for text in each.selectors}
        texts.update(text for spec in self.specs for each in spec.alternatives() for text in each.selectors)
        names = {each.attribute.partition("/")[2] for spec in self.specs for each in spec.constraints}
        for text in texts:
            if (reads := selector(text).reads) is None:
                return None
            names |= reads
        return frozenset(names)


class _NodeViews:
    """For each row, the pools that its node reaches. It follows whichever state it is shown."""

    def __init__(self) -> None:
        self.by_row: list[list[PoolView]] = []
        self.stamps = np.zeros(0, np.int64)
        """A row's changes with its devices, or their use."""
        self.stamp = 0
        self._views, self._seen = PoolViews(), Devices()
        self._layout, self._indexed = -1, np.zeros(0, np.int64)
        self._stale: set[int] = set()
        """The rows that are yet to be read again. A turn may be dropped halfway."""

    def follow(self, cycle: CycleState) -> None:
        nodes, now = cycle.state.nodes, cycle.state.of(Devices)
        if (now.generation, nodes.layout) != (self._seen.generation, self._layout):
            self._note_changes(cycle)
        while self._stale:
            if not len(self._stale) % _ROWS_AT_ONCE:
                cycle.check_time()
            node = cycle.index.nodes[row := self._stale.pop()]
            self.by_row[row] = self._views.of(now, node) if node else []

    def _note_changes(self, cycle: CycleState) -> None:
        nodes, now, seen = cycle.state.nodes, cycle.state.of(Devices), self._seen
        rules_changed = now.taint_rules is not seen.taint_rules or (now.taint_rules and now.classes is not seen.classes)
        if rules_changed or nodes.size != len(self.by_row):
            self._views, self.by_row, self._stale = PoolViews(), [[] for _ in range(nodes.size)], set()
            self.stamps, self._indexed, self._layout = np.zeros(nodes.size, np.int64), np.full(nodes.size, -1), -1
        pools = now.pools.differences(seen.pools)
        stale = self._rows(cycle, (node for pool in pools for node in homes_of(pool)))
        if nodes.layout != self._layout:
            stale.update(np.flatnonzero(nodes.generations[INDEXED] != self._indexed).tolist())
            self._layout, self._indexed = nodes.layout, nodes.generations[INDEXED].copy()
        for pool in pools:
            self._views.forget(pool.key)
        self._stale |= stale
        used = filter(None, (now.pools.get(each.key) for each in now.used.differences(seen.used)))
        if stale := stale | self._rows(cycle, (node for pool in used for node in homes_of(pool))):
            self.stamp += 1
            self.stamps[list(stale)] = self.stamp
        self._seen = now.fork()

    def _rows(self, cycle: CycleState, homes: Iterable[str]) -> set[int]:
        if ANY_NODE in (names := set(homes)):
            return set(range(len(self.by_row)))
        return {info.row for info in map(cycle.state.nodes.by_name.get, names) if info}


class _Codes:
    """A code for each row, equal where nothing that reads only these attributes could tell two nodes apart."""

    def __init__(self, reads: Reads) -> None:
        self._reads, self._stamp = reads, 0
        self.by_row: NDArray[np.intp] = np.zeros(0, np.intp)
        self.known: dict[Hashable, int] = {}
        self.verdicts: LRUCache[Ask, _Verdicts] = LRUCache(256)
        self._layouts: dict[Hashable, int] = {}
        self._layout_of: dict[PoolView, int] = {}

    def follow(self, views: _NodeViews, cycle: CycleState) -> None:
        rows, state = len(views.by_row), cycle.state.of(Devices)
        if (self._stamp, len(self.by_row)) == (views.stamp, rows):
            return
        if rows != len(self.by_row) or max(len(self.known), len(self._layout_of) - state.pools.size) > 2 * rows + 1024:
            self.by_row, self._stamp = np.zeros(rows, np.intp), -1
            for each in (self.known, self.verdicts, self._layouts, self._layout_of):
                each.clear()
        for done, row in enumerate(np.flatnonzero(views.stamps > self._stamp).tolist(), 1):
            if not done % _ROWS_AT_ONCE:
                cycle.check_time()
            key = tuple([(self._layout(view), view.usage(state)) for view in views.by_row[row]])
            self.by_row[row] = self.known.setdefault(key, len(self.known))
        self._stamp = views.stamp

    def _layout(self, view: PoolView) -> int:
        if (code := self._layout_of.get(view)) is None:
            key = view.pool.usable, *[likeness(each, self._reads) for each in view.devices]
            code = self._layout_of[view] = self._layouts.setdefault(key, len(self._layouts))
        return code


class _Verdicts:
    """Of one Ask, by code."""

    def __init__(self) -> None:
        self.table: NDArray[np.int16] = np.zeros(0, np.int16)
        self.picks: dict[int, tuple[Pick, ...]] = {}
        self.waste: dict[int, Waste] = {}
        self.lacking: dict[int, int] = {}
        self.faults: dict[int, str] = {}
        self.too_costly_for: object = None
        """The pools on which it ran out of its budget. It is not tried again until they change."""


class _OverBudgetError(Exception):
    pass


class Allocator:
    """A memo of the evaluator's."""

    def __init__(self) -> None:
        self._views = _NodeViews()
        self._codes: LRUCache[Reads, _Codes] = LRUCache(16)
        self._reads: LRUCache[Ask, Reads] = LRUCache(256)

    def verdicts(self, cycle: CycleState, ask: Ask, among: Mask) -> tuple[NDArray[np.int16], str]:
        """By row, and only sure for those `among`. Also what is at fault, if that stops the pod on all nodes."""
        codes, kept = self._kept(cycle, ask)
        found = kept.table.take(codes.by_row)
        if kept.faults and len(rows := np.flatnonzero((found == FAULTY) & among)):
            return found, kept.faults[codes.by_row[rows[0]]]
        if len(rows := np.flatnonzero((found == UNKNOWN) & among)):
            fault = self._search(cycle, ask, codes, kept, rows)
            return kept.table.take(codes.by_row), fault
        return found, ""

    def picks(self, cycle: CycleState, ask: Ask, row: int) -> list[tuple[Pick, Device]]:
        """On a node that fits."""
        codes, kept = self._kept(cycle, ask)
        if codes.by_row.item(row) not in kept.picks:  # the memo has been emptied since
            self._search(cycle, ask, codes, kept, np.array([row]))
        devices = [device for view in self._views.by_row[row] for device in view.devices]
        return [(pick, devices[pick.place]) for pick in kept.picks[codes.by_row.item(row)]]

    def waste(self, cycle: CycleState, ask: Ask, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """For each of the rows, a `Waste`. Zeros where the claims have not been found to fit."""
        codes, kept = self._kept(cycle, ask)
        table = np.zeros((len(kept.table), len(Waste._fields)))
        if kept.waste:
            table[list(kept.waste)] = list(kept.waste.values())
        return table[codes.by_row[rows]]

    def lacking(self, cycle: CycleState, ask: Ask, rows: NDArray[np.intp], count: Callable[[Stock], int]) -> list[int]:
        """For each of the rows, what `count` says of its devices. It is asked once for each code."""
        codes, kept = self._kept(cycle, ask)
        its_codes = codes.by_row[rows].tolist()
        for code, row in zip(its_codes, rows.tolist(), strict=True):
            if code not in kept.lacking:
                kept.lacking[code] = count(self.stock(cycle, row))
        return [kept.lacking[code] for code in its_codes]

    def alike(self, cycle: CycleState, ask: Ask) -> NDArray[np.intp]:
        """By row, a code that is equal where the claims cannot tell the nodes' devices apart."""
        return self._kept(cycle, ask)[0].by_row

    def stock(self, cycle: CycleState, row: int) -> Stock:
        self._views.follow(cycle)
        return Stock(cycle.state.of(Devices), self._views.by_row[row])

    def _kept(self, cycle: CycleState, ask: Ask) -> tuple[_Codes, _Verdicts]:
        reads = self._reads[ask] if ask in self._reads else self._reads.setdefault(ask, ask.reads())
        codes = self._codes.get(reads) or self._codes.setdefault(reads, _Codes(reads))
        self._views.follow(cycle)
        codes.follow(self._views, cycle)
        kept = codes.verdicts.get(ask) or codes.verdicts.setdefault(ask, _Verdicts())
        if (missing := len(codes.known) - len(kept.table)) > 0:
            kept.table = np.concatenate((kept.table, np.full(missing + 64, UNKNOWN, np.int16)))
        return codes, kept

    def _search(self, cycle: CycleState, ask: Ask, codes: _Codes, kept: _Verdicts, rows: NDArray[np.intp]) -> str:
        """It ends at the first fault, and returns that."""
        state = cycle.state.of(Devices)
        if kept.too_costly_for is state.pools:
            return _TOO_COSTLY
        left, classes = _BUDGET, {each.key: each for each in ask.classes}

        def spend(cost: int) -> None:
            nonlocal left
            if (left := left - cost) < 0:
                raise _OverBudgetError
            if left < _BUDGET - _BRIEF:
                cycle.check_time()

        for code, row in dict(zip(codes.by_row[rows].tolist(), rows.tolist(), strict=True)).items():
            try:
                stock = Stock(state, self._views.by_row[row])
                picks = allocate(stock, ask.specs, classes, spend, ask.room, Order(pack=ask.pack))
            except TooHardError:
                kept.table[code] = TOO_HARD
            except SelectorError as error:
                kept.table[code], kept.faults[code] = FAULTY, str(error)
                return str(error)
            except _OverBudgetError:
                kept.too_costly_for = state.pools
                return _TOO_COSTLY
            else:
                kept.table[code] = NO_FIT if picks is None else preference(ask.specs, picks)
                if picks is not None:
                    kept.picks[code] = picks
                    if ask.pack:
                        kept.waste[code] = waste_of(stock, picks, classes)
        return ""
