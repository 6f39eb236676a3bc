"""A failed attempt in words for the pods' owners, and as an alarm that says when to try again."""

from shim.cache.entry import NOMINATED, Entry
from shim.cache.state import State
from shim.planner import quota
from shim.planner.allowance import BY_GANG
from shim.planner.arrangement import Arrangement, Unit
from shim.planner.decisions import (
    QUOTA_EXCEEDED,
    REJECTED,
    UNSCHEDULABLE,
    UNSUPPORTED,
    Alarm,
    Decision,
    Outcome,
    Topic,
    Wait,
)
from shim.planner.diagnosis import diagnose
from shim.planner.holds import Patience
from shim.planner.judge import Judge
from shim.planner.prey import Prey, has_guarantee
from shim.predicates import pod_affinity


def rejection(state: State, entry: Entry) -> str:
    """Why the pod's queue starts none of its application's pods."""
    app = state.accounts.apps[entry.app]
    return f"queue {app.queue.path} starts no pod: {app.queue.fault}" if app.queue.fault else app.rejection


def refusal_outright(state: State, unit: Unit) -> Outcome | None:
    """What no node and no eviction can mend. Only a new configuration can, and that wakes every pod."""
    for member in unit.split()[0]:
        rejected = rejection(state, member)
        if cause := rejected or member.pod.shape.obstacle:
            reason = REJECTED if rejected else UNSUPPORTED
            message = cause if len(unit.members) == 1 else f"gang member {member.pod.name}: {cause}"
            return Outcome(waits=[Wait(each.uncharged(), reason, message) for each in unit.members], alarm=Alarm())
    return None


def _another_fits(judge: Judge, state: State, unit: Unit, misfit: Entry) -> bool:
    """The search begins with the hardest member, and ends there if that one fits nowhere."""
    others = {member.pod.shape: member for member in unit.members if member.pod.shape != misfit.pod.shape}
    return any(judge.best(state, member) for member in others.values())


class Setback:
    def __init__(self, judge: Judge, state: State, unit: Unit, closest: Arrangement) -> None:
        misfit = closest.misfit
        assert misfit is not None
        self._unit, self._app = unit, state.accounts.apps[unit.leader.app]
        self._topics: set[Topic] = set()
        self._ceiling: int | None = None
        self._preempts_at: float | None = None
        self.protections: set[str] = set()
        self.excess = quota.excess(state.accounts, self._app, unit.requests) or quota.excess(
            closest.state.accounts, closest.state.accounts.apps[misfit.app], misfit.pod.shape.requests
        )
        self._fits_in_part = bool(closest.placed)
        if self.excess:
            self._topics.add(Topic.QUOTA)
            self._reason, self._message = QUOTA_EXCEEDED, self.excess.message
            by_count = self.excess.resource == quota.APPLICATIONS
            self.curable = not (by_count or quota.beyond_reach(self._app, unit.requests))
            return
        diagnosis = diagnose(judge.view(closest.state), misfit.pod)
        self._reason, self._message = UNSCHEDULABLE, diagnosis.message
        self.curable = bool(diagnosis.curable.any())
        if (needed := sum(unit.needs.values())) > 1:
            fitting = len(closest.placed) or int(_another_fits(judge, state, unit, misfit))
            self._fits_in_part = bool(fitting)
            gist = f"only {fitting} of the {needed} pods that the gang needs fit together"
            self._message = f"{gist}: {self._message}" if diagnosis.reasons or diagnosis.obstacle else gist
        shapes = {member.pod.shape for member in unit.members}
        if pod_affinity.UNWELCOME in diagnosis.reasons or any(shape.affinity or shape.spread for shape in shapes):
            self._topics.add(Topic.PEERS)
        if any(shape.mounts for shape in shapes):
            self._topics.add(Topic.STORAGE)

    def note_prey(self, prey: Prey | None, waited: float) -> None:
        self._ceiling = prey.ceiling if prey else None
        if prey:
            self._topics.add(Topic.BUDGETS)
        if prey and self.excess:  # a victim on any node would do, and a pod becomes one only when it is bound
            self._topics.add(Topic.ANY_NODE)
        if has_guarantee(self._app) and self.curable:
            self._topics.add(Topic.QUEUES)
            if waited < self._app.queue.preemption_delay:
                self._preempts_at = self._unit.leader.pod.created + self._app.queue.preemption_delay

    def outcome(self, state: State, patience: Patience, now: float, *decisions: Decision) -> Outcome:
        members = [state.pods[member.pod.uid] for member in self._unit.members]
        held = frozenset(member.node for member in members if member.node)
        if held and quota.is_limited(self._app):
            self._topics.add(Topic.QUEUES)
        if BY_GANG in self.protections:
            self._topics |= {Topic.ANY_NODE, Topic.POD_GROUPS}
        times = [at for at in (self._preempts_at, patience.expires, patience.new_nodes_until) if at and at > now]
        alarm = Alarm(
            shapes=() if self.excess else tuple({member.pod.shape: member for member in members}.values()),
            nodes=held,
            topics=frozenset(self._topics),
            ceiling=None if any(member.status is NOMINATED for member in members) else self._ceiling,
            at=min(times, default=None),
            app=self._app.key,
            wanted=self._unit.requests,
            may_starve=self.curable and not held,
        )
        waits = [Wait(member, self._reason, self._words(member)) for member in members]
        return Outcome(list(decisions), waits, alarm, self._fits_in_part)

    def _words(self, member: Entry) -> str:
        if member.status is NOMINATED:
            return f"{self._message.rstrip('.')}. preemption: waiting for the victims to leave."
        if self.protections:
            protections = " and ".join(sorted(self.protections))
            return f"{self._message.rstrip('.')}. preemption: the possible victims are protected by {protections}."
        return self._message
