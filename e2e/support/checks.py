"""Checks a cluster from outside, with arithmetic that owes nothing to the scheduler's."""

import json
from collections import Counter, defaultdict
from functools import cache

from kubernetes.utils import parse_quantity

EXTENDED = "extendedResourceClaimStatus"
REQUIRED_LEVEL = "kueue.x-k8s.io/podset-required-topology"

_quantity = cache(parse_quantity)


def holding_room(api):
    """The pods that are bound and have not finished."""
    bound = (pod for pod in api.list("Pod") if pod["spec"].get("nodeName"))
    return [pod for pod in bound if pod["status"].get("phase") not in ("Succeeded", "Failed")]


def overcommitted(api):
    """One line for each resource of a node whose pods ask for more than it has."""
    used = defaultdict(Counter)
    for pod in holding_room(api):
        used[pod["spec"]["nodeName"]] += requests(pod)
    room = {node["metadata"]["name"]: _amounts(node["status"].get("allocatable")) for node in api.list("Node")}
    return [
        f"{node}: {amount} of {room[node][resource]} {resource}"
        for node in sorted(used.keys() & room.keys())
        for resource, amount in used[node].items()
        if amount > room[node][resource]
    ]


def requests(pod):
    spec, sidecars, peak = pod["spec"], Counter(), Counter()
    for container in spec.get("initContainers", []):
        peak |= sidecars + _requests(container)
        if container.get("restartPolicy") == "Always":
            sidecars += _requests(container)
    total = peak | sum(map(_requests, spec["containers"]), sidecars)
    return Counter({**total, **_requests(spec), "pods": 1}) + _amounts(spec.get("overhead"))


def over_limit(api, limits):
    """One line for each resource of a leaf queue that is over its limit. A class's devices count under its name."""
    claims, used = {_key(each): each for each in _allocated_claims(api)}, defaultdict(Counter)
    for pod in holding_room(api):
        total = used[pod["metadata"].get("labels", {}).get("queue")]
        total += requests(pod)
        for claim in filter(None, map(claims.get, _claims_of(pod))):
            classes = {it["name"]: it["exactly"]["deviceClassName"] for it in claim["spec"]["devices"]["requests"]}
            total.update(classes[each["request"]] for each in claim["status"]["allocation"]["devices"]["results"])
    return [
        f"{queue}: {used[queue][resource]} of {most} {resource}"
        for queue, limit in limits.items()
        for resource, most in limit.items()
        if used[queue][resource] > most
    ]


def scattered(api, gang_of):
    """One line for each gang that requires a level, and is in several of its domains. Placeholders count."""
    labels, domains = {node["metadata"]["name"]: node["metadata"]["labels"] for node in api.list("Node")}, {}
    for pod in holding_room(api):
        if level := pod["metadata"].get("annotations", {}).get(REQUIRED_LEVEL):
            domains.setdefault(gang_of(pod), set()).add(labels[pod["spec"]["nodeName"]][level])
    return [f"{gang} is in {sorted(its)}" for gang, its in domains.items() if len(its) > 1]


def misplaced_volumes(api):
    """One line for each claim of a bound pod that has no volume, or has one that the pod's node cannot reach."""
    labels = {node["metadata"]["name"]: node["metadata"]["labels"] for node in api.list("Node")}
    volumes = {each["metadata"]["name"]: each["spec"] for each in api.list("PersistentVolume")}
    given = {_key(each): volumes.get(each["spec"].get("volumeName")) for each in api.list("PersistentVolumeClaim")}

    def reaches(node, volume):
        terms = volume["nodeAffinity"]["required"]["nodeSelectorTerms"]
        return any(
            all(labels[node].get(it["key"]) in it["values"] for it in term["matchExpressions"]) for term in terms
        )

    return [
        f"{_key(pod)} cannot mount {name}"
        for pod in holding_room(api)
        for mount in pod["spec"].get("volumes", ())
        if (name := mount.get("persistentVolumeClaim", {}).get("claimName"))
        if not ((volume := given.get(_key(pod, name))) and reaches(pod["spec"]["nodeName"], volume))
    ]


