"""`--add-nodes` and `--drain`, as changes to the inventory."""

import itertools
import json
import re
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from shim.model.errors import UserError
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.pod import decode_pod
from shim.model.selectors import HOSTNAME
from shim.offline.cluster_objects import Inventory
from shim.offline.device_copies import LocalDevices
from shim.offline.manifests.claims import Claims, release_claims
from shim.offline.manifests.live_pods import is_active, is_unready, pods_on
from shim.offline.manifests.pod_totals import selector_of
from shim.offline.manifests.workload import controller_of, dig, planned_uid, title
from shim.offline.reading import limits
from shim.offline.reading.shapes import Json
from shim.offline.reading.tree import excerpt
from shim.offline.scenario import EVICTION_REFUSED, LOST, UNCERTAIN, Denial
from shim.queues.spelling import likely_meant

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
# The state of one machine, which its copies do not inherit.
_TRANSIENT_TAINTS = (
    "node.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOf",
    "karpenter.sh/disrupt",
)


class Drained(NamedTuple):
    node: str
    pod: Json
    """Unbound, if it leaves."""
    denial: Denial | None = None
    stays: bool = False


def add_nodes(inventory: Inventory, request: str) -> list[str]:
    """Add fresh copies of a node, as `3:NODE` asks, and return their names."""
    match = re.fullmatch(r"0*([1-9][0-9]{0,17}):(.+)", request.strip())
    if not match:
        raise UserError(f'--add-nodes takes COUNT:NODE, such as 3:worker-1, not "{excerpt(request)}"')
    count, original = int(match[1]), match[2]
    if count > limits.NODES:
        raise UserError(f"--add-nodes: {count:,} nodes are more than the limit of {limits.NODES:,}")
    node = _fresh(find_node(inventory, original, "--add-nodes"))
    taken = set(inventory.names("Node"))
    numbered = (f"{original}-copy-{number}" for number in itertools.count(1))
    names = list(itertools.islice(itertools.filterfalse(taken.__contains__, numbered), count))
    residents = [pod for pod in pods_on(inventory, original) if _belongs_to_node(pod) and is_active(pod)]
    per_node_objects = [body for kind in ("CSINode", "NodeResourceTopology") if (body := inventory.get(kind, original))]
    for body in per_node_objects:
        if body["kind"] == "NodeResourceTopology":
            _free_zones(body.get("zones", []))
    devices = LocalDevices(inventory, original)
    for name in names:
        inventory.add(_renamed_node(node, name))
        devices.copy_slices(name)
        for body in per_node_objects:
            inventory.add(body | {"metadata": {"name": name}})
        for pod in residents:
            devices.copy_claims(copy := _copied_to(name, pod))
            inventory.add(copy)
    return names


def drain(inventory: Inventory, node: str, replaced: Iterable[Json] = ()) -> list[Drained]:
    """Cordon a node and take off the pods that `kubectl drain` would evict.

    The pods that `-f` has `replaced` are planned already, but those on this node would have to be evicted too.
    """
    body = find_node(inventory, node, "--drain")
    spec = body.setdefault("spec", {})
    taints = [taint for taint in spec.get("taints", ()) if taint["key"] != _CORDON["key"]]
    spec |= {"unschedulable": True, "taints": [*taints, _CORDON]}
    inventory.add(body)
    budgets = _Budgets(inventory)
    still_here = [pod for pod in replaced if pod["spec"].get("nodeName") == node and is_active(pod)]
    drained = [Drained(node, pod, denial, stays=True) for pod in still_here if (denial := budgets.denial(pod))]
    moving = []
    for pod in (pod for pod in pods_on(inventory, node) if not _belongs_to_node(pod)):
        if is_active(pod) and (denial := budgets.denial(pod)):
            drained.append(Drained(node, pod, denial, stays=True))
            continue
        inventory.remove(pod)
        release_claims(pod, inventory)
        if is_active(pod) and controller_of(pod):
            moving.append(pod)
        elif is_active(pod):
            drained.append(Drained(node, pod, Denial(LOST, "no controller would bring it back after the drain")))
    claims = Claims(inventory)
    for pod in moving:
        del pod["spec"]["nodeName"]
        pod["status"] = {"phase": "Pending"}
        claims.add_own(pod)
    return [*drained, *(Drained(node, pod) for pod in moving)]


