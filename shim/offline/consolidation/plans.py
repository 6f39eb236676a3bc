"""`shim consolidate`: for each waiting job alone, the moves after which the planner would start it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from shim.cache.pod_info import GangKey, PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.framework.gang import is_placeholder
from shim.model.errors import UserError
from shim.offline.consolidation.search import MoveSearch, Step
from shim.offline.reading.shapes import Json
from shim.offline.reading.tree import excerpt
from shim.offline.scenario import Scenario
from shim.offline.verdicts import Verdict, explain_pods
from shim.planner.assignment import AllocationRequest
from shim.planner.decisions import UNSCHEDULABLE
from shim.simulator.dry_run import DryRun, dry_run


class Move(NamedTuple):
    entry: PodInfo
    to: str


@dataclass
class Consolidation:
    pod: str
    """It stands for its gang, and for the pods that no rule can tell from it."""
    moves: list[Move] | None = None
    """None if no way was found."""
    placed: list[PodInfo] = field(default_factory=list)
    proven: bool = True
    message: str = ""

    def as_json(self) -> Json:
        moves = [{"pod": each.pod.key, "from": each.node, "to": to} for each, to in self.moves or ()]
        placed = [{"pod": each.pod.key, "node": each.node} for each in self.placed]
        found = {"moves": None if self.moves is None else moves, "placed": placed}
        return {"pod": self.pod, **found, "proven": self.proven, "message": self.message}


def consolidate(scenario: Scenario, names: list[str]) -> Iterator[Consolidation]:
    """For the jobs of the pods that are named, or else for all that wait."""
    if scenario.doubt:
        raise UserError(f"no move can be proposed, because running pods may be protected: {scenario.doubt}")
    gangs = set[GangKey | None]()
    for verdict in explain_pods(scenario, names, estimating=False):
        if (pod := verdict.pods[0]).node:
            raise UserError(f"pod {excerpt(pod.key)} does not wait: it is on {excerpt(pod.node)}")
        if not (verdict.entry.gang and verdict.entry.gang in gangs):
            gangs.add(verdict.entry.gang)
            yield _consolidation(scenario, verdict)


def _consolidation(scenario: Scenario, verdict: Verdict) -> Consolidation:
    pod, entry = verdict.pods[0], verdict.entry
    if verdict.foreign:
        return Consolidation(pod.key, message=f"it is for {pod.scheduler}; add --all to plan it as ours")
    if verdict.wait and not (
        verdict.wait.reason == UNSCHEDULABLE or (entry.gang and pod.uid in scenario.state.pending)
    ):
        return Consolidation(pod.key, message=verdict.wait.message)
    first = _try_alone(scenario, verdict.state, entry)
    if pod.uid in first.placed:
        return Consolidation(pod.key, [], list(first.placed.values()))
    if not any(wait.reason == UNSCHEDULABLE for wait in first.waiting.values()):
        return Consolidation(pod.key, message=first.waiting[pod.uid].message)
    state, last = first.state.fork(), first
    state.unassign([state.pods[uid] for uid in first.waiting if uid in state.holds])
    if not (request := _request(scenario, state, state.pods[pod.uid])).members:
        return Consolidation(pod.key, message=first.waiting[pod.uid].message)

    def planner_agrees(step: Step) -> bool:
        nonlocal last
        after = step.state.fork()
        after.unassign(request.members)
        last = _try_alone(scenario, after, entry)
        return pod.uid in last.placed

    step, proven = MoveSearch(NodeEvaluator(scenario.profile), state, request, scenario.now).run(planner_agrees)
    if step is None:
        why = "no moves would make room for it" if proven else "the search found no moves before it gave up"
        return Consolidation(pod.key, proven=proven, message=why)
    moves = [Move(each, step.state.pods[each.pod.uid].node) for each in step.moved]
    return Consolidation(pod.key, moves, [each for each in last.placed.values() if not is_placeholder(each)], proven)


def _try_alone(scenario: Scenario, state: State, entry: PodInfo) -> DryRun:
    """With its gang, and without preemption."""
    state = state.fork()
    company = list(state.members_of(entry.gang)) if entry.gang else [state.pods[entry.pod.uid]]
    for each in company:
        state.put(replace(each, pod=replace(each.pod, preempts=False)))
    return dry_run(state, scenario.profile, scenario.now, only=[each.pod.uid for each in company])


def _request(scenario: Scenario, state: State, entry: PodInfo) -> AllocationRequest:
    """What its gang lacks of its minimum, or else the pod alone."""
    gang = entry.gang and scenario.profile.read_gang(state, entry.gang)
    if not (gang and (needs := gang.shortfall(gang.placed))):
        return AllocationRequest.of(entry)
    members = tuple(each for each in gang.pending if needs[gang.group_of(each)])
    return AllocationRequest(members, needs, {each.pod.uid: gang.group_of(each) for each in members})
