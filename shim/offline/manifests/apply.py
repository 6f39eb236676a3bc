"""Applies `-f` to an inventory: reads the files, sorts their objects, and expands those that make pods."""

import msgspec

from shim.model.errors import UserError
from shim.model.text import printable
from shim.offline.inventory import Inventory
from shim.offline.manifests.controllers import TEMPLATE_PATHS
from shim.offline.manifests.expand import expand
from shim.offline.manifests.quotas import check_quotas
from shim.offline.manifests.running import Outline, owners
from shim.offline.manifests.surroundings import add_surroundings, ensure_namespace
from shim.offline.manifests.workload import Workload, title
from shim.offline.reading.conform import closest
from shim.offline.reading.files import display_name
from shim.offline.reading.kinds import KINDS, group_of
from shim.offline.reading.objects import Found, generated_name, read_objects
from shim.offline.reading.tree import excerpt

_BUILT_IN_GROUPS = ("", "apps", "autoscaling", "batch", "extensions", "policy")
_NEAR_NAMESAKES = ("ServiceAccount", "PodTemplate", "VolumeAttributesClass")
_MOST_NAMED = 10


def apply_manifests(inventory: Inventory, paths: list[str], namespace: str) -> list[Workload]:
    """The pods that the files ask for. Their other objects join the inventory, and the pods they replace leave it.

    `namespace` is for the objects that name none.
    """
    found = [each for path in paths for each in read_objects(path, inventory.warnings)]
    unexpanded = _unexpanded(found)
    if unexpanded:
        inventory.warn(f"not expanded, so any pods that they make are not planned: {unexpanded}")
    objects = _distinct([each for each in found if each.kind], namespace, inventory)
    makers = _outermost([each for each in objects if each.body["kind"] in TEMPLATE_PATHS])
    claims = add_surroundings([each for each in objects if each.body["kind"] not in TEMPLATE_PATHS], inventory)
    workloads = expand(makers, inventory, claims)
    if not workloads:
        if unexpanded:
            cause = f"these cannot be expanded: {unexpanded}"
        else:
            cause = "every workload asks for 0" if makers else f"expected one of {', '.join(TEMPLATE_PATHS)}"
        raise UserError(f"no pod to plan in {', '.join(map(display_name, paths))}: {cause}")
    for name in dict.fromkeys(workload.namespace for workload in workloads):
        ensure_namespace(name, inventory)
    check_quotas(workloads, inventory)
    return workloads


def _unexpanded(found: list[Found]) -> str:
    """Names the kinds that may make pods in ways unknown here. Any custom resource may, through its operator."""
    kinds: dict[str, None] = {}
    for each in found:
        if each.kind:
            continue
        kind, group = each.body["kind"], group_of(each.body["apiVersion"])
        built_in = group in _BUILT_IN_GROUPS or (group.endswith(".k8s.io") and kind != "Kustomization")
        if kind == "DaemonSet" or not built_in:
            kinds[excerpt(kind if built_in else f"{kind}.{group}")] = None
        elif group in _BUILT_IN_GROUPS and kind not in _NEAR_NAMESAKES:
            meant = closest(kind, ["DaemonSet", *(known.name for known in KINDS)])
            if meant and (meant != kind or group):
                fix = f"did you mean {meant}?" if meant != kind else f"it is not in the group {printable(group)}"
                raise UserError(f"{each.place}: there is no kind {excerpt(kind)}; {fix}")
    more = f" and {len(kinds) - _MOST_NAMED} more" if len(kinds) > _MOST_NAMED else ""
    return ", ".join(list(kinds)[:_MOST_NAMED]) + more


def _distinct(found: list[Found], namespace: str, inventory: Inventory) -> list[Found]:
    """Gives each object its namespace. Of two with one name the later counts, as with `kubectl apply`."""
    objects: dict[object, Found] = {}
    for each in found:
        metadata = each.body["metadata"]
        stated = metadata.pop("namespace", None)
        if each.kind and each.kind.namespaced:
            metadata["namespace"] = stated or namespace
        key = each.kind, metadata.get("namespace"), metadata["name"]
        if key in objects and metadata["name"] == generated_name(metadata.get("generateName")):
            metadata["name"] += f"-{len(objects)}"
            key = *key[:2], metadata["name"]
        if key in objects:
            inventory.warn(f"{each.place}: {title(each.body)} replaces the one at {objects[key].place}")
        objects[key] = each
    return list(objects.values())


def _outermost(makers: list[Found]) -> list[Found]:
    """`kubectl get all` lists a Deployment, its ReplicaSets and their pods: only the Deployment counts."""
    outlines = [msgspec.convert({"metadata": each.body["metadata"]}, Outline) for each in makers]
    given = {
        (outline.metadata.namespace, each.body["kind"], outline.metadata.name)
        for each, outline in zip(makers, outlines, strict=True)
    }
    return [
        each
        for each, outline in zip(makers, outlines, strict=True)
        if not any((outline.metadata.namespace, *owner) in given for owner in owners(outline, {}))
    ]
