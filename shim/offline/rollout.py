"""Rolling updates: a Deployment's old pods make room only as fast as `maxUnavailable` lets them."""

from collections.abc import Iterator
from typing import NamedTuple

from shim.cache.pod_info import PodInfo
from shim.framework.evaluator import NodeEvaluator
from shim.model.pod import Pod
from shim.offline.foreign import foreign_dry_run, foreign_view
from shim.offline.scenario import ROLLOUT_STALLED, Manifest, Scenario
from shim.planner.allocator import allocate
from shim.planner.decisions import Wait
from shim.simulator.dry_run import dry_run


class Stall(NamedTuple):
    manifest: Manifest
    waits: dict[str, Wait]
    """By UID, the new pods that would never start."""
    old: list[Pod]
    """Those that would go on running."""


def stalls(scenario: Scenario) -> Iterator[Stall]:
    for manifest in scenario.manifests:
        if manifest.min_available and (stall := _stall(scenario, manifest)):
            yield stall


def _stall(scenario: Scenario, manifest: Manifest) -> Stall | None:
    pods = [pod for pod in manifest.pods if pod.uid not in scenario.denied]
    foreign = any(pod.uid in scenario.foreign for pod in pods)
    state, profile = scenario.with_displaced(), scenario.foreign_profile if foreign else scenario.profile
    if foreign:
        state = foreign_view(state, pods)
    for pod in manifest.unready:
        scenario.take_off(state, pod.uid)
    evaluator = NodeEvaluator(profile)
    old = sorted(manifest.ready, key=lambda pod: pod.created)
    for started, pod in enumerate(pods):
        while old and len(old) + started > manifest.min_available:
            scenario.take_off(state, old.pop().uid)
        if not old:
            break
        if pod.uid not in state.pending or allocate(evaluator, state, state.pods[pod.uid]):
            continue
        result = (foreign_dry_run if foreign else dry_run)(state.fork(), profile, scenario.now, [pod.uid])
        if wait := result.waiting.get(pod.uid):
            message = f"its rolling update must keep {len(old):,} of the old pods, and beside them: {wait.message}"
            waits = {each.uid: Wait(PodInfo(each), ROLLOUT_STALLED, message) for each in pods[started:]}
            return Stall(manifest, waits, old)
        state = result.state.fork()
    return None
