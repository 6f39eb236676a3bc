"""What becomes of every pod of a scenario: ours, other schedulers', and those that reach no scheduler."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from shim.cache.entry import Entry
from shim.cache.events import observe_pod
from shim.cache.state import State
from shim.model.pod import Pod
from shim.offline.denials import UNCERTAIN
from shim.offline.foreign import carry_over, foreign_view, rehearse_foreign, with_binds_landed
from shim.offline.rollout import stalls
from shim.offline.scenario import Scenario
from shim.planner.decisions import Wait
from shim.planner.rehearsal import PREEMPTED, Rehearsal, rehearse

Progress = Callable[[int], None] | None


@dataclass
class Outcome:
    state: State
    """As it is at the end."""
    placed: dict[str, Entry] = field(default_factory=dict)
    waiting: dict[str, Wait] = field(default_factory=dict)
    victims: dict[str, list[Entry]] = field(default_factory=dict)
    """By the key of the pod that they make room for."""

    def add(self, rehearsal: Rehearsal, state: State) -> None:
        self.state = state
        self.placed |= rehearsal.placed
        for key, victims in rehearsal.victims.items():
            self.victims.setdefault(key, []).extend(victims)
            for victim in victims:
                if (uid := victim.pod.uid) in self.placed and uid not in state.pods:
                    del self.placed[uid]
                    why = f"it would start on {victim.node}, and be evicted for {key}"
                    self.waiting[uid] = Wait(victim.uncharged(), PREEMPTED, why)
        self.waiting = {uid: w for uid, w in (self.waiting | rehearsal.waiting).items() if uid not in self.placed}


def play(scenario: Scenario, progress: Progress = None) -> Outcome:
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
                observe_pod(state, pod)
        outcome = _take_turns(scenario, state.fork(), foreign.values(), progress)

    if outcome.victims and scenario.doubt:
        hopeful, state = outcome, state.fork()
        for uid in list(state.pending):
            observe_pod(state, replace(state.pods[uid].pod, preempts=False))
        meek = [replace(pod, preempts=False) for pod in foreign.values()]
        outcome = _take_turns(scenario, state.fork(), meek, progress)
        for uid in outcome.waiting.keys() & hopeful.placed.keys():
            outcome.waiting[uid] = uncertain(outcome.waiting[uid].entry, scenario)
    outcome.waiting |= denied
    return outcome


def uncertain(entry: Entry, scenario: Scenario) -> Wait:
    return Wait(entry, UNCERTAIN, f"it needs room that other pods hold, and they may be protected: {scenario.doubt}")


def _take_turns(scenario: Scenario, state: State, foreign: Collection[Pod], progress: Progress) -> Outcome:
    """Ours, then the others', then ours again, since they may have waited to be near one of those."""
    outcome, now = Outcome(state), scenario.now
    ours = rehearse(state, scenario.settings, now, progress=progress)
    outcome.add(ours, ours.state)
    if foreign:
        state = with_binds_landed(ours.state, ours.placed, now)
        view = foreign_view(state, foreign)
        theirs = rehearse_foreign(view, scenario.foreign_settings, now, [pod.uid for pod in foreign])
        outcome.add(theirs, carry_over(state, theirs, now))
        if theirs.placed and ours.waiting:
            ours = rehearse(outcome.state, scenario.settings, now)
            outcome.add(ours, ours.state)
    return outcome
