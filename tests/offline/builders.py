"""Workloads and inventories, cut to the few fields that a case is about."""

from shim.offline.cluster_objects import Inventory
from shim.sandbox.objects import container, manifest, pod


def inventory_of(*objects):
    inventory = Inventory()
    for each in objects:
        inventory.add(each)
    return inventory


def template(name="web", cpu=None, **spec):
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container("main", cpu)], **spec}}


def workload(kind="Deployment", name="web", pods=None, **spec):
    spec = {"template": pods or template(name), **spec}
    if kind == "CronJob":
        return manifest("batch/v1", kind, name, spec={"schedule": "@daily", "jobTemplate": {"spec": spec}})
    if kind == "Job":
        return manifest("batch/v1", kind, name, spec=spec)
    return manifest("apps/v1", kind, name, spec={"selector": {"matchLabels": {"app": name}}, **spec})


def owned(body, kind, name):
    body["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return body


def replica(name, deployment="web", node="n1", **fields):
    """A running pod of a Deployment."""
    labels = {"app": deployment, "pod-template-hash": "5d4f"}
    return owned(pod(name, labels=labels, nodeName=node, **fields), "ReplicaSet", f"{deployment}-5d4f")


def claim_spec(size="1Gi", **spec):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}


def ephemeral_volume(name="scratch"):
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}


def storage_class(name="standard", mode="WaitForFirstConsumer", default=True, provisioner="disk.example.com", **fields):
    annotations = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    fields |= {"provisioner": provisioner, "volumeBindingMode": mode}
    return manifest("storage.k8s.io/v1", "StorageClass", name, annotations=annotations, **fields)


def limit_range(**container_limits):
    return manifest("v1", "LimitRange", "sizes", spec={"limits": [{"type": "Container", **container_limits}]})


def budget(app="web", **spec):
    return manifest("policy/v1", "PodDisruptionBudget", app, spec={"selector": {"matchLabels": {"app": app}}, **spec})


def as_list(*items):
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}