def find_node(inventory: Inventory, name: str, flag: str) -> Json:
    if node := inventory.get("Node", name):
        return node
    meant = likely_meant(name, inventory.names("Node"))
    hint = f"; did you mean {excerpt(meant)}?" if meant else ""
    raise UserError(f"{flag}: there is no node {excerpt(name)}{hint}")


def _belongs_to_node(pod: Json) -> bool:
    return decode_pod(msgspec.json.encode(pod)).belongs_to_node


def _fresh(node: Json) -> Json:
    """The node as it was when it had just joined: open, healthy, with no images and nothing allocated."""
    annotations = node["metadata"].get("annotations", {})
    if TOPOLOGY_ANNOTATION in annotations:
        annotations[TOPOLOGY_ANNOTATION] = _without_allocations(annotations[TOPOLOGY_ANNOTATION])
    taints = [taint for taint in dig(node, "spec", "taints") or () if not taint["key"].startswith(_TRANSIENT_TAINTS)]
    status = {key: value for key, value in node.get("status", {}).items() if key != "images"}
    metadata = {
        "name": node["metadata"]["name"],
        "labels": node["metadata"].get("labels", {}),
        "annotations": annotations,
    }
    return node | {"metadata": metadata, "spec": {"taints": taints}, "status": status}


def _without_allocations(text: str) -> str:
    try:
        return json.dumps(msgspec.json.decode(text, type=Json) | {"allocations": []})
    except (msgspec.DecodeError, RecursionError):
        return text  # The scheduler says what is wrong with it, for the copies as for the original.


def _free_zones(zones: list[Json]) -> None:
    for zone in zones:
        for resource in zone.get("resources", ()):
            if "allocatable" in resource:
                resource["available"] = resource["allocatable"]


def _renamed_node(node: Json, name: str) -> Json:
    """Storage drivers have hostname labels of their own."""
    labels = node["metadata"]["labels"]
    own_name = node["metadata"]["name"]
    renamed = {
        key: name
        for key, value in labels.items()
        if value == own_name and key.endswith(("node", "hostname", "nodename"))
    }
    return node | {"metadata": node["metadata"] | {"name": name, "labels": labels | renamed | {HOSTNAME: name}}}


def _copied_to(node: str, pod: Json) -> Json:
    metadata = pod["metadata"] | {"name": f"{pod['metadata']['name']}-{node}"}
    copy = pod | {"metadata": metadata, "spec": pod["spec"] | {"nodeName": node}}
    metadata["uid"] = planned_uid(copy)
    return copy


class _Budgets:
    """What the eviction API would say. A budget that allows one disruption allows the next once that pod is back."""

    def __init__(self, inventory: Inventory) -> None:
        self._known = not inventory.lacks("PodDisruptionBudget")
        self._all = [(selector_of(b["spec"].get("selector")), b) for b in inventory.objects("PodDisruptionBudget")]

    def denial(self, pod: Json) -> Denial | None:
        if dig(pod, "status", "phase") == "Pending":
            return None
        if not self._known:
            return Denial(UNCERTAIN, "a disruption budget may forbid its eviction: the budgets could not be read")
        namespace, labels = pod["metadata"]["namespace"], pod["metadata"].get("labels", {})
        budgets = [
            b for selector, b in self._all if b["metadata"]["namespace"] == namespace and selector.matches(labels)
        ]
        if len(budgets) > 1:
            return Denial(
                EVICTION_REFUSED, f"no pod under several budgets is evicted: {', '.join(map(title, budgets))}"
            )
        if budgets and not _allows(budgets[0], pod):
            return Denial(EVICTION_REFUSED, f"{title(budgets[0])} allows no disruption now")
        return None


def _allows(budget: Json, pod: Json) -> bool:
    status = budget.get("status", {})
    healthy = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    if is_unready(pod) and (healthy or budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow"):
        return True
    return bool(status.get("disruptionsAllowed", 0) > 0)
