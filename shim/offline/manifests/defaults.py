"""What the API server and its built-in admission plugins do to a new pod, as far as it bears on scheduling."""

from collections.abc import Iterator

from shim.model.quantity import CPU, HUGE_PAGES, MEMORY, is_extended, nanos, spell
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests import limit_ranges
from shim.offline.manifests.pod_totals import container_totals
from shim.offline.manifests.workload import affinity_terms, containers_of, dig
from shim.offline.reading.shapes import Json

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_TOLERATED_FOR_A_WHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_TOLERATION_SECONDS = 300


def admit(pod: Json, inventory: Inventory) -> list[str]:
    """Complete the pod in place, in the server's order. Returns the reasons for which the server would refuse it."""
    spec = pod["spec"]
    spec.setdefault("schedulerName", "default-scheduler")
    for container in containers_of(spec):
        _default_container(container, host_network=spec.get("hostNetwork", False))
    _default_pod_resources(spec)
    ranges = list(inventory.objects("LimitRange", pod["metadata"]["namespace"]))
    for limit_range in ranges:
        limit_ranges.fill_in(spec, limit_range)
    _tolerate_brief_outages(spec)
    _merge_label_keys(spec, pod["metadata"].get("labels", {}))
    return [
        *_namespace_faults(pod["metadata"]["namespace"], inventory),
        *_resolve_priority(spec, inventory),
        *_apply_runtime_class(spec, inventory),
        *(fault for container in containers_of(spec) for fault in _resource_faults(container)),
        *(breach for limit_range in ranges for breach in limit_ranges.breaches(spec, limit_range)),
    ]


def _namespace_faults(name: str, inventory: Inventory) -> Iterator[str]:
    if dig(inventory.get("Namespace", name) or {}, "metadata", "deletionTimestamp"):
        yield f"namespace {name} is being deleted"


def _default_container(container: Json, *, host_network: bool) -> None:
    resources = container.setdefault("resources", {})
    if resources.get("limits"):
        resources["requests"] = resources["limits"] | resources.get("requests", {})
    for port in container.get("ports", ()):
        port["protocol"] = port.get("protocol") or "TCP"
        if host_network and not port.get("hostPort"):
            port["hostPort"] = port.get("containerPort", 0)


def _default_pod_resources(spec: Json) -> None:
    requests, limits = dig(spec, "resources", "requests") or {}, dig(spec, "resources", "limits") or {}
    if not requests and not limits:
        return
    for resource, total in container_totals(spec, "limits").items():
        if resource.startswith(HUGE_PAGES) and resource not in requests:
            limits.setdefault(resource, spell(resource, total))
    if limits:
        totals = container_totals(spec, "requests")
        of_containers = {
            resource: spell(resource, totals.get(resource, 0))
            for resource in (CPU, MEMORY)
            if any(resource in container["resources"].get("requests", ()) for container in containers_of(spec))
        }
        spec["resources"] |= {"limits": limits, "requests": limits | of_containers | requests}


def _tolerate_brief_outages(spec: Json) -> None:
    tolerations = spec.setdefault("tolerations", [])
    for key in _TOLERATED_FOR_A_WHILE:
        if not any(t.get("key", "") in ("", key) and t.get("effect", "") in ("", "NoExecute") for t in tolerations):
            tolerations.append(
                {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": _TOLERATION_SECONDS}
            )


def _merge_label_keys(spec: Json, labels: dict[str, str]) -> None:
    both = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}
    terms = [(term, both) for term in affinity_terms(spec)]
    terms += [(constraint, {"matchLabelKeys": "In"}) for constraint in spec.get("topologySpreadConstraints", ())]
    for term, operators in terms:
        requirements = [
            {"key": key, "operator": operator, "values": [labels[key]]}
            for field, operator in operators.items()
            for key in term.get(field, ())
            if key in labels
        ]
        if requirements and "labelSelector" in term:
            term["labelSelector"].setdefault("matchExpressions", []).extend(requirements)


def _resolve_priority(spec: Json, inventory: Inventory) -> Iterator[str]:
    name = spec.get("priorityClassName")
    if name in _SYSTEM_PRIORITIES:
        found: Json | None = {"value": _SYSTEM_PRIORITIES[name]}
    elif name:
        found = inventory.get("PriorityClass", name)
    else:
        defaults = [each for each in inventory.objects("PriorityClass") if each.get("globalDefault")]
        found = min(defaults, key=lambda each: each.get("value", 0), default={})
        if found:
            spec["priorityClassName"] = found["metadata"]["name"]
    if found is None:
        spec.setdefault("priority", 0)
        if not inventory.lacks("PriorityClass"):
            yield f"there is no PriorityClass {name}"
        return
    for field, value in (
        ("priority", found.get("value", 0)),
        ("preemptionPolicy", found.get("preemptionPolicy", "PreemptLowerPriority")),
    ):
        if spec.setdefault(field, value) != value and (found or field == "priority"):
            yield f"{field} must be left to the PriorityClass, which gives {value}"


def _apply_runtime_class(spec: Json, inventory: Inventory) -> Iterator[str]:
    if not (name := spec.get("runtimeClassName")):
        return
    runtime = inventory.get("RuntimeClass", name)
    if runtime is None:
        if not inventory.lacks("RuntimeClass"):
            yield f"there is no RuntimeClass {name}"
        return
    if overhead := dig(runtime, "overhead", "podFixed"):
        spec["overhead"] = overhead
    for key, value in (dig(runtime, "scheduling", "nodeSelector") or {}).items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            yield f"the nodeSelector for {key} conflicts with that of RuntimeClass {name}"
    spec["tolerations"] += [t for t in dig(runtime, "scheduling", "tolerations") or () if t not in spec["tolerations"]]


def _resource_faults(container: Json) -> Iterator[str]:
    limits = container["resources"].get("limits", {})
    subject = f"container {container.get('name', '')}".rstrip()
    for resource, request in container["resources"].get("requests", {}).items():
        limit = limits.get(resource)
        if is_extended(resource) or resource.startswith(HUGE_PAGES):
            if limit is None or nanos(limit) != nanos(request):
                yield f"{subject} needs a limit of {resource} that equals its request"
            elif nanos(request) % nanos(1):
                yield f"{subject} asks for {request} {resource}, which is not a whole number"
        elif "/" not in resource and resource not in (CPU, MEMORY, "ephemeral-storage"):
            yield f"{subject} asks for {resource}, which is not cpu, memory, ephemeral-storage or domain/name"
        elif limit is not None and nanos(request) > nanos(limit):
            yield f"{subject} requests more {resource} ({request}) than its limit ({limit})"
