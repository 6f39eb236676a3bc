"""Warns where a ResourceQuota would keep the new pods from being created at all."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from shim.model.quantity import CPU, HUGE_PAGES, MEMORY, PODS, amount, spell
from shim.model.text import printable
from shim.offline.inventory import Inventory
from shim.offline.manifests.needs import pod_totals
from shim.offline.manifests.running import is_finished
from shim.offline.manifests.workload import Workload, affinity_terms, containers_of, dig, title
from shim.offline.reading.shapes import Json

_SIZE_FIELDS = ("containers", "initContainers", "resources", "overhead")

_Charge = tuple[str, str]
"""What a quota's key counts: `requests` or `limits`, and a resource."""


def check_quotas(workloads: list[Workload], inventory: Inventory) -> None:
    by_namespace = defaultdict(list)
    for workload in workloads:
        by_namespace[workload.namespace].append(workload)
    for namespace, new in by_namespace.items():
        if quotas := list(inventory.objects("ResourceQuota", namespace)):
            # Not the quota's status: that still counts the pods that are replaced.
            live = [pod.get("spec", {}) for pod in inventory.objects("Pod", namespace) if not is_finished(pod)]
            for quota in quotas:
                for refusal in _refusals(quota, live, new):
                    inventory.warn(f"{title(quota)} would refuse pods of {printable(refusal)}")


def _refusals(quota: Json, live: list[Json], workloads: list[Workload]) -> Iterator[str]:
    hard = {
        key: (charge, quantity)
        for key, quantity in (dig(quota, "spec", "hard") or {}).items()
        if (charge := _charge(key))
    }
    used: Counter[_Charge] = Counter()
    for spec in live:
        if _covers(quota, spec):
            used.update(_usage(spec))
    refused: dict[tuple[str, str], str] = {}
    for workload in workloads:
        spec = workload.template["spec"]
        if not _covers(quota, spec):
            continue
        usage = _usage(spec)
        used.update({charge: each * len(workload.names) for charge, each in usage.items()})
        subject = f"{workload.kind} {workload.name}"
        for key, (charge, quantity) in hard.items():
            resource = charge[1]
            if _is_unstated(spec, *charge):
                refused[subject, key] = f"every container must state {key}"
            elif usage.get(charge) and used[charge] > amount(resource, quantity):
                refused[subject, key] = f"{key} would reach {spell(resource, used[charge])}, and may be {quantity}"
    return (f"{subject}: {cause}" for (subject, _), cause in refused.items())


def _charge(key: str) -> _Charge | None:
    side, _, resource = key.partition(".")
    if side in ("requests", "limits"):
        return side, resource
    if key in (PODS, "count/pods"):
        return "requests", PODS
    return ("requests", key) if key in (CPU, MEMORY, "ephemeral-storage") or key.startswith(HUGE_PAGES) else None


def _usage(spec: Json) -> dict[_Charge, int]:
    return _usage_of(msgspec.json.encode({field: spec[field] for field in _SIZE_FIELDS if field in spec}))


@lru_cache(maxsize=256)
def _usage_of(encoded: bytes) -> dict[_Charge, int]:
    spec = msgspec.json.decode(encoded)
    usage = {(side, name): total for side in ("requests", "limits") for name, total in pod_totals(spec, side).items()}
    return usage | {("requests", PODS): 1}


def _is_unstated(spec: Json, side: str, resource: str) -> bool:
    if resource not in (CPU, MEMORY) or dig(spec, "resources", "requests") or dig(spec, "resources", "limits"):
        return False
    return any(dig(container, "resources", side, resource) is None for container in containers_of(spec))


def _covers(quota: Json, spec: Json) -> bool:
    scopes = [{"scopeName": name, "operator": "Exists"} for name in dig(quota, "spec", "scopes") or ()]
    scopes += dig(quota, "spec", "scopeSelector", "matchExpressions") or ()
    return all(_in_scope(scope, spec) for scope in scopes)


def _in_scope(scope: Json, spec: Json) -> bool:
    name: str = scope["scopeName"]
    match name:
        case "Terminating" | "NotTerminating":
            return ("activeDeadlineSeconds" in spec) == (name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            usage = _usage({field: value for field, value in spec.items() if field != "overhead"})
            sized = any(total for (_, resource), total in usage.items() if resource in (CPU, MEMORY))
            return sized == (name == "NotBestEffort")
        case "PriorityClass":
            priority = spec.get("priorityClassName")
            named = priority in scope.get("values", ()) if scope["operator"] in ("In", "NotIn") else bool(priority)
            return named == (scope["operator"] in ("In", "Exists"))
        case "CrossNamespacePodAffinity":
            return any(term.get("namespaces") or "namespaceSelector" in term for term in affinity_terms(spec))
    return False
