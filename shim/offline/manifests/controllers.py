"""What each built-in controller makes of its object: how many pods, from which template, with which labels."""

import hashlib

import msgspec

from shim.model.node import decode_node
from shim.model.placement import NODE_NAME_FIELD
from shim.model.pod import decode_pod
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests.live_pods import TEMPLATE_HASH, is_active
from shim.offline.manifests.workload import dig, owned_by, planned_uid
from shim.offline.reading.shapes import Json
from shim.plugins.gangs.native import NATIVE_POD_GROUPS

TEMPLATE_PATHS: dict[str, tuple[str, ...]] = {
    "Pod": (),
    "StatefulSet": ("spec", "template"),
    "Deployment": ("spec", "template"),
    "ReplicaSet": ("spec", "template"),
    "ReplicationController": ("spec", "template"),
    "DaemonSet": ("spec", "template"),
    "Job": ("spec", "template"),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
}
"""The kinds that can be expanded, and where each keeps its pod."""

_JOBS = ("Job", "CronJob")
_DEFAULT_STEP = "25%"
_DAEMONS_TOLERATE = {
    **dict.fromkeys(("not-ready", "unreachable"), "NoExecute"),
    **dict.fromkeys(("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"), "NoSchedule"),
}


def pod_count(manifest: Json, live: Json | None, running: list[Json]) -> int:
    """How many pods exist at once. Without `replicas`, `kubectl apply` leaves the count to whoever scales it."""
    if manifest["kind"] == "Pod":
        return 1
    if manifest["kind"] in _JOBS:
        return job_size(_job_spec(manifest))
    for body in (manifest, live or {}):
        if (replicas := dig(body, "spec", "replicas")) is not None:
            return int(replicas)
    return sum(map(is_active, running)) or 1


def job_size(spec: Json) -> int:
    parallelism: int = spec.get("parallelism", 1)
    completions: int = spec.get("completions", parallelism)
    return min(parallelism, completions)


def job_labels(job: Json) -> dict[str, str]:
    metadata = job["metadata"]
    identity = {"job-name": metadata["name"], "controller-uid": metadata.get("uid") or planned_uid(job)}
    return identity | {f"batch.kubernetes.io/{key}": value for key, value in identity.items()}


def native_group(job: Json, spec: Json) -> Json | None:
    """The PodGroup that the Job controller makes of `spec.scheduling`, unless the template names one."""
    if "scheduling" not in spec or dig(spec, "template", "spec", "schedulingGroup"):
        return None
    policy = dig(spec, "scheduling", "schedulingPolicy") or {"basic": {}}
    if "gang" in policy:
        policy = policy | {"gang": {"minCount": spec.get("parallelism", 1)} | policy["gang"]}
    return {
        "apiVersion": NATIVE_POD_GROUPS.api_version,
        "kind": NATIVE_POD_GROUPS.kind,
        "metadata": {"name": f"{job['metadata']['name']}-job", "namespace": job["metadata"]["namespace"]},
        "spec": spec["scheduling"] | {"schedulingPolicy": policy},
    }


def group_of_job(manifest: Json) -> Json | None:
    return native_group(manifest, _job_spec(manifest)) if manifest["kind"] in _JOBS else None


def is_suspended(manifest: Json) -> bool:
    return manifest["kind"] in _JOBS and bool(manifest["spec"].get("suspend") or _job_spec(manifest).get("suspend"))


def min_available(manifest: Json, replicas: int) -> int:
    """How many pods, old or new, a Deployment keeps running during a rolling update."""
    if manifest["kind"] != "Deployment" or dig(manifest, "spec", "strategy", "type") == "Recreate":
        return 0
    steps = dig(manifest, "spec", "strategy", "rollingUpdate") or {}
    extra = share(steps.get("maxSurge", _DEFAULT_STEP), replicas, round_up=True)
    unavailable = share(steps.get("maxUnavailable", _DEFAULT_STEP), replicas, round_up=False)
    return max(0, replicas - (unavailable or int(not extra)))


