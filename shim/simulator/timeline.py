"""Plays a cluster forward: the live planner, and a clock that jumps to the next arrival, ending or timer."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from shim.cache.context import Context
from shim.cache.pod_info import PodInfo
from shim.cache.run_times import expected_end, run_time
from shim.cache.state import State
from shim.framework.profile import Profile
from shim.model.pod import Pod
from shim.planner.decisions import Bind, Decision, FailGang, Preempt, Wait
from shim.simulator.cluster import SimulatedCluster

_IDLE_SECONDS = 86_400.0
"""With nothing left to arrive or end, the planner's own timers are followed for this long."""


class Arrival(Struct, frozen=True):
    at: float
    pods: Callable[[], Iterable[Pod]]
    """Called when they are due, so that a long trace's pods are not all in memory."""
    duration: float
    """How long each really runs. The planner is not told."""


class Run(Struct, gc=False):
    """One pod's time on a node."""

    uid: str
    """Its `first_uid`."""
    entry: PodInfo
    queue: str
    start: float
    end: float = inf
    evicted: bool = False


class Timeline(SimulatedCluster):
    """The state's own pods run for their run time, or for ever. A victim leaves at once, and starts from scratch."""

    def __init__(self, state: State, profile: Profile, now: float) -> None:
        super().__init__(Context(state), profile, now)
        self.runs: list[Run] = []
        """In the order of their starts. Without the pods that were running at first."""
        self.waits: dict[str, Wait] = {}
        """By UID, the last word on each pod that has not started."""
        self._running: dict[str, Run] = {}
        self._durations: dict[str, float] = {}
        self._endings: list[tuple[float, str]] = []
        self._ends_at: dict[str, float] = {}
        """Which of a UID's endings still holds."""
        self.planner.update(state, state.pods, now)
        for uid, entry in state.pods.items():
            self._end_at(entry.pod.deletion_time if entry.pod.deleting else expected_end(state.quotas, entry, now), uid)

    def play(self, arrivals: Iterable[Arrival] = ()) -> Iterator[float]:
        """Yields each time at which the planner has come to rest. The arrivals are in order of time."""
        coming, active_at = iter(arrivals), self.now
        arrival = next(coming, None)
        while True:
            self._end_due_pods()
            while arrival and arrival.at <= self.now:
                pods = list(arrival.pods())
                self._durations |= {pod.uid: arrival.duration for pod in pods}
                self.write(pods)
                arrival = next(coming, None)
            self._settle()
            yield self.now
            event = min(arrival.at if arrival else inf, self._endings[0][0] if self._endings else inf)
            timer = self.next_time() or inf
            if event == inf and timer > active_at + _IDLE_SECONDS:
                return
            self.now = max(min(event, timer), self.now)
            active_at = self.now if event <= timer else active_at

    def _settle(self) -> None:
        while True:
            before = self.state
            self._record(self.plan())
            if self.state is before and not self.planner.has_work and self.planner.requeuer.next_time(before) != 0:
                return

    def _record(self, decisions: list[Decision]) -> None:
        """Statuses are not written: nobody reads them here."""
        self.carry_out(each for each in decisions if not isinstance(each, Wait))
        for decision in decisions:
            match decision:
                case Bind(entry) if not entry.pod.membership.placeholder:
                    self._start(self.state.pods[entry.pod.uid])
                case Wait(entry) if entry.pod.uid in self.state.pending:
                    self.waits[entry.pod.uid] = decision
                case Preempt():
                    self.remove(decision.victims)
                    self.write([pod for victim in decision.victims if (pod := self._evict(victim))])
                case FailGang(members):
                    for member in members:
                        self._stop(member.pod.uid, evicted=True)

    def _start(self, entry: PodInfo) -> None:
        uid, quotas = entry.pod.uid, self.state.quotas
        self.waits.pop(uid, None)
        self._running[uid] = Run(first_uid(uid), entry, quotas.apps[entry.app].queue.path, self.now)
        self.runs.append(self._running[uid])
        self._end_at(self.now + self._durations.get(uid, run_time(quotas, entry) or inf), uid)

    def _end_at(self, time: float, uid: str) -> None:
        if time < inf:
            self._ends_at[uid] = time
            heappush(self._endings, (time, uid))

    def _end_due_pods(self) -> None:
        ended = []
        while self._endings and self._endings[0][0] <= self.now:
            time, uid = heappop(self._endings)
            if self._ends_at.get(uid) == time and (entry := self.state.pods.get(uid)):
                ended.append(entry)
                self._stop(uid, evicted=False)
                self._durations.pop(uid, None)
        self.remove(ended)

    def _stop(self, uid: str, evicted: bool) -> None:
        self._ends_at.pop(uid, None)
        if run := self._running.pop(uid, None):
            run.end, run.evicted = self.now, evicted

    def _evict(self, victim: PodInfo) -> Pod | None:
        """Returns the pod that its controller makes in its place."""
        pod = victim.pod
        self._stop(pod.uid, evicted=True)
        if pod.owner is None or pod.deleting or pod.membership.placeholder or not victim.app:
            return None
        # The claims that were made for it stand for its replacement's, and name their owner by UID.
        uid = pod.uid if _owns_claims(pod) else f"{first_uid(pod.uid)}#{next(self._serial)}"
        if pod.uid in self._durations:
            self._durations[uid] = self._durations.pop(pod.uid)
        pending = replace(pod, node="", nominated="", prediction="", phase="Pending", started=0.0, scheduled=0.0)
        return replace(pending, uid=uid, created=self.now)


def _owns_claims(pod: Pod) -> bool:
    mounts = pod.signature.mounts.claims if pod.signature.mounts else ()
    return any(generated for _, generated in pod.claims) or any(mount.ephemeral for mount in mounts)


def first_uid(uid: str) -> str:
    """Of the pod that first arrived, of which this one may be a replacement."""
    return uid.partition("#")[0]
