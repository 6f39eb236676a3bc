"""Objects that several of the commands' tests need."""

import json

from shim.model import membership
from shim.sandbox.objects import config_map, pod


def running(name, cpu, node="n1", **fields):
    return pod(name, cpu, nodeName=node, **fields) | {"status": {"phase": "Running"}}


def queues_text(**resources):
    """A queue for each namespace named, with these `resources`."""
    leaves = [{"name": name, "resources": bounds} for name, bounds in resources.items()]
    root = {"name": "root", "submitacl": "*", "queues": leaves}
    rules = [{"name": "tag", "value": "namespace"}]
    return json.dumps({"partitions": [{"name": "default", "placementrules": rules, "queues": [root]}]})


def queues(namespace="default", name="yunikorn-configs", **resources):
    return config_map(name, {"queues.yaml": queues_text(**resources)}, namespace=namespace)


def member(name, cpu, size, **fields):
    """Of a gang that needs `size` pods like it."""
    groups = json.dumps([{"name": "w", "minMember": size, "minResource": {"cpu": cpu}}])
    annotations = {membership.APP_ID: "job", membership.TASK_GROUP_NAME: "w", membership.TASK_GROUPS: groups}
    return pod(name, cpu, annotations=annotations, **fields)
