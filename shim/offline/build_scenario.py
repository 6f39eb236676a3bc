"""Builds the state that the live scheduler would have, and adds the pods that a dry run asks about."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from shim.cache.edits import configure
from shim.cache.event_handlers import observe, observe_pod
from shim.cache.fair_share import advanced
from shim.cache.state import State
from shim.framework.node_attributes import NodeIndex
from shim.framework.profile import Profile
from shim.framework.unmatched import unmatched
from shim.model.change import Change
from shim.model.errors import UserError
from shim.model.pod import Pod
from shim.model.resources import CLAIM_TEMPLATES, Resource
from shim.model.text import printable
from shim.offline import whatif
from shim.offline.cluster_objects import Gap, Inventory, Raw, metadata_of
from shim.offline.configuration import load_configuration
from shim.offline.edit import touched_by_edit
from shim.offline.leader_settings import find_release
from shim.offline.manifests.apply import apply_manifests
from shim.offline.manifests.workload import Workload, enumerate_some
from shim.offline.new_pods import add_new_pods
from shim.offline.question import DEFAULT_NAME, Question
from shim.offline.reading.files import display_name
from shim.offline.reading.kinds import known_kinds
from shim.offline.scenario import Scenario
from shim.offline.sources import load_cluster
from shim.planner.status.remarks import remarks_on
from shim.plugins.predicates.dra.claims import decode_claim
from shim.plugins.predicates.dra.state import Devices
from shim.plugins.registry import new_profile
from shim.queues.configmaps import CONFIG_MAPS
from shim.queues.namespace_quota import namespace_quota
from shim.runtime.profile import ownership_from, profile_from


def build_scenario(question: Question) -> Scenario:
    return build_scenarios(question, [question.queue_file])[0]


def build_scenarios(question: Question, queue_files: Sequence[Path | None]) -> list[Scenario]:
    """One for each queue file, all from one reading of the cluster."""
    inventory = load_inventory(question)
    inventories = [inventory, *(inventory.copy() for _ in queue_files[1:])]
    questions = (dataclasses.replace(question, queue_file=each) for each in queue_files)
    return list(map(scenario_of, questions, inventories))


def load_inventory(question: Question) -> Inventory:
    return load_cluster(
        kubeconfig=question.kubeconfig,
        context=question.context,
        cluster_file=question.cluster_file,
        required=not question.files,
        config_maps=question.config_maps or None,
        scheduler_names=question.scheduler_names,
        scope=question.scope,
    )


def scenario_of(question: Question, inventory: Inventory) -> Scenario:
    builder = ScenarioBuilder(question, inventory)
    for resource in builder.kinds:
        builder.add_known(resource)
    return builder.finish()


class ScenarioBuilder:
    """Takes the cluster's objects kind by kind, in the order of `kinds`."""

    def __init__(self, question: Question, inventory: Inventory) -> None:
        release = find_release(list(inventory.objects("Lease")), question.scheduler_names)  # before `-f` can add one
        question = dataclasses.replace(
            question,
            scheduler_names=question.scheduler_names or (release.scheduler_names if release else (DEFAULT_NAME,)),
            config_maps=question.config_maps or (release.config_maps if release else CONFIG_MAPS),
        )
        old_nodes, live_maps = set(inventory.names("Node")), list(inventory.objects("ConfigMap"))
        self._workloads, self._drained = _suppose(inventory, question)
        self._configuration = configuration = load_configuration(inventory, question, release, live_maps)
        trusts_user_info = release is None or release.trust_user_info
        profile = profile_from(question.planner(release), configuration.settings)
        state = State(profile, ownership_from(question.scheduler_names, configuration.settings, trusts_user_info))
        first, *self._edits = *configuration.earlier, configuration.queues
        configure(state, first)
        self._scenario = Scenario(question, inventory, profile, configuration.origin, state, release, inventory.taken)
        self._scenario.new_nodes = frozenset(inventory.names("Node")) - old_nodes
        self._pods: dict[str, Pod] = {}
        self.kinds = list(profile.kinds)

    def add_known(self, resource: Resource) -> None:
        """Those in the inventory."""
        self.add(resource, self._scenario.inventory.raw(resource.key))

    def add(self, resource: Resource, items: Iterable[Raw]) -> None:
        """Of a pod that two lists hold, the first counts."""
        scenario, kind = self._scenario, resource.key
        for value in _decoded(scenario.inventory, scenario.profile, resource, items):
            if not isinstance(value, Pod):
                observe(scenario.state, Change(kind, value.key, value.uid, value))
            elif self._pods.setdefault(value.key, value) is value:
                adopted = scenario.question.everybody and not (value.node or value.finished)
                observe_pod(scenario.state, scenario.as_new(value) if adopted else value)

    def finish(self) -> Scenario:
        scenario, state, configuration = self._scenario, self._scenario.state, self._configuration
        scenario.pods += self._pods.values()
        scenario.now = max([scenario.now, *(pod.created + 1 for pod in scenario.pods)])
        _add_claim_templates(scenario)
        for queues in self._edits:
            before = state.fork()
            configure(state, queues)
            scenario.touched = touched_by_edit(before, state) if configuration.proposed else []
        add_new_pods(scenario, configuration, self._workloads, self._drained)
        _warn_of_remarks(scenario)
        _warn_of_namespace_quotas(scenario)
        for warning in unmatched(NodeIndex(), state):
            scenario.inventory.warn(warning)
        state.history = configuration.history
        state.history = advanced(state, scenario.now)
        scenario.state = state.fork()
        return scenario


