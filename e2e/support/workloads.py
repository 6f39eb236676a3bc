"""Manifests of gangs, queues and budgets."""

import json

from shim.model.membership import APP_ID, GANG_PARAMETERS, MIN_MEMBERS, PLACEHOLDER, TASK_GROUP_NAME, TASK_GROUPS
from shim.model.resources import POD_GROUPS
from shim.sandbox.objects import config_map, manifest, pod


def member(name, app, group, groups, parameters="", labels=None, **fields):
    """A pod of one of `groups`, which gives each task group's size and the CPUs of one member."""
    declared = [
        {"name": each, "minMember": size, "minResource": {"cpu": cpu}, "nodeSelector": fields.get("nodeSelector")}
        for each, (size, cpu) in groups.items()
    ]
    annotations = {TASK_GROUP_NAME: group, TASK_GROUPS: json.dumps(declared), GANG_PARAMETERS: parameters}
    return pod(name, groups[group][1], labels={APP_ID: app, **(labels or {})}, annotations=annotations, **fields)


def gang(app, size, cpu=1, **fields):
    return [member(f"{app}-{number}", app, "all", {"all": (size, cpu)}, **fields) for number in range(size)]


def as_job(name, pods):
    """Makes the pods one controller's, and a gang that waits whole."""
    owner = {"apiVersion": "example.com/v1", "kind": "Team", "name": name, "uid": name, "controller": True}
    for each in pods:
        each["metadata"]["ownerReferences"] = [owner]
        each["metadata"]["annotations"][MIN_MEMBERS] = str(len(pods))
    return pods


def placeholders(api):
    return api.list("Pod", labelSelector=PLACEHOLDER)


def queues(*children):
    """The ConfigMap with these queues under the root. A pod names its own."""
    root = {"name": "root", "submitacl": "*", "queues": children}
    partition = {"name": "default", "placementrules": [{"name": "provided"}], "queues": [root]}
    return config_map("yunikorn-configs", {"queues.yaml": json.dumps({"partitions": [partition]}, indent=1)})


def queue(name, properties=None, **cpus):
    """`cpus` takes `guaranteed` and `max`."""
    resources = {bound: {"vcore": str(amount)} for bound, amount in cpus.items()}
    return {"name": name, "resources": resources, "properties": properties or {}}


def budget(name, labels, allowed):
    """With the status that the disruption controller would give it."""
    spec = {"minAvailable": 1, "selector": {"matchLabels": labels}}
    status = {"observedGeneration": 1, "currentHealthy": 1 + allowed, "desiredHealthy": 1, "expectedPods": 1 + allowed}
    return manifest(
        "policy/v1", "PodDisruptionBudget", name, spec=spec, status=status | {"disruptionsAllowed": allowed}
    )


def pod_group_definition():
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    group, version = POD_GROUPS.api_version.split("/")
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [
            {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
        ],
    }
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"podgroups.{group}", spec=spec)