def share(count_or_percent: int | str, total: int, *, round_up: bool) -> int:
    if isinstance(count_or_percent, int):
        return count_or_percent
    return (int(count_or_percent.removesuffix("%")) * total + (99 if round_up else 0)) // 100


def pod_from(template: Json, name: str, namespace: str) -> Json:
    # Through JSON, because a deep copy would keep what YAML's aliases share.
    copied = msgspec.json.decode(msgspec.json.encode(template, order="sorted"))
    kept = {key: dig(copied, "metadata", key) or {} for key in ("labels", "annotations")}
    metadata = {"name": name, "namespace": namespace, **kept}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": copied["spec"],
        "status": {"phase": "Pending"},
    }


def first_pod(manifest: Json) -> tuple[Json, Json | None]:
    """The pod as its controller sends it to the API server, and that controller. The pod is a copy."""
    template = dig(manifest, *TEMPLATE_PATHS[manifest["kind"]])
    pod = pod_from(template, manifest["metadata"]["name"], manifest["metadata"]["namespace"])
    metadata = pod["metadata"]
    if manifest["kind"] == "Pod":
        return pod, None
    if manifest["kind"] == "DaemonSet":
        _add_daemon_tolerations(pod["spec"])
    revision = hashlib.sha256(msgspec.json.encode(template, order="sorted")).hexdigest()[:10]
    controller = _controller(manifest, metadata["labels"], revision)
    metadata["labels"] = metadata["labels"] | _labels_from(controller, revision, manifest["kind"])
    metadata["ownerReferences"] = owned_by(controller)
    return pod, controller


def _job_spec(manifest: Json) -> Json:
    spec: Json = dig(manifest, *TEMPLATE_PATHS[manifest["kind"]][:-1])
    return spec


def _controller(manifest: Json, labels: Json, revision: str) -> Json:
    """The pods' direct owner, whose selector gives them their default spreading."""
    metadata = manifest["metadata"]
    child = {"name": f"{metadata['name']}-{revision}", "namespace": metadata["namespace"]}
    if manifest["kind"] == "CronJob":
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": child}
    if manifest["kind"] == "Job":
        return manifest
    implied = labels if manifest["kind"] == "ReplicationController" else {"matchLabels": labels}
    selector = manifest["spec"].get("selector") or implied
    if manifest["kind"] != "Deployment":
        return manifest | {"spec": manifest["spec"] | {"selector": selector}}
    selector = selector | {"matchLabels": selector.get("matchLabels", {}) | {TEMPLATE_HASH: revision}}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": child, "spec": {"selector": selector}}


def _labels_from(controller: Json, revision: str, kind: str) -> dict[str, str]:
    name = controller["metadata"]["name"]
    if kind == "Deployment":
        return {TEMPLATE_HASH: revision}
    if kind == "StatefulSet":
        return {"controller-revision-hash": f"{name}-{revision}"}
    if kind == "DaemonSet":
        return {"controller-revision-hash": revision}
    return job_labels(controller) if kind in _JOBS else {}


def _add_daemon_tolerations(spec: Json) -> None:
    tolerated = _DAEMONS_TOLERATE | ({"network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else {})
    spec.setdefault("tolerations", []).extend(
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
        for key, effect in tolerated.items()
    )


def daemon_nodes(pod: Json, inventory: Inventory) -> list[str]:
    """The nodes whose labels and taints suit a DaemonSet's pod, whether or not they have room."""
    placement, named = decode_pod(msgspec.json.encode(pod)).signature.placement, pod["spec"].get("nodeName")
    return [
        node.name
        for node in map(decode_node, inventory.raw("Node"))
        if (not named or named == node.name)
        and placement.selector.matches(node.labels)
        and all(taint.effect == "PreferNoSchedule" or placement.tolerates(taint) for taint in node.taints)
        and (
            placement.required is None
            or any(
                term.labels.matches(node.labels) and term.fields.matches({NODE_NAME_FIELD: node.name})
                for term in placement.required
            )
        )
    ]
