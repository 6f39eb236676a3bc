"""Runs the node plugins for one pod on one state: does it fit on this node, and which node is best?"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from cachetools import Cache
from msgspec.structs import replace

from shim.cache.affinity_index import ANY_CHANGE
from shim.cache.affinity_queries import affinity_queries
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import ASSUMED, PodInfo
from shim.cache.state import State
from shim.cache.untracked_counts import UntrackedCounts
from shim.framework.cycle import Confirmed, CycleState, Rejected
from shim.framework.interface import NodePlugin
from shim.framework.node_attributes import Mask, NodeIndex, Numbers
from shim.framework.profile import Profile
from shim.framework.score_cache import UNFIT, NodeScores, ScoreCache
from shim.model import memos
from shim.model.placement import Placement
from shim.model.pod import Pod
from shim.model.selectors import Selector
from shim.model.signature import PodSignature

MANY_LABEL_GROUPS = 1000
_SECOND_BESTS = 4
"""How many nodes are compared, at most, while `confirm` passes each with a `second_best` score."""
_PLAIN = Confirmed()


class OverdueError(Exception):
    """A search has used up its time. It worked on a fork, so there is nothing to undo."""


class NodeEvaluator:
    """Holds only memos, so its answers depend on the state alone. For one thread at a time."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._overdue: Callable[[], bool] | None = None
        self._strict = True
        self._index = NodeIndex()
        self._memos: dict[Hashable, Any] = {}
        self._all_nodes = frozenset(profile.implementing("filter", "score"))
        self._forget()

    def _forget(self) -> None:
        self.score_cache, self._binpack_cache = ScoreCache(self.profile), ScoreCache(self.profile)
        for each in self._memos.values():
            if isinstance(each, Cache):  # the others follow the state, and would be costly to make again
                each.clear()
        self._index.forget()
        self._memo_generation = memos.generation

    @property
    def is_stale(self) -> bool:
        """A bulky pod, or half of all pods, has gone since the memos were last emptied."""
        return self._memo_generation != memos.generation

    def tidy(self) -> None:
        if self.is_stale:
            self._forget()

    def swap_memos(self, other: "NodeEvaluator") -> None:
        """So that what one has worked out serves the other. Neither may be in use."""
        self.__dict__, other.__dict__ = other.__dict__, self.__dict__

    @contextmanager
    def until(self, overdue: Callable[[], bool] | None, strict: bool = True) -> Iterator[None]:
        """In the block, evaluation raises OverdueError once `overdue` says so: any if `strict`, else a long one."""
        outer = self._overdue, self._strict
        if overdue:
            self._overdue, self._strict = overdue, strict
        try:
            yield
        finally:
            self._overdue, self._strict = outer

    def check_time(self) -> None:
        if self._overdue and self._overdue():
            raise OverdueError

    def cycle(self, state: State, binpack: bool = False) -> CycleState:
        if self._overdue and self._strict:
            self.check_time()
        self._index.follow(state.nodes)
        return CycleState(state, self._index, self._memos, binpack, self.check_time)

    def counts_slowly(self, state: State, entry: PodInfo) -> bool:
        """Its rules are too large to be kept up to date, and their first count would read many sets of labels."""
        if ANY_CHANGE not in entry.queries or len(state.affinity.label_groups) <= MANY_LABEL_GROUPS:
            return False
        return affinity_queries(entry.pod, state.listers).untracked not in self._memos.get(UntrackedCounts, ())

    def suitable(self, state: State, pod: Pod) -> Mask:
        """The nodes that pass the static filters."""
        return self.allowed_by(state, confined(state, pod).signature.placement)

    def suitable_for_any(self, state: State, entries: Iterable[PodInfo]) -> Mask:
        nodes: Mask = np.logical_or.reduce([self.suitable(state, each.pod) for each in entries])
        return nodes

    def allowed_by(self, state: State, placement: Placement) -> Mask:
        return self.profile.suitable(self.cycle(state).index, placement)

    def passing(self, state: State, pod: Pod) -> Mask:
        """The nodes that pass all filters but those that `confirm`, whether or not they have room."""
        nodes, cycle, pod = self.suitable(state, pod).copy(), self.cycle(state), confined(state, pod)
        plugins = self.profile.active(cycle, pod)
        if pre_filter(cycle, pod, plugins):
            return np.zeros_like(nodes)
        for result in (result for plugin in plugins for result in plugin.filter(cycle, pod)):
            nodes &= ~result.nodes
        return nodes

    def constraining(self, state: State, pod: Pod) -> frozenset[NodePlugin]:
        """The plugins whose verdict on the pod could change by what happens beyond the node."""
        cycle = self.cycle(state)
        return frozenset(
            plugin
            for plugin in self.profile.nonlocal_filters
            if plugin.active(cycle, pod)
            and (plugin in self.profile.confirming or plugin.pre_filter(cycle, pod) or any(plugin.filter(cycle, pod)))
        )

    def only_room_counts(self, state: State, pod: Pod) -> bool:
        """Would the pod fit on every suitable node that has room?"""
        local = any(plugin.node_local for plugin in self.profile.active(self.cycle(state), pod))
        return not (local or self.constraining(state, pod))

    def select(self, state: State, entry: PodInfo, within: Mask | None = None, binpack: bool = False) -> PodInfo | None:
        """The pod as assumed on the best node."""
        cycle, pod = self.cycle(state, binpack), confined(state, entry.pod)
        if not state.nodes.count or pre_filter(cycle, pod, plugins := self.profile.active(cycle, pod)):
            return None
        scores = (self._binpack_cache if binpack else self.score_cache).of(cycle, pod.signature)
        totals = scores.totals
        if within is not None or not self._all_nodes.isdisjoint(plugins):
            totals = _filter_and_score(cycle, pod, plugins, totals, within)
        best = _best_confirmed(cycle, pod, plugins, scores, totals)
        return _assumed(cycle, entry, plugins, *best) if best else None

    def fits(self, state: State, entry: PodInfo, node: str) -> PodInfo | None:
        """The pod as assumed on that node, if it fits there."""
        cycle, pod, info = self.cycle(state), confined(state, entry.pod), state.nodes.by_name.get(node)
        if info is None or not state.nodes.free.cover(pod.signature.requests, info.row):
            return None
        plugins = self.profile.active(cycle, pod)
        if pre_filter(cycle, pod, plugins) or not self.profile.suitable(cycle.index, pod.signature.placement)[info.row]:
            return None
        if any(result.nodes[info.row] for plugin in plugins for result in plugin.filter(cycle, pod)):
            return None
        verdict = confirm(cycle, pod, plugins, info)
        return _assumed(cycle, entry, plugins, info, verdict) if isinstance(verdict, Confirmed) else None


