"""Judge a cluster from outside, with arithmetic that owes nothing to the scheduler's."""

from collections import Counter, defaultdict

from kubernetes.utils import parse_quantity

LIVE_AND_BOUND = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"


def overcommitted(api):
    """One line for each resource of a node whose pods ask for more than it has."""
    used = defaultdict(Counter)
    for pod in api.list("Pod", fieldSelector=LIVE_AND_BOUND):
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


def scheduled_condition(pod):
    """The pod's PodScheduled condition, or an empty dict."""
    return next((each for each in pod["status"].get("conditions", []) if each["type"] == "PodScheduled"), {})


def _requests(holder):
    return _amounts(holder.get("resources", {}).get("requests"))


def _amounts(quantities):
    return Counter({name: parse_quantity(text) for name, text in (quantities or {}).items()})
