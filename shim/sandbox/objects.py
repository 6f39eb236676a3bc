"""Terse builders of Kubernetes objects as plain dicts, for the demo and for tests."""

from collections.abc import Mapping
from typing import Any

Object = dict[str, Any]
Amount = str | int | float
Amounts = Mapping[str, Amount]
Labels = Mapping[str, str]

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
GPU = "nvidia.com/gpu"


def node(
    name: str,
    cpu: Amount = 8,
    memory: Amount = "32Gi",
    *,
    pods: int = 110,
    labels: Labels | None = None,
    annotations: Labels | None = None,
    resources: Amounts | None = None,
    **spec: Any,
) -> Object:
    """A ready node. `resources` adds devices or huge pages; `spec` takes `taints` and `unschedulable`."""
    room = _amounts({"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})})
    return manifest("v1", "Node", name, labels={HOST: name, **(labels or {})}, annotations=annotations) | {
        "spec": spec,
        "status": {"capacity": room, "allocatable": dict(room), "conditions": [{"type": "Ready", "status": "True"}]},
    }


def pod(
    name: str,
    cpu: Amount | None = None,
    memory: Amount | None = None,
    *,
    namespace: str = "default",
    labels: Labels | None = None,
    annotations: Labels | None = None,
    scheduler: str = "shim-scheduler",
    requests: Amounts | None = None,
    limits: Amounts | None = None,
    guaranteed: bool = False,
    **spec: Any,
) -> Object:
    """A pod with one container, `main`. `spec` takes API names, such as `nodeName` or `containers`."""
    main = container("main", cpu, memory, requests=requests, limits=limits, guaranteed=guaranteed)
    return manifest("v1", "Pod", name, namespace=namespace, labels=labels, annotations=annotations) | {
        "spec": {"schedulerName": scheduler, "containers": [main], **spec}
    }


def container(
    name: str,
    cpu: Amount | None = None,
    memory: Amount | None = None,
    *,
    requests: Amounts | None = None,
    limits: Amounts | None = None,
    guaranteed: bool = False,
    **fields: Any,
) -> Object:
    """`guaranteed` sets every limit to its request, as the API server demands anyway of devices and huge pages."""
    asked = _amounts({"cpu": cpu, "memory": memory, **(requests or {})})
    capped = {key: value for key, value in asked.items() if guaranteed or "/" in key or key.startswith("hugepages-")}
    resources = {"requests": asked, "limits": capped | _amounts(limits or {})}
    return {"name": name, "image": "pause", "resources": resources, **fields}


def namespace(name: str, *, labels: Labels | None = None, annotations: Labels | None = None) -> Object:
    return manifest("v1", "Namespace", name, labels=labels, annotations=annotations)


def priority_class(name: str, value: int, **fields: Any) -> Object:
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def config_map(name: str, data: Labels, *, namespace: str = "default") -> Object:
    return manifest("v1", "ConfigMap", name, namespace=namespace, data=dict(data))


def manifest(
    api_version: str,
    kind: str,
    name: str,
    *,
    namespace: str = "",
    labels: Labels | None = None,
    annotations: Labels | None = None,
    **fields: Any,
) -> Object:
    """An object of any kind; `fields` go at its top level."""
    metadata: Object = {"name": name, "labels": dict(labels or {}), "annotations": dict(annotations or {})}
    if namespace:
        metadata["namespace"] = namespace
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def _amounts(amounts: Mapping[str, Amount | None]) -> dict[str, str]:
    return {key: str(value) for key, value in amounts.items() if value is not None}
