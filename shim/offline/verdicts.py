"""`shim explain`: each pod judged alone, by the nodes, and then by its queue, its gang and preemption."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache

import msgspec

from shim.cache.event_handlers import observe_pod
from shim.cache.numa_occupancy import predicted_allocation
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.evaluator import NodeEvaluator
from shim.model.cached import cached_property
from shim.model.errors import UserError
from shim.model.pod import Pod
from shim.offline.foreign import foreign_dry_run, foreign_view
from shim.offline.outcome import uncertain, unconfirmed
from shim.offline.quota_holders import Holder, quota_holders
from shim.offline.reading.shapes import Json
from shim.offline.reading.tree import excerpt
from shim.offline.rollout import stalls
from shim.offline.scenario import Scenario
from shim.offline.start_estimates import estimate_fields, start_estimates
from shim.planner import quota
from shim.planner.decisions import UNSCHEDULABLE, Wait
from shim.planner.queue.scheduling_queue import group_key
from shim.planner.status.explain import Explanation, explain
from shim.planner.suspension import suspension
from shim.plugins.domains.racks.report import Roomiest, Spread, report
from shim.plugins.predicates.dra.report import given
from shim.queues.spelling import likely_meant
from shim.simulator.dry_run import dry_run
from shim.simulator.start_estimates import StartEstimate


@dataclass
class Verdict:
    """On pods that no rule can tell apart."""

    pods: list[Pod]
    state: State
    entry: PodInfo
    nodes: Explanation
    node: str = ""
    """Where it would go."""
    choices: tuple[Hashable, ...] = ()
    """What it would get there."""
    victims: list[PodInfo] = field(default_factory=list)
    wait: Wait | None = None
    foreign: bool = False
    """Judged as another scheduler would."""
    domains: list[Spread] | list[Roomiest] = field(default_factory=list[Spread])
    """Of its gang: as it runs, or else as it would be placed, or else as it waits."""
    estimates: dict[str, StartEstimate] = field(default_factory=dict)
    """By UID, if it waits. Unlike the rest, they reckon with all the other waiting pods."""

    @property
    def queue(self) -> str:
        app = self.state.quotas.apps[self.entry.app]
        return "" if app.rejection or self.foreign else app.queue.path

    @cached_property
    def holders(self) -> list[Holder]:
        """Of the limit that it waits for."""
        return quota_holders(self.state, self.wait.excess) if self.wait and self.wait.excess else []

    @property
    def message(self) -> str:
        """Empty if the pod could start now."""
        if self.wait:
            return self.wait.message
        return self.nodes.message or ("it needs room that other pods hold" if self.victims else "")


def explain_pods(scenario: Scenario, names: list[str], estimating: bool = True) -> Iterator[Verdict]:
    """Those named, or else all that wait. A name that is wrong is refused before any verdict is given."""
    state, alike = scenario.state, dict[Hashable, list[Pod]]()
    entries = [*map(state.pods.__getitem__, state.pending), *(wait.entry for wait in scenario.denied.values())]
    entries += [PodInfo(pod, priority=state.listers.priority_of(pod)) for pod in scenario.foreign.values()]
    stalled = {uid: wait for stall in stalls(scenario) for uid, wait in stall.waits.items()}
    waiting = (entry.pod for entry in sorted(entries, key=lambda each: each.rank))
    for pod in _named(scenario, names) if names else waiting:
        denial = scenario.denied.get(pod.uid) or stalled.get(pod.uid)
        alike.setdefault((_likeness(scenario, pod), denial and denial.message, *scenario.unread(pod)), []).append(pod)
    evaluator, foreign_evaluator = NodeEvaluator(scenario.profile), NodeEvaluator(scenario.foreign_profile)
    estimates = cache(lambda: start_estimates(scenario, state))

    def verdict_on(pods: list[Pod]) -> Verdict:
        foreign = not scenario.is_ours(scenario.as_new(pods[0]))
        verdict, uid = _verdict(scenario, foreign_evaluator if foreign else evaluator, pods, foreign), pods[0].uid
        doubt = uncertain(verdict.entry, scenario) if verdict.victims and scenario.doubt else None
        if verdict.node and not doubt:
            doubt = unconfirmed(verdict.entry, verdict.node, scenario)
        if estimating and verdict.wait:
            verdict.estimates = estimates()
        if wait := scenario.denied.get(uid) or verdict.wait or stalled.get(uid) or doubt:
            verdict.wait, verdict.node, verdict.choices, verdict.victims = wait, "", (), []
        return verdict

    return map(verdict_on, alike.values())


def as_json(scenario: Scenario, verdicts: Iterator[Verdict]) -> Iterator[str]:
    """In pieces, because every pod lists every node."""
    yield '{"pods":['
    separator = "\n"
    for verdict in verdicts:
        shared = msgspec.json.encode(_fields(verdict)).decode().removeprefix("{")
        for pod in verdict.pods:
            own = {"pod": pod.key} | estimate_fields(verdict.estimates.get(pod.uid))
            yield f"{separator}{msgspec.json.encode(own).decode().removesuffix('}')},{shared}"
            separator = ",\n"
    yield f"\n],{msgspec.json.encode(scenario.grounds()).decode().removeprefix('{')}\n"


def _fields(verdict: Verdict) -> Json:
    fits = {
        node: {
            "score": fit.score,
            "scores": fit.scores,
            "containers": predicted_allocation(fit.choices).describe(),
        }
        for node, fit in verdict.nodes.fits.items()
    }
    return {
        "message": verdict.message,
        "reason": verdict.wait.reason if verdict.wait else UNSCHEDULABLE if verdict.message else "",
        "queue": verdict.queue,
        "scheduler": verdict.entry.pod.scheduler,
        "node": verdict.node,
        "devices": given(verdict.choices),
        "victims": [victim.pod.key for victim in verdict.victims],
        "quotaHolders": [each._asdict() for each in verdict.holders],
        "domains": verdict.domains,
        "fits": fits,
        "rejected": verdict.nodes.rejected,
        "details": verdict.nodes.details,
    }


def _named(scenario: Scenario, names: list[str]) -> list[Pod]:
    known = {pod.key: pod for pods in (scenario.pods, *(each.pods for each in scenario.manifests)) for pod in pods}
    found = []
    for key in dict.fromkeys(name if "/" in name else f"{scenario.namespace}/{name}" for name in names):
        if key not in known:
            name = key.rpartition("/")[2]
            meant = next((other for other, pod in known.items() if pod.name == name), None) or likely_meant(key, known)
            raise UserError(f"there is no pod {excerpt(key)}" + (f"; did you mean {excerpt(meant)}?" if meant else ""))
        if known[key].finished or known[key].deleting:
            raise UserError(f"pod {excerpt(key)} {'has finished' if known[key].finished else 'is being deleted'}")
        found.append(known[key])
    return found


def _likeness(scenario: Scenario, pod: Pod) -> Hashable:
    state = scenario.state
    if pod.uid not in state.pending:
        return (title, pod.signature) if (title := scenario.titles.get(pod.uid)) else pod.uid
    entry = state.pods[pod.uid]
    return group_key(scenario.profile, state, entry), pod.gated


def _verdict(scenario: Scenario, evaluator: NodeEvaluator, pods: list[Pod], foreign: bool) -> Verdict:
    state, pod = scenario.state, pods[0]
    if anew := pod.uid not in state.pending:
        scenario.take_off(state := state.fork(), pod.uid)
    if foreign:
        state = foreign_view(state, [scenario.as_new(pod)])
    elif anew:
        observe_pod(state, scenario.as_new(pod))
    entry = state.pods[pod.uid]
    verdict = Verdict(pods, state, entry, explain(evaluator, state, entry), foreign=foreign)
    over_quota = quota.excess(state.quotas, state.quotas.apps[entry.app], pod.signature.requests)
    if verdict.nodes.fits and not (
        entry.gang
        or entry.node
        or pod.gated
        or suspension(state, entry)
        or over_quota
        or quota.rejection(state.quotas, entry)
    ):
        verdict.node, verdict.choices = next(iter(verdict.nodes.fits)), verdict.nodes.choices
        return verdict
    company = [member.pod.uid for member in state.members_of(entry.gang)] if entry.gang else [pod.uid]
    if foreign:
        result = foreign_dry_run(state, scenario.foreign_profile, scenario.now, company)
    else:
        result = dry_run(state, scenario.profile, scenario.now, only=company)
    verdict.wait = result.waiting.get(pod.uid)
    if entry.gang and not foreign:
        shown = scenario.state if pod.node else result.state if pod.uid in result.placed else state
        if entry.gang in shown.gangs:
            verdict.domains = report(evaluator, shown, scenario.profile.read_gang(shown, entry.gang))
    if placed := result.placed.get(pod.uid):
        verdict.node, verdict.choices = placed.node, placed.choices
        verdict.victims = [victim for victims in result.victims.values() for victim in victims]
    return verdict
