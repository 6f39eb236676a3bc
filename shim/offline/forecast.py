"""`shim dry-run`: where every waiting pod would go, and what that does to the cluster."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from shim.cache.entry import Entry
from shim.cache.state import State
from shim.model.text import printable
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario
from shim.planner.attempt import Placer
from shim.planner.decisions import Wait
from shim.planner.diagnosis import diagnose
from shim.planner.rehearsal import Rehearsal, rehearse


@dataclass(frozen=True)
class Usage:
    """What the pods on nodes request."""

    used: Counter[str]
    allocatable: Counter[str]
    by_queue: dict[str, Counter[str]]


@dataclass(frozen=True)
class Forecast:
    scenario: Scenario
    rehearsal: Rehearsal

    @property
    def waiting(self) -> list[Wait]:
        return sorted(self.rehearsal.waiting.values(), key=lambda wait: wait.entry.rank)

    @property
    def passes(self) -> bool:
        """With `-f`, only its pods count."""
        asked, waiting = self.scenario.titles, self.rehearsal.waiting
        return asked.keys().isdisjoint(waiting) if asked else not waiting

    def before(self) -> Usage:
        return _usage(self.scenario.with_displaced(), without=self.scenario.new_nodes)

    def after(self) -> Usage:
        return _usage(self.rehearsal.state, without=frozenset(self.scenario.question.drains))

    def as_json(self) -> Json:
        return {
            "placed": [self._fields(entry, node=entry.node) for entry in self.rehearsal.placed.values()],
            "waiting": [self._fields(wait.entry, reason=wait.reason, message=wait.message) for wait in self.waiting],
            "warnings": self.scenario.inventory.warnings,
        }

    def _fields(self, entry: Entry, **outcome: str) -> Json:
        victims = [victim.pod.key for victim in self.rehearsal.victims.get(entry.pod.key, ())]
        placeholder = {"placeholder": True} if entry.pod.membership.placeholder else {}
        return {"pod": entry.pod.key, **outcome, "victims": victims, **placeholder}


def forecast(scenario: Scenario, progress: Callable[[int], None] | None = None) -> Forecast:
    if any(manifest.surge for manifest in scenario.manifests):
        _check_rolling_updates(scenario)
    return Forecast(scenario, rehearse(scenario.state, scenario.settings, scenario.now, progress=progress))


def _check_rolling_updates(scenario: Scenario) -> None:
    """The first step starts new pods while the old ones still run."""
    today, judge = scenario.with_displaced(), scenario.settings.new_judge()
    placer = Placer(judge, scenario.settings.temper)
    for manifest in scenario.manifests:
        state = today.fork()
        for started, pod in enumerate(manifest.pods[: manifest.surge]):
            if not placer.seat(state, state.pods[pod.uid]):
                diagnosis = diagnose(judge.view(state), pod)
                cause = "its queue has no room" if diagnosis.feasible.any() else diagnosis.message
                need = f"needs room for {manifest.surge:,} more beside its old pods, and there is room for {started:,}"
                scenario.inventory.warn(printable(f"{manifest.title}: its rolling update {need}: {cause}"))
                break


def _usage(state: State, without: frozenset[str]) -> Usage:
    state = state.fork()
    state.lift(state.holds.values())
    usage = Usage(Counter(), Counter(), {})
    for node, info in state.nodes.existing():
        if node.name not in without:
            usage.used.update(info.used)
            usage.allocatable.update(dict(node.allocatable))
    for path in state.accounts.queues:
        usage.by_queue[path] = Counter(state.accounts.usage_of(path).used)
    return usage
