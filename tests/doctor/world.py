"""A cluster in memory on which the real chart is installed and healthy, for tests to damage."""

import asyncio
import json
from copy import deepcopy
from functools import cache

from shim.doctor.cluster import Cluster
from shim.doctor.examination import examine
from shim.doctor.findings import UncheckedError
from shim.kube.name_lease import HOME
from shim.kube.timestamps import micro_time, rfc3339
from shim.model.leader_record import RECORD, Record, lease_name
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.queues.configmaps import CONFIG_MAPS
from shim.sandbox.kubelet import running_status
from shim.sandbox.objects import manifest, node, pod
from tests.chart.rendering import ON, render

NAME, SYSTEM, WEBHOOK = "shim-scheduler", "shim-system", "shim-scheduler-admission"
NOW = 1_800_000_000
LINUX = {"kubernetes.io/os": "linux"}
REPORT = {"version": 1, "cpus": [{"cores": ["0", "1"]}]}


@cache
def _release():
    return render(admission=ON)


def lease(name, namespace, holder="somebody", age=1, **keys):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": micro_time(NOW - age)}
    return manifest("coordination.k8s.io/v1", "Lease", name, namespace=namespace, spec=spec, **keys)


def name_lease(name=NAME, home=f"{SYSTEM}/{NAME}", holder=f"{NAME}-0_1234", age=1, **settings):
    settings = {"require_topology": "kubernetes.io/os=linux", "trust_user_info": True} | settings
    record = Record(scheduler_names=(name,), namespace=home.partition("/")[0], config_maps=CONFIG_MAPS, **settings)
    return lease(lease_name(name), "kube-system", holder, age, annotations={HOME: home, RECORD: record.encode()})


def reporting(name, report=REPORT, **keys):
    return node(name, labels=LINUX, annotations={TOPOLOGY_ANNOTATION: json.dumps(report)} if report else {}, **keys)


def aged(name, scheduler=NAME, age=300, answered=None, **keys):
    """`answered` is how long ago a scheduler wrote its condition."""
    body = pod(name, scheduler=scheduler, **keys) | {"status": {"phase": "Pending"}}
    body["metadata"]["creationTimestamp"] = rfc3339(NOW - age)
    if answered is not None:
        condition = {"type": "PodScheduled", "status": "False", "lastTransitionTime": rfc3339(NOW - answered)}
        body["status"]["conditions"] = [condition]
    return body


class World(Cluster):
    is_live, now = True, NOW

    def __init__(self):
        self.stored = deepcopy(_release())
        self.hidden, self.unserved, self.denied = set(), set(), set()
        """Kinds that the reader may not list; API versions that are not served; rights that the scheduler lacks."""
        for part in (NAME, WEBHOOK):
            template = deepcopy(self.stored["Deployment", part]["spec"]["template"])
            template["metadata"] |= {"name": f"{part}-0", "namespace": SYSTEM}
            template["spec"]["nodeName"] = "n1"
            self.add({"kind": "Pod", "status": running_status(template), **template})
        for hook in self.hooks():
            hook["clientConfig"]["caBundle"] = "Y2E="
        self.add(name_lease(), reporting("n1"))

    def add(self, *objects):
        self.stored |= {(each["kind"], each["metadata"]["name"]): each for each in objects}

    def remove(self, *kinds):
        self.stored = {key: body for key, body in self.stored.items() if key[0] not in kinds}

    def hooks(self):
        return [hook for body in self.stored.values() for hook in body.get("webhooks", ())]

    def findings(self, *names):
        return asyncio.run(examine(self, names))

    def finding(self, check):
        (found,) = (each for each in self.findings() if each.check == check)
        return found

    def unwell(self, *names):
        return {each.check: each.status for each in self.findings(*names) if each.status != "ok"}

    async def raw(self, resource):
        if resource.kind in self.hidden:
            raise UncheckedError(f"you may not list {resource.plural}")
        found = (body for (kind, _), body in self.stored.items() if kind == resource.kind)
        return [json.dumps(b).encode() for b in found if resource.namespace in ("", b["metadata"].get("namespace"))]

    async def get(self, resource, name):
        return self.stored.get((resource.kind, name))

    async def serves(self, resource):
        return resource.api_version not in self.unserved

    async def allows(self, namespace, account, right):
        return (namespace, account) == (SYSTEM, NAME) and str(right) not in self.denied
