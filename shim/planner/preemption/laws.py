"""Whose room a pending pod may claim, pod by pod. `victim_set.py` has the laws that concern a whole set of victims.

docs/preemption.md states the laws, and tests/planner/preemption_reference.py is their slow, obvious form.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from enum import IntEnum, auto
from functools import partial
from typing import NamedTuple

from shim.cache.application import App
from shim.cache.guarantees import below_common_ancestor, judged_by, scarce
from shim.cache.pod_info import BOUND, PLACED, RESERVED, GangKey, PodInfo
from shim.cache.run_times import overruns_at, spared_until
from shim.cache.state import State
from shim.model.sizing import Amounts
from shim.queues.tree import Queue

ANY_PRIORITY, NO_PRIORITY = 2**40, -(2**40)

_DRIVER_LABELS = {
    "spark-role": ("driver",),
    "ray.io/node-type": ("head",),
    "component": ("jobmanager",),
    "training.kubeflow.org/job-role": ("master", "launcher"),
    "training.kubeflow.org/replica-type": ("master", "launcher", "chief"),
    "leaderworkerset.sigs.k8s.io/worker-index": ("0",),
}


class Law(IntEnum):
    """What can protect a pod. Of several, the first says the most about what could be changed."""

    TERMINATING = auto()
    MIN_RUN_TIME = auto()
    HIGHER_PRIORITY = auto()
    BUDGET = auto()
    PARTLY_BORROWED = auto()
    DISABLED = auto()
    FENCE = auto()
    GANG = auto()
    UNGUARANTEED_RESOURCE = auto()
    GUARANTEE = auto()
    QUEUE_IN_DOUBT = auto()
    OTHER_SCHEDULER = auto()
    TOO_MANY = auto()
    NOT_OWED = auto()
    """From here on they are the ordinary ones, which only a pod that is owed its guarantee is told."""
    NO_LOWER_PRIORITY = auto()
    SAME_QUEUE = auto()
    BELONGS_TO_NODE = auto()
    NOT_STARTED = auto()
    SAME_APPLICATION = auto()


class Obstacle(NamedTuple):
    law: Law
    text: str
    """It follows the pod's name."""


class Claim:
    """What may be taken from one queue's pods."""

    __slots__ = ("ceiling", "covered", "exceeded", "guarded", "obstacle", "overran", "reclaims")

    def __init__(self, ceiling: int, obstacle: Obstacle) -> None:
        self.ceiling = ceiling
        """The highest priority of a victim."""
        self.obstacle = obstacle
        """What protects the pods above it."""
        self.reclaims = False
        """Whether it rests on a guarantee or on a reservation. Then the rest is set."""
        self.overran = False
        """It rests on a reservation, in whose room the pods have overrun."""
        self.covered: frozenset[str] = frozenset()
        self.exceeded: frozenset[str] = frozenset()
        """The requested resources that lie within the asker's guarantees, and those that would pass one."""
        self.guarded: tuple[Queue, ...] = ()
        """The victim's queues whose guarantees protect it."""


