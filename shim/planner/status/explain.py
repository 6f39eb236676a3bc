"""One pod alone against a state: every node that it fits, with its scores, and every other with its reasons."""

from collections.abc import Hashable

import numpy as np
from msgspec import Struct

from shim.cache.columns import ALL_ROWS
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.cycle import Confirmed, Miss
from shim.framework.diagnosis import diagnose
from shim.framework.evaluator import NodeEvaluator, confined, confirm
from shim.framework.node_attributes import Mask
from shim.model.pod import Pod
from shim.planner import quota
from shim.planner.allocator import select_with_room


class Fit(Struct, frozen=True):
    scores: dict[str, int]
    """By name, already weighted."""
    choices: tuple[Hashable, ...]
    """What `confirm` chose there."""

    @property
    def score(self) -> int:
        return sum(self.scores.values())


class Explanation(Struct, frozen=True):
    fits: dict[str, Fit]
    """The node that would be chosen first, then by score."""
    rejected: dict[str, list[str]]
    misses: dict[str, Miss]
    """By node, the numbers behind a rejection."""
    message: str
    """Empty if it fits somewhere."""
    choices: tuple[Hashable, ...]
    """All that it would get on the first node."""

    @property
    def details(self) -> dict[str, str]:
        return {node: miss.detail for node, miss in self.misses.items()}


def explain(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> Explanation:
    """Nodes only: what the pod's gang has to say, or a limit that holds on all nodes, is in the planner's Wait."""
    if entry.node:
        state = state.fork()
        state.unassign([entry])
    diagnosis, names = (
        diagnose(evaluator, state, entry.pod, quota.full_flavors(evaluator, state, entry)),
        state.nodes.names,
    )
    chosen = select_with_room(evaluator, state, entry)  # `confirm` can overrule the scores
    fits = _fits(evaluator, state, confined(state, entry.pod), diagnosis.feasible) if chosen else {}
    first = chosen.node if chosen else ""
    reasons = (
        {diagnosis.pre_filter: evaluator.cycle(state).index.present} if diagnosis.pre_filter else diagnosis.reasons
    )
    rejected: dict[str, list[str]] = {}
    for reason, nodes in reasons.items():
        for row in np.flatnonzero(nodes).tolist():
            rejected.setdefault(names[row], []).append(reason)
    misses = {row: Miss(detail, 0) for row, detail in diagnosis.details.items()}
    for plugin in evaluator.profile.implementing("misses"):
        misses |= plugin.misses(evaluator.cycle(state), confined(state, entry.pod), diagnosis.reasons)
    return Explanation(
        fits=dict(sorted(fits.items(), key=lambda item: (item[0] != first, -item[1].score, item[0]))),
        rejected=dict(sorted(rejected.items())),
        misses={names[row]: miss for row, miss in misses.items()},
        message="" if fits else diagnosis.message,
        choices=chosen.choices if chosen else (),
    )


def _fits(evaluator: NodeEvaluator, state: State, pod: Pod, feasible: Mask) -> dict[str, Fit]:
    cycle = evaluator.cycle(state)
    plugins, scores = (
        evaluator.profile.active(cycle, pod),
        evaluator.score_cache.by_name(cycle, pod.signature, ALL_ROWS),
    )
    scores |= {each.name: relative for each in plugins if (relative := each.score(cycle, pod, feasible)) is not None}
    columns = {name: np.broadcast_to(each, feasible.shape).tolist() for name, each in scores.items()}
    fits = {}
    for row in np.flatnonzero(feasible).tolist():
        verdict = confirm(cycle, pod, plugins, node := state.nodes.at(row))
        choices = verdict.choices if isinstance(verdict, Confirmed) else ()
        fits[node.name] = Fit({name: int(column[row]) for name, column in columns.items()}, choices)
    return fits
