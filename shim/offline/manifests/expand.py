"""Turns the manifests that make pods into Workloads, in place of the pods that they have now."""

import copy
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shim.model.errors import UserError
from shim.model.membership import stray_queue
from shim.model.names import NAME
from shim.model.text import printable
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests import controllers
from shim.offline.manifests.claims import CLAIM, Claims, has_own_claims
from shim.offline.manifests.defaults import admit
from shim.offline.manifests.live_pods import RunningPods
from shim.offline.manifests.operators.pod_sets import Operator, PodSet
from shim.offline.manifests.operators.registry import operator_of
from shim.offline.manifests.pod_totals import selector_of
from shim.offline.manifests.quotas import ObjectQuotas
from shim.offline.manifests.replica_labels import ReplicaLabels, first_indexes
from shim.offline.manifests.revisions import changes_template
from shim.offline.manifests.workload import REQUIRED, Workload, dig, owned_by, title
from shim.offline.reading import limits
from shim.offline.reading.objects import Found
from shim.offline.reading.shapes import Json
from shim.offline.reading.tree import excerpt

_FIXED_NAMES = ("Pod", "StatefulSet")


@dataclass
class _Request:
    manifest: Json
    place: str
    count: int
    replaced: list[Json]
    faults: tuple[str, ...]
    rolls: bool
    nodes: list[str]
    """A DaemonSet's: one for each pod."""
    pod_set: PodSet | None = None
    """An operator's resource makes one request for each."""


def expand(manifests: list[Found], inventory: Inventory, claims: Claims) -> list[Workload]:
    requests = _requests(manifests, inventory)
    names = _pod_names(requests, inventory)
    workloads: list[Workload] = []
    own_labels = ReplicaLabels((each.body for each in manifests), inventory)
    for request, pod_names in zip(requests, names, strict=True):
        if pod_names:
            indexes = request.pod_set.indexes if request.pod_set else first_indexes(request.manifest)
            workloads += _workloads(request, pod_names, own_labels.of(indexes, pod_names), inventory, claims)
        else:
            inventory.warn(f"{request.place}: {title(request.manifest)} asks for no pods")
    return workloads


def _requests(manifests: list[Found], inventory: Inventory) -> list[_Request]:
    """Counts everything before anything is made, so that too many replicas are refused at once."""
    running, quotas = RunningPods(inventory), ObjectQuotas(inventory)
    requests = []
    total = 0
    for found in manifests:
        operator = operator_of(found.body)
        for request in (
            _of_operator(found, operator, running) if operator else [_request(found, inventory, running, quotas)]
        ):
            total += request.count
            if total > limits.PODS:
                subject = f"{found.place}: {title(found.body)}"
                raise UserError(f"{subject} makes it {total:,} pods; the limit is {limits.PODS:,}")
            requests.append(request)
    return requests


def _request(found: Found, inventory: Inventory, running: RunningPods, quotas: ObjectQuotas) -> _Request:
    manifest, metadata = found.body, found.body["metadata"]
    path = (*controllers.TEMPLATE_PATHS[manifest["kind"]], "spec", "containers")
    if not dig(manifest, *path):
        raise UserError(f"{found.place}: {title(manifest)} has no {'.'.join(path)}")
    live = inventory.get(manifest["kind"], metadata["name"], metadata["namespace"])
    replaced = running.take(manifest)
    if manifest["kind"] == "DaemonSet":
        nodes = controllers.daemon_nodes(controllers.first_pod(manifest)[0], inventory)
        count = len(nodes)
    else:
        nodes, count = [], controllers.pod_count(manifest, live, replaced)
    rolls = bool(replaced) and changes_template(manifest, live)
    faults = (*found.faults, *quotas.admit(manifest, exists=bool(live or replaced), rolls=rolls))
    return _Request(manifest, found.place, count, replaced, faults, rolls, nodes)


def _of_operator(found: Found, operator: Operator, running: RunningPods) -> Iterator[_Request]:
    manifest, subject = found.body, f"{found.place}: {title(found.body)}"
    try:
        sets = (each for each in operator.pod_sets(manifest) if each.size)
    except UserError as error:
        raise UserError(f"{subject}: {error}") from None
    replaced = running.take_labelled(manifest, operator.label)
    if (first := next(sets, None)) is None:
        yield _Request(manifest, found.place, 0, replaced, found.faults, False, [])
        return
    for each in itertools.chain([first], sets):
        if not dig(each.template, "spec", "containers"):
            raise UserError(f"{subject} has no {printable(each.path)}.spec.containers")
        yield _Request(
            manifest, found.place, each.size, replaced if each is first else [], found.faults, False, [], each
        )


def _pod_names(requests: list[_Request], inventory: Inventory) -> list[list[str]]:
    """Where Kubernetes would add a random suffix, count up past the names in use."""
    taken: dict[str, set[str]] = {}
    names: dict[int, list[str]] = {}
    for index, request in sorted(enumerate(requests), key=lambda each: each[1].manifest["kind"] not in _FIXED_NAMES):
        manifest = request.manifest
        namespace = manifest["metadata"]["namespace"]
        name = request.pod_set.name if request.pod_set else manifest["metadata"]["name"]
        if namespace not in taken:
            taken[namespace] = set(inventory.names("Pod", namespace))
        used = taken[namespace]
        start = (dig(manifest, "spec", "ordinals", "start") or 0) if manifest["kind"] == "StatefulSet" else 0
        candidates: Iterable[str] = (
            [name] if manifest["kind"] == "Pod" else (f"{name}-{n}" for n in itertools.count(start))
        )
        if manifest["kind"] not in _FIXED_NAMES:
            candidates = itertools.filterfalse(used.__contains__, candidates)
        names[index] = list(itertools.islice(candidates, request.count))
        if clash := used.intersection(names[index]):
            raise UserError(
                f"{request.place}: {title(manifest)} needs the name of another pod, {printable(min(clash))}"
            )
        used.update(names[index])
    return [names[index] for index in range(len(requests))]