def confined(state: State, pod: Pod) -> Pod:
    """The pod as plugins see it: with its queues' `nodes.selector` as a part of its own node selector."""
    entry = state.pods.get(pod.uid) if state.quotas.config.custom else None
    if entry and entry.app and (nodes := state.quotas.apps[entry.app].nodes).requirements:
        return replace(pod, signature=_confined(pod.signature, nodes))
    return pod


@lru_cache(maxsize=128)
def _confined(signature: PodSignature, nodes: Selector) -> PodSignature:
    return replace(signature, placement=replace(signature.placement, selector=signature.placement.selector & nodes))


def pre_filter(cycle: CycleState, pod: Pod, plugins: list[NodePlugin]) -> str:
    """Why no node can take the pod, if none can."""
    reason = pod.signature.unsupported
    for plugin in plugins:
        reason = reason or plugin.pre_filter(cycle, pod)
    return reason


def confirm(cycle: CycleState, pod: Pod, plugins: list[NodePlugin], node: NodeInfo) -> Confirmed | Rejected:
    total = _PLAIN
    for plugin in plugins:
        verdict = plugin.confirm(cycle, pod, node)
        if isinstance(verdict, Rejected):
            return verdict
        if verdict and total is not _PLAIN:
            scores = [each.second_best for each in (total, verdict) if each.second_best is not None]
            verdict = Confirmed(total.choices + verdict.choices, sum(scores) if scores else None)
        total = verdict or total
    return total


def _filter_and_score(
    cycle: CycleState, pod: Pod, plugins: list[NodePlugin], totals: Numbers, within: Mask | None
) -> Numbers:
    feasible = totals > UNFIT
    if within is not None:
        feasible &= within
    for plugin in plugins:
        for result in plugin.filter(cycle, pod):
            feasible &= ~result.nodes
    totals = np.where(feasible, totals, UNFIT)
    for plugin in plugins if feasible.any() else ():
        if (scores := plugin.score(cycle, pod, feasible)) is not None:
            totals += scores
    return totals


def _best_confirmed(
    cycle: CycleState, pod: Pod, plugins: list[NodePlugin], scores: NodeScores, totals: Numbers
) -> tuple[NodeInfo, Confirmed] | None:
    second_bests: list[tuple[float, NodeInfo, Confirmed]] = []
    untried = totals
    while len(second_bests) < _SECOND_BESTS and untried[row := int(untried.argmax())] > UNFIT:
        node = cycle.state.nodes.at(row)
        verdict = confirm(cycle, pod, plugins, node)
        if isinstance(verdict, Rejected):
            scores.rejected[row] = verdict.node_local
        elif verdict.second_best is None:
            return node, verdict
        else:
            second_bests.append((totals[row] + verdict.second_best, node, verdict))
        if untried is totals:
            untried = np.where(scores.rejected, UNFIT, totals)
        untried[row] = UNFIT
    return max(second_bests, key=lambda each: each[0])[1:] if second_bests else None


def _assumed(
    cycle: CycleState, entry: PodInfo, plugins: list[NodePlugin], node: NodeInfo, verdict: Confirmed
) -> PodInfo:
    choices = verdict.choices
    for plugin in plugins:
        choices += plugin.reserve(cycle, entry.pod, node)
    assumed = entry.at(node.name, ASSUMED, choices)
    return cycle.state.priced(assumed) if choices else assumed