class Laws:
    """For one pod or gang, on one state."""

    awaits = False
    """If so, nobody is evicted: room is reserved until the "victims" end by themselves."""

    def __init__(
        self,
        state: State,
        asker: PodInfo,
        wanted: Amounts,
        now: float,
        may_reclaim: bool,
        foreign: bool,
        inside: bool = True,
        overrunning: frozenset[str] = frozenset(),
    ) -> None:
        self.state, self.asker, self.wanted, self.now = state, asker, wanted, now
        self.overrunning = overrunning
        """The UIDs of the backfilled pods that have overrun in its reserved room."""
        self._spared_until: dict[GangKey, float] = {}
        self.app = app = state.quotas.apps[asker.app]
        self.by_priority = not state.quotas.config.custom or asker.belongs_to_node
        self.reclaims_any = app.queue.reclaims_any
        self.inside = inside and app.queue.preempts_inside
        self._foreign = foreign
        self._claims: dict[tuple[str, bool, bool] | None, Claim] = {}
        self._standing = [_standing(state, app.lineage[:depth], wanted) for depth in range(len(app.lineage) + 1)]
        self.may_reclaim = may_reclaim and any(covered for covered, _ in self._standing)
        self._fence = _fence(state, app, wanted)

    @property
    def may_evict(self) -> bool:
        """False where it is plain that nobody can be a victim."""
        if self.overrunning:
            return True
        if self.by_priority:
            return any(priority < self.asker.priority for priority in self.state.priorities)
        return self.inside or self.may_reclaim

    @property
    def within_all_guarantees(self) -> bool:
        covered, exceeded = self._standing[-1]
        return not exceeded and bool(covered.intersection(scarce(self.wanted)))

    def claim_on(self, app: App | None, overran: bool = False) -> Claim:
        key = (app.queue.path, app.unconfirmed, overran) if app else None
        if key not in self._claims:
            self._claims[key] = self._overrun_claim(app) if app and overran else self.uncached_claim(app)
        return self._claims[key]

    def claim_on_pod(self, entry: PodInfo) -> Claim:
        return self.claim_on(self.state.quotas.apps.get(entry.app), entry.pod.uid in self.overrunning)

    def obstacle(self, entry: PodInfo) -> Obstacle | None:
        """Why the pod is no victim, whoever else is."""
        if entry.belongs_to_node:
            return Obstacle(Law.BELONGS_TO_NODE, "belongs to its node")
        if entry.leaving and not (overstays(self.state, entry) and self.claim_on_pod(entry).reclaims):
            return Obstacle(
                Law.TERMINATING, "is past its deletion time: delete it by force" if entry.overdue else "is terminating"
            )
        if entry.status is not BOUND:
            return Obstacle(Law.NOT_STARTED, "has not started yet")
        own_app = entry.app == self.app.key and not (self.by_priority or self.app.generated)
        if own_app or (entry.gang and entry.gang == self.asker.gang):
            return Obstacle(Law.SAME_APPLICATION, "belongs to the same application")
        if entry.priority > (claim := self.claim_on_pod(entry)).ceiling:
            return claim.obstacle
        if self._is_spared(entry):
            queue = self.state.quotas.apps[entry.app].queue
            text = f"is spared for its first {queue.min_run_time:.0f} s by preemption.minruntime on {queue.path}"
            return Obstacle(Law.MIN_RUN_TIME, text)
        return None

    def _is_spared(self, entry: PodInfo) -> bool:
        """A gang counts from its first member's start, or a new member now and then would protect it for ever."""
        quotas, gang = self.state.quotas, entry.gang
        if self.asker.belongs_to_node or spared_until(quotas, entry) <= self.now:
            return False
        if gang and gang not in self._spared_until:
            running = (each for each in self.state.members_of(gang) if each.status is BOUND and not each.leaving)
            self._spared_until[gang] = min(spared_until(quotas, each) for each in running)
        return not gang or self._spared_until[gang] > self.now

    def _overrun_claim(self, app: App) -> Claim:
        """Equal priority is enough, and the asker needs no guarantee. The victims' own guarantees hold."""
        ours, theirs = below_common_ancestor(self.app.lineage, app.lineage)
        fenced = self._fence and self._fence[0] not in app.queue.lineage
        if fenced or app.unconfirmed or app.queue.preemption_policy == "disabled":
            return self.uncached_claim(app)
        ceiling = _ceiling(self.asker.priority, ours, theirs)
        claim = Claim(ceiling, Obstacle(Law.HIGHER_PRIORITY, "has a higher priority"))
        claim.reclaims = claim.overran = True
        claim.guarded = tuple(queue for queue in theirs if queue.guaranteed)
        return claim

    def uncached_claim(self, app: App | None) -> Claim:
        priority, own = self.asker.priority, self.app.queue
        if app is None and not (self.by_priority and self._foreign):
            cure = "--preempt-foreign allows that" if self.by_priority else "keep that one off these nodes"
            return Claim(
                NO_PRIORITY, Obstacle(Law.OTHER_SCHEDULER, f"is another scheduler's, and so is never evicted: {cure}")
            )
        if app is None or self.by_priority:
            return Claim(priority - 1, Obstacle(Law.NO_LOWER_PRIORITY, "has no lower priority"))
        if app.unconfirmed:
            return Claim(NO_PRIORITY, Obstacle(Law.QUEUE_IN_DOUBT, "is never evicted, because its queue is in doubt"))
        if app.queue.preemption_policy == "disabled":
            return Claim(
                NO_PRIORITY, Obstacle(Law.DISABLED, f"is protected by preemption.policy: disabled on {app.queue.path}")
            )
        if app.queue.path == own.path:
            return Claim(priority - 1 if self.inside else NO_PRIORITY, Obstacle(Law.SAME_QUEUE, "is in the same queue"))
        ours, theirs = below_common_ancestor(self.app.lineage, app.lineage)
        covered, exceeded = self._standing[len(ours)]
        if not (self.may_reclaim and covered and theirs):
            return Claim(NO_PRIORITY, OVER_GUARANTEE)
        if self._fence and self._fence[0] not in app.queue.lineage:
            return Claim(NO_PRIORITY, Obstacle(Law.FENCE, f"is outside {self._fence[0]}, which {self._fence[1]}"))
        cure = f"preemption.reclaim: any on {own.path} would evict it all the same"
        claim = Claim(
            ANY_PRIORITY if self.reclaims_any else _ceiling(priority, ours, theirs),
            Obstacle(Law.HIGHER_PRIORITY, f"has a higher priority; {cure}"),
        )
        claim.reclaims, claim.covered, claim.exceeded = True, covered, exceeded
        claim.guarded = tuple(queue for queue in theirs if queue.guaranteed)
        return claim


