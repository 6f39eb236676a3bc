"""The DaemonSet controller's choice of nodes."""

import msgspec

from shim.model.node import decode_node
from shim.model.placement import NODE_NAME_FIELD
from shim.model.pod import decode_pod
from shim.offline.inventory import Inventory
from shim.offline.reading.shapes import Json

_TOLERATED = {
    **dict.fromkeys(("not-ready", "unreachable"), "NoExecute"),
    **dict.fromkeys(("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"), "NoSchedule"),
}


def add_tolerations(spec: Json) -> None:
    tolerated = _TOLERATED | ({"network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else {})
    spec.setdefault("tolerations", []).extend(
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
        for key, effect in tolerated.items()
    )


def selected_nodes(pod: Json, inventory: Inventory) -> list[str]:
    """Those whose labels and taints suit the pod, whether or not they have room."""
    placement, named = decode_pod(msgspec.json.encode(pod)).signature.placement, pod["spec"].get("nodeName")
    return [
        node.name
        for node in map(decode_node, inventory.raw("Node"))
        if (not named or named == node.name)
        and placement.selector.matches(node.labels)
        and all(taint.effect == "PreferNoSchedule" or placement.tolerates(taint) for taint in node.taints)
        and (
            placement.required is None
            or any(
                term.labels.matches(node.labels) and term.fields.matches({NODE_NAME_FIELD: node.name})
                for term in placement.required
            )
        )
    ]