def _suppose(inventory: Inventory, question: Question) -> tuple[list[Workload], list[whatif.Drained]]:
    """Change the inventory as `-f`, `--add-nodes` and `--drain` say."""

    def add_nodes() -> None:
        _check_for_cluster(inventory, question)
        for request in question.additions:
            whatif.add_nodes(inventory, request)

    workloads = []
    if question.files:
        namespace = question.namespace or inventory.namespace
        workloads = apply_manifests(inventory, list(question.files), namespace, add_nodes)
    else:
        add_nodes()
    replaced = [pod for workload in workloads for pod in workload.replaced]
    return workloads, [each for node in question.drains for each in whatif.drain(inventory, node, replaced)]


def _check_for_cluster(inventory: Inventory, question: Question) -> None:
    if not (inventory.is_read or inventory.names("Node")):
        raise UserError("there is no cluster: name one with --kubeconfig or --cluster, or put Nodes in -f")
    if question.cluster_file and not (inventory.names("Node") or inventory.names("Pod")):  # as after a failed export
        raise UserError(
            f"{display_name(str(question.cluster_file))} holds no nodes and no pods; `shim dump` writes them"
        )


def node_state(inventory: Inventory, name: str) -> State:
    """One node with its pods, all devices and claims, and nothing of queues."""
    whatif.find_node(inventory, name, "topology")
    state = State(profile := new_profile())
    for resource in profile.kinds:
        for value in _decoded(inventory, profile, resource, inventory.raw(resource.key)):
            if (value.node if isinstance(value, Pod) else value.key) == name or resource.key in Devices.kinds:
                observe(state, Change(resource.key, value.key, value.uid, value))
    return state


def _decoded(inventory: Inventory, profile: Profile, resource: Resource, items: Iterable[Raw]) -> Iterator[Any]:
    decode, kind = profile.kinds[resource].decode, known_kinds()[resource.key].name
    for raw in items:
        try:
            yield decode(raw)
        except (msgspec.DecodeError, ValueError) as error:
            problem = printable(f"{kind} {metadata_of(raw).name} cannot be read: {error}")
            if kind in ("Node", "Pod"):  # without it, the verdict could be a false yes
                raise UserError(problem) from None
            inventory.warn(f"{problem}; it is left out")
            inventory.missing.append(Gap(kind, problem, "it is left out"))


def _add_claim_templates(scenario: Scenario) -> None:
    """For the placeholders that a dry run makes."""
    for template in scenario.inventory.objects(CLAIM_TEMPLATES.kind):
        claim = decode_claim(msgspec.json.encode({"metadata": template["metadata"], "spec": template["spec"]["spec"]}))
        observe(scenario.state, Change(CLAIM_TEMPLATES.key, claim.key, claim.uid, claim))


def _warn_of_remarks(scenario: Scenario) -> None:
    """What the live scheduler would say in events."""
    state, subjects = scenario.state, defaultdict[str, set[str]](set)
    for uid in state.pending:
        pod = state.pods[uid].pod
        for _, note in remarks_on(state, state.pods[uid]):
            subjects[note].add(scenario.titles.get(uid) or f"Pod {pod.key}")
    for note, names in sorted(subjects.items()):
        scenario.inventory.warn(printable(f"{enumerate_some(sorted(names))}: {note}"))


def _warn_of_namespace_quotas(scenario: Scenario) -> None:
    for name, namespace in sorted(scenario.state.listers.namespaces.items()):
        for warning in namespace_quota(namespace.annotations).warnings:
            scenario.inventory.warn(printable(f"Namespace {name}: {warning}"))