def _workloads(
    request: _Request, names: list[str], own_labels: list[dict[str, str]], inventory: Inventory, claims: Claims
) -> list[Workload]:
    manifest = request.manifest
    pod, refusal = _admitted_pod(request, inventory, {})
    pod["metadata"]["name"] = names[0]
    identity = manifest["kind"], manifest["metadata"]["namespace"], manifest["metadata"]["name"]
    claim_templates = dig(manifest, "spec", "volumeClaimTemplates") if manifest["kind"] == "StatefulSet" else None
    if claim_templates or own_labels or request.nodes or has_own_claims(pod["spec"]):
        workloads = []
        for name, node, labels in itertools.zip_longest(names, request.nodes, own_labels):
            if labels:  # admitted anew, since `matchLabelKeys` may name them
                pod, refusal = _admitted_pod(request, inventory, labels)
            replica = pod | {"metadata": pod["metadata"] | {"name": name}}
            if node:
                replica["spec"] = _pinned(pod["spec"], node)
            if claim_templates:
                _mount_claims(replica, claim_templates, inventory, claims)
            claims.add_own(replica)
            workloads.append(Workload(*identity, replica, [name], refusal=refusal))
    else:
        workloads = [Workload(*identity, pod, names, refusal=refusal)]
    workloads[0].replaced = request.replaced
    if request.rolls:
        workloads[0].min_available = controllers.min_available(manifest, request.count)
    return workloads


def _first_pod(request: _Request, inventory: Inventory) -> tuple[Json, Json | None]:
    """And its controller, if that is a built-in one. The PodGroup that is made for it joins the inventory."""
    manifest, controller = request.manifest, None
    if pod_set := request.pod_set:
        pod, group = (
            controllers.pod_from(pod_set.template, pod_set.name, manifest["metadata"]["namespace"]),
            pod_set.group,
        )
        pod["metadata"]["ownerReferences"] = owned_by(pod_set.owner or manifest)
    else:
        pod, controller = controllers.first_pod(manifest)
        if group := controllers.group_of_job(manifest):
            pod["spec"]["schedulingGroup"] = {"podGroupName": group["metadata"]["name"]}
    if group:
        inventory.add(group)
    return pod, controller


def _admitted_pod(request: _Request, inventory: Inventory, own_labels: dict[str, str]) -> tuple[Json, str]:
    """With the reasons for which the API server would refuse it, if any."""
    subject = f"{request.place}: {title(request.manifest)}"
    pod, controller = _first_pod(request, inventory)
    pod["metadata"]["labels"] |= own_labels
    faults = [*request.faults, *_name_faults(pod), *_selector_faults(controller, pod), *admit(pod, inventory)]
    if controller and controller["kind"] != "Job":
        inventory.add(controller)
    if controller and (stray := stray_queue(request.manifest, pod)):
        inventory.warn(printable(f"{subject} {stray}"))
    if controllers.is_suspended(request.manifest):
        inventory.warn(f"{subject} is suspended; its pods are planned as if it were not")
    if node := pod["spec"].pop("nodeName", None):
        inventory.warn(f"{subject} sets nodeName, which bypasses schedulers; it is tried on that node alone")
        # The kubelet checks room and node affinity, but knows no queue, and no taint that only keeps new pods away.
        pod["spec"] = _pinned(pod["spec"], node) | {"schedulerName": "kubelet", "preemptionPolicy": "Never"}
        pod["spec"]["tolerations"].append({"operator": "Exists", "effect": "NoSchedule"})
    return pod, printable("; ".join(faults))


def _name_faults(pod: Json) -> Iterator[str]:
    for name in (pod["metadata"]["name"], pod["metadata"]["namespace"]):
        if not NAME.fullmatch(name):
            yield f'"{excerpt(name)}" is not a name: names take lower-case letters, digits, dots and hyphens'


def _selector_faults(controller: Json | None, pod: Json) -> Iterator[str]:
    selects = controller and controller["kind"] in ("ReplicaSet", "StatefulSet", "DaemonSet")
    selector = controller and selects and controller["spec"]["selector"]
    if selector and not selector_of(selector).matches(pod["metadata"]["labels"]):
        yield "its selector does not match the labels of its template"


def _pinned(spec: Json, node: str) -> Json:
    affinity = copy.deepcopy(spec.get("affinity", {}))
    required = affinity.setdefault("nodeAffinity", {}).setdefault(REQUIRED, {})
    required["nodeSelectorTerms"] = required.get("nodeSelectorTerms") or [{}]
    for term in required["nodeSelectorTerms"]:
        term.setdefault("matchFields", []).append({"key": "metadata.name", "operator": "In", "values": [node]})
    return spec | {"affinity": affinity}


def _mount_claims(pod: Json, templates: list[Json], inventory: Inventory, claims: Claims) -> None:
    """A StatefulSet's claims outlive its pods, and override volumes of the same name."""
    namespace = pod["metadata"]["namespace"]
    volumes = {}
    for template in templates:
        volume = template["metadata"]["name"]
        name = f"{volume}-{pod['metadata']['name']}"
        volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": name}}
        if inventory.get(CLAIM, name, namespace) is None:
            claims.add(template, name=name, namespace=namespace)
    others = [volume for volume in pod["spec"].get("volumes", ()) if volume["name"] not in volumes]
    pod["spec"] = pod["spec"] | {"volumes": [*volumes.values(), *others]}
