"""What the benchmarks schedule."""

import json
import random

from shim.model.node import TOPOLOGY_ANNOTATION
from shim.sandbox.objects import GPU, HOST, ZONE, container, node, pod

SMALL = ("100m", "500Mi")


def fleet(count):
    return [node(f"node-{i}", 32, "128Gi", labels={ZONE: f"zone-{i % 3}"}) for i in range(count)]


def basic(count):
    """Identical small pods."""
    return [pod(f"pod-{i}", *SMALL) for i in range(count)]


def distinct(count):
    """No two pods have the same shape, so nothing can be reused between them."""
    return [pod(f"pod-{i}", f"{100 + i % 997}m", f"{200 + i}Ki", labels={"id": str(i)}) for i in range(count)]


def constrained(count):
    """Services of 50 replicas, spread over zones and never two on one host."""

    def replica(i):
        labels = {"app": f"app-{i // 50}"}
        peers = {"labelSelector": {"matchLabels": labels}}
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **peers}
        apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, **peers}]}
        return pod(
            f"pod-{i}", *SMALL, labels=labels, topologySpreadConstraints=[spread], affinity={"podAntiAffinity": apart}
        )

    return [replica(i) for i in range(count)]


def too_large(count):
    """Each of its own shape, and larger than any node of the fleet."""
    return [pod(f"large-{i}", 33, f"{1000 + i}Ki") for i in range(count)]


def running(count, nodes):
    """Bound pods as Deployments of 30 make them, with a sidecar, probes, environment and a token: 5.7 KB each."""

    def replica(i):
        app = f"service-{i // 30}"
        probe = {"httpGet": {"path": "/healthz", "port": 8080}}
        details = {
            "env": [{"name": f"SETTING_{number}", "value": f"{app}-value-{number}"} for number in range(8)],
            "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        }
        size = f"{100 + 50 * (i // 30 % 8)}m", f"{128 * (1 + i // 30 % 5)}Mi"
        main = container("main", *size, **details, readinessProbe=probe, livenessProbe=probe)
        made = pod(
            f"{app}-{i % 30}",
            labels={"app": app, "pod-template-hash": f"{i // 30:010x}", "team": f"team-{i // 3000}"},
            annotations={"prometheus.io/scrape": "true"},
            nodeName=f"node-{i % nodes}",
            serviceAccountName="default",
            containers=[main | {"image": f"example.com/{app}:1.0"}, container("proxy", "50m", "64Mi", **details)],
            volumes=[{"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}],
        )
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
        made["metadata"]["ownerReferences"] = [owner]
        return made

    return map(replica, range(count))


def numa_fleet(count):
    """Two sockets, 96 CPUs and 8 GPUs each, under the single-numa-node policy."""
    report = {
        "version": 1,
        "topologyPolicy": "single-numa-node",
        "cpuPolicy": "static",
        "reservedCpus": "0,48",
        "cpus": [
            {
                "numa": side,
                "socket": side,
                "cores": [f"{core},{core + 48}" for core in range(24 * side, 24 * side + 24)],
            }
            for side in (0, 1)
        ],
        "devices": {GPU: [{"id": f"gpu-{number}", "numa": [number // 4]} for number in range(8)]},
    }
    notes = {TOPOLOGY_ANNOTATION: json.dumps(report)}
    return [node(f"node-{i}", 94, "512Gi", resources={GPU: 8}, annotations=notes) for i in range(count)]


def aligned(count):
    sizes = random.Random(1).choices([(2, 0), (4, 0), (8, 1), (8, 0), (16, 2), (4, 1), (24, 4)], k=count)
    return [
        pod(f"pod-{i:05}", cpus, "8Gi", requests={GPU: gpus} if gpus else None, guaranteed=True)
        for i, (cpus, gpus) in enumerate(sizes)
    ]


def queue_file(leaves):
    queues = [{"name": f"team-{i}", "resources": {"guaranteed": {"vcore": 10}}} for i in range(leaves)]
    return json.dumps(
        {"partitions": [{"name": "default", "queues": [{"name": "root", "submitacl": "*", "queues": queues}]}]}
    )


def in_queues(count, leaves):
    """Always 1,000 applications, so that only the number of queues differs."""
    labels = ({"queue": f"root.team-{i % leaves}", "applicationId": f"job-{i % 1000}"} for i in range(count))
    return [pod(f"pod-{i}", *SMALL, labels=each) for i, each in enumerate(labels)]
