"""Where a pod may go, judged by nodes alone: selectors, node affinity, tolerations and declared features."""

import re
from typing import Annotated, Literal

from msgspec import Struct

from shim.model.selectors import EVERYTHING, NOTHING, Selector, WireRequirement, read_requirements
from shim.model.wire import Count, Mandatory, Wire

NODE_NAME_FIELD = "metadata.name"
_DECIMAL = re.compile("0|-?[1-9][0-9]{0,18}")
Effect = Annotated[str, Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]]


class Taint(Struct, frozen=True, gc=False):
    key: Mandatory[str] = ""
    value: str = ""
    effect: Mandatory[Effect] = ""

    @property
    def text(self) -> str:
        """As kubectl writes one."""
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(Struct, frozen=True, gc=False):
    key: str = ""
    operator: Annotated[str, Literal["Equal", "Exists", "Gt", "Lt"]] = ""
    value: str = ""
    effect: Effect = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            low, high = (self.value, taint.value) if self.operator == "Gt" else (taint.value, self.value)
            return _is_int64(low) and _is_int64(high) and int(low) < int(high)
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def _is_int64(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text)) and -(2**63) <= int(text) < 2**63


class NodeTerm(Struct, frozen=True, cache_hash=True, gc=False):
    labels: Selector
    fields: Selector = EVERYTHING


class Placement(Struct, frozen=True, cache_hash=True, gc=False):
    """Pods that differ only in size share one, and so share the masks made from it."""

    selector: Selector = EVERYTHING
    required: tuple[NodeTerm, ...] | None = None
    """Any one of these; None where the pod has no required node affinity."""
    preferred: tuple[tuple[int, NodeTerm], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    features: tuple[str, ...] = ()
    """What the node's kubelet must declare."""

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


class WireNodeTerm(Wire):
    match_expressions: list[WireRequirement] | None = None
    match_fields: list[WireRequirement] | None = None


class WireNodeSelector(Wire):
    node_selector_terms: list[WireNodeTerm] | None = None


class _WirePreference(Wire):
    weight: Mandatory[Count] = 0
    preference: WireNodeTerm | None = None


class WireNodeAffinity(Wire):
    required_during_scheduling_ignored_during_execution: WireNodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: list[_WirePreference] | None = None


def read_node_term(wire: WireNodeTerm | None) -> NodeTerm:
    """An empty term matches no node."""
    if wire is None or not (wire.match_expressions or wire.match_fields):
        return NodeTerm(NOTHING)
    return NodeTerm(read_requirements(wire.match_expressions), read_requirements(wire.match_fields))


def read_node_terms(wire: WireNodeSelector | None) -> tuple[NodeTerm, ...] | None:
    return None if wire is None else tuple(read_node_term(term) for term in wire.node_selector_terms or ())


def read_placement(
    node_selector: dict[str, str] | None,
    affinity: WireNodeAffinity | None,
    tolerations: list[Toleration] | None,
    features: tuple[str, ...],
) -> Placement:
    affinity = affinity or WireNodeAffinity()
    preferences = affinity.preferred_during_scheduling_ignored_during_execution or ()
    return Placement(
        Selector.exactly(node_selector),
        read_node_terms(affinity.required_during_scheduling_ignored_during_execution),
        tuple((each.weight, read_node_term(each.preference)) for each in preferences),
        tuple(tolerations or ()),
        features,
    )
