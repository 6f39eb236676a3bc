"""One pod judged alone against a state: every node that it fits, with its scores, and every other with its reasons."""

import numpy as np
from msgspec import Struct

from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.diagnosis import Diagnosis, diagnose
from shim.framework.evaluator import NodeEvaluator
from shim.model.node import Node
from shim.model.quantity import PODS, approximate, spell
from shim.numa.admission import Admitted, may_be_aligned
from shim.numa.allocation import Allocation
from shim.predicates import node_affinity, resources, taints, topology
from shim.predicates.rule import ALL_ROWS, CycleState
from shim.scoring import images
from shim.scoring.registry import RELATIVE


class Fit(Struct, frozen=True):
    scores: dict[str, int]
    """By rule, already weighted."""
    allocation: Allocation | None
    """What the kubelet would give an aligned pod."""

    @property
    def score(self) -> int:
        return sum(self.scores.values())


class Explanation(Struct, frozen=True):
    fits: dict[str, Fit]
    """The node that the judge would choose first, then by score."""
    rejected: dict[str, list[str]]
    details: dict[str, str]
    """By node, the numbers behind a topology refusal."""
    message: str
    """Empty if it fits somewhere."""


def explain(evaluator: NodeEvaluator, state: State, entry: PodInfo) -> Explanation:
    """Nodes only: what the pod's queue or gang has to say is in the planner's Wait."""
    if entry.node:
        state = state.fork()
        state.unassign([entry])
    cycle = evaluator.cycle(state)
    diagnosis, names = diagnose(cycle, entry.pod), state.nodes.names
    fits = _fits(evaluator, cycle, entry, diagnosis)
    # Where the kubelet has a say, its replay can overrule the scores.
    chosen = evaluator.select(state, entry) if fits and may_be_aligned(entry.pod.signature.numa_request) else None
    first = chosen.node if chosen else ""
    rejected: dict[str, list[str]] = {}
    for reason, nodes in (
        {diagnosis.obstacle: cycle.index.present} if diagnosis.obstacle else diagnosis.reasons
    ).items():
        for row in np.flatnonzero(nodes).tolist():
            rejected.setdefault(names[row], []).append(reason)
    return Explanation(
        fits=dict(sorted(fits.items(), key=lambda item: (item[0] != first, -item[1].score, item[0]))),
        rejected=dict(sorted(rejected.items())),
        details={names[row]: detail for row, detail in diagnosis.details.items()},
        message="" if fits else diagnosis.message,
    )


def nearest_misses(state: State, entry: PodInfo, explanation: Explanation, most: int) -> dict[str, str]:
    """By node, the numbers: first where only the kubelet objects, then where the least is lacking, then the rest."""
    pod, misses = entry.pod, list[tuple[float, str, str]]()
    asked = {resources.reason(name): (name, size) for name, size in pod.signature.requests}
    has_room = resources.suffice(state.nodes.free, pod.signature.requests, ALL_ROWS)
    for node, reasons in explanation.rejected.items():
        info = state.nodes.by_name[node]
        if node in explanation.details:
            misses.append((0, node, explanation.details[node]))
        elif lacking := [asked[reason] for reason in reasons if reason in asked]:
            held = dict(pod.signature.requests) if node == entry.node else {}
            free = {name: max(int(state.nodes.free[name][info.row]) + held.get(name, 0), 0) for name, _ in lacking}
            words = (_shortage(name, size, free[name], info) for name, size in lacking)
            misses.append((sum(1 - free[name] / size for name, size in lacking), node, "; ".join(words)))
        elif info.node and has_room[info.row] and (bar := _bar(info.node, entry, reasons)):
            misses.append((float("inf"), node, f"has room, but {bar}"))
    return {node: words for _, node, words in sorted(misses)[:most]}


def _shortage(resource: str, size: int, free: int, info: NodeInfo) -> str:
    total = info.node.allocatable.get(resource, 0) if info.node else 0
    if resource == PODS:
        return f"already has its limit of {total} pods"
    # Rounding must not hide a small shortage.
    say = spell if approximate(resource, size) == approximate(resource, free) else approximate
    left = f"{say(resource, free)} of {approximate(resource, total)} free" if total else "the node has none"
    return f"needs {say(resource, size)} {resource}, {left}"


def _bar(node: Node, entry: PodInfo, reasons: list[str]) -> str:
    """The taints or the labels of `nodeSelector` that keep the pod off."""
    placement = entry.pod.signature.placement
    if taints.TAINTED in reasons:
        barring = (each for each in node.taints if each.effect != "PreferNoSchedule" and not placement.tolerates(each))
        return "the pod does not tolerate " + ", ".join(
            f"{t.key}{t.value and '='}{t.value}:{t.effect}" for t in barring
        )
    unmet = [each for each in placement.selector.requirements if not each.accepts(node.labels.get(each.key))]
    labels = ", ".join(f"{each.key}={','.join(each.values)}" for each in unmet)
    return f"lacks the label {labels}" if labels and node_affinity.MISMATCH in reasons else ""


def _fits(evaluator: NodeEvaluator, cycle: CycleState, entry: PodInfo, diagnosis: Diagnosis) -> dict[str, Fit]:
    pod, feasible = entry.pod, diagnosis.feasible
    if not feasible.any():
        return {}
    evaluator.score_cache.of(cycle, pod)  # brings the strategy up to date
    rules = evaluator.score_cache.scores(cycle, pod.signature, ALL_ROWS)
    rules["image locality"] = images.scores(cycle.index, pod.signature.images)
    rules |= {name: scores for name, score in RELATIVE.items() if (scores := score(cycle, pod, feasible)) is not None}
    columns = {name: np.broadcast_to(scores, feasible.shape).tolist() for name, scores in rules.items()}
    fits = {}
    for row in np.flatnonzero(feasible).tolist():
        info = cycle.state.nodes.at(row)
        verdict = topology.verdict(cycle, info, pod.signature.numa_request)
        allocation = verdict.allocation if isinstance(verdict, Admitted) else None
        fits[info.name] = Fit({name: int(column[row]) for name, column in columns.items()}, allocation)
    return fits
