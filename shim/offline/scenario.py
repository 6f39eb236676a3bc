"""A question turned into the state that the live scheduler would have, with the pods that do not exist yet."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from msgspec.structs import replace

from shim.cache.events import observe, observe_pod
from shim.cache.nodes import NodeInfo
from shim.cache.state import State
from shim.model.change import Change
from shim.model.errors import UserError
from shim.model.kinds import DECODERS
from shim.model.pod import Pod, decode_pod
from shim.model.remarks import remarks_on
from shim.model.text import printable
from shim.offline import whatif
from shim.offline.configuration import load_configuration
from shim.offline.inventory import Inventory
from shim.offline.manifests import Workload, apply_manifests
from shim.offline.manifests.workload import enumerate_some
from shim.offline.question import Question
from shim.offline.reading.files import display_name
from shim.offline.reading.shapes import Json
from shim.offline.sources import load_cluster
from shim.planner.planner import Settings
from shim.planner.setup import ownership_from, with_placeholder_style
from shim.queues.namespace_quota import namespace_quota

_TICK = 1e-6
"""New pods are made this far apart, so that they take their turns in the order of the files."""


@dataclass
class Manifest:
    """The new pods of one object in `-f`."""

    title: str
    surge: int
    pods: list[Pod] = field(default_factory=list)


@dataclass
class Scenario:
    question: Question
    inventory: Inventory
    settings: Settings
    queue_origin: str
    state: State
    now: float = field(default_factory=time.time)
    pods: list[Pod] = field(default_factory=list)
    """The cluster's, also those that the state leaves out."""
    manifests: list[Manifest] = field(default_factory=list)
    displaced: list[Pod] = field(default_factory=list)
    """The running pods that are replaced or drained, as they are today."""
    new_nodes: frozenset[str] = frozenset()

    @property
    def namespace(self) -> str:
        return self.question.namespace or self.inventory.namespace

    @cached_property
    def titles(self) -> dict[str, str]:
        """By UID, the manifest that each new pod comes from."""
        return {pod.uid: manifest.title for manifest in self.manifests for pod in manifest.pods}

    def as_new(self, pod: Pod) -> Pod:
        """Unbound, and ours to place."""
        names = self.question.scheduler_names
        scheduler = pod.scheduler if pod.scheduler in names else names[0]
        return replace(pod, scheduler=scheduler, node="", prediction="", phase="Pending", started=0.0, scheduled=0.0)

    def with_displaced(self) -> State:
        """The state with the pods that were taken off put back."""
        state = self.state.fork()
        for pod in self.displaced:
            state.drop(pod.uid)
            observe_pod(state, pod)
        return state


def build_scenario(question: Question) -> Scenario:
    inventory = load_cluster(
        kubeconfig=question.kubeconfig,
        context=question.context,
        cluster_file=question.cluster_file,
        required=not question.files,
        config_maps=question.config_maps,
    )
    old_nodes, namespace = set(inventory.names("Node")), question.namespace or inventory.namespace
    workloads = apply_manifests(inventory, list(question.files), namespace) if question.files else []
    if not (inventory.is_read or inventory.names("Node")):
        raise UserError("there is no cluster: name one with --kubeconfig or --cluster, or put Nodes in -f")
    if question.cluster_file and not (inventory.names("Node") or inventory.names("Pod")):  # as after a failed export
        raise UserError(
            f"{display_name(str(question.cluster_file))} holds no nodes and no pods; `shim dump` writes them"
        )
    for request in question.additions:
        whatif.add_nodes(inventory, request)
    replaced = [pod for workload in workloads for pod in workload.replaced]
    drained = [(node, body) for node in question.drains for body in whatif.drain(inventory, node, replaced)]

    configuration = load_configuration(inventory, question)
    state = State(ownership_from(question.scheduler_names, configuration.settings))
    state.accounts.reconfigure(configuration.queues, state.catalog)
    settings = with_placeholder_style(question.planner, configuration.settings)
    scenario = Scenario(question, inventory, settings, configuration.origin, state)
    scenario.new_nodes = frozenset(inventory.names("Node")) - old_nodes
    _add_cluster(scenario)
    _add_drained(scenario, drained)
    _add_workloads(scenario, workloads)
    _warn_of_remarks(scenario)
    _warn_of_namespace_quotas(scenario)
    scenario.state = state.fork()
    return scenario