def misallocated(api):
    """One line for each pod whose recorded CPUs are too few, another pod's, or not in one NUMA node."""
    reports = {
        node["metadata"]["name"]: json.loads(text)
        for node in api.list("Node")
        if (text := node["metadata"].get("annotations", {}).get("shim-scheduler/topology"))
    }
    faults, taken = [], defaultdict(set)
    for pod in holding_room(api):
        name, node, wanted = pod["metadata"]["name"], pod["spec"]["nodeName"], requests(pod)["cpu"]
        if node not in reports or pod["status"]["qosClass"] != "Guaranteed" or wanted % 1:
            continue
        recorded = json.loads(pod["metadata"]["annotations"].get("shim-scheduler/allocation") or '{"containers": {}}')
        cpus = _cpus(each["cpus"] for each in recorded["containers"].values())
        aligned = any(cpus <= _cpus(zone["cores"]) for zone in reports[node]["cpus"])
        if len(cpus) != wanted or cpus & taken[node] or not aligned:
            faults.append(f"{name} on {node} wants {wanted} CPUs and has {sorted(cpus)}; taken: {sorted(taken[node])}")
        taken[node] |= cpus
    return faults


def _allocated_claims(api):
    return [each for each in api.list("ResourceClaim") if each.get("status", {}).get("allocation")]


def _claims_of(pod):
    status = pod["status"]
    entries = [
        *pod["spec"].get("resourceClaims", ()),
        *status.get("resourceClaimStatuses", ()),
        status.get(EXTENDED, {}),
    ]
    return [_key(pod, name) for each in entries if (name := each.get("resourceClaimName"))]


def misallocated_devices(api, settled=True):
    """One line for each device in two claims, and each bound pod that lacks a claim or a device on its node.

    Until things have `settled`, a claim may be about to yield a device, so only those of bound pods count.
    """
    pods, faults = holding_room(api), []
    claims = {_key(each): each["status"] for each in _allocated_claims(api)}
    bound = {each["metadata"]["uid"] for each in pods}
    counted = (
        it for it in claims.values() if settled or any(each["uid"] in bound for each in it.get("reservedFor", ()))
    )
    results = [result for status in counted for result in status["allocation"]["devices"]["results"]]
    whole = Counter((each["driver"], each["pool"], each["device"]) for each in results if "shareID" not in each)
    homes = {each["spec"]["pool"]["name"]: each["spec"].get("nodeName") for each in api.list("ResourceSlice")}
    for pod in pods:
        name = pod["metadata"]["name"]
        for claim in _claims_of(pod):
            if pod["metadata"]["uid"] not in [each["uid"] for each in claims.get(claim, {}).get("reservedFor", ())]:
                faults.append(f"{claim} is not reserved for {name}")
            elif any(
                homes[each["pool"]] not in (None, pod["spec"]["nodeName"])
                for each in claims[claim]["allocation"]["devices"]["results"]
            ):
                faults.append(f"{claim} has a device on another node than {name}")
    return faults + [f"{device} is in {count} claims" for device, count in whole.items() if count > 1]


def devices_held_for_nobody(api):
    """The claims that a scheduler has allocated, but that no bound pod uses."""
    bound = {each["metadata"]["uid"] for each in holding_room(api)}
    return [
        each["metadata"]["name"]
        for each in _allocated_claims(api)
        if each["metadata"].get("finalizers")
        and bound.isdisjoint(it["uid"] for it in each["status"].get("reservedFor", ()))
    ]


def condition(pod, kind):
    """One of the pod's conditions, or an empty dict."""
    return next((each for each in pod["status"].get("conditions", []) if each["type"] == kind), {})


def scheduled_condition(pod):
    return condition(pod, "PodScheduled")


def why_waiting(api, name, namespace="default"):
    """`REASON: MESSAGE`, or nothing if the pod has not been told."""
    told = scheduled_condition(api.get("Pod", name, namespace))
    return f"{told['reason']}: {told['message']}" if told.get("status") == "False" else ""


def events(api, reason, about=""):
    """The events with this reason, about the object of this name or about any."""
    found = api.list("Event", fieldSelector=f"reason={reason}")
    return [each for each in found if about in ("", each["regarding"]["name"])]


def _key(obj, name=""):
    """Of the object, or of the one with that name in its namespace."""
    return f"{obj['metadata']['namespace']}/{name or obj['metadata']['name']}"


def _cpus(cpulists):
    spans = [part.split("-") for text in cpulists for part in text.split(",")]
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def _requests(holder):
    return _amounts(holder.get("resources", {}).get("requests"))


def _amounts(quantities):
    return Counter({name: _quantity(text) for name, text in (quantities or {}).items()})
