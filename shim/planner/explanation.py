"""One pod judged alone against a state: every node that it fits, with its scores, and every other with its reasons."""

import numpy as np
from msgspec import Struct

from shim.cache.entry import Entry
from shim.cache.state import State
from shim.planner.diagnosis import Diagnosis, diagnose
from shim.planner.judge import Judge
from shim.predicates import topology
from shim.predicates.rule import ALL_ROWS, View
from shim.scoring import images
from shim.scoring.registry import RELATIVE
from shim.topology.admission import Admitted, may_be_aligned
from shim.topology.allocation import Allocation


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


def explain(judge: Judge, state: State, entry: Entry) -> Explanation:
    """Nodes only: what the pod's queue or gang has to say is in the planner's Wait."""
    if entry.node:
        state = state.fork()
        state.lift([entry])
    view = judge.view(state)
    diagnosis, names = diagnose(view, entry.pod), state.nodes.names
    fits = _fits(judge, view, entry, diagnosis)
    # Where the kubelet has a say, its replay can overrule the scores.
    chosen = judge.best(state, entry) if fits and may_be_aligned(entry.pod.shape.demand) else None
    first = chosen.node if chosen else ""
    rejected: dict[str, list[str]] = {}
    for reason, nodes in (
        {diagnosis.obstacle: view.index.present} if diagnosis.obstacle else diagnosis.reasons
    ).items():
        for row in np.flatnonzero(nodes).tolist():
            rejected.setdefault(names[row], []).append(reason)
    return Explanation(
        fits=dict(sorted(fits.items(), key=lambda item: (item[0] != first, -item[1].score, item[0]))),
        rejected=dict(sorted(rejected.items())),
        details={names[row]: detail for row, detail in diagnosis.details.items()},
        message="" if fits else diagnosis.message,
    )


def _fits(judge: Judge, view: View, entry: Entry, diagnosis: Diagnosis) -> dict[str, Fit]:
    pod, feasible = entry.pod, diagnosis.feasible
    if not feasible.any():
        return {}
    judge.standings.of(view, pod)  # brings the strategy up to date
    rules = judge.standings.scores(view, pod.shape, ALL_ROWS)
    rules["image locality"] = images.scores(view.index, pod.shape.images)
    rules |= {name: scores for name, score in RELATIVE.items() if (scores := score(view, pod, feasible)) is not None}
    columns = {name: np.broadcast_to(scores, feasible.shape).tolist() for name, scores in rules.items()}
    fits = {}
    for row in np.flatnonzero(feasible).tolist():
        info = view.state.nodes.at(row)
        verdict = topology.verdict(view, info, pod.shape.demand)
        allocation = verdict.allocation if isinstance(verdict, Admitted) else None
        fits[info.name] = Fit({name: int(column[row]) for name, column in columns.items()}, allocation)
    return fits
