"""The demo's cluster and its pods."""

import json
from dataclasses import dataclass, field
from typing import Any

from shim.model import membership
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.sandbox.devices import claims, device, device_claim, device_class, device_slice, request
from shim.sandbox.objects import GPU, Object, config_map, namespace, node, pod, priority_class

SHOP, LAB = "shop", "lab"
NUMA_NODE, DRA_NODE = "gpu-1", "gpu-2"
KEPT_OFF = f"{LAB}/simulation"

_QUEUES = """\
partitions:
  - name: default
    placementrules:
      - {name: tag, value: namespace, create: true}
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: shop
            properties: {preemption.delay: 1s}
            resources:
              guaranteed: {vcore: 12}
          - name: lab
            resources:
              guaranteed: {vcore: 8}
              max: {vcore: 26}
"""
_GPU_TAINT = {"key": GPU, "effect": "NoSchedule"}


@dataclass(frozen=True)
class Step:
    title: str
    explanation: str
    pods: list[Object]
    may_wait: bool = False
    """Otherwise the step goes on until its pods run: a gang or a preemptor waits for a moment first."""
    objects: list[Object] = field(default_factory=list)
    """Created before its pods."""


def cluster() -> list[Object]:
    """Two teams, two plain nodes, and one with two NUMA nodes of 8 CPUs and 2 GPUs each."""
    report = {
        "version": 1,
        "topologyPolicy": "single-numa-node",
        "cpuPolicy": "static",
        "reservedCpus": "0,8",
        "cpus": [
            {"numa": side, "socket": side, "cores": [f"{core},{core + 8}" for core in range(4 * side, 4 * side + 4)]}
            for side in (0, 1)
        ],
        "devices": {GPU: [{"id": f"gpu-{number}", "numa": [number // 2]} for number in range(4)]},
    }
    annotations = {TOPOLOGY_ANNOTATION: json.dumps(report)}
    return [
        namespace(SHOP),
        namespace(LAB),
        priority_class("spare", -10),
        config_map("yunikorn-configs", {"queues.yaml": _QUEUES}),
        node("worker-1", 8),
        node("worker-2", 8),
        node(NUMA_NODE, 14, "64Gi", resources={GPU: 4}, annotations=annotations, taints=[_GPU_TAINT]),
    ]


def steps() -> list[Step]:
    gang = {
        membership.APP_ID: "train",
        membership.TASK_GROUP_NAME: "worker",
        membership.TASK_GROUPS: json.dumps([{"name": "worker", "minMember": 2, "minResource": {"cpu": 4, GPU: 1}}]),
    }
    return [
        Step(
            "Two teams",
            "The shop is guaranteed 12 CPUs and uses 4, so the lab borrows the rest of both workers.",
            [_replica("web", SHOP)]
            + [_replica(f"batch-{number}", LAB, priorityClassName="spare") for number in range(3)],
        ),
        Step(
            "A gang",
            "Two trainers start together or not at all. Each needs 4 CPUs of its own, next to a GPU.",
            [_aligned(f"train-{number}", 4, gang) for number in range(2)],
        ),
        Step(
            "NUMA",
            f"{NUMA_NODE} has 6 CPUs free, so this pod of 6 fits by totals. But they lie in two NUMA nodes: "
            "the kubelet would fail it with TopologyAffinityError, so it is not sent there.",
            [_aligned(KEPT_OFF.partition("/")[2], 6, {})],
            may_wait=True,
        ),
        Step(
            "Preemption",
            "The workers are full, and the shop wants more of its guarantee. The lab gives back as little as will do.",
            [_replica("checkout", SHOP)],
        ),
        Step(
            "A limit",
            "The lab may never use more than 26 CPUs. No new node would help, and autoscalers are told so.",
            [pod("render", 12, "8Gi", namespace=LAB)],
            may_wait=True,
        ),
        Step(
            "A claim",
            f"{DRA_NODE} joins, and a DRA driver lists its A100 and its H100. The shop claims a GPU by its model.",
            [pod("recommender", 1, namespace=SHOP, resourceClaims=claims("h100"), tolerations=[_GPU_TAINT])],
            objects=_dra_objects(),
        ),
    ]


def _dra_objects() -> list[Object]:
    driver = "gpu.nvidia.com"
    gpus = [device(f"gpu-{number}", {"productName": model}) for number, model in enumerate(("A100", "H100"))]
    by_model = request(of=driver, where=f'device.attributes["{driver}"].productName == "H100"')
    return [
        node(DRA_NODE, 8, taints=[_GPU_TAINT]),
        device_class(driver, driver),
        device_slice(DRA_NODE, gpus, driver),
        device_claim("h100", by_model, namespace=SHOP),
    ]


def _replica(name: str, team: str, **spec: Any) -> Object:
    """It names a controller, because a drain would lose a bare pod."""
    body, owner = pod(name, 4, "4Gi", namespace=team, **spec), name.partition("-")[0]
    reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "uid": owner, "controller": True}
    body["metadata"]["ownerReferences"] = [reference]
    return body


def _aligned(name: str, cpus: int, annotations: dict[str, str]) -> Object:
    return pod(
        name,
        cpus,
        "8Gi",
        namespace=LAB,
        annotations=annotations,
        requests={GPU: 1},
        guaranteed=True,
        tolerations=[_GPU_TAINT | {"operator": "Exists"}],
    )
