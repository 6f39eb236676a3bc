"""Manifests of nodes that publish their topology, and of pods that their kubelets would align."""

import json

from shim.model.node import TOPOLOGY_ANNOTATION
from shim.sandbox.objects import manifest, node, pod
from tests.numa.machines import GPU
from tests.numa.test_zones import zone


def host(report, name="n1", gpus=0, cpu=64):
    """Large by default, so that totals never refuse first."""
    annotations = {TOPOLOGY_ANNOTATION: json.dumps(report)} if report else None
    return node(name, cpu, annotations=annotations, resources={GPU: gpus})


def pinned(name, cpus, **fields):
    return pod(name, cpus, "1Gi", guaranteed=True, **fields)


def holds(cluster, name, cpus):
    """An entry of a report's `allocations`."""
    return {"pod": cluster.entry(name).pod.uid, "container": "main", "cpus": cpus}


def exporter_zones(*free_cpus, name="n1"):
    policy = [{"name": "topologyManagerPolicy", "value": "single-numa-node"}]
    zones = [zone(number, str(cpus)) for number, cpus in enumerate(free_cpus)]
    return manifest("topology.node.k8s.io/v1alpha2", "NodeResourceTopology", name, attributes=policy, zones=zones)
