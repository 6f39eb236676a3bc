"""The kinds of object that lead to pods, and how to read one in a review."""

from collections.abc import Mapping
from typing import Any

import msgspec

from shim.model.pod import Pod, decode_pod

Object = Mapping[str, Any]
Kind = tuple[str, str]
"""An API group and a kind."""

POD = ("", "Pod")
_TEMPLATE = ("spec", "template")
WORKLOADS = {
    ("", "ReplicationController"): _TEMPLATE,
    ("apps", "DaemonSet"): _TEMPLATE,
    ("apps", "Deployment"): _TEMPLATE,
    ("apps", "ReplicaSet"): _TEMPLATE,
    ("apps", "StatefulSet"): _TEMPLATE,
    ("batch", "Job"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}
"""Every kind whose pods a built-in controller makes, with the way to its pod template."""

_OPERATORS = {
    "argoproj.io": ("CronWorkflow", "Workflow"),
    "batch.volcano.sh": ("CronJob", "Job"),
    "jobset.x-k8s.io": ("JobSet",),
    "kubeflow.org": ("JAXJob", "MPIJob", "MXJob", "Notebook", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob"),
    "leaderworkerset.x-k8s.io": ("LeaderWorkerSet",),
    "ray.io": ("RayCluster", "RayJob", "RayService"),
    "sparkoperator.k8s.io": ("ScheduledSparkApplication", "SparkApplication"),
    "trainer.kubeflow.org": ("TrainJob",),
}
CUSTOM_RESOURCES = {(group, kind): f"{kind.lower()}s" for group, kinds in _OPERATORS.items() for kind in kinds}
"""With their plurals. The webhook configurations must guard each, because its `user.info` is believed."""


def kind_of(obj: Object) -> Kind:
    """Also of an owner reference."""
    return obj.get("apiVersion", "").rpartition("/")[0], obj.get("kind", "")


def at(obj: Object | None, path: tuple[str, ...]) -> Object:
    found = obj or {}
    for key in path:
        found = found.get(key) or {}
    return found


def labels_of(obj: Object) -> Mapping[str, str]:
    return at(obj, ("metadata", "labels"))


def annotations_of(obj: Object | None) -> Mapping[str, str]:
    return at(obj, ("metadata", "annotations"))


def controller_of(obj: Object) -> Object:
    return next((each for each in at(obj, ("metadata",)).get("ownerReferences") or () if each.get("controller")), {})


def decoded(pod: Object) -> Pod:
    """As the scheduler will read it, but by its spec alone. A new pod may have no name yet."""
    metadata = {"name": "new", "labels": labels_of(pod), "annotations": annotations_of(pod)}
    return decode_pod(msgspec.json.encode({"metadata": metadata, "spec": pod["spec"]}))
