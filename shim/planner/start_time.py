"""The earliest time at which a pod or a gang fits, as the running pods reach their run times."""

import math
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from shim.cache.columns import ALL_ROWS
from shim.cache.nodes import CHANGED
from shim.cache.pod_info import PodInfo
from shim.cache.run_times import expected_end, overruns_at, spared_until
from shim.cache.state import State
from shim.framework.claiming import devices_to_free, most_devices
from shim.framework.cycle import CycleState
from shim.framework.evaluator import NodeEvaluator
from shim.framework.node_attributes import Mask, Numbers
from shim.planner.assignment import AllocationRequest, assign, least_requests, one_of_each

HORIZON_SECONDS = 7 * 86_400.0
_TRIES = 12
_LONGEST_OVERRUN = 3900.0
"""Beyond it a run time says nothing, or a pod that never ends could keep others' room idle for days."""

Ending = tuple[float, int, PodInfo]
"""The time, the node's row, and the pod."""


class Start(NamedTuple):
    at: float
    placed: list[PodInfo]


class Endings:
    """A memo of each node's endings. A search reads only the nodes that have changed, and those that end pods first."""

    def __init__(self) -> None:
        self._reset(0, 0)

    def in_order(self, cycle: CycleState, nodes: Mask, now: float) -> Iterator[Ending]:
        """By time, and then by row."""
        self._follow(cycle, nodes, now)
        rows, heap = np.flatnonzero(nodes & (self._first < math.inf)), list[tuple[float, int, int, PodInfo]]()
        for row in rows[np.argsort(self._first[rows], kind="stable")].tolist():
            for place, (at, _, entry) in enumerate(self._by_row[row]):
                heappush(heap, (at, row, place, entry))
            yield from _pop_until(heap, self._first.item(row), row)
        yield from _pop_until(heap, math.inf, 0)

    def _reset(self, size: int, layout: int) -> None:
        self._by_row: dict[int, list[Ending]] = {}
        self._first, self._generations, self._layout = np.full(size, math.inf), np.full(size, -1), layout

    def _follow(self, cycle: CycleState, nodes: Mask, now: float) -> None:
        state = cycle.state
        if (len(self._first), self._layout) != (state.nodes.size, state.quotas.layout):
            self._reset(state.nodes.size, state.quotas.layout)
        generations = state.nodes.generations[CHANGED]
        for row in np.flatnonzero(nodes & ((generations != self._generations) | (self._first <= now))).tolist():
            cycle.check_time()
            ends = ((expected_end(state.quotas, each, now), row, each) for each in state.nodes.at(row).entries.values())
            self._by_row[row] = endings = sorted((e for e in ends if _is_credible(state, e, now)), key=itemgetter(0))
            self._first[row], self._generations[row] = endings[0][0] if endings else math.inf, generations[row]


def _pop_until(heap: list[tuple[float, int, int, PodInfo]], last: float, last_row: int) -> Iterator[Ending]:
    while heap and heap[0][:2] <= (last, last_row):
        at, row, _, entry = heappop(heap)
        yield at, row, entry


def _is_credible(state: State, ending: Ending, now: float) -> bool:
    at, _, entry = ending
    if at == math.inf or entry.departing or (due := overruns_at(state.quotas, entry, now)) > now:
        return at < math.inf
    return at <= max(due, spared_until(state.quotas, entry)) + _LONGEST_OVERRUN


def earliest_start(evaluator: NodeEvaluator, state: State, request: AllocationRequest, now: float) -> Start | None:
    """Counting room says when to try. Where a filter or the members' sizes then fail it, later tries thin out."""
    ended, tries, next_try = list[Ending](), 0, 0
    needed, future = request.split()[0], state.fork()

    def place(within: Mask | None) -> list[PodInfo]:
        entries = (entry for _, row, entry in ended if within is None or within[row])
        future.unassign([entry for entry in entries if future.pods[entry.pod.uid].node])
        found = assign(evaluator, future, replace(request, within=within))
        return [] if found.failed_pod else found.placed

    for at, slots, ready_at in _as_pods_end(evaluator, state, needed, now, ended):
        if len(ended) < next_try:
            continue
        # Taking pods off is most of the work, so a few nodes are tried before all.
        if placed := place(_latest(evaluator, state, needed, slots, ready_at)) or place(None):
            return Start(at, placed)
        if (tries := tries + 1) == _TRIES:
            break
        next_try = len(ended) + 2 ** (tries - 1)
    return None


def _latest(evaluator: NodeEvaluator, state: State, members: list[PodInfo], slots: Numbers, ready_at: Numbers) -> Mask:
    """Just enough of the nodes that come free last, so that the others stay open to pods of any run time.

    Of those that come free together, the members keep the ones that they hold.
    """
    rows = np.flatnonzero(slots)
    held = np.isin(rows, [state.nodes.by_name[each.node].row for each in members if each.node in state.nodes.by_name])
    order = rows[np.lexsort((evaluator.cycle(state).index.name_order()[rows], ~held, -ready_at[rows]))]
    latest = np.zeros(len(slots), np.bool_)
    latest[order[: np.searchsorted(np.cumsum(slots[order]), len(members)) + 1]] = True
    return latest


def _as_pods_end(
    evaluator: NodeEvaluator, state: State, members: list[PodInfo], now: float, ended: list[Ending]
) -> Iterator[tuple[float, Numbers, Numbers]]:
    """Each time at which there are enough slots for the smallest member: the slots by row, and when each last grew."""
    shapes, nodes = one_of_each(members), state.nodes
    smallest = least_requests(shapes)
    suitable = evaluator.suitable_for_any(state, shapes) & nodes.allocatable.cover(smallest, ALL_ROWS)
    free = {resource: nodes.free[resource].copy() for resource, _ in smallest}
    lacking = np.minimum.reduce([devices_to_free(evaluator, state, each) for each in shapes])
    suitable &= lacking < math.inf
    slots = nodes.free.slots(smallest, len(members)) * (suitable & (lacking == 0))
    total, ready_at, cycle = int(slots.sum()), np.zeros(nodes.size), evaluator.cycle(state)
    for at, endings in groupby(cycle.memo(Endings).in_order(cycle, suitable, now), itemgetter(0)):
        evaluator.check_time()
        if at > now + HORIZON_SECONDS:
            return
        for ending in endings:
            _, row, entry = ending
            ended.append(ending)
            for resource, column in free.items():
                column[row] += entry.pod.signature.request(resource)
            if lacking.item(row) > 0:
                lacking[row] -= most_devices(state, entry)
                if lacking.item(row) > 0:
                    continue
            if (more := min(free[resource].item(row) // size for resource, size in smallest) - slots.item(row)) > 0:
                total, slots[row], ready_at[row] = total + more, slots[row] + more, at
        if total >= len(members):
            yield at, slots, ready_at
