"""Searches that found no victims. While nothing changes, the next pod of the same kind need not search again."""

from collections.abc import Hashable
from typing import NamedTuple

from cachetools import LRUCache

from shim.cache.pod_info import PodInfo
from shim.framework.evaluator import NodeEvaluator
from shim.model.pod import Pod
from shim.planner.preemption.laws import Laws, Obstacle


class Failure(NamedTuple):
    obstacle: tuple[PodInfo, Obstacle] | None
    met_gangs: bool
    contender: Pod | None = None
    """A pod of kube-scheduler's that would take the victims' room."""


_Failures = LRUCache[Hashable, Failure]


def known_failures(evaluator: NodeEvaluator, laws: Laws) -> _Failures:
    """Those on a state that no search can tell from this one, by `search_key`."""
    state, memos = laws.state, evaluator.cycle(laws.state).memos
    shared = state.nodes.by_name, state.listers.budgets, state.listers.priority_classes, state.foreign_pending
    generations = (
        state.quotas.generation,
        state.quotas.layout,
        state.extensions.generations(state),
        evaluator.profile.gang_generation(state),
        *map(id, shared),
    )
    latest: LRUCache[Hashable, tuple[_Failures, object]] = memos.setdefault(Failure, LRUCache(1))
    if generations not in latest:
        latest[generations] = LRUCache(1024), shared  # kept, so that no other object gets their ids
    return latest[generations][0]


def search_key(evaluator: NodeEvaluator, laws: Laws) -> Hashable:
    asker, app = laws.asker, laws.app
    limits = [(limit.account, limit.queue) for limit in app.limits]
    own = app.key if app.charged else "", asker.gang  # whose pods are no victims
    rights = laws.by_priority, laws.may_reclaim, laws.inside
    return evaluator.profile.signature(laws.state, asker.pod), laws.wanted, asker.priority, rights, own, *limits
