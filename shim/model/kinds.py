"""Every kind of object that scheduling reads, and its decoder."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw

from shim.model import objects, storage
from shim.model.node import decode_node
from shim.model.node_resource_topology import decode_zones
from shim.model.pod import decode_pod

DECODERS: dict[str, Callable[[bytes | Raw], Any]] = {
    "Namespace": objects.decode_namespace,
    "PriorityClass": objects.decode_priority_class,
    "Service": objects.decode_labelled_set,
    "ReplicationController": objects.decode_labelled_set,
    "ReplicaSet": objects.decode_selected_set,
    "StatefulSet": objects.decode_selected_set,
    "PodDisruptionBudget": objects.decode_budget,
    "PodGroup": objects.decode_pod_group,
    **storage.DECODERS,
    "Node": decode_node,
    "NodeResourceTopology": decode_zones,
    "Pod": decode_pod,
}
"""Pods come last, because how they are filed depends on the rest. Each value has a `key` and a `uid`."""
