"""The kinds of object that the cache itself reads, and their decoders. Plugins declare the others."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw

from shim.model import objects, resources
from shim.model.node import decode_node
from shim.model.resources import Resource

Decoder = Callable[[bytes | Raw], Any]
"""Gives a value with a `key` and a `uid`."""

CORE_KINDS: dict[Resource, Decoder] = {
    resources.NAMESPACES: objects.decode_namespace,
    resources.PRIORITY_CLASSES: objects.decode_priority_class,
    resources.SERVICES: objects.decode_labelled_set,
    resources.REPLICATION_CONTROLLERS: objects.decode_labelled_set,
    resources.REPLICA_SETS: objects.decode_selected_set,
    resources.STATEFUL_SETS: objects.decode_selected_set,
    resources.DISRUPTION_BUDGETS: objects.decode_budget,
    resources.NODES: decode_node,
}
