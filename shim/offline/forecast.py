"""`shim dry-run`: where every waiting pod would go, and what that does to the cluster."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.offline.outcome import play
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario
from shim.offline.start_estimates import estimate_fields, start_estimates
from shim.planner.decisions import Wait
from shim.plugins.predicates.dra.report import given, with_devices
from shim.simulator.dry_run import DryRun
from shim.simulator.start_estimates import StartEstimate


@dataclass(frozen=True)
class Usage:
    """What the pods on nodes request."""

    used: Counter[str]
    allocatable: Counter[str]
    by_queue: dict[str, Counter[str]]


@dataclass(frozen=True)
class Forecast:
    scenario: Scenario
    outcome: DryRun
    estimates: dict[str, StartEstimate]
    """By UID, for the pods that would wait."""

    @property
    def waiting(self) -> list[Wait]:
        return sorted(self.outcome.waiting.values(), key=lambda wait: wait.entry.rank)

    @property
    def asked(self) -> set[str]:
        """The UIDs of the pods that decide the answer: with `-f`, only its own and those drained. Empty for all."""
        titles = self.scenario.titles
        return titles.keys() | self.scenario.drained if titles else set()

    @property
    def passes(self) -> bool:
        asked, waiting = self.asked, self.outcome.waiting
        return not self.scenario.inventory.unplanned and (asked.isdisjoint(waiting) if asked else not waiting)

    def before(self) -> Usage:
        return _usage(self.scenario.with_displaced(), without=self.scenario.new_nodes)

    def after(self) -> Usage:
        return _usage(self.outcome.state, without=frozenset(self.scenario.question.drains))

    def as_json(self) -> Json:
        return {
            "placed": [self._fields(entry, node=entry.node) for entry in self.outcome.placed.values()],
            "waiting": [
                self._fields(wait.entry, reason=wait.reason, message=wait.message)
                | estimate_fields(self.estimates.get(wait.entry.pod.uid))
                for wait in self.waiting
            ],
            "touched": [asdict(each) for each in self.scenario.touched],
            **self.scenario.grounds(),
        }

    def _fields(self, entry: PodInfo, **outcome: str) -> Json:
        victims = [victim.pod.key for victim in self.outcome.victims.get(entry.pod.key, ())]
        placeholder = {"placeholder": True} if entry.pod.membership.placeholder else {}
        devices = {"devices": its} if "node" in outcome and (its := given(entry.choices)) else {}
        fields = {"pod": entry.pod.key, **outcome, "victims": victims, "scheduler": entry.pod.scheduler}
        return fields | placeholder | devices


def forecast(scenario: Scenario, progress: Callable[[int], None] | None = None) -> Forecast:
    outcome = play(scenario, progress)
    return Forecast(scenario, outcome, start_estimates(scenario, outcome.state))


def _usage(state: State, without: frozenset[str]) -> Usage:
    state = state.fork()
    state.unassign(state.holds.values())
    nodes = [(node, info) for node, info in state.nodes.existing() if node.name not in without]
    used, allocatable = Counter[str](), Counter[str]()
    for node, info in nodes:
        used.update(info.used)
        allocatable.update(dict(node.allocatable))
    usage = Usage(*with_devices(state, nodes, used, allocatable), {})
    for path in state.quotas.queues:
        usage.by_queue[path] = Counter(state.quotas.usage_of(path).used)
    return usage
