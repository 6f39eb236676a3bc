"""The new pods, claims and workloads that a ResourceQuota would keep from being created at all."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import msgspec

from shim.model.grouping import grouped
from shim.model.quantity import CPU, HUGE_PAGES, MEMORY, PODS, amount, nanos, spell
from shim.model.text import printable
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests.claims import CLAIM, class_of
from shim.offline.manifests.device_claims import DEVICE_CLAIM, claim_names
from shim.offline.manifests.live_pods import is_finished, is_unready
from shim.offline.manifests.pod_totals import pod_totals
from shim.offline.manifests.workload import Workload, affinity_terms, containers_of, dig, planned_uid, title
from shim.offline.reading.shapes import Json
from shim.plugins.predicates.dra.claims import MOST_RESULTS

_SIZE_FIELDS = ("containers", "initContainers", "resources", "overhead")
_COUNT_KEYS = {
    "Deployment": ("count/deployments.apps",),
    "ReplicaSet": ("count/replicasets.apps",),
    "StatefulSet": ("count/statefulsets.apps",),
    "DaemonSet": ("count/daemonsets.apps",),
    "ReplicationController": ("count/replicationcontrollers", "replicationcontrollers"),
    "Job": ("count/jobs.batch",),
    "CronJob": ("count/cronjobs.batch",),
}

_Charge = tuple[str, str]
"""What a quota's key counts: `requests` or `limits`, and a resource."""


def check_quotas(workloads: list[Workload], inventory: Inventory) -> None:
    for namespace, new in grouped((workload.namespace, workload) for workload in workloads).items():
        if quotas := list(inventory.objects("ResourceQuota", namespace)):
            # Not the quota's status: that still counts the pods that are replaced.
            live = [pod.get("spec", {}) for pod in inventory.objects("Pod", namespace) if not is_finished(pod)]
            _check_claims(new, quotas, inventory)
            tallies = [_Tally(quota, live) for quota in quotas]
            for workload in new:
                _admit(workload, tallies)


class _Tally:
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


def _admit(workload: Workload, tallies: list[_Tally]) -> None:
    if workload.refusal:
        return
    spec, wanted = workload.template["spec"], len(workload.names)
    pods, cause = min((each for tally in tallies for each in tally.room(spec)), default=(wanted, ""))
    if pods >= wanted and (
        kept := [p["spec"] for p in workload.replaced if not is_unready(p)][: workload.min_available]
    ):
        for room, words in (each for tally in tallies for each in tally.room(spec, kept)):
            if not room:
                pods, cause = 0, f"{words}, with the old pods that its rolling update must keep"
    if pods < wanted:
        workload.accepted, workload.refusal = pods, printable(cause)
    for tally in tallies:
        tally.used.update({charge: each * min(pods, wanted) for charge, each in tally.cost(spec).items()})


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


def _check_claims(workloads: list[Workload], quotas: list[Json], inventory: Inventory) -> None:
    """Refuse the pods whose new claims would be refused. For the workloads and quotas of one namespace."""
    namespace = workloads[0].namespace
    volumes = _refusals(inventory.objects(CLAIM, namespace), _claim_cost, quotas)
    devices = _refusals(inventory.objects(DEVICE_CLAIM, namespace), _device_claim_cost, quotas)
    for workload in workloads:
        causes = [workload.refusal, *map(devices.get, claim_names(workload.template))]
        for volume in workload.template["spec"].get("volumes", ()):
            own = f"{workload.names[0]}-{volume['name']}" if "ephemeral" in volume else None
            causes.append(volumes.get(own or dig(volume, "persistentVolumeClaim", "claimName")))
        workload.refusal = next(filter(None, causes), "")


def _refusals(claims: Iterator[Json], cost_of: Callable[[Json], dict[str, int]], quotas: list[Json]) -> dict[str, str]:
    """By the name of each new claim that is over a quota, what the API server would say."""
    used, refusals = Counter[str](), {}
    for claim in sorted(claims, key=_is_new):
        cost = cost_of(claim)
        exceeded = [
            f"exceeded quota: {title(quota)}: {title(claim)} would take {key} above {most}"
            for quota in (quotas if _is_new(claim) else ())
            for key, most in (dig(quota, "spec", "hard") or {}).items()
            if key in cost and used[key] + cost[key] > nanos(most)
        ]
        if exceeded:
            refusals[claim["metadata"]["name"]] = printable(exceeded[0])
        else:
            used.update(cost)
    return refusals


def _is_new(claim: Json) -> bool:
    return bool(claim["metadata"].get("uid") == planned_uid(claim))


def _claim_cost(claim: Json) -> dict[str, int]:
    size = nanos(dig(claim, "spec", "resources", "requests", "storage") or 0)
    cost = {"requests.storage": size, "persistentvolumeclaims": nanos(1)}
    by_class = {f"{class_of(claim)}.storageclass.storage.k8s.io/{key}": each for key, each in cost.items()}
    return cost | by_class | {"count/persistentvolumeclaims": nanos(1)}


def _device_claim_cost(claim: Json) -> dict[str, int]:
    """The most that it could be given of each class."""
    cost = Counter({"count/resourceclaims.resource.k8s.io": nanos(1)})
    for request in dig(claim, "spec", "devices", "requests") or ():
        most = Counter[str]()
        for each in [request["exactly"]] if "exactly" in request else request.get("firstAvailable", ()):
            count = MOST_RESULTS if each.get("allocationMode") == "All" else each.get("count") or 1
            most |= Counter({f"{each['deviceClassName']}.deviceclass.resource.k8s.io/devices": nanos(count)})
        cost += most
    return cost


class ObjectQuotas:
    """The quotas on object counts. Made before any workload of `-f` joins the inventory."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._added = Counter[tuple[str, str]]()

    def admit(self, manifest: Json, *, exists: bool, rolls: bool) -> list[str]:
        """Why the objects that must be made before its pods would be refused. If they would not, they are counted."""
        kind, namespace = manifest["kind"], manifest["metadata"]["namespace"]
        made = [] if exists or kind == "Pod" else [kind]
        if kind == "Deployment" and (rolls or not exists):
            made.append("ReplicaSet")
        if kind == "CronJob" and not exists:
            made.append("Job")
        faults = [
            f"exceeded quota: {title(quota)}: another {each} would take {key} above {most}"
            for each in made
            for quota in self._inventory.objects("ResourceQuota", namespace)
            for key, most in (dig(quota, "spec", "hard") or {}).items()
            if key in _COUNT_KEYS[each] and self._used(each, quota, key) + nanos(1) > nanos(most)
        ]
        if not faults:
            self._added.update((namespace, each) for each in made)
        return faults

    def _used(self, kind: str, quota: Json, key: str) -> int:
        namespace = quota["metadata"]["namespace"]
        # Not every kind is read. A CronJob exists without pods, so the status may count the very one that is applied.
        reported = 0 if kind == "CronJob" else nanos(dig(quota, "status", "used", key) or 0)
        return max(reported, nanos(len(self._inventory.names(kind, namespace)))) + nanos(self._added[namespace, kind])
