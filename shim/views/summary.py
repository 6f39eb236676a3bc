"""One snapshot, summed and sorted for readers. Each part is worked out when it is first asked for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from shim.cache.application import App
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PodInfo, summed, total_demand
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator, confined
from shim.framework.flavors import required_flavor
from shim.framework.profile import profile_of
from shim.model.cached import cached_property
from shim.model.flavor_keys import on_flavor, resource_of
from shim.model.grouping import grouped
from shim.model.node import Node
from shim.plugins.predicates.dra.report import with_devices
from shim.queues.paths import RECOVERY_QUEUE, ROOT
from shim.queues.tree import Queue, Resources
from shim.views.ceilings import Ceiling, ceilings

ACCEPTED, RUNNING, REJECTED = "Accepted", "Running", "Rejected"


@dataclass
class QueueSummary:
    """A queue, with all that is below it."""

    queue: Queue
    children: list["QueueSummary"] = field(default_factory=list)
    allocated: Counter[str] = field(default_factory=Counter)
    pending: Counter[str] = field(default_factory=Counter)
    preempting: Counter[str] = field(default_factory=Counter)
    apps: Counter[str] = field(default_factory=Counter)
    """By state."""
    waiting: int = 0

    def add_child(self, child: "QueueSummary") -> None:
        self.children.append(child)
        self.waiting += child.waiting
        self.allocated.update(child.allocated)
        self.pending.update(child.pending)
        self.preempting.update(child.preempting)
        self.apps.update(child.apps)

    def walk(self) -> Iterator["QueueSummary"]:
        yield self
        for child in self.children:
            yield from child.walk()


class ClusterSummary:
    def __init__(self, state: State) -> None:
        self.state = state

    @cached_property
    def evaluator(self) -> NodeEvaluator:
        return NodeEvaluator(profile_of(self.state))

    @cached_property
    def capacity(self) -> dict[str, int]:
        columns = self.state.nodes.allocatable
        return {name: total for name in columns.names() if (total := sum(columns[name].tolist()))}

    @cached_property
    def capacity_by_key(self) -> dict[str, int]:
        """With each key of the queues that names a node label."""
        quotas, nodes = self.state.quotas, self.state.nodes
        totals = dict.fromkeys(quotas.flavor_keys, 0)
        for name, flavor in quotas.flavors.items():
            for key in flavor:
                totals[key] += nodes.allocatable[resource_of(key)].item(nodes.by_name[name].row)
        return self.capacity | totals

    @cached_property
    def requested(self) -> dict[str, int]:
        """By the pods of every scheduler."""
        return {name: size - sum(self.state.nodes.free[name].tolist()) for name, size in self.capacity.items()}

    @cached_property
    def fill(self) -> tuple[Resources, Resources]:
        """`requested` and `capacity`, with the devices of DRA drivers."""
        return with_devices(self.state, self.state.nodes.existing(), self.requested, self.capacity)

    @cached_property
    def nodes(self) -> list[tuple[Node, NodeInfo]]:
        return sorted(self.state.nodes.existing(), key=lambda pair: pair[0].name)

    @cached_property
    def apps(self) -> list[App]:
        """Those with waiting pods first."""
        apps, waiting = self.state.quotas.apps, self.waiting_by_app
        return [apps[key] for key in (*sorted(waiting), *sorted(key for key in apps if key not in waiting))]

    @cached_property
    def pods_by_app(self) -> Mapping[str, list[PodInfo]]:
        return _by_app(entry for entry in self.state.pods.values() if not entry.vacancy)

    @cached_property
    def waiting_by_app(self) -> Mapping[str, list[PodInfo]]:
        return _by_app(self._pending)

    @cached_property
    def queues(self) -> dict[str, QueueSummary]:
        """By path, each parent just before its children."""
        quotas = self.state.quotas
        known = {**quotas.queues, **quotas.config.queues}
        summaries = {path: QueueSummary(known[path]) for path in sorted(known)}
        self._fill_leaves(summaries)
        if RECOVERY_QUEUE in summaries and not summaries[RECOVERY_QUEUE].apps:
            del summaries[RECOVERY_QUEUE]
        for summary in reversed(summaries.values()):
            if summary.queue.parent:
                summaries[summary.queue.parent].add_child(summary)
        for path, summary in summaries.items():
            summary.allocated.update(quotas.usage_of(path).used)
            summary.children.reverse()
        return {summary.queue.path: summary for summary in summaries[ROOT].walk()}

    def state_of(self, app: App) -> str:
        if app.charged > len(self._held_by_app.get(app.key, ())):
            return RUNNING
        return REJECTED if app.rejection else ACCEPTED

    def queue_of(self, entry: PodInfo) -> str:
        """Empty for another scheduler's pod, and for one that no queue has accepted."""
        app = self.state.quotas.apps.get(entry.app)
        return app.queue.path if app and (app.charged or not app.rejection) else ""

    def user_of(self, entry: PodInfo) -> str:
        return app.origin.membership.user if (app := self.state.quotas.apps.get(entry.app)) else ""

    def allocated_to(self, app: App) -> Resources:
        """Without the room that is only held for waiting pods, which the cache counts as used."""
        held = self._held_by_app.get(app.key)
        return Counter(app.used) - self.state.quotas.total_cost(held) if held else app.used

    def pending_for(self, app: App) -> Resources:
        return self._asked_by(self.waiting_by_app.get(app.key, ()))

    def max_of(self, queue: Queue) -> Resources:
        """Root's max is the cluster's capacity."""
        return queue.max if queue.parent else self.capacity_by_key

    def ceilings_of(self, queue: Queue) -> dict[str, Ceiling]:
        return ceilings((self.queues[path].queue for path in queue.lineage), self.capacity_by_key)

    @cached_property
    def _pending(self) -> list[PodInfo]:
        return [self.state.pods[uid] for uid in self.state.pending]

    @cached_property
    def _held_by_app(self) -> Mapping[str, list[PodInfo]]:
        return _by_app(self.state.holds.values())

    def _asked_by(self, entries: Iterable[PodInfo]) -> Counter[str]:
        """Waiting pods count under a key with a node label only where they can run on no other nodes."""
        quotas, asking = self.state.quotas, [entry for entry in entries if not entry.pod.gated]
        if any(entry.claims for entry in asking):
            asking = list(quotas.payers.once_each(asking))
        if not quotas.flavor_keys:
            return Counter(dict(total_demand(asking)))
        placements = ((entry, confined(self.state, entry.pod).signature.placement) for entry in asking)
        costs = (on_flavor(entry.demand, required_flavor(quotas.flavor_keys, each)) for entry, each in placements)
        return Counter(dict(summed(costs)))

    def _fill_leaves(self, summaries: Mapping[str, QueueSummary]) -> None:
        apps = self.state.quotas.apps
        for (path, state), count in Counter((app.queue.path, self.state_of(app)) for app in apps.values()).items():
            if state != REJECTED:
                summaries[path].apps[state] = count
        accepted = ((apps[entry.app].queue.path, entry) for entry in self._pending if not apps[entry.app].rejection)
        for path, entries in grouped(accepted).items():
            summaries[path].waiting = len(entries)
            summaries[path].pending = self._asked_by(entries)
        for key, entries in self._held_by_app.items():
            summaries[apps[key].queue.path].allocated.subtract(self.state.quotas.total_cost(entries))
        for key, entries in _by_app(entry for entry in self.state.leaving.values() if entry.evicting).items():
            summaries[apps[key].queue.path].preempting.update(self.state.quotas.total_cost(entries))


def _by_app(entries: Iterable[PodInfo]) -> dict[str, list[PodInfo]]:
    return grouped((entry.app, entry) for entry in entries if entry.app)
