"""A dry run: the live planner on a simulated cluster, as if all delays had passed and victims left at once."""

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from shim.cache.context import Context
from shim.cache.pod_info import NOMINATED, PodInfo
from shim.cache.state import State
from shim.framework.profile import Profile
from shim.model.pod import Pod
from shim.planner.decisions import GATED, WAITING_FOR_GANG, Bind, Decision, Preempt, Wait
from shim.simulator.cluster import SimulatedCluster

PREEMPTED = "Preempted"
GATED_MESSAGE = "Scheduling is blocked due to non-empty scheduling gates"

_SLICE = 2000


class DryRun(Struct):
    state: State
    """As it is at the end."""
    placed: dict[str, PodInfo] = {}
    """By UID, in the order of placement, placeholders too."""
    waiting: dict[str, Wait] = {}
    victims: dict[str, list[PodInfo]] = {}
    """By the key of the pod that they make room for. A gang's stand under its first member."""


def dry_run(
    state: State,
    profile: Profile,
    now: float,
    only: Iterable[str] | None = None,
    progress: Callable[[int], None] | None = None,
) -> DryRun:
    """Place the pending pods, or `only` some."""
    run, asked, final = _Run(state, profile, now), list(state.pods if only is None else only), False
    run.planner.update(state, asked, now)
    while True:
        decisions = run.plan(lambda count: count >= _SLICE, _SLICE)
        run.record(decisions)
        if progress:
            progress(len(run.result.placed) + len(run.result.waiting))
        if decisions or run.planner.has_work or run.planner.requeuer.next_time(run.state) == 0:
            continue
        if final or not (run.result.waiting or any(uid in run.state.pending for uid in asked)):
            return run.close(asked)
        if not run.let_time_pass():
            final = True
            run.planner.requeue_all(run.state)  # so that the numbers in the messages are those of the end


class _Run(SimulatedCluster):
    def __init__(self, state: State, profile: Profile, now: float) -> None:
        super().__init__(Context(state), profile.with_settings(honour_delays=False), now)
        self.result = DryRun(state)
        self._binds: list[Bind] = []
        """Not carried out until some pod is left waiting: to all others, an assumed pod is as good as a bound one."""
        self._recreated: set[str] = set()

    def record(self, decisions: list[Decision]) -> None:
        result = self.result
        self.carry_out(each for each in decisions if not isinstance(each, Bind | Wait))
        for decision in decisions:
            match decision:
                case Bind(entry, replaces):
                    self._binds.append(decision)
                    result.placed[entry.pod.uid] = entry
                    result.waiting.pop(entry.pod.uid, None)
                    if replaces:
                        self.remove([replaces])
                    if replaces and (victims := result.victims.pop(replaces.pod.key, None)):
                        result.victims.setdefault(entry.pod.key, []).extend(victims)
                case Wait(entry):
                    result.waiting[entry.pod.uid] = decision
                case Preempt(nominees):
                    self.remove(decision.victims)
                    self.write([pod for victim in decision.victims if (pod := self._evicted(victim, nominees[0]))])

    def let_time_pass(self) -> bool:
        """Let the binds land, and the departing pods go if a nominee waits. False if there are none."""
        before, binds, self._binds = self.state, self._binds, []
        awaited = any(hold.app and hold.status is NOMINATED for hold in before.holds.values())
        self.carry_out(binds)
        self.remove(entry for entry in before.leaving.values() if entry.departing and awaited)
        return self.state is not before

    def close(self, asked: list[str]) -> DryRun:
        result, state = self.result, self.state
        placed = {uid: entry for uid, entry in result.placed.items() if uid in state.pods}
        waiting = {
            uid: wait for uid, wait in result.waiting.items() if uid in state.pending or wait.reason == PREEMPTED
        }
        for entry in (state.pods[uid] for uid in asked if uid in state.pending):
            if entry.pod.gated:
                waiting[entry.pod.uid] = Wait(entry, GATED, GATED_MESSAGE)
            elif entry.pod.uid not in waiting:  # it would take over a placeholder that is not bound here
                waiting[entry.pod.uid] = Wait(entry, WAITING_FOR_GANG, "its placeholder has not been bound yet")
        return DryRun(state, placed, waiting, result.victims)

    def _evicted(self, victim: PodInfo, nominee: PodInfo) -> Pod | None:
        """A victim that this run placed is pending again, but only once, so that the run ends."""
        uid = victim.pod.uid
        self.result.victims.setdefault(nominee.pod.key, []).append(victim)
        placed = self.result.placed.pop(uid, None)
        if placed is None or victim.pod.membership.placeholder:
            return None
        if uid in self._recreated:
            why = f"it would start on {victim.node}, and be evicted for {nominee.pod.key}"
            self.result.waiting[uid] = Wait(victim.unassigned(), PREEMPTED, why)
            return None
        self._recreated.add(uid)
        return replace(placed.pod, nominated="")