def node_info(inventory: Inventory, name: str) -> NodeInfo:
    """One node with its pods, and nothing of queues."""
    whatif.find_node(inventory, name, "topology")
    state = State()
    for change in _decoded(inventory):
        if change.value.node == name if isinstance(change.value, Pod) else change.key == name:
            observe(state, change)
    return state.nodes.by_name[name]


def _add_cluster(scenario: Scenario) -> None:
    for change in _decoded(scenario.inventory):
        if isinstance(pod := change.value, Pod):
            scenario.pods.append(pod)
            scenario.now = max(scenario.now, pod.created + 1)
            adopted = scenario.question.everybody and not (pod.node or pod.finished)
            observe_pod(scenario.state, scenario.as_new(pod) if adopted else pod)
        else:
            observe(scenario.state, change)


def _decoded(inventory: Inventory) -> Iterator[Change]:
    for kind, decode in DECODERS.items():
        for name, raw in zip(inventory.names(kind), inventory.raw(kind), strict=True):
            try:
                value = decode(raw)
            except (msgspec.DecodeError, ValueError) as error:
                problem = printable(f"{kind} {name} cannot be read: {error}")
                if kind in ("Node", "Pod"):  # without it, the verdict could be a false yes
                    raise UserError(problem) from None
                inventory.warn(f"{problem}; it is left out")
            else:
                yield Change(kind, value.key, value.uid, value)


def _add_drained(scenario: Scenario, drained: list[tuple[str, Json]]) -> None:
    for node, body in drained:
        pod = _decoded_pod(body)
        scenario.displaced.append(replace(pod, node=node))
        scenario.pods.append(replace(scenario.as_new(pod), created=scenario.now))
        observe_pod(scenario.state, scenario.pods[-1])


def _add_workloads(scenario: Scenario, workloads: list[Workload]) -> None:
    manifests: dict[str, Manifest] = {}
    for workload in workloads:
        title = f"{workload.kind} {workload.namespace}/{workload.name}"
        manifest = manifests.setdefault(title, Manifest(title, workload.surge))
        scenario.displaced += [pod for pod in map(_decoded_pod, workload.replaced) if pod.node]
        template, own_uid = scenario.as_new(_decoded_pod(workload.template)), workload.template["metadata"].get("uid")
        for name in workload.names:
            key = f"{workload.namespace}/{name}"
            scenario.now += _TICK
            manifest.pods.append(replace(template, key=key, uid=own_uid or f"planned:{key}", created=scenario.now))
            observe_pod(scenario.state, manifest.pods[-1])
    scenario.manifests = list(manifests.values())


def _warn_of_remarks(scenario: Scenario) -> None:
    """What the live scheduler would say in events. Without it, a typo could pass a gang as single pods."""
    state, subjects = scenario.state, defaultdict[str, set[str]](set)
    for uid in state.pending:
        pod = state.pods[uid].pod
        for _, note in remarks_on(pod):
            subjects[note].add(scenario.titles.get(uid) or f"Pod {pod.key}")
    for note, names in sorted(subjects.items()):
        scenario.inventory.warn(printable(f"{enumerate_some(sorted(names))}: {note}"))


def _warn_of_namespace_quotas(scenario: Scenario) -> None:
    for name, namespace in sorted(scenario.state.catalog.namespaces.items()):
        for warning in namespace_quota(namespace.annotations).warnings:
            scenario.inventory.warn(printable(f"Namespace {name}: {warning}"))


def _decoded_pod(body: Json) -> Pod:
    return decode_pod(msgspec.json.encode(body))
