"""The nodes that came closest to taking a pod, with the numbers or the labels that were in the way."""

from collections.abc import Iterable
from itertools import starmap

from shim.cache.columns import ALL_ROWS
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.model.node import Node
from shim.model.quantity import PODS, approximate, spell
from shim.planner.status.explain import Explanation
from shim.plugins.predicates import node_affinity, taints
from shim.plugins.predicates.node_resources import lack_of


def nearest_misses(state: State, entry: PodInfo, explanation: Explanation, most: int) -> dict[str, str]:
    """By node, the numbers: first where only the kubelet objects, then where the least is lacking, then the rest."""
    pod, misses = entry.pod, list[tuple[float, str, Iterable[str]]]()
    asked = {lack_of(name): (name, size) for name, size in pod.signature.requests}
    has_room = state.nodes.free.cover(pod.signature.requests, ALL_ROWS)
    for node, reasons in explanation.rejected.items():
        info = state.nodes.by_name[node]
        if miss := explanation.misses.get(node):
            misses.append((miss.distance, node, [miss.detail]))
        elif lacking := [asked[reason] for reason in reasons if reason in asked]:
            held = dict(pod.signature.requests) if node == entry.node else {}
            free = {name: max(int(state.nodes.free[name][info.row]) + held.get(name, 0), 0) for name, _ in lacking}
            words = starmap(_shortage, [(name, size, free[name], info) for name, size in lacking])  # few are read
            misses.append((sum(1 - free[name] / size for name, size in lacking), node, words))
        elif info.node and has_room[info.row] and (mismatch := _placement_mismatch(info.node, entry, reasons)):
            misses.append((float("inf"), node, [f"has room, but {mismatch}"]))
    return {node: "; ".join(words) for _, node, words in sorted(misses)[:most]}


def _shortage(resource: str, size: int, free: int, info: NodeInfo) -> str:
    total = info.node.allocatable.get(resource, 0) if info.node else 0
    if resource == PODS:
        return f"already has its limit of {total} pods"
    # Rounding must not hide a small shortage.
    say = spell if approximate(resource, size) == approximate(resource, free) else approximate
    left = f"{say(resource, free)} of {approximate(resource, total)} free" if total else "the node has none"
    return f"needs {say(resource, size)} {resource}, {left}"


def _placement_mismatch(node: Node, entry: PodInfo, reasons: list[str]) -> str:
    """The taints or the labels of `nodeSelector` that keep the pod off."""
    placement = entry.pod.signature.placement
    if taints.TAINTED in reasons:
        untolerated = (
            each for each in node.taints if each.effect != "PreferNoSchedule" and not placement.tolerates(each)
        )
        return "the pod does not tolerate " + ", ".join(
            f"{t.key}{t.value and '='}{t.value}:{t.effect}" for t in untolerated
        )
    unmet = [each for each in placement.selector.requirements if not each.accepts(node.labels.get(each.key))]
    labels = ", ".join(f"{each.key}={','.join(each.values)}" for each in unmet)
    return f"lacks the label {labels}" if labels and node_affinity.MISMATCH in reasons else ""
