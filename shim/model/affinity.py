"""Where a pod may go, judged by other pods: inter-pod affinity and topology spread."""

from collections.abc import Collection, Mapping
from sys import intern
from typing import Annotated, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shim.model.grouping import grouped
from shim.model.label_tables import INDEXED_SIZE, SelectorTable
from shim.model.selectors import NOTHING, Labels, Selector, WireSelector, read_selector
from shim.model.wire import Count, Mandatory, Wire

REQUIRED_AFFINITY_WEIGHT = 1

Effect = tuple[str, bool, int]
"""A topology key; whether it is required anti-affinity; and the weight, or else a count, that each pod adds."""


class PodTerm(Struct, frozen=True, cache_hash=True, gc=False):
    """Some pods, and the node label whose values are the domains that they occupy."""

    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None

    @property
    def size(self) -> int:
        by_label = self.namespace_selector
        return 1 + self.selector.size + len(self.namespaces) + (by_label.size if by_label else 0)

    def covers(self, namespace: str, namespace_labels: Mapping[str, str]) -> bool:
        if namespace in self.namespaces:
            return True
        return self.namespace_selector is not None and self.namespace_selector.matches(namespace_labels)


class Affinity(Struct, frozen=True, cache_hash=True, gc=False):
    together: tuple[PodTerm, ...] = ()
    apart: tuple[PodTerm, ...] = ()
    preferred: tuple[tuple[int, PodTerm], ...] = ()
    """Anti-affinity has negative weights."""
    size: int = 0
    """Its terms, and all that they list."""
    table: "TermTable | None" = None
    """If it is too large to index. It is made as the pod is decoded, which for a large pod is off the event loop."""

    def weighted(self) -> list[tuple[bool, int, PodTerm]]:
        """As its terms bear on later pods: whether each is required anti-affinity, and its weight."""
        return [
            *((True, 1, term) for term in self.apart),
            *((False, REQUIRED_AFFINITY_WEIGHT, term) for term in self.together),
            *((False, weight, term) for weight, term in self.preferred),
        ]


class TermTable:
    """Which of many terms select a pod, in a few array operations. It derives from them, so all tables are equal."""

    def __init__(self, affinity: Affinity) -> None:
        apart, weights, terms = zip(*affinity.weighted(), strict=True)
        self._apart, self._weights = np.array(apart), np.array(weights, np.float64)
        self._selectors = SelectorTable(term.selector for term in terms)
        self._namespace_selectors = SelectorTable(term.namespace_selector or NOTHING for term in terms)
        self._keys: dict[str, int] = {}
        self._key_codes = np.array([self._keys.setdefault(term.topology_key, len(self._keys)) for term in terms])
        self._by_namespace = grouped((name, number) for number, term in enumerate(terms) for name in term.namespaces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TermTable)

    def __hash__(self) -> int:
        return 0

    def effects(self, namespace: str, labels: Labels, namespace_labels: Labels, keys: Collection[str]) -> list[Effect]:
        """Under those topology keys."""
        matching = self._namespace_selectors.matching(namespace_labels)
        matching[self._by_namespace.get(namespace, [])] = True
        if not (matching.any() and (matching := matching & self._selectors.matching(labels)).any()):
            return []
        known = [(key, self._keys[key]) for key in keys if key in self._keys]
        effects = []
        for apart in (True, False):
            sums = np.bincount(self._key_codes, self._weights * (matching & (self._apart == apart)))
            effects += [(key, apart, int(sums[code])) for key, code in known if sums[code]]
        return effects


class Spread(Struct, frozen=True, cache_hash=True, gc=False):
    topology_key: str
    max_skew: int
    selector: Selector
    hard: bool = False
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False
    label_keys: tuple[str, ...] = ()


class _WireTerm(Wire):
    topology_key: Mandatory[str] = ""
    label_selector: WireSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: WireSelector | None = None


class _WireWeightedTerm(Wire):
    pod_affinity_term: Mandatory[_WireTerm]
    weight: Mandatory[Count] = 0


class WirePodAffinity(Wire):
    required_during_scheduling_ignored_during_execution: list[_WireTerm] | None = None
    preferred_during_scheduling_ignored_during_execution: list[_WireWeightedTerm] | None = None


class WireSpread(Wire):
    topology_key: Mandatory[str] = ""
    max_skew: Mandatory[Count] = 1
    when_unsatisfiable: Mandatory[Annotated[str, Literal["DoNotSchedule", "ScheduleAnyway"]]] = ""
    label_selector: WireSelector | None = None
    min_domains: Count | None = None
    node_affinity_policy: Annotated[str | None, Literal["Honor", "Ignore"]] = None
    node_taints_policy: Annotated[str | None, Literal["Honor", "Ignore"]] = None
    match_label_keys: list[str] | None = None


def read_affinity(namespace: str, together: WirePodAffinity | None, apart: WirePodAffinity | None) -> Affinity | None:
    own, none = frozenset([namespace]), frozenset[str]()  # shared, because a set is larger than the rest of a term

    def term(wire: _WireTerm) -> PodTerm:
        by_label = None if wire.namespace_selector is None else read_selector(wire.namespace_selector)
        by_name = frozenset(wire.namespaces) if wire.namespaces else own if by_label is None else none
        return PodTerm(intern(wire.topology_key), read_selector(wire.label_selector), by_name, by_label)

    def required(wire: WirePodAffinity | None) -> tuple[PodTerm, ...]:
        return tuple(map(term, (wire and wire.required_during_scheduling_ignored_during_execution) or ()))

    def preferred(wire: WirePodAffinity | None, sign: int) -> tuple[tuple[int, PodTerm], ...]:
        weighted = (wire and wire.preferred_during_scheduling_ignored_during_execution) or ()
        return tuple((sign * each.weight, term(each.pod_affinity_term)) for each in weighted)

    near, far, weighted = required(together), required(apart), preferred(together, 1) + preferred(apart, -1)
    size = sum(each.size for each in (*near, *far, *(each for _, each in weighted)))
    affinity = Affinity(near, far, weighted, size)
    return replace(affinity, table=TermTable(affinity)) if size > INDEXED_SIZE else affinity if size else None


def read_spread(wire: WireSpread) -> Spread:
    return Spread(
        wire.topology_key,
        wire.max_skew,
        read_selector(wire.label_selector),
        hard=wire.when_unsatisfiable != "ScheduleAnyway",
        min_domains=max(wire.min_domains or 1, 1),
        honor_affinity=wire.node_affinity_policy != "Ignore",
        honor_taints=wire.node_taints_policy == "Honor",
        label_keys=tuple(wire.match_label_keys or ()),
    )
