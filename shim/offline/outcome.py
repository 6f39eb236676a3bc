"""What becomes of every pod of a scenario: ours, other schedulers', and those that reach no scheduler."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from shim.cache.event_handlers import observe_pod
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.model.pod import Pod
from shim.offline.foreign import carry_over, followed_by, foreign_dry_run, foreign_view, with_binds_landed
from shim.offline.rollout import stalls
from shim.offline.scenario import UNCERTAIN, Scenario
from shim.planner.decisions import Wait
from shim.simulator.dry_run import DryRun, dry_run

Progress = Callable[[int], None] | None


def play(scenario: Scenario, progress: Progress = None) -> DryRun:
    state, foreign, denied = scenario.state, dict(scenario.foreign), dict(scenario.denied)
    outcome = _take_turns(scenario, state, foreign.values(), progress)

    # Where the new pods do not fit even without the old ones, that is the plainer cause.
    stalled = [
        each for each in stalls(scenario) if outcome.waiting.keys().isdisjoint(p.uid for p in each.manifest.pods)
    ]
    if stalled:
        state = state.fork()
        for stall in stalled:
            denied |= stall.waits
            for uid in stall.waits:
                state.drop(uid)
                foreign.pop(uid, None)
            for pod in stall.old:
                scenario.put_back(state, pod)
        outcome = _take_turns(scenario, state.fork(), foreign.values(), progress)

    if outcome.victims and scenario.doubt:
        hopeful, state = outcome, state.fork()
        for uid in list(state.pending):
            observe_pod(state, replace(state.pods[uid].pod, preempts=False))
        meek = [replace(pod, preempts=False) for pod in foreign.values()]
        outcome = _take_turns(scenario, state.fork(), meek, progress)
        for uid in outcome.waiting.keys() & hopeful.placed.keys():
            outcome.waiting[uid] = uncertain(outcome.waiting[uid].entry, scenario)
    for uid, entry in list(outcome.placed.items()):
        if wait := unconfirmed(entry, entry.node, scenario):
            del outcome.placed[uid]
            outcome.waiting[uid] = wait
    outcome.waiting |= denied
    return outcome


def unconfirmed(entry: PodInfo, node: str, scenario: Scenario) -> Wait | None:
    if not (kinds := scenario.unread(entry.pod)):
        return None
    why = f"it fits on {node}, but no {' or '.join(kinds)} could be read, and one may hold it back"
    return Wait(entry.unassigned(), UNCERTAIN, why)


def uncertain(entry: PodInfo, scenario: Scenario) -> Wait:
    return Wait(entry, UNCERTAIN, f"it needs room that other pods hold, and they may be protected: {scenario.doubt}")


def _take_turns(scenario: Scenario, state: State, foreign: Collection[Pod], progress: Progress) -> DryRun:
    """Ours, then the others', then ours again, since they may have waited to be near one of those."""
    now = scenario.now
    ours = dry_run(state, scenario.profile, now, progress=progress)
    if not foreign:
        return ours
    state = with_binds_landed(ours, scenario.profile, now)
    theirs = foreign_dry_run(foreign_view(state, foreign), scenario.foreign_profile, now, [p.uid for p in foreign])
    both = followed_by(ours, replace(theirs, state=carry_over(state, theirs, scenario.profile, now)))
    return followed_by(both, dry_run(both.state, scenario.profile, now)) if theirs.placed and ours.waiting else both
