"""The new pods that a ResourceQuota would keep from being created at all."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import msgspec

from shim.model.quantity import CPU, HUGE_PAGES, MEMORY, PODS, amount, spell
from shim.model.text import printable
from shim.offline.inventory import Inventory
from shim.offline.manifests.needs import pod_totals
from shim.offline.manifests.running import is_finished, is_unready
from shim.offline.manifests.storage_quotas import check_storage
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
            check_storage(new, quotas, inventory)
            ledgers = [_Ledger(quota, live) for quota in quotas]
            for workload in new:
                _admit(workload, ledgers)


class _Ledger:
    def __init__(self, quota: Json, live: list[Json]) -> None:
        self.quota, self.used = quota, Counter[_Charge]()
        hard = dig(quota, "spec", "hard") or {}
        self._hard = {key: (charge, quantity) for key, quantity in hard.items() if (charge := _charge(key))}
        for spec in live:
            self.used.update(self.cost(spec))

    def cost(self, spec: Json) -> dict[_Charge, int]:
        return _usage(spec) if _covers(self.quota, spec) else {}

    def room(self, spec: Json, beside: Sequence[Json] = ()) -> Iterator[tuple[int, str]]:
        """For each of the quota's keys, how many such pods it admits, and what it says to the next."""
        cost = self.cost(spec)
        for key, (charge, quantity) in self._hard.items() if cost else ():
            resource = charge[1]
            if _is_unstated(spec, *charge):
                yield 0, f"{title(self.quota)}: every container must state {key}"
            elif each := cost.get(charge):
                used = self.used[charge] + sum(self.cost(other).get(charge, 0) for other in beside)
                pods = max(0, (amount(resource, quantity) - used) // each)
                reached = spell(resource, used + (pods + 1) * each)
                yield pods, f"exceeded quota: {title(self.quota)}: {key} would reach {reached}, and may be {quantity}"


def _admit(workload: Workload, ledgers: list[_Ledger]) -> None:
    if workload.refusal:
        return
    spec, wanted = workload.template["spec"], len(workload.names)
    pods, cause = min((each for ledger in ledgers for each in ledger.room(spec)), default=(wanted, ""))
    if pods >= wanted and (
        kept := [p["spec"] for p in workload.replaced if not is_unready(p)][: workload.min_available]
    ):
        for room, words in (each for ledger in ledgers for each in ledger.room(spec, kept)):
            if not room:
                pods, cause = 0, f"{words}, with the old pods that its rolling update must keep"
    if pods < wanted:
        workload.accepted, workload.refusal = pods, printable(cause)
    for ledger in ledgers:
        ledger.used.update({charge: each * min(pods, wanted) for charge, each in ledger.cost(spec).items()})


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
