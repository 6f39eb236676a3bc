"""What every family of generated clusters shares. A change to the order of random draws changes every case."""

import random
from collections.abc import Sequence
from typing import Any, TypeVar

from shim.model.resources import BY_KEY
from shim.sandbox.objects import Object, manifest, node, pod

API_VERSIONS = {each.kind: each.api_version for each in BY_KEY.values()}

T = TypeVar("T")

SCHEDULER = "shim-scheduler"
PROBES = 30
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
RACK = "example.com/rack"
ZONES = ("zone-a", "zone-b", "zone-c")
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
NAMESPACES = {"shop": {"env": "prod", "team": "web"}, "data": {"env": "prod"}, "trial": {"env": "dev", "team": "web"}}


def api_version(kind: str) -> str:
    return "resource.k8s.io/v1" if kind in ("DeviceClass", "ResourceSlice", "ResourceClaim") else API_VERSIONS[kind]


def uid_of(obj: Object) -> str:
    """A placeholder that the recorder replaces with the uid once the object exists."""
    return f"<uid {obj['kind']} {obj['metadata'].get('namespace')} {obj['metadata']['name']}>"


def start_deleting(obj: Object) -> None:
    obj["metadata"]["deletionTimestamp"] = "set by the recorder"


def expression(key: str, operator: str, *values: str) -> Object:
    return {"key": key, "operator": operator, "values": list(values)}


def node_selector(*expressions: Object, field: str = "matchExpressions") -> Object:
    return {"nodeSelectorTerms": [{field: list(expressions)}]}


def set_owner(obj: Object, owner: Object) -> None:
    reference = {"apiVersion": "v1", "kind": "Pod", "name": owner["metadata"]["name"], "uid": uid_of(owner)}
    obj["metadata"]["ownerReferences"] = [reference | {"controller": True}]


def required_node_affinity(*terms: Object) -> Object:
    return {REQUIRED: {"nodeSelectorTerms": list(terms)}}


class Draft(random.Random):
    """A seeded source of choices, and the objects drawn so far."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.objects: list[Object] = []
        self.nodes: dict[str, Object] = {}
        for name, labels in NAMESPACES.items():
            self.add("Namespace", name, labels=labels)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def some(self, pool: Sequence[T], least: int, most: int) -> list[T]:
        return self.sample(pool, min(len(pool), self.randint(least, most)))

    def weighted(self, weights: dict[T, int]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def labels(self, options: dict[str, tuple[float, Sequence[str]]]) -> dict[str, str]:
        return {key: self.choice(values) for key, (odds, values) in options.items() if self.chance(odds)}

    def node_name(self) -> str:
        return self.choice(list(self.nodes))

    def add(self, kind: str, name: str, namespace: str = "", labels: Object | None = None, **fields: Any) -> Object:
        self.objects.append(manifest(api_version(kind), kind, name, namespace=namespace, labels=labels, **fields))
        return self.objects[-1]

    def add_nodes(self, labels: dict[str, tuple[float, Sequence[str]]]) -> list[Object]:
        for name in (f"node-{i + 1}" for i in range(self.randint(6, 14))):
            self.nodes[name] = node(name, 16, "64Gi", labels=self.labels(labels))
        self.objects += self.nodes.values()
        return list(self.nodes.values())

    def add_pod(self, name: str, **spec: Any) -> Object:
        self.objects.append(pod(name, namespace=self.weighted({"shop": 6, "data": 2, "trial": 1}), **spec))
        return self.objects[-1]

    def add_residents(self, least: int = 10, most: int = 40) -> list[Object]:
        """Pods of any scheduler: running, starting, terminating, finished, on a lost node, or not placed at all."""
        residents = []
        for i in range(self.randint(least, most)):
            scheduler = self.choice(["default-scheduler", "default-scheduler", SCHEDULER, "other-scheduler"])
            home = "node-lost" if self.chance(0.02) else self.node_name()
            resident = self.add_pod(f"resident-{i + 1}", schedulerName=scheduler, nodeName=home)
            phase = self.weighted({"Running": 16, "Pending": 2, "Unknown": 1, "Succeeded": 1, "Failed": 1})
            resident["status"] = {"phase": phase}
            if phase == "Running" and self.chance(0.15):
                start_deleting(resident)
            residents.append(resident)
        return [*residents, self.add_pod("unplaced", schedulerName="other-scheduler")]

    def add_probes(self) -> list[Object]:
        return [self.add_pod(f"probe-{i + 1}") for i in range(PROBES)]


def neighbours(d: Draft, kind: str, obj: Object) -> list[Object]:
    namespace = obj["metadata"]["namespace"]
    return [other for other in d.objects if other["kind"] == kind and other["metadata"]["namespace"] == namespace]
