"""Adds the pods that do not exist yet to a scenario: those of `-f`, and those that `--drain` makes anew."""

import msgspec
from msgspec.structs import replace

from shim.cache.application_placement import submission_of
from shim.model.change import Change
from shim.model.pod import Pod
from shim.model.resources import RESOURCE_CLAIMS
from shim.offline import whatif
from shim.offline.configuration import Configuration
from shim.offline.manifests.live_pods import is_active, is_unready
from shim.offline.manifests.workload import Workload, controller_of
from shim.offline.reading.shapes import Json
from shim.offline.scenario import REFUSED, Denial, Manifest, Scenario
from shim.offline.submitter import record_submitter
from shim.plugins.predicates.dra.claims import decode_claim
from shim.queues import configmaps, routing

_TICK = 1e-6
"""New pods are made this far apart, so that they are tried in the order of the files."""


def add_new_pods(
    scenario: Scenario, configuration: Configuration, workloads: list[Workload], drained: list[whatif.Drained]
) -> None:
    record_submitter(scenario, configuration, workloads)
    if (release := scenario.release) and release.trust_user_info:  # it has a webhook
        for body in (*(each.pod for each in drained), *(workload.template for workload in workloads)):
            _route(scenario, configuration.settings, release.namespace, body)
    _add_drained(scenario, drained)
    _add_workloads(scenario, workloads)
    _keep_displaced_claims(scenario)


def _route(scenario: Scenario, settings: configmaps.Settings, home: str, pod: Json) -> None:
    namespace, daemon = pod["metadata"]["namespace"], (controller_of(pod) or {}).get("kind") == "DaemonSet"
    state, labels = scenario.state, pod["metadata"].get("labels", {})
    routed = routing.is_routed(settings, namespace, state.listers.namespace_annotations(namespace))
    routable = routing.is_routable(labels, pod["spec"], daemon=daemon, at_home=namespace == home)
    if routed and routable and not pod["spec"].get("nodeName"):
        submission = submission_of(_decoded_pod(scenario, pod), state.listers)
        if routing.names_application(pod["metadata"]) or routing.concerns_queues(state.quotas.config, submission):
            pod["spec"]["schedulerName"] = scenario.question.scheduler_names[0]


def _add_drained(scenario: Scenario, drained: list[whatif.Drained]) -> None:
    for node, body, denial, stays in drained:
        pod = _decoded_pod(scenario, body)
        if not stays:
            scenario.displaced.append(replace(pod, node=node))
        scenario.pods.append(replace(scenario.as_new(pod), created=scenario.now))
        scenario.drained.add(pod.uid)
        scenario.submit(scenario.pods[-1], denial)


def _add_workloads(scenario: Scenario, workloads: list[Workload]) -> None:
    manifests: dict[str, Manifest] = {}
    for workload in workloads:
        title = f"{workload.kind} {workload.namespace}/{workload.name}"
        runtime_class = workload.template["spec"].get("runtimeClassName", "")
        manifest = manifests.setdefault(title, Manifest(title, workload.min_available, runtime_class))
        for body in workload.replaced:
            if (old := _decoded_pod(scenario, body)).node:
                scenario.displaced.append(old)
                (manifest.ready if is_active(body) and not is_unready(body) else manifest.unready).append(old)
        refusal = Denial(REFUSED, f"the API server would refuse it: {workload.refusal}") if workload.refusal else None
        template = scenario.as_new(_decoded_pod(scenario, workload.template))
        own_uid = workload.template["metadata"].get("uid")
        for number, name in enumerate(workload.names):
            key = f"{workload.namespace}/{name}"
            scenario.now += _TICK
            manifest.pods.append(replace(template, key=key, uid=own_uid or f"planned:{key}", created=scenario.now))
            scenario.submit(manifest.pods[-1], refusal if number >= workload.accepted else None)
    scenario.manifests = list(manifests.values())


def _keep_displaced_claims(scenario: Scenario) -> None:
    for body in scenario.inventory.released.values():
        claim = decode_claim(msgspec.json.encode(body))
        for consumer in claim.consumers:
            change = Change(RESOURCE_CLAIMS.key, claim.key, claim.uid, claim)
            scenario.displaced_claims.setdefault(consumer.uid, []).append(change)


def _decoded_pod(scenario: Scenario, body: Json) -> Pod:
    return scenario.profile.decode_pod(msgspec.json.encode(body))