OVER_GUARANTEE = Obstacle(
    Law.NOT_OWED, "may be evicted only within a guarantee of each queue above this pod, and one is used up"
)


class AwaitedPods(Laws):
    """The pods that a reservation may wait for: ours, and others' that will end."""

    awaits = True

    def obstacle(self, entry: PodInfo) -> Obstacle | None:
        own_gang = entry.gang and entry.gang == self.asker.gang  # its members must run at the same time
        ends = entry.app or entry.pod.runs_to_completion or entry.leaving
        stays = entry.belongs_to_node or entry.overdue or entry.departing or own_gang or not ends
        return OVER_GUARANTEE if stays or entry.status not in PLACED else None

    def uncached_claim(self, app: App | None) -> Claim:
        return Claim(ANY_PRIORITY, OVER_GUARANTEE)


def protections(app: App) -> Hashable:
    """All that `Laws.claim_on` reads of a victim, beyond where its queue branches off and what is guaranteed to it."""
    priorities = tuple((queue.priority_offset, queue.priority_fence) for queue in app.lineage)
    return app.unconfirmed, app.queue.preemption_policy, app.queue.breaks_budgets, priorities


def backfilled(state: State, members: Sequence[PodInfo], now: float) -> Iterator[tuple[float, PodInfo]]:
    """The younger pods with a run time where these have a start time, and from when each may be evicted."""
    if not (nodes := {each.node for each in members if each.starts_at and each.node in state.nodes.by_name}):
        return
    submitted = min(each.pod.created for each in members)
    near = [entry for node in nodes for entry in state.nodes.by_name[node].entries.values() if entry.app]
    gangs = {entry.gang for entry in near if entry.gang}  # one may have to go whole
    for entry in (*near, *(member for gang in gangs for member in state.members_of(gang))):
        if entry.pod.created > submitted and (at := overruns_at(state.quotas, entry, now)) < math.inf:
            yield max(at, spared_until(state.quotas, entry)), entry


def overstays(state: State, entry: PodInfo) -> bool:
    """Is it being deleted with so long a grace period that a guarantee may cut that short?"""
    if not (entry.pod.deleting and entry.app) or entry.departing or entry.overdue:
        return False
    return entry.pod.grace_seconds > math.ceil(state.quotas.apps[entry.app].queue.preemption_grace)


def is_driver(state: State, entry: PodInfo) -> bool:
    """A driver, head or launcher: by its operator's label, or as the first pod of an application that has others."""
    app, labels = state.quotas.apps.get(entry.app), entry.pod.labels
    if app and app.origin.uid == entry.pod.uid and app.charged > 1 and not app.generated:
        return True
    return bool(labels) and any(labels.get(key) in roles for key, roles in _DRIVER_LABELS.items())


def _standing(state: State, queues: tuple[Queue, ...], wanted: Amounts) -> tuple[frozenset[str], frozenset[str]]:
    """The requested resources that these queues' guarantees cover, and those that would pass one of them.

    A reservation may wait for ever, so it does not use up the guarantee that a pod behind it could collect now.
    """
    named = [(queue, resource, size) for queue in queues for resource, size in judged_by(queue, wanted)]
    used = partial(state.quotas.lasting, without=(RESERVED,))
    exceeded = frozenset(r for queue, r, size in named if used(queue.path, r) + size > queue.guaranteed[r])
    return frozenset(resource for _, resource, _ in named) - exceeded, exceeded


def _fence(state: State, app: App, wanted: Amounts) -> tuple[str, str] | None:
    """The queue outside which nobody is a victim, and why."""
    for queue in app.lineage:
        if queue.preemption_policy == "fence":
            return queue.path, "has preemption.policy: fence"
        if any(state.quotas.lasting(queue.path, r) + size > queue.max[r] for r, size in wanted if r in queue.max):
            return queue.path, "is at its max"
    return None


def _ceiling(priority: int, ours: tuple[Queue, ...], theirs: tuple[Queue, ...]) -> int:
    """The asker's priority as the other queue sees it: up through our offsets and fences, then down through theirs."""
    for queue in ours:
        priority = queue.priority_offset + (0 if queue.priority_fence else priority)
    for queue in reversed(theirs):
        if queue.priority_fence:
            return ANY_PRIORITY if queue.priority_offset <= priority else NO_PRIORITY
        priority -= queue.priority_offset
    return priority
