"""Applies `-f` to an inventory: reads the files, sorts their objects, and expands those that make pods."""

from collections.abc import Callable

import msgspec

from shim.model.errors import UserError
from shim.model.quantity import CPU, MEMORY
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests.controllers import TEMPLATE_PATHS
from shim.offline.manifests.expand import expand
from shim.offline.manifests.live_pods import Outline, owners
from shim.offline.manifests.operators.registry import OPERATORS, operator_of
from shim.offline.manifests.other_objects import add_surroundings, ensure_namespace
from shim.offline.manifests.quotas import check_quotas
from shim.offline.manifests.workload import Workload, enumerate_some, title
from shim.offline.reading.files import display_name
from shim.offline.reading.kinds import METADATA
from shim.offline.reading.objects import Found, generated_name, read_objects
from shim.offline.reading.other_kinds import may_make_pods
from shim.offline.reading.shapes import record
from shim.offline.reading.tree import excerpt


def apply_manifests(
    inventory: Inventory, paths: list[str], namespace: str, add_nodes: Callable[[], object] = lambda: None
) -> list[Workload]:
    """The pods that the files ask for. Their other objects join the inventory, and the pods they replace leave it.

    `namespace` is for the objects that name none. `add_nodes` may copy the files' nodes, and DaemonSets get its.
    """
    found = [each for path in paths for each in read_objects(path, inventory.warnings, inventory.config_maps)]
    found = [_checked(each, inventory) for each in found]
    unknown = [each for each in found if not (each.kind or operator_of(each.body))]
    unexpanded = _unexpanded(unknown)
    if unexpanded:
        inventory.warn(f"not expanded, so any pods that they make are not planned: {unexpanded}")
    inventory.unplanned += [_label(each) for each in unknown if _holds_unplanned_pods(each)]
    objects = _distinct([each for each in found if each.kind or operator_of(each.body)], namespace, inventory)
    makers = _outermost([each for each in objects if _makes_pods(each)])
    claims = add_surroundings([each for each in objects if not _makes_pods(each)], inventory)
    add_nodes()
    workloads = expand(makers, inventory, claims)
    if not workloads:
        if unexpanded:
            cause = f"these cannot be expanded: {unexpanded}"
        else:
            kinds = ", ".join(dict.fromkeys((*TEMPLATE_PATHS, *(kind for _, kind in OPERATORS))))
            cause = "every workload asks for 0" if makers else f"expected one of {kinds}"
        raise UserError(f"no pod to plan in {', '.join(map(display_name, paths))}: {cause}")
    for name in dict.fromkeys(workload.namespace for workload in workloads):
        ensure_namespace(name, inventory)
    check_quotas(workloads, inventory)
    return workloads


def _checked(found: Found, inventory: Inventory) -> Found:
    if operator := operator_of(found.body):
        return found.checked(record("metadata spec", metadata=METADATA, spec=operator.spec), inventory.warn)
    return found


def _makes_pods(found: Found) -> bool:
    return found.kind is None or found.body["kind"] in TEMPLATE_PATHS


def _unexpanded(found: list[Found]) -> str:
    types = dict.fromkeys((each.body["kind"], each.body["apiVersion"]) for each in found)
    return enumerate_some(
        [excerpt(f"{kind} ({version})" if version else kind) for kind, version in types if may_make_pods(kind, version)]
    )


def _holds_unplanned_pods(found: Found) -> bool:
    """In any group, since some operators' end in `k8s.io` too. A definition only holds defaults for others."""
    body = found.body
    return body["kind"] != "CustomResourceDefinition" and _asks_for_room(body.get("spec"))


def _asks_for_room(value: object, key: str = "") -> bool:
    """Whether it lists containers, or states resources in one of the ways that operators do."""
    if isinstance(value, list):
        return (key == "containers" and bool(value)) or any(map(_asks_for_room, value))
    if not isinstance(value, dict):
        return key in ("cores", "coreRequest") and bool(value)
    if key in ("resources", "resource"):
        sides = [side for side in (value, value.get("requests"), value.get("limits")) if isinstance(side, dict)]
        if any(name in (CPU, MEMORY) or "/" in str(name) for side in sides for name in side):
            return True
    return any(map(_asks_for_room, value.values(), value))


def _label(found: Found) -> str:
    return f"{found.place}: {excerpt(found.body['kind'])}"


def _distinct(found: list[Found], namespace: str, inventory: Inventory) -> list[Found]:
    """Gives each object its namespace. Of two with one name the later counts, as with `kubectl apply`."""
    objects: dict[object, Found] = {}
    for each in found:
        metadata = each.body["metadata"]
        stated = metadata.pop("namespace", None)
        if each.kind is None or each.kind.resource.namespaced:
            metadata["namespace"] = stated or namespace
        key = each.kind or each.body["kind"], metadata.get("namespace"), metadata["name"]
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
